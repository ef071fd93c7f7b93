// The input is a byte of flags, which choose a syntax of calls, and then a reply.

#include <nlohmann/json.hpp>
#include <random>

#include "chat/reply_parser.h"
#include "fuzz/harness/fuzz.h"
#include "fuzz/harness/tokenizer_file.h"
#include "text/tokenizer/unicode.h"

namespace spillway::fuzz {
namespace {

// What shows each syntax in a template.
constexpr std::array kTemplates{"<tool_call><function=<parameter=",
                                "<tool_call><arg_key><arg_value>",
                                "<｜DSML｜tool_calls>",
                                "<|tool_call|>",
                                "",
                                R"({"name": function name, "parameters":)"};
constexpr std::string_view kSchema = R"({"$defs": {"n": {"type": "integer", "maximum": 9}},
  "properties": {"s": {"type": "string"}, "n": {"$ref": "#/$defs/n"}, "e": {"enum": ["1", 2]},
    "b": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}, "l": {"type": "array"},
    "o": {"type": "string", "nullable": true}}})";

struct Flags {
  explicit Flags(uint8_t byte)
      : syntax(byte % 8 % kTemplates.size()),
        has_markup((byte & 8) != 0),
        ended_turn((byte & 16) != 0),
        strict((byte & 32) != 0),
        has_stops((byte & 64) != 0),
        text_is_json((byte & 128) != 0) {}

  size_t syntax;
  bool has_markup;  // whether tags are tokens
  bool ended_turn;
  bool strict;
  bool has_stops;
  bool text_is_json;
};

// Its tokens are runs of the seeds, so that a cut can fall anywhere in a tag or miss it.
Tokenizer make_tokenizer(bool has_markup) {
  std::string sample;
  for (const std::string& reply : read_seeds("calls")) sample += reply;
  return Tokenizer::from_json_file(write_tokenizer("", sample, has_markup));
}

// The control token that `text` begins with, or else the longest one of up to `most` bytes.
Token first_token(const Tokenizer& tokenizer, std::string_view text, size_t most) {
  const auto control_at = [&](size_t at) -> std::optional<Token> {
    for (auto id = static_cast<Token>(tokenizer.size()); tokenizer.is_control(--id);) {
      if (text.substr(at).starts_with(tokenizer.bytes(id))) return id;
    }
    return std::nullopt;
  };
  if (const std::optional<Token> control = control_at(0)) return *control;
  Token longest = 0;
  for (size_t size = 1; size <= std::min(most, text.size()); ++size) {
    const std::optional<Token> token = tokenizer.find(text.substr(0, size));
    if (!token || (size > 1 && control_at(size - 1))) break;
    longest = *token;
  }
  return longest;
}

// The events, with neighbours of one kind joined.
using Events = std::vector<std::pair<Event::Kind, std::string>>;

Events read(std::string_view reply, const Flags& flags, FunctionRef<size_t()> token_size) {
  static const std::array tokenizers{make_tokenizer(false), make_tokenizer(true)};
  static const Json schema = parse_json(kSchema, "schema");
  const Tokenizer& tokenizer = tokenizers.at(flags.has_markup ? 1 : 0);
  ReplyRules rules{.tools = {{"f", "", schema, flags.strict}, {"fg"}}};
  if (flags.text_is_json) rules.schema = Json::object();
  std::vector<std::string> stops;
  if (flags.has_stops) stops = {"END", "é\n"};

  Events events;
  ReplyParser parser(
      tokenizer, {.markup = ReplyMarkup::detect(tokenizer, kTemplates.at(flags.syntax))}, rules,
      stops, [&](const Event& event) {
        require(!event.text.empty() && find_invalid_utf8(event.text) == std::string::npos,
                "an event is whole characters");
        const bool goes_on = event.kind != Event::Kind::kCall && !events.empty() &&
                             events.back().first == event.kind;
        if (!goes_on) events.emplace_back(event.kind, "");
        events.back().second += event.text;
      });
  while (!reply.empty() && !parser.stop_string()) {
    const Token token = first_token(tokenizer, reply, token_size());
    reply.remove_prefix(tokenizer.bytes(token).size());
    parser.push(token);
  }
  parser.finish(flags.ended_turn && !parser.stop_string());
  return events;
}

// JSON's grammar allows half of a surrogate pair, and this library does not.
bool is_json_object(std::string text) {
  for (size_t at = 0; (at = text.find("\\u", at)) != std::string::npos; at += 2) {
    if (text[at + 2] == 'd' || text[at + 2] == 'D') text[at + 2] = '0';
  }
  return text.starts_with('{') && Json::accept(text);
}

void check_calls(const Events& events, bool ended_turn) {
  for (size_t i = 0; i < events.size(); ++i) {
    if (events[i].first == Event::Kind::kArguments) {
      require(i > 0 && events[i - 1].first == Event::Kind::kCall, "arguments follow a call");
    }
    if (events[i].first != Event::Kind::kCall || (!ended_turn && i + 2 >= events.size())) continue;
    require(i + 1 < events.size() && events[i + 1].first == Event::Kind::kArguments &&
                is_json_object(events[i + 1].second),
            "a call's arguments are a JSON object");
  }
}

}  // namespace

void feed(std::string_view input) {
  if (input.empty()) return;
  const Flags flags(input.front());
  const std::string_view reply = input.substr(1);
  const Events by_byte = read(reply, flags, [] { return 1; });
  check_calls(by_byte, flags.ended_turn);
  std::minstd_rand random(hash(input));
  require(read(reply, flags, [&] { return 1 + random() % 6; }) == by_byte,
          "how a reply is cut into tokens changes nothing");
}

// The file has a reply in each syntax, in the order of kTemplates, and then more of the same.
std::vector<std::string> seeds() {
  std::vector<std::string> all;
  const std::vector<std::string> replies = read_seeds("calls");
  for (size_t i = 0; i < replies.size(); ++i) {
    for (const size_t flags : {8 + 16, 8 + 32 + 64, 16}) {
      all.push_back(static_cast<char>(flags + i % kTemplates.size()) + replies[i]);
    }
  }
  return all;
}

}  // namespace spillway::fuzz
