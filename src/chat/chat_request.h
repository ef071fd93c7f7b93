#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/token.h"
#include "chat/sampler.h"

// What a client asks for, whichever API it spoke. All text is valid UTF-8.
namespace spillway {

// The request is at fault, rather than the model or the machine.
class BadRequest : public Error {
 public:
  using Error::Error;
};

// Agents know this wording, and answer it by compacting their history.
class PromptTooLong : public BadRequest {
 public:
  PromptTooLong(size_t tokens, size_t maximum)
      : BadRequest("prompt is too long: {} tokens > {} maximum", tokens, maximum) {}
};

// The finished answer breaks a rule of its schema that no token mask can enforce.
class SchemaViolation : public Error {
 public:
  using Error::Error;
};

// An output limit that only the context bounds.
inline constexpr size_t kNoOutputLimit = size_t{1} << 63;

struct ToolCall {
  std::string id;
  std::string name;
  // The text of a JSON object. From a client it may be anything, and in a reply that was cut short
  // the last call's is unfinished.
  std::string arguments;

  bool operator==(const ToolCall&) const = default;
};

enum class Role : uint8_t { kSystem, kUser, kAssistant, kTool };

struct Message {
  Role role = Role::kUser;
  std::vector<std::string> parts;  // of its text; they are joined by blank lines
  std::string reasoning;           // an assistant's
  std::vector<ToolCall> calls;     // an assistant's
  std::string call_id;             // that a tool's result answers
  bool has_media = false;          // a note stands in its text for an image, a sound or a file
  bool cache_hint = false;         // the client expects later prompts to share all up to its end
};

struct Tool {
  std::string name;
  std::string description;
  Json parameters = Json::object();  // a JSON Schema
  bool strict = false;               // the arguments must be valid under all of that schema
};

// What the whole text of a reply must match, where no JSON Schema says it.
struct TextFormat {
  enum class Kind : uint8_t { kChoice, kRegex, kGbnf };

  Kind kind = Kind::kChoice;
  std::vector<std::string> choices;  // for kChoice
  std::string source;                // of the regular expression or the GBNF grammar
};

// What a reply may be.
struct ReplyRules {
  enum class Calls : uint8_t { kAuto, kNone, kRequired };

  std::vector<Tool> tools;  // declared to the model whatever `calls` is
  Calls calls = Calls::kAuto;
  std::vector<std::string> only;  // if not empty, the names of the tools that may be called
  bool parallel = true;
  std::optional<Json> schema;        // a JSON Schema for the text
  std::optional<TextFormat> format;  // never set together with `schema`

  // Whether the reply's form is laid down from its first token.
  bool fixes_form() const { return schema || format || calls == Calls::kRequired; }
  // Whether the arguments of a call to `tool` are held to its schema.
  bool enforces(const Tool& tool) const { return tool.strict || calls == Calls::kRequired; }
};

struct Thinking {
  enum class Effort : uint8_t { kMinimal, kLow, kMedium, kHigh, kExtraHigh, kMax };

  std::optional<bool> enabled;  // left to the template if unset
  std::optional<Effort> effort;
  std::optional<size_t> budget;  // in tokens, after which the reasoning is closed
  std::optional<bool> keep;      // whether earlier turns' reasoning stays in the prompt
};

// System messages may stand anywhere.
struct Dialogue {
  std::vector<Message> messages;
  Thinking thinking;
  std::string reply_start;      // words put in the assistant's mouth, which it continues
  std::string reasoning_start;  // what it reasoned before them; with no words, it reasons on
  Json template_variables;      // an object of the client's own, or null
};

// What is unset comes from the model's files.
struct SamplingChoices {
  std::optional<float> temperature;
  std::optional<size_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<uint64_t> seed;

  SamplingOptions over(const SamplingOptions& defaults) const;
};

struct LogprobOptions {
  size_t alternatives = 0;  // the likeliest tokens to list at each position
  bool prompt = false;      // score the prompt's tokens too
};

struct ChatRequest {
  // The last two are continued as they are, with no template.
  std::variant<Dialogue, std::string, std::vector<Token>> input;
  ReplyRules rules;
  SamplingChoices sampling;
  std::optional<size_t> max_tokens;  // reasoning counts; the context bounds it too; may be 0
  size_t min_tokens = 0;             // before which no stop token is chosen
  std::vector<std::string> stop;
  std::optional<LogprobOptions> logprobs;
};

}  // namespace spillway
