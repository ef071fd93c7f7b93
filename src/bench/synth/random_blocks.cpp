#include "bench/synth/random_blocks.h"

#include <hwy/base.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <random>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "base/error.h"
#include "formats/matrix.h"

namespace spillway::synth {
namespace {

static_assert(std::endian::native == std::endian::little);

// With its mask, a pool fits the L2 cache.
constexpr size_t kPoolBytes = 128 * kKiB;
constexpr size_t kDrawBytes = 16 * kKiB;

// Wang Yi's wyrand: one multiplication for eight bytes.
uint64_t next_word(uint64_t& state) {
  state += 0xA0761D6478BD642F;
  const auto product = static_cast<__uint128_t>(state) * (state ^ 0xE7037ED1A0B428DB);
  return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
}

uint64_t load_word(const uint8_t* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

template <typename Number>
void store(uint8_t* bytes, Number value) {
  std::memcpy(bytes, &value, sizeof value);
}

uint16_t to_f16(float value) { return hwy::BitCastScalar<uint16_t>(hwy::F16FromF32(value)); }
uint16_t to_bf16(float value) { return hwy::BitCastScalar<uint16_t>(hwy::BF16FromF32(value)); }

// Stops short of the highest exponent, under which one mantissa means NaN.
uint8_t to_fp8(float value) {
  const uint16_t half = to_f16(std::min(std::abs(value), 240.0F) / formats::Fp8::kOverHalf);
  return (value < 0 ? 0x80 : 0) | (half + 0x40) >> 7;
}

// The deviation of an even draw from `count` consecutive integers.
float even_deviation(float count) { return std::sqrt((count * count - 1) / 12); }

// What random blocks give if the F16 scale at `scale_at` is 1.
float unit_deviation(Encoding encoding, size_t scale_at) {
  constexpr size_t kBlocks = 128;
  const MatrixFormat format{encoding, 1, info(encoding).block_values};
  std::vector<uint8_t> block(format.row_bytes());
  std::vector<float> values(format.cols);
  uint64_t state = 0;
  float squares = 0;
  for (size_t i = 0; i < kBlocks; ++i) {
    std::ranges::generate(block, [&] { return next_word(state); });
    store(&block[scale_at], to_f16(1));
    decode_row({format, block.data()}, 0, values);
    for (const float value : values) squares += value * value;
  }
  return std::sqrt(squares / static_cast<float>(kBlocks * format.cols));
}

// Each method writes one block, and marks the bits in it that can take any value.
struct BlockMaker {
  Distribution values;
  std::mt19937_64 random;
  std::normal_distribution<float> normal;
  uint8_t* block = nullptr;
  uint8_t* free_bits = nullptr;
  std::optional<float> unit;  // unit_deviation(), once it is known

  void make(Encoding encoding) {
    // clang-format off
    switch (encoding) {
      case Encoding::kF32:    number(std::bit_cast<uint32_t>(sample()), 0x807FFFFFU); break;
      case Encoding::kF16:    number<uint16_t>(to_f16(sample()), 0x83FF); break;
      case Encoding::kBf16:   number<uint16_t>(to_bf16(sample()), 0x807F); break;
      case Encoding::kFp8:    number<uint8_t>(to_fp8(sample()), 0x87); break;
      case Encoding::kUe8m0:  *block = power_of_two(values.mean); break;
      case Encoding::kNvfp4:
      case Encoding::kFp4:    release(0, info(encoding).block_bytes); break;
      case Encoding::kMxfp4:  mxfp4(); break;
      case Encoding::kInt4:   odd_codes(0, 1, 0x11); break;
      case Encoding::kInt8:   odd_codes(0, 1, 0x01); break;
      case Encoding::kQ8_0:   q8_0(); break;
      case Encoding::kQ2K:    q2_k(); break;
      case Encoding::kQ4K:    with_minimums(formats::Q4K::kBlockBytes, 16); break;
      case Encoding::kQ5K:    with_minimums(formats::Q5K::kBlockBytes, 32); break;
      case Encoding::kQ3K:    signed_groups(encoding, formats::Q3K::kScaleAt); break;
      case Encoding::kQ6K:    signed_groups(encoding, formats::Q6K::kScaleAt); break;
      case Encoding::kIq2Xxs:
      case Encoding::kIq2S:
      case Encoding::kIq3Xxs:
      case Encoding::kIq4Xs:  signed_groups(encoding, 0); break;
      default:                require(false, "the encoding has random blocks");
    }
    // clang-format on
  }

  float sample() { return values.mean + values.deviation * normal(random); }

  void release(size_t from, size_t to, uint8_t bits = 0xFF) const {
    std::fill(free_bits + from, free_bits + to, bits);
  }

  template <typename Bits>
  void number(Bits bits, Bits sign_and_mantissa) const {
    store(block, bits);
    if (values.mean == 0) store(free_bits, sign_and_mantissa);
  }

  // The one below `size` or the one above, so often that the mean square is right.
  uint8_t power_of_two(float size) {
    const int below = std::ilogb(size);
    const float ratio = std::ldexp(size, -below);
    const bool up = std::bernoulli_distribution((ratio * ratio - 1) / 3)(random);
    return 127 + below + (up ? 1 : 0);
  }

  void mxfp4() {
    *block = power_of_two(values.deviation / kFp4Codes.deviation);
    release(formats::Mxfp4::kCodesAt, formats::Mxfp4::kBlockBytes);
  }

  // Odd codes have no bias, and leave out the lowest, as quantisers do.
  void odd_codes(size_t from, size_t to, uint8_t lowest_bits) const {
    std::fill(block + from, block + to, lowest_bits);
    release(from, to, ~lowest_bits);
  }

  void q8_0() const {
    store(block, to_f16(values.deviation / kInt8Codes.deviation));
    odd_codes(formats::Q80::kCodesAt, formats::Q80::kBlockBytes, 0x01);
  }

  // Each group has a scale from 8 to 15, and the same number as its minimum, which centres it.
  void q2_k() {
    using formats::Q2K;
    const float step = values.deviation / even_deviation(4) / std::hypot(11.5F, even_deviation(8));
    store(block + Q2K::kUnitsAt, to_f16(step));
    store(block + Q2K::kUnitsAt + 2, to_f16(step * 1.5F));
    std::generate_n(block, Q2K::kCodesAt, [&] { return (8 + random() % 8) * 0x11; });
    release(Q2K::kCodesAt, Q2K::kUnitsAt);
  }

  // Each group has a scale from 32 to 63, and the same number as its minimum, which centres it.
  void with_minimums(size_t bytes, float levels) {
    const float step =
        values.deviation / even_deviation(levels) / std::hypot(47.5F, even_deviation(32));
    store(block, to_f16(step));
    store(block + 2, to_f16(formats::load_f16(block) * (levels - 1) / 2));
    for (uint8_t* packed = block + 4; packed < block + 8; ++packed) {
      packed[0] = packed[4] = random() | 0xA0;
      packed[8] = random() % 16 * 0x11;
    }
    release(formats::Q4K::kCodesAt, bytes);
  }

  // Any bits will do, but for the size of the block's one F16 scale.
  void signed_groups(Encoding encoding, size_t scale_at) {
    if (!unit) unit = unit_deviation(encoding, scale_at);
    release(0, info(encoding).block_bytes);
    store(block + scale_at, to_f16(values.deviation / *unit));
    store<uint16_t>(free_bits + scale_at, 0x8000);
  }
};

}  // namespace

const RandomBlocks::Pool& RandomBlocks::pool(Encoding encoding, Distribution values) {
  for (const Pool& known : pools_) {
    if (known.encoding == encoding && known.values == values) return known;
  }
  // A draw ends with a whole word, which may reach past the last block.
  const std::vector<uint8_t> zeros(kPoolBytes + sizeof(uint64_t));
  Pool& made = pools_.emplace_back(Pool{encoding, values, zeros, zeros});
  BlockMaker maker{values, std::mt19937_64(next_word(state_))};
  const size_t block_bytes = info(encoding).block_bytes;
  for (size_t at = 0; at + block_bytes <= kPoolBytes; at += block_bytes) {
    maker.block = &made.blocks[at];
    maker.free_bits = &made.free_bits[at];
    maker.make(encoding);
  }
  return made;
}

std::span<const uint8_t> RandomBlocks::draw(Encoding encoding, Distribution values, uint64_t most) {
  const size_t block_bytes = info(encoding).block_bytes;
  const size_t size = round_down(std::min(most, kDrawBytes), block_bytes);
  require(size > 0, "a draw has room for a block");
  const Pool& source = pool(encoding, values);
  const size_t start = round_down(next_word(state_) % (kPoolBytes - size), block_bytes);
  drawn_.resize(kDrawBytes);

  // Locals, because a store of bytes could alias any member.
  const uint8_t* blocks = &source.blocks[start];
  const uint8_t* free_bits = &source.free_bits[start];
  uint8_t* out = drawn_.data();
  uint64_t state = state_;
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    store(out + at, load_word(blocks + at) ^ (next_word(state) & load_word(free_bits + at)));
  }
  state_ = state;
  return {out, size};
}

std::span<const uint8_t> RandomBlocks::draw_row(Ids ids, size_t length) {
  require(length <= ids.limit, "there are enough ids for a row");
  std::vector<uint64_t> row;
  drawn_.resize(std::max(drawn_.size(), length * ids.bytes_each));
  while (row.size() < length) {
    const uint64_t id = next_word(state_) % ids.limit;
    if (std::ranges::count(row, id) > 0) continue;
    std::memcpy(&drawn_[row.size() * ids.bytes_each], &id, ids.bytes_each);
    row.push_back(id);
  }
  return {drawn_.data(), length * ids.bytes_each};
}

}  // namespace spillway::synth
