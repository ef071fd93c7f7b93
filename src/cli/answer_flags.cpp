#include "cli/answer_flags.h"

#include "chat/plain_text.h"
#include "cli/setters.h"

namespace spillway::cli {

std::vector<Flag> AnswerFlags::flags() {
  const auto set_checked = [this](std::optional<float>& target) -> Setter {
    return [this, &target](const std::string& text) {
      target = parse_number<float>(text);
      over({}).sampling.validate();
    };
  };
  return {
      {"--system", "TEXT", "System message",
       [this](const std::string& text) { conversation.system = plain_text(text, "its value"); }},
      {"--think", "on|off", "Whether a reasoning model thinks first (default: its template's)",
       set_choice<bool>(conversation.think, {{"on", true}, {"off", false}})},
      {"--max-tokens", "N", "Most tokens in an answer, with its reasoning",
       set_count(max_tokens, 1)},
      {"--stop", "TEXT", "End the answer before this text; may be repeated",
       [this](const std::string& text) { stop.push_back(plain_text(text, "its value")); },
       Flag::Use::kRepeated},
      {"--temperature", "X", "0 takes the likeliest token", set_checked(temperature)},
      {"--top-k", "N", "Keep the N likeliest tokens; 0 keeps all", set_count(top_k, 0)},
      {"--top-p", "X", "Keep the likeliest tokens that add up to X", set_checked(top_p)},
      {"--min-p", "X", "Keep tokens at least X times as likely as the best", set_checked(min_p)},
      {"--repetition-penalty", "X", "Scale down tokens in the prompt or the answer; 1 is off",
       set_checked(repetition_penalty)},
      {"--presence-penalty", "X", "Subtract X from tokens already in the answer",
       set_checked(presence_penalty)},
      {"--frequency-penalty", "X", "Subtract X for each time a token is in the answer",
       set_checked(frequency_penalty)},
      {"--seed", "N", "Make sampling repeatable", set_number<uint64_t>(seed)},
  };
}

GenerationOptions AnswerFlags::over(const SamplingOptions& defaults) const {
  // On a model that is greedy by default, a filter alone would silently do nothing.
  const bool starts_sampling = defaults.temperature == 0 && (top_k || top_p || min_p);
  const SamplingOptions sampling{
      .repetition_penalty = repetition_penalty.value_or(defaults.repetition_penalty),
      .presence_penalty = presence_penalty.value_or(defaults.presence_penalty),
      .frequency_penalty = frequency_penalty.value_or(defaults.frequency_penalty),
      .temperature = temperature.value_or(starts_sampling ? 1 : defaults.temperature),
      .top_k = top_k.value_or(defaults.top_k),
      .top_p = top_p.value_or(defaults.top_p),
      .min_p = min_p.value_or(defaults.min_p),
      .seed = seed,
  };
  return {sampling, max_tokens, stop};
}

}  // namespace spillway::cli
