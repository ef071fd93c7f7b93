#include "api/api.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <chrono>

#include "api/json_text.h"

namespace spillway::api {
namespace {

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 503:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

}  // namespace

void EventStream::send_data(std::string_view data) {
  if (wanted()) write(fmt::format("data: {}\n\n", data));
}

void EventStream::send_event(const Json& event) {
  if (!wanted()) return;
  const auto& type = event.at("type").get_ref<const std::string&>();
  write(fmt::format("event: {}\ndata: {}\n\n", type, dump(event)));
}

void EventStream::write(std::string_view frame) {
  if (!std::exchange(is_open_, true)) open_();
  held_ += frame;
  flush_if_due();
}

void EventStream::flush_if_due() {
  if (quiet_.seconds() >= std::min(longest_gap_, age_.seconds() / 2)) flush();
}

void EventStream::flush() {
  if (held_.empty()) return;
  write_(std::exchange(held_, {}));
  quiet_ = {};
}

Json openai_error(const Failure& failure) {
  return {{"error",
           {{"message", failure.message},
            {"type", error_type(failure.status)},
            {"param", nullptr},
            {"code", failure.code.empty() ? Json() : Json(failure.code)}}}};
}

Json anthropic_error(const Failure& failure) {
  return {{"type", "error"},
          {"error", {{"type", error_type(failure.status)}, {"message", failure.message}}}};
}

Json describe_model(std::string_view name, size_t context, int64_t created) {
  const std::chrono::sys_seconds time{std::chrono::seconds(created)};
  return {{"id", name},
          {"object", "model"},
          {"created", created},
          {"owned_by", "spillway"},
          {"context_length", context},
          {"max_model_len", context},
          {"type", "model"},
          {"display_name", name},
          {"created_at", fmt::format("{:%FT%T}Z", time)},
          {"lifecycle", "active"},
          {"max_input_tokens", context},
          {"max_tokens", context}};
}

// Codex needs "models" to be there. An entry in it would replace Codex's own system prompt.
Json list_models(const Json& model) {
  return {{"object", "list"},  {"data", Json::array({model})}, {"models", Json::array()},
          {"has_more", false}, {"first_id", model.at("id")},   {"last_id", model.at("id")}};
}

}  // namespace spillway::api
