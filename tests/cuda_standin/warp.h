#pragma once

#include <vector_types.h>

#include <cstdint>

// What the lanes of a warp do together.
namespace spillway::standin {

enum class Half : uint8_t { kF16, kBf16 };

float widen(uint16_t bits, Half type);
uint16_t narrow(float value, Half type);

void sync_warp(unsigned mask);
uint64_t shuffle(unsigned mask, uint64_t bits, unsigned source);
unsigned ballot(unsigned mask, bool vote);

// mma.m16n8k16, mma.m16n8k32 and ldmatrix.x4.
void multiply(float4& sums, const uint4& a, const uint2& b, Half type);
int4 multiply_bytes(const uint4& a, const uint2& b, int start);
uint4 load_matrices(const void* row, bool transposed);

}  // namespace spillway::standin
