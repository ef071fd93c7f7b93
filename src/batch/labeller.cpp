#include "batch/labeller.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace spillway::batch {
namespace {

// The logits are floats, so more digits would be noise.
double rounded(double value) { return std::strtod(fmt::format("{:.6g}", value).c_str(), nullptr); }

// It comes before the item, where all items share its rows. Only the prompt's own words count, so
// that every item is asked the same question.
std::string preamble_for(const JobSpec& order) {
  const Instructions& told = order.instructions;
  const std::string words =
      told.conversation.system.value_or("") + '\n' + order.input.prompt_template().own_text();
  if (names_labels(words, told.labels)) return "";
  return fmt::format("Answer with one of these labels and nothing else: {}\n\n",
                     fmt::join(told.labels, ", "));
}

}  // namespace

Labeller::Labeller(const Preprocessor& preprocessor, const JobSpec& order)
    : preprocessor_(preprocessor),
      instructions_(order.instructions),
      spellings_(instructions_.labels, preprocessor.model().tokenizer()),
      preamble_(preamble_for(order)) {}

Question Labeller::prepare(Item item, size_t context, Deliver deliver) const {
  Dialogue dialogue = instructions_.dialogue(std::move(item.message.insert(0, preamble_)));
  dialogue.thinking.enabled = false;
  Prompt prompt = preprocessor_.prepare({.input = std::move(dialogue)}, context).prompt;
  // Some templates open the reasoning whatever they are told.
  const auto& reasoning = prompt.markup.reasoning;
  if (reasoning &&
      prompt.markup.ends_in_reasoning(prompt.tokens, preprocessor_.model().tokenizer())) {
    prompt.tokens.push_back(reasoning->close);
  }
  const size_t length = length_of(prompt.tokens);
  if (length > context) throw PromptTooLong(length, context);

  return {std::move(prompt.tokens), spellings_.tokens(),
          [this, head = std::move(item.head), deliver = std::move(deliver)](
              std::span<const double> scores) { deliver(Result::of(head, describe(scores))); },
          spellings_.tokens()->size() - instructions_.labels.size()};
}

size_t Labeller::measure(Item item, size_t context) const {
  return length_of(prepare(std::move(item), context, {}).context);
}

size_t Labeller::length_of(std::span<const Token> prompt) const {
  return prompt.size() + spellings_.most_tokens();
}

Json Labeller::describe(std::span<const double> log_likelihoods) const {
  const double top = std::ranges::max(log_likelihoods);
  std::vector<double> scaled(log_likelihoods.size());
  std::ranges::transform(log_likelihoods, scaled.begin(),
                         [top](double value) { return std::exp(value - top); });
  const std::vector<double> weights = spellings_.by_label(std::move(scaled));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  Json probabilities = Json::object();
  for (size_t label = 0; label < weights.size(); ++label) {
    probabilities[instructions_.labels[label]] = rounded(weights[label] / total);
  }
  return {{"label", instructions_.labels[std::ranges::max_element(weights) - weights.begin()]},
          {"probabilities", std::move(probabilities)},
          {"coverage", rounded(total * std::exp(top))}};
}

}  // namespace spillway::batch
