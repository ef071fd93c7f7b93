#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "chat/request.h"
#include "server/api/field.h"

// The parts of a request that several APIs spell alike.
namespace spillway::server {

inline constexpr size_t kMaxStopStrings = 64;
inline constexpr size_t kMaxStopBytes = 1024;  // of each
inline constexpr size_t kMaxAlternatives = 20;
inline constexpr size_t kMaxTools = 4096;

// Sampling, and the stop strings under `stop_key`. Refuses options that cannot be honoured.
Request read_options(const Field& body, std::string_view stop_key);

// Throws if the field asks for anything: if it is not absent, false or empty.
void refuse_if_set(const Field& field, std::string_view remedy);

size_t read_alternatives(const Field& count);

Role read_role(const Field& role);

// `content` is a string, a list of any API's blocks, or absent.
void add_content(Message& message, const Field& content);
void add_block(Message& message, const Field& block);
void add_reasoning(Message& message, std::string_view text);

// From an object with a name, a description and a schema under `schema_key`.
Tool read_tool(const Field& tool, std::string_view schema_key);

// OpenAI's "auto", "none" or "required".
ReplyRules::Calls read_call_mode(const Field& mode);

// `schema` counts if the format is of the type that has one.
std::optional<Json> read_format(const Field& format, const Field& schema);

// Any effort but "none" turns thinking on.
void read_effort(Thinking& thinking, const Field& effort);
// `thinking` and `chat_template_kwargs`, which override what is set.
void read_thinking_switches(Thinking& thinking, const Field& body);

}  // namespace spillway::server
