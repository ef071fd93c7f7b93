#include <algorithm>

#include "device/conformance.h"

namespace spillway {
namespace {

// A narrow type, as the list of its finite sizes in the order of their codes.
struct NarrowType {
  std::vector<double> sizes;
  double least_peak;

  NarrowType(int mantissa_bits, int bias, int codes, double least) : least_peak(least) {
    for (int code = 0; code < codes; ++code) {
      const int exponent = code >> mantissa_bits;
      const double fraction = std::ldexp(code % (1 << mantissa_bits), -mantissa_bits);
      sizes.push_back(exponent == 0 ? std::ldexp(fraction, 1 - bias)
                                    : std::ldexp(1 + fraction, exponent - bias));
    }
  }

  double nearest(double value) const {
    const double size = std::abs(value);
    const size_t upper = std::ranges::lower_bound(sizes, size) - sizes.begin();
    if (upper == 0) return value;
    const double middle = (sizes[upper - 1] + sizes.at(upper)) / 2;
    const bool up = size == middle ? upper % 2 == 0 : size > middle;
    return std::copysign(sizes[up ? upper : upper - 1], value);
  }

  double scale(std::span<const float> group) const {
    double peak = least_peak;
    for (const float value : group) peak = std::max<double>(peak, std::abs(value));
    double scale = 0x1p-200;
    while (peak > sizes.back() * scale) scale *= 2;
    return scale;
  }

  // Each size of these codes, each tie between two, and the floats on either side of the ties.
  std::vector<float> hard_values(size_t first, size_t end) const {
    std::vector<float> values;
    for (size_t code = first; code + 1 < end; ++code) {
      const auto tie = static_cast<float>((sizes[code] + sizes[code + 1]) / 2);
      for (const float size : {static_cast<float>(sizes[code]), tie, std::nextafter(tie, 0.0F),
                               std::nextafter(tie, INFINITY)}) {
        values.insert(values.end(), {size, -size});
      }
    }
    return values;
  }
};

// Groups of hard values under a peak that just fits or just does not, and groups of ordinary
// values, of tiny ones and of zeros.
std::vector<float> hard_groups(const NarrowType& type, size_t group, std::mt19937& random) {
  std::vector<float> all;
  for (const float unit : {1.0F, 0x1p-9F, 0x1p30F}) {
    for (const float peak : {1.0F, -0.99F, 1.01F}) {
      for (const float value : type.hard_values(0, type.sizes.size())) {
        if (all.size() % group == 0)
          all.push_back(peak * unit * static_cast<float>(type.sizes.back()));
        all.push_back(value * unit);
      }
      all.resize(round_up(all.size(), group));
    }
  }
  for (const float deviation : {1.0F, 40.0F, 1e-5F, 1e-8F, 1e-30F, 0.0F}) {
    std::normal_distribution<float> normal;
    for (size_t i = 0; i < 2 * group; ++i) all.push_back(deviation * normal(random));
  }
  all.resize(round_up(all.size(), 3 * group));
  return all;
}

TEST_P(Conformance, RoundsGroupsToScaledE4m3AndE2m1) {
  const NarrowType e4m3(3, 7, 127, 1e-4);
  const NarrowType e2m1(1, 1, 8, 6 * 0x1p-126);
  ASSERT_EQ(e4m3.sizes.back(), 448);
  ASSERT_EQ(e2m1.sizes.back(), 6);
  for (const auto& [type, rounding] : {std::pair{e4m3, Rounding::fp8(64)},
                                       {e4m3, Rounding::fp8(21)},
                                       {e2m1, Rounding::fp4(32)},
                                       {e2m1, Rounding::fp4(3)}}) {
    const size_t group = rounding.group;
    const Values x = spaced(place(hard_groups(type, group, random), 3 * group));
    device->round(x.rows, rounding);
    std::vector<double> expected(x.host.begin(), x.host.end());
    for (size_t first = 0; GetParam().rounds && first < expected.size(); first += group) {
      const double scale = type.scale(std::span(x.host).subspan(first, group));
      for (double& value : std::span(expected).subspan(first, group))
        value = scale * type.nearest(value / scale);
    }
    expect_near(x.rows, [&](size_t r, size_t c) { return expected[r * x.rows.width + c]; }, 0);
    expect_gaps_unwritten(x.rows);
  }
}

TEST_P(Conformance, RoundsToBf16) {
  const NarrowType bf16(7, 127, 0x7F80, 0);
  // Around 1, 2^-90 and 2^90.
  for (const size_t code : {127 << 7, 37 << 7, 217 << 7}) {
    const Values x = spaced(place(bf16.hard_values(code - 100, code + 101), 50));
    device->round(x.rows, Rounding::bf16());
    const auto expected = [&](size_t r, size_t c) {
      return GetParam().rounds ? bf16.nearest(x.at(r, c)) : x.at(r, c);
    };
    expect_near(x.rows, expected, 0);
    expect_gaps_unwritten(x.rows);
  }
}

}  // namespace
}  // namespace spillway
