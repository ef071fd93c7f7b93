#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "base/error.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/latent_block.h"

namespace spillway::cpu {
namespace {

constexpr size_t kKeysPerTask = 512;

// Rises with the score.
uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // the two zeros are a tie
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

// A radix select, which needs no copy of the scores.
void list_highest(std::span<const float> scores, std::span<float> chosen) {
  constexpr uint32_t kDigits = 1U << 11;
  uint32_t cutoff = 0;  // the rank of the last one chosen, as far as it is known
  uint32_t known = 0;
  size_t at_cutoff = chosen.size();
  for (const int shift : {22, 11, 0}) {
    std::array<uint32_t, kDigits> counts{};
    for (const float score : scores) {
      const uint32_t rank = rank_of(score);
      if ((rank & known) == cutoff) ++counts[(rank >> shift) % kDigits];
    }
    uint32_t digit = kDigits - 1;
    for (; counts[digit] < at_cutoff; --digit) at_cutoff -= counts[digit];
    cutoff |= digit << shift;
    known |= (kDigits - 1) << shift;
  }

  auto next = chosen.begin();
  for (size_t i = 0; i < scores.size(); ++i) {
    const uint32_t rank = rank_of(scores[i]);
    if (rank < cutoff || (rank == cutoff && at_cutoff == 0)) continue;
    if (rank == cutoff) --at_cutoff;
    *next++ = static_cast<float>(i);
  }
}

}  // namespace

void CpuDevice::index_top_k(Rows queries, Rows head_weights, const LatentKvTable& keys,
                            size_t position, Rows chosen) {
  const size_t heads = head_weights.width;
  const size_t most_keys = keys.visible(position + queries.count - 1);
  require(heads <= kMaxLatentHeads && keys.width <= kMaxLatentWidth && most_keys <= kMaxEntries,
          "index_top_k: wrong shape");
  // Each row has a part of the scratch: its strips of heads, and then its scores.
  const size_t query_floats = QueryStrip::floats(keys.width);
  const size_t strip_floats = ceil_div(heads, kStrip) * (query_floats + kStrip);
  const size_t floats = strip_floats + round_up(most_keys, kStrip);
  const size_t tasks = ceil_div(most_keys, kKeysPerTask);

  size_t first = 0;
  while (first < queries.count && keys.visible(position + first) <= chosen.width) ++first;
  for (size_t count = 0; first < queries.count; first += count) {
    count = std::min(scratch().size() / floats, queries.count - first);
    const auto strips = [&](size_t i) { return scratch().subspan(i * floats, strip_floats); };
    const auto scores = [&](size_t i) {
      return scratch().subspan(i * floats + strip_floats, keys.visible(position + first + i));
    };
    pool_.run(count, [&](size_t i) {
      for (size_t head = 0; head < heads; head += kStrip) {
        const size_t in_strip = std::min(kStrip, heads - head);
        float* strip = &strips(i)[head / kStrip * (query_floats + kStrip)];
        pack_heads(queries.row(first + i) + head * keys.width, in_strip, 1, /*f32=*/true,
                   {strip, keys.width});
        float* weights = strip + query_floats;
        std::fill(std::copy_n(head_weights.row(first + i) + head, in_strip, weights),
                  weights + kStrip, 0.0F);
      }
    });
    pool_.run(count * tasks, [&](size_t task) {
      const std::span<float> all = scores(task / tasks);
      const size_t key = std::min(task % tasks * kKeysPerTask, all.size());
      score_keys(strips(task / tasks), keys, reference_, key,
                 all.subspan(key, std::min(kKeysPerTask, all.size() - key)));
    });
    pool_.run(count,
              [&](size_t i) { list_highest(scores(i), {chosen.row(first + i), chosen.width}); });
  }
}

}  // namespace spillway::cpu
