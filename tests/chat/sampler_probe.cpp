// Reads a case as JSON on stdin, and writes the sampler's weights to stdout as F32.

#include <iostream>
#include <nlohmann/json.hpp>
#include <vector>

#include "chat/sampler.h"

int main() try {
  using spillway::Token;
  const auto given = nlohmann::json::parse(std::cin);
  const spillway::SamplingOptions options{
      .repetition_penalty = given.value("repetition_penalty", 1.0F),
      .temperature = given.value("temperature", 1.0F),
      .top_k = given.value("top_k", size_t{0}),
      .top_p = given.value("top_p", 1.0F),
      .min_p = given.value("min_p", 0.0F),
  };
  spillway::Sampler sampler(options, given.at("prompt").get<std::vector<Token>>());
  for (const Token token : given.at("output")) sampler.accept(token);
  const auto weights = sampler.weigh(given.at("logits").get<std::vector<float>>());
  std::cout.write(reinterpret_cast<const char*>(weights.data()),
                  static_cast<std::streamsize>(weights.size() * sizeof(float)));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
