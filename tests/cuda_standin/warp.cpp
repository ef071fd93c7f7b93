#include "cuda_standin/warp.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cuda_standin/fault.h"
#include "cuda_standin/grid.h"
#include "formats/scalars.h"

namespace spillway::standin {
namespace {

constexpr unsigned kWholeWarp = ~0U;

struct Exchange {
  uint64_t given;
  unsigned source;
  uint64_t taken;
};

struct Product {
  std::array<uint16_t, 8> a;
  std::array<uint16_t, 4> b;
  std::array<float, 4> sums;
};

struct ByteProduct {
  std::array<int8_t, 16> a;
  std::array<int8_t, 8> b;
  std::array<int, 4> sums;
};

struct Load {
  std::array<uint16_t, 8> row;
  std::array<uint16_t, 8> taken;
};

template <typename T>
T& of_lane(const Operands& lanes, size_t lane) {
  if (!lanes[lane]) fault("a matrix instruction needs a whole warp");
  return *static_cast<T*>(lanes[lane]);
}

void resolve_shuffle(const Operands& lanes) {
  for (void* operands : lanes) {
    if (auto* lane = static_cast<Exchange*>(operands)) {
      const auto* source = static_cast<const Exchange*>(lanes[lane->source]);
      lane->taken = source ? source->given : ~uint64_t{0};
    }
  }
}

void resolve_ballot(const Operands& lanes) {
  unsigned votes = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    if (lanes[lane]) votes |= *static_cast<unsigned*>(lanes[lane]) << lane;
  }
  for (void* operands : lanes) {
    if (operands) *static_cast<unsigned*>(operands) = votes;
  }
}

// The layouts here and below are NVIDIA's, from the PTX manual's "matrix fragments".
template <Half kType>
void resolve_product(const Operands& lanes) {
  std::array<std::array<float, 16>, 16> a;
  std::array<std::array<float, 8>, 16> b;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const auto& own = of_lane<Product>(lanes, lane);
    const size_t group = lane / 4;
    const size_t pair = lane % 4 * 2;
    for (size_t i = 0; i < 8; ++i) {
      a[group + i / 2 % 2 * 8][pair + i % 2 + i / 4 * 8] = widen(own.a[i], kType);
    }
    for (size_t i = 0; i < 4; ++i) b[pair + i % 2 + i / 2 * 8][group] = widen(own.b[i], kType);
  }
  for (size_t row = 0; row < 16; ++row) {
    std::array<float, 8> sums{};
    for (size_t k = 0; k < 16; ++k) {
      for (size_t column = 0; column < 8; ++column) sums[column] += a[row][k] * b[k][column];
    }
    for (size_t column = 0; column < 8; ++column) {
      auto& owner = of_lane<Product>(lanes, row % 8 * 4 + column / 2);
      owner.sums[row / 8 * 2 + column % 2] += sums[column];
    }
  }
}

void resolve_byte_product(const Operands& lanes) {
  std::array<std::array<int8_t, 32>, 16> rows;
  std::array<std::array<int8_t, 32>, 8> columns;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const auto& own = of_lane<ByteProduct>(lanes, lane);
    for (size_t i = 0; i < 4; ++i) {
      std::memcpy(&rows[lane / 4 + i % 2 * 8][lane % 4 * 4 + i / 2 * 16], &own.a[4 * i], 4);
    }
    for (size_t i = 0; i < 2; ++i) {
      std::memcpy(&columns[lane / 4][lane % 4 * 4 + i * 16], &own.b[4 * i], 4);
    }
  }
  for (size_t lane = 0; lane < kLanes; ++lane) {
    for (size_t i = 0; i < 4; ++i) {
      const auto& row = rows[lane / 4 + i / 2 * 8];
      int& sum = of_lane<ByteProduct>(lanes, lane).sums[i];
      sum = std::inner_product(row.begin(), row.end(), columns[lane % 4 * 2 + i % 2].begin(), sum);
    }
  }
}

template <bool kTransposed>
void resolve_load(const Operands& lanes) {
  for (size_t lane = 0; lane < kLanes; ++lane) {
    for (size_t i = 0; i < 8; ++i) {
      size_t row = lane / 4;
      size_t column = lane % 4 * 2 + i % 2;
      if (kTransposed) std::swap(row, column);
      of_lane<Load>(lanes, lane).taken[i] = of_lane<Load>(lanes, i / 2 * 8 + row).row[column];
    }
  }
}

}  // namespace

float widen(uint16_t bits, Half type) {
  return type == Half::kF16 ? formats::from_f16(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
}

uint16_t narrow(float value, Half type) {
  if (std::isnan(value)) return 0x7FFF;
  if (type == Half::kF16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

void sync_warp(unsigned mask) {
  meet_warp(mask, nullptr, [](const Operands&) {});
}

uint64_t shuffle(unsigned mask, uint64_t bits, unsigned source) {
  Exchange exchange{bits, source};
  meet_warp(mask, &exchange, resolve_shuffle);
  return exchange.taken;
}

unsigned ballot(unsigned mask, bool vote) {
  unsigned votes = vote ? 1 : 0;
  meet_warp(mask, &votes, resolve_ballot);
  return votes;
}

void multiply(float4& sums, const uint4& a, const uint2& b, Half type) {
  Product product{std::bit_cast<decltype(Product::a)>(a), std::bit_cast<decltype(Product::b)>(b),
                  std::bit_cast<decltype(Product::sums)>(sums)};
  meet_warp(kWholeWarp, &product,
            type == Half::kF16 ? resolve_product<Half::kF16> : resolve_product<Half::kBf16>);
  sums = std::bit_cast<float4>(product.sums);
}

int4 multiply_bytes(const uint4& a, const uint2& b, int start) {
  ByteProduct product{std::bit_cast<decltype(ByteProduct::a)>(a),
                      std::bit_cast<decltype(ByteProduct::b)>(b),
                      {start, start, start, start}};
  meet_warp(kWholeWarp, &product, resolve_byte_product);
  return std::bit_cast<int4>(product.sums);
}

// A lane reads its row before it meets the others, so this does not pass for a __syncwarp.
uint4 load_matrices(const void* row, bool transposed) {
  Load load;
  check_shared(row, sizeof load.row);
  std::memcpy(load.row.data(), row, sizeof load.row);
  meet_warp(kWholeWarp, &load, transposed ? resolve_load<true> : resolve_load<false>);
  return std::bit_cast<uint4>(load.taken);
}

}  // namespace spillway::standin
