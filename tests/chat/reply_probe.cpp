// reply_probe TOKENIZER: for each request on stdin, one to a line, prints a list of parsed replies.
// They are the request's "replies", or else "walks" made at random under its constraint. One that
// fails the check of a finished reply has a "violation".

#include <algorithm>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "chat/constraint.h"
#include "chat/reply_check.h"
#include "chat/reply_parser.h"

namespace spillway {
namespace {

constexpr size_t kLongestWalk = 1500;

ReplyRules read_rules(const Json& request) {
  ReplyRules rules{.parallel = request.value("parallel", true)};
  for (const Json& tool : request.value("tools", Json::array())) {
    rules.tools.push_back({tool["name"], "", tool["parameters"], tool.value("strict", false)});
  }
  const std::string calls = request.value("calls", "auto");
  if (calls == "none") rules.calls = ReplyRules::Calls::kNone;
  if (calls == "required") rules.calls = ReplyRules::Calls::kRequired;
  rules.only = request.value("only", rules.only);
  if (request.contains("schema")) rules.schema.emplace(request["schema"]);
  using Kind = TextFormat::Kind;
  if (request.contains("choices")) rules.format = {Kind::kChoice, request["choices"]};
  if (request.contains("regex")) rules.format = {Kind::kRegex, {}, request["regex"]};
  if (request.contains("grammar")) rules.format = {Kind::kGbnf, {}, request["grammar"]};
  return rules;
}

struct Probe {
  Json parse(const std::vector<Token>& tokens, bool ended_turn) const {
    Json reply{{"reasoning", ""}, {"text", ""}, {"calls", Json::array()}, {"ended", ended_turn}};
    const auto append = [](Json& to, const Event& event) {
      to.get_ref<std::string&>() += event.text;
    };
    ReplyCheck check(rules);
    ReplyParser parser(tokenizer, prompt, rules, {}, [&](const Event& event) {
      check.add(event);
      if (event.kind == Event::Kind::kReasoning) append(reply["reasoning"], event);
      if (event.kind == Event::Kind::kText) append(reply["text"], event);
      if (event.kind == Event::Kind::kCall) reply["calls"].push_back(Json::array({event.text, ""}));
      if (event.kind == Event::Kind::kArguments) append(reply["calls"].back()[1], event);
    });
    for (const Token token : tokens) parser.push(token);
    parser.finish(ended_turn);
    try {
      check.finish(ended_turn);
    } catch (const SchemaViolation& error) {
      reply["violation"] = error.what();
    }
    return reply;
  }

  bool admits(const std::vector<Token>& tokens) const {
    const auto constraint = maker.make(prompt, rules);
    if (!constraint) return true;
    for (const Token token : tokens) {
      if (std::isinf(constraint->mask(logits)[token])) return false;
      constraint->accept(token);
    }
    return !std::isinf(constraint->mask(logits)[stop]);
  }

  // It favours tokens of several bytes, and most of all the last marker, as those close things.
  // Now and then it follows one of `phrases`, which chance would not spell, as far as it may.
  Json walk(unsigned seed, const std::vector<std::string>& phrases) const {
    std::mt19937 random(seed);
    const auto constraint = maker.make(prompt, rules);
    std::vector<Token> tokens;
    std::vector<Token> phrase;
    while (tokens.size() < kLongestWalk) {
      const auto masked = constraint->mask(logits);
      std::vector<Token> allowed;
      for (size_t id = 0; id < masked.size(); ++id) {
        if (!std::isinf(masked[id])) allowed.push_back(static_cast<Token>(id));
      }
      if (random() % 2 == 0 && allowed.back() >= 256) {
        std::erase_if(allowed, [](Token token) { return token < 256; });
      }
      Token token = random() % 4 == 0 ? allowed.back() : allowed.at(random() % allowed.size());
      if (phrase.empty() && !phrases.empty() && random() % 2 == 0) {
        phrase = tokenizer.encode(phrases[random() % phrases.size()]);
      }
      if (!phrase.empty() && std::isinf(masked[phrase.front()])) phrase.clear();
      if (!phrase.empty()) {
        token = phrase.front();
        phrase.erase(phrase.begin());
      }
      if (token == stop) return parse(tokens, true);
      constraint->accept(token);
      tokens.push_back(token);
    }
    return parse(tokens, false);
  }

  const Tokenizer& tokenizer;
  const ConstraintMaker& maker;
  Token stop;
  Prompt prompt;
  ReplyRules rules;
  std::vector<float> logits = std::vector<float>(tokenizer.size());
};

Json answer(const Probe& probe, const Json& request) try {
  Json replies = Json::array();
  for (const Json& reply : request.value("replies", Json::array())) {
    const auto tokens = reply.is_string() ? probe.tokenizer.encode(reply.get<std::string>())
                                          : reply.get<std::vector<Token>>();
    replies.push_back(probe.parse(tokens, true));
    replies.back()["admitted"] = probe.admits(tokens);
  }
  for (unsigned seed = 0; seed < request.value("walks", 0U); ++seed) {
    replies.push_back(probe.walk(seed, request.value("phrases", std::vector<std::string>())));
  }
  return replies;
} catch (const BadRequest& error) {
  return error.what();
} catch (const SchemaViolation& error) {
  return {{"dead end", error.what()}};
}

}  // namespace
}  // namespace spillway

int main(int argc, char** argv) try {
  using namespace spillway;
  if (argc != 2) return 2;
  const Tokenizer tokenizer = Tokenizer::from_json_file(argv[1]);
  const std::vector<Token> stop = tokenizer.encode("<|im_end|>");
  const ConstraintMaker maker(tokenizer, stop);
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    const Prompt prompt{.tokens = tokenizer.encode(request.value("prompt", "")),
                        .markup = ReplyMarkup::detect(tokenizer, request.value("template", ""))};
    std::cout << answer({tokenizer, maker, stop.at(0), prompt, read_rules(request)}, request)
              << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
