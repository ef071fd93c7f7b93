#include "chat/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>
#include <set>
#include <string_view>

#include "base/arithmetic.h"
#include "base/error.h"
#include "device/cpu/block_maxima.h"

namespace spillway {
namespace {

// Four lanes of plain IEEE arithmetic on every target. A dispatched width, or the C library's exp,
// would round differently from one machine to the next, and now and then change a seed's text.
constexpr size_t kLanes = 4;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Ints = int32_t __attribute__((vector_size(sizeof(Floats))));

constexpr size_t kBlock = 128;  // weights that are summed in single precision
static_assert(kBlock == cpu::kMaximumBlock);
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLowestLogit = std::numeric_limits<float>::lowest();  // that is not masked

Floats splat(float value) { return Floats{} + value; }

Floats load(const float& first) {
  Floats lanes;
  std::memcpy(&lanes, &first, sizeof lanes);
  return lanes;
}

template <typename Function>
void transform_lanes(std::span<float> values, Function function) {
  for (size_t i = 0; i < values.size(); i += kLanes) {
    const Floats result = function(load(values[i]));
    std::memcpy(&values[i], &result, sizeof result);
  }
}

void replace_below(std::span<float> values, float cutoff, float replacement) {
  transform_lanes(values, [=](Floats x) { return x < cutoff ? splat(replacement) : x; });
}

// e^x for x <= 0, to a few parts in a million. What would be near subnormal is 0.
Floats exponential(Floats x) {
  constexpr float kLowest = -80;
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves an integer in the mantissa's low bits
  const Floats clamped = x < kLowest ? splat(kLowest) : x;
  const Floats rounded = clamped * std::numbers::log2e_v<float> + kRounder;
  const Floats r = clamped - (rounded - kRounder) * std::numbers::ln2_v<float>;
  const Floats r2 = r * r;
  const Floats series =
      (1.0F + r) + r2 * ((0.5F + r * (1.0F / 6)) + r2 * (1.0F / 24 + r * (1.0F / 120)));
  const auto power = std::bit_cast<Floats>((std::bit_cast<Ints>(rounded) + 127) << 23);
  return x < kLowest ? Floats{} : series * power;
}

float kth_largest(std::span<float> values, size_t k) {
  if (k > values.size()) return -kInfinity;
  std::ranges::nth_element(values, values.first(k - 1).end(), std::greater());
  return values[k - 1];
}

double total_weight(std::span<const float> weights) {
  double total = 0;
  for (size_t block = 0; block < weights.size(); block += kBlock) {
    Floats sum{};
    for (size_t i = block; i < block + kBlock; i += kLanes) sum += load(weights[i]);
    total += (sum[0] + sum[1]) + (sum[2] + sum[3]);
  }
  return total;
}

// The smallest of the fewest weights that add up to `mass`, found by halving instead of sorting.
float nucleus_cutoff(std::span<float> weights, double mass) {
  while (weights.size() > 1) {
    const size_t half = weights.size() / 2;
    const std::span<float> upper = weights.first(half);
    std::ranges::nth_element(weights, upper.end(), std::greater());
    const double upper_mass = std::accumulate(upper.begin(), upper.end(), 0.0);
    if (upper_mass >= mass) {
      weights = upper;
    } else {
      mass -= upper_mass;
      weights = weights.subspan(half);
    }
  }
  return weights.front();
}

// Walks over `count` parts until `mass` is used up, and leaves in it how far into that part it
// reaches. If rounding leaves some over, the answer is the last part that has any weight.
template <typename WeightOf>
size_t find_part(size_t count, double& mass, WeightOf weight_of) {
  size_t found = 0;
  double passed = 0;
  for (size_t i = 0; i < count; ++i) {
    const double weight = weight_of(i);
    if (weight == 0) continue;
    found = i;
    mass -= passed;
    if (mass < weight) break;
    passed = weight;
  }
  return found;
}

void check_range(std::string_view name, float value, float lowest, float highest) {
  if (value >= lowest && value <= highest) return;
  throw Error("{} is {}; give a value from {} to {}", name, value, lowest, highest);
}

}  // namespace

void SamplingOptions::validate() const {
  check_range("the repetition penalty", repetition_penalty, 0.01F, 100);
  check_range("the presence penalty", presence_penalty, -2, 2);
  check_range("the frequency penalty", frequency_penalty, -2, 2);
  check_range("the temperature", temperature, 0, 100);
  check_range("top-p", top_p, 0, 1);
  check_range("min-p", min_p, 0, 1);
}

Sampler::Sampler(const SamplingOptions& options, std::span<const Token> prompt)
    : options_(options), random_(options.seed ? *options.seed : std::random_device()()) {
  options_.validate();
  if (options_.repetition_penalty == 1) return;
  for (const Token token : std::set(prompt.begin(), prompt.end())) {
    penalized_.push_back({static_cast<size_t>(token), 0});
  }
}

Token Sampler::sample(std::span<const float> logits) {
  weigh_blocks(logits);
  const std::span<const float> weights = scores_;
  // The standard fixes the generator's bits, but not what its distributions make of them.
  double mass = std::ldexp(static_cast<double>(random_() >> 11), -53) * total_weight(weights);
  const size_t kept = find_part(blocks_.size(), mass, [&](size_t i) {
    return total_weight(weights.subspan(i * kBlock, kBlock));
  });
  const size_t offset =
      find_part(kBlock, mass, [&](size_t i) { return weights[kept * kBlock + i]; });
  const auto token = static_cast<Token>(blocks_[kept] * kBlock + offset);
  accept(token);
  return token;
}

// Each penalised token may give up its place to a lower one. A reward could raise any.
size_t Sampler::needed_logits(size_t tokens) const {
  const size_t kept = options_.temperature == 0 ? 1 : options_.top_k;
  const bool rewards = options_.repetition_penalty < 1 || options_.presence_penalty < 0 ||
                       options_.frequency_penalty < 0;
  if (kept == 0 || kept > SIZE_MAX / 2 || rewards) return SIZE_MAX;
  return kept + penalized_.size() + tokens;
}

std::vector<float> Sampler::weigh(std::span<const float> logits) {
  weigh_blocks(logits);
  std::vector<float> weights(round_up(logits.size(), kBlock));
  for (size_t i = 0; i < blocks_.size(); ++i) {
    std::copy_n(&scores_[i * kBlock], kBlock, &weights[blocks_[i] * kBlock]);
  }
  weights.resize(logits.size());
  return weights;
}

void Sampler::accept(Token token) {
  if (options_.repetition_penalty == 1 && options_.presence_penalty == 0 &&
      options_.frequency_penalty == 0) {
    return;
  }
  const auto id = static_cast<size_t>(token);
  auto found = std::ranges::lower_bound(penalized_, id, {}, &Penalized::token);
  if (found == penalized_.end() || found->token != id) found = penalized_.insert(found, {id, 0});
  ++found->count;
}

void Sampler::free_buffers() {
  for (auto* buffer : {&scores_, &maxima_, &candidates_}) *buffer = std::vector<float>();
  blocks_ = std::vector<size_t>();
}

// Only finding the maxima reads every logit. The later steps see the blocks that can still have a
// weight, and sums come out the same without the others.
void Sampler::weigh_blocks(std::span<const float> logits) {
  require(!logits.empty(), "there are logits to sample from");
  const float maximum = find_maxima(logits);
  const float temperature = options_.temperature;
  if (temperature == 0) {
    keep_blocks(logits, maximum);
    const auto likeliest = std::ranges::find(scores_, maximum);
    std::ranges::fill(scores_, 0.0F);
    *likeliest = 1;
    return;
  }

  const bool has_top_k = options_.top_k > 0 && options_.top_k < logits.size();
  const float floor = has_top_k ? top_k_floor() : kLowestLogit;
  keep_blocks(logits, floor);
  if (has_top_k) {
    gather_candidates(floor);
    replace_below(scores_, kth_largest(candidates_, options_.top_k), -kInfinity);
  }
  transform_lanes(scores_, [=](Floats x) { return exponential((x - maximum) / temperature); });
  if (options_.top_p < 1) keep_top_p(round_up(logits.size(), kBlock));
  // The likeliest token weighs exactly 1.
  if (options_.min_p > 0) replace_below(scores_, options_.min_p, 0);
}

float Sampler::penalize(float logit, size_t count) const {
  logit = logit < 0 ? logit * options_.repetition_penalty : logit / options_.repetition_penalty;
  if (count == 0) return logit;
  return logit -
         (options_.presence_penalty + options_.frequency_penalty * static_cast<float>(count));
}

// With its penalties, and padded.
void Sampler::read_block(std::span<const float> logits, size_t block, std::span<float> out) const {
  const size_t first = block * kBlock;
  const size_t count = std::min(kBlock, logits.size() - first);
  std::ranges::copy(logits.subspan(first, count), out.begin());
  std::ranges::fill(out.subspan(count), -kInfinity);
  for (auto it = std::ranges::lower_bound(penalized_, first, {}, &Penalized::token);
       it != penalized_.end() && it->token < first + count; ++it) {
    out[it->token - first] = penalize(logits[it->token], it->count);
  }
}

float Sampler::find_maxima(std::span<const float> logits) {
  maxima_.resize(ceil_div(logits.size(), kBlock));
  cpu::find_block_maxima(logits, maxima_);
  std::array<float, kBlock> block{};
  for (const auto& [token, count] : penalized_) {
    if (token >= logits.size()) break;
    float& highest = maxima_[token / kBlock];
    if (logits[token] < highest && penalize(logits[token], count) < highest) continue;
    read_block(logits, token / kBlock, block);
    cpu::find_block_maxima(block, {&highest, 1});
  }
  const float maximum = maxima_[cpu::argmax(maxima_)];
  if (std::isinf(maximum)) {
    throw Error(
        "the model's logits are not finite numbers, so its weights are probably damaged; "
        "download them again, or check them with `spillway pull MODEL --verify`");
  }
  return maximum;
}

// At least k logits reach the kth largest of the blocks' maxima, and seldom many more.
float Sampler::top_k_floor() {
  if (options_.top_k > maxima_.size()) return kLowestLogit;
  candidates_.resize(options_.top_k);
  std::ranges::partial_sort_copy(maxima_, candidates_, std::greater());
  return std::max(candidates_.back(), kLowestLogit);
}

void Sampler::keep_blocks(std::span<const float> logits, float floor) {
  blocks_.clear();
  for (size_t block = 0; block < maxima_.size(); ++block) {
    if (maxima_[block] >= floor) blocks_.push_back(block);
  }
  scores_.reserve(blocks_.size() * kBlock);  // resizing alone could take twice that
  scores_.resize(blocks_.size() * kBlock);
  for (size_t i = 0; i < blocks_.size(); ++i) {
    read_block(logits, blocks_[i], std::span(scores_).subspan(i * kBlock, kBlock));
  }
}

void Sampler::gather_candidates(float floor) {
  maxima_.resize(blocks_.size());
  cpu::find_block_maxima(scores_, maxima_);
  candidates_.clear();
  for (size_t i = 0; i < maxima_.size(); ++i) {
    if (maxima_[i] < floor) continue;
    std::ranges::copy_if(std::span(scores_).subspan(i * kBlock, kBlock),
                         std::back_inserter(candidates_),
                         [=](float score) { return score >= floor; });
  }
}

void Sampler::keep_top_p(size_t vocabulary) {
  const double total = total_weight(scores_);
  // Weights below this floor cannot, all together, outweigh what top-p drops. Few are above it.
  const double floor = (1 - options_.top_p) * total / static_cast<double>(vocabulary);
  gather_candidates(static_cast<float>(floor));
  replace_below(scores_, nucleus_cutoff(candidates_, options_.top_p * total), 0);
}

}  // namespace spillway
