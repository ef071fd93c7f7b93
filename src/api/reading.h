#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "api/field.h"
#include "chat/chat_request.h"

// The parts of a request that several APIs spell alike.
namespace spillway::api {

inline constexpr size_t kMaxStopStrings = 64;
inline constexpr size_t kMaxStopBytes = 1024;  // of each
inline constexpr size_t kMaxAlternatives = 20;
inline constexpr size_t kMaxTools = 4096;

// Sampling, the output limit and the stop strings. Refuses options that cannot be honoured.
ChatRequest read_options(const Field& body, std::string_view limit_key, std::string_view stop_key);

// Of tokens. -1 is kNoOutputLimit.
std::optional<size_t> read_limit(const Field& limit);

// Throws if the field asks for anything: if it is not absent, false or empty.
void refuse_if_set(const Field& field, std::string_view remedy);

size_t read_alternatives(const Field& count);

Role read_role(const Field& role);

// `content` is a string, a list of any API's blocks, or absent.
void add_content(Message& message, const Field& content);
void add_block(Message& message, const Field& block);
// In place of something that is not text, such as "An image".
void add_note(Message& message, std::string_view thing);
void add_reasoning(Message& message, std::string_view text);

// From an object with a name, a description and a schema under `schema_key`.
Tool read_tool(const Field& tool, std::string_view schema_key);

// OpenAI's "auto", "none" or "required".
ReplyRules::Calls read_call_mode(const Field& mode);

}  // namespace spillway::api
