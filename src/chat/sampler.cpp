#include "chat/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>
#include <string_view>

#include "base/arithmetic.h"
#include "base/error.h"

namespace spillway {
namespace {

// Four lanes of plain IEEE arithmetic on every target. A dispatched width, or the C library's exp,
// would round differently from one machine to the next, and now and then change a seed's text.
constexpr size_t kLanes = 4;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Ints = int32_t __attribute__((vector_size(sizeof(Floats))));

constexpr size_t kBlock = 128;  // weights that are summed in single precision
constexpr float kInfinity = std::numeric_limits<float>::infinity();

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

float block_maximum(std::span<const float> values, size_t first) {
  Floats highest = splat(-kInfinity);
  for (size_t i = first; i < first + kBlock; i += kLanes) {
    const Floats x = load(values[i]);
    highest = highest > x ? highest : x;
  }
  return std::max({highest[0], highest[1], highest[2], highest[3]});
}

bool all_below_infinity(std::span<const float> values) {
  Ints below = ~Ints{};
  for (size_t i = 0; i < values.size(); i += kLanes) below &= load(values[i]) < kInfinity;
  return (below[0] & below[1] & below[2] & below[3]) != 0;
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
  if (options_.repetition_penalty != 1) {
    for (const Token token : prompt) occurrences_.try_emplace(token, 0);
  }
}

Token Sampler::sample(std::span<const float> logits) {
  weigh(logits);
  const std::span<const float> weights = scores_;
  // The standard fixes the generator's bits, but not what its distributions make of them.
  double mass = std::ldexp(static_cast<double>(random_() >> 11), -53) * total_weight(weights);
  const size_t first = kBlock * find_part(weights.size() / kBlock, mass, [&](size_t block) {
                         return total_weight(weights.subspan(block * kBlock, kBlock));
                       });
  const size_t offset = find_part(kBlock, mass, [&](size_t i) { return weights[first + i]; });
  const auto token = static_cast<Token>(first + offset);
  accept(token);
  return token;
}

std::span<const float> Sampler::weigh(std::span<const float> logits) {
  require(!logits.empty(), "there are logits to sample from");
  scores_.assign(logits.begin(), logits.end());
  scores_.resize(round_up(logits.size(), kBlock), -kInfinity);
  apply_penalties();
  const float maximum = find_maxima();
  const float temperature = options_.temperature;

  if (temperature == 0) {
    const auto likeliest = std::ranges::find(scores_, maximum);
    std::ranges::fill(scores_, 0.0F);
    *likeliest = 1;
  } else {
    if (options_.top_k > 0 && options_.top_k < logits.size()) keep_top_k();
    transform_lanes(scores_, [=](Floats x) { return exponential((x - maximum) / temperature); });
    if (options_.top_p < 1) keep_top_p();
    // The likeliest token weighs exactly 1.
    if (options_.min_p > 0) replace_below(scores_, options_.min_p, 0);
  }
  return std::span(scores_).first(logits.size());
}

void Sampler::apply_penalties() {
  for (const auto& [token, count] : occurrences_) {
    float& logit = scores_.at(token);
    logit = logit < 0 ? logit * options_.repetition_penalty : logit / options_.repetition_penalty;
    if (count > 0) {
      logit -= options_.presence_penalty + options_.frequency_penalty * static_cast<float>(count);
    }
  }
}

float Sampler::find_maxima() {
  maxima_.clear();
  for (size_t i = 0; i < scores_.size(); i += kBlock) maxima_.push_back(block_maximum(scores_, i));
  const float maximum = std::ranges::max(maxima_);
  if (!all_below_infinity(scores_) || maximum == -kInfinity) {
    throw Error(
        "the model's logits are not finite numbers, so its weights are probably damaged; "
        "download them again, or check them with `spillway pull MODEL --verify`");
  }
  return maximum;
}

void Sampler::gather_candidates(float floor) {
  candidates_.clear();
  for (size_t first = 0; first < scores_.size(); first += kBlock) {
    if (block_maximum(scores_, first) < floor) continue;
    std::ranges::copy_if(std::span(scores_).subspan(first, kBlock), std::back_inserter(candidates_),
                         [=](float score) { return score >= floor; });
  }
}

void Sampler::keep_top_k() {
  // At least k scores reach the kth largest of the blocks' maxima, and seldom many more.
  gather_candidates(kth_largest(maxima_, options_.top_k));
  replace_below(scores_, kth_largest(candidates_, options_.top_k), -kInfinity);
}

void Sampler::keep_top_p() {
  const double total = total_weight(scores_);
  // Weights below this floor cannot, all together, outweigh what top-p drops. Few are above it.
  const double floor = (1 - options_.top_p) * total / static_cast<double>(scores_.size());
  gather_candidates(static_cast<float>(floor));
  replace_below(scores_, nucleus_cutoff(candidates_, options_.top_p * total), 0);
}

}  // namespace spillway
