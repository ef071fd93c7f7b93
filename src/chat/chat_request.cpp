#include "chat/chat_request.h"

namespace spillway {

SamplingOptions SamplingChoices::over(const SamplingOptions& defaults) const {
  // On a model that is greedy by default, a filter alone would silently do nothing.
  const bool starts_sampling = defaults.temperature == 0 && (top_k || top_p || min_p);
  return {
      .repetition_penalty = repetition_penalty.value_or(defaults.repetition_penalty),
      .presence_penalty = presence_penalty.value_or(defaults.presence_penalty),
      .frequency_penalty = frequency_penalty.value_or(defaults.frequency_penalty),
      .temperature = temperature.value_or(starts_sampling ? 1 : defaults.temperature),
      .top_k = top_k.value_or(defaults.top_k),
      .top_p = top_p.value_or(defaults.top_p),
      .min_p = min_p.value_or(defaults.min_p),
      .seed = seed,
  };
}

}  // namespace spillway
