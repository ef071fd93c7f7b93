#include "bench/agent/endpoint.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"
#include "bench/agent/transport.h"

namespace spillway::agent {
namespace {

// Null where there is nothing. Servers differ in which fields they leave out or set to null.
Json find(const Json& json, const char* pointer) {
  const Json::json_pointer path(pointer);
  return json.contains(path) ? json[path] : Json();
}

std::string text_at(const Json& json, const char* pointer) {
  const Json value = find(json, pointer);
  return value.is_string() ? value.get<std::string>() : "";
}

void read_count(const Json& json, const char* pointer, std::optional<size_t>& count) {
  if (const Json value = find(json, pointer); value.is_number_unsigned()) count = value;
}

// Puts an answer together from server-sent events, and times it.
class AnswerReader {
 public:
  void take(std::string_view bytes) {
    constexpr std::string_view kData = "data:";
    unread_ += bytes;
    size_t start = 0;
    for (size_t end = 0; (end = unread_.find('\n', start)) != std::string::npos; start = end + 1) {
      const std::string_view line = std::string_view(unread_).substr(start, end - start);
      if (line.starts_with(kData) && line.find('{') != std::string_view::npos) {
        take_chunk(parse_json(line.substr(kData.size()), "a chunk"));
      }
    }
    unread_.erase(0, start);
  }

  Answer finish() {
    if (!finished_) throw Error("the reply is no stream of chunks, or ends before its last");
    for (auto& [index, call] : calls_) {
      if (call.arguments.empty()) call.arguments = "{}";
      answer_.calls.push_back(std::move(call));
    }
    return std::move(answer_);
  }

 private:
  void take_chunk(const Json& chunk) {
    if (const Json error = find(chunk, "/error"); !error.is_null()) {
      throw Error("{:.300}", error.dump());
    }
    read_count(chunk, "/usage/prompt_tokens", answer_.prompt_tokens);
    read_count(chunk, "/usage/prompt_tokens_details/cached_tokens", answer_.cached_tokens);
    read_count(chunk, "/usage/completion_tokens", answer_.generated_tokens);
    const bool is_last = !text_at(chunk, "/choices/0/finish_reason").empty();
    finished_ |= is_last;

    const Json delta = find(chunk, "/choices/0/delta");
    const std::string text = text_at(delta, "/content");
    const Json calls = find(delta, "/tool_calls");
    answer_.text += text;
    for (const Json& piece : calls) {
      Call& call = calls_[find(piece, "/index")];
      if (call.id.empty()) call.id = text_at(piece, "/id");
      call.name += text_at(piece, "/function/name");
      call.arguments += text_at(piece, "/function/arguments");
    }
    const std::string reasoning =
        text_at(delta, "/reasoning_content") + text_at(delta, "/reasoning");
    const bool has_output = !text.empty() || !reasoning.empty() || !calls.empty();
    if (has_output) ++answer_.pieces;
    // Tokens that a server held back took until the end.
    if (has_output || is_last) note_token();
  }

  void note_token() {
    const double before = std::exchange(answer_.last_token, asked_.seconds());
    answer_.longest_silence = std::max(answer_.longest_silence, answer_.last_token - before);
    if (!std::exchange(begun_, true)) answer_.first_token = answer_.last_token;
  }

  Stopwatch asked_;
  std::string unread_;
  Answer answer_;
  std::map<Json, Call> calls_;  // by index
  bool begun_ = false;
  bool finished_ = false;
};

std::string with_base_path(std::string url) {
  url.erase(url.find_last_not_of('/') + 1);
  return std::ranges::count(url, '/') > 2 ? url : url + "/v1";
}

}  // namespace

Endpoint::Endpoint(std::string url, std::string api_key, std::optional<std::string> model)
    : url_(with_base_path(std::move(url))),
      api_key_(std::move(api_key)),
      model_(model ? std::move(*model) : first_model()) {}

std::string Endpoint::first_model() const try {
  std::string body;
  transfer(url_ + "/models", api_key_, "", [&](std::string_view bytes) { body += bytes; });
  std::string model = text_at(parse_json(body, "the reply"), "/data/0/id");
  if (model.empty()) throw Error("it lists no model");
  return model;
} catch (const Error& error) {
  throw Error("{}/models: {}; check --url and --api-key, or give --model", url_, error.what());
}

Answer Endpoint::ask(const Request& request, size_t max_tokens) const try {
  Json body = {{"model", model_},          {"messages", request.messages},
               {"max_tokens", max_tokens}, {"temperature", 0},
               {"stream", true},           {"stream_options", {{"include_usage", true}}}};
  if (!request.tools.empty()) body["tools"] = request.tools;
  const std::string text = body.dump();
  AnswerReader reader;
  transfer(url_ + "/chat/completions", api_key_, text,
           [&](std::string_view bytes) { reader.take(bytes); });
  return reader.finish();
} catch (const Error& error) {
  throw Error("{}/chat/completions: {}", url_, error.what());
}

}  // namespace spillway::agent
