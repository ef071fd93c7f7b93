#pragma once

// CUDA's vector types, with the alignment that they have on a GPU.
// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)
#define SPILLWAY_VECTORS(name, T)                                    \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                 \
  struct name##3 { T x, y, z; };                                     \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };           \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

SPILLWAY_VECTORS(char, signed char)
SPILLWAY_VECTORS(uchar, unsigned char)
SPILLWAY_VECTORS(short, short)
SPILLWAY_VECTORS(ushort, unsigned short)
SPILLWAY_VECTORS(int, int)
SPILLWAY_VECTORS(uint, unsigned)
SPILLWAY_VECTORS(float, float)
#undef SPILLWAY_VECTORS

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) noexcept
      : x(width), y(height), z(depth) {}
};
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)
