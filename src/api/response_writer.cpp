// Writes a reply of OpenAI's responses API.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "api/json_text.h"
#include "api/responses.h"

namespace spillway::api {
namespace {

using Kind = ToolOrigin::Kind;

// Decodes the string in {"input": "..."} while that is being written.
class InputDecoder {
 public:
  // `arguments` is all of it so far. Returns the new characters.
  std::string advance(std::string_view arguments) {
    constexpr size_t kQuotesBefore = 3;
    for (; quotes_ < kQuotesBefore && read_ < arguments.size(); ++read_) {
      if (arguments[read_] == '"') ++quotes_;
    }
    const size_t start = read_;
    while (read_ < arguments.size() && arguments[read_] != '"') {
      const size_t size = character_size(arguments.substr(read_));
      if (read_ + size > arguments.size()) break;
      read_ += size;
    }
    const Json text = parse_prefix(fmt::format("\"{}\"", arguments.substr(start, read_ - start)));
    return text.is_string() ? text.get<std::string>() : "";
  }

 private:
  // As far as `text` tells. A surrogate pair is one character.
  static size_t character_size(std::string_view text) {
    if (text[0] != '\\') return 1;
    if (!text.starts_with("\\u")) return 2;
    const bool is_high = text.size() >= 6 && (text[2] == 'd' || text[2] == 'D') &&
                         std::string_view("89abAB").find(text[3]) != std::string_view::npos;
    return is_high && std::string_view("\\u").starts_with(text.substr(6, 2)) ? 12 : 6;
  }

  size_t read_ = 0;
  size_t quotes_ = 0;
};

// How an item's text is named in events.
struct TextForm {
  std::string_view part_type;
  std::string_view list_key;  // of the item's parts
  std::string_view index_key;
  std::string_view part_event;
  std::string_view text_event;
};

constexpr TextForm kAnswer{"output_text", "content", "content_index", "content_part",
                           "output_text"};
constexpr TextForm kReasoning{"reasoning_text", "content", "content_index", "content_part",
                              "reasoning_text"};
constexpr TextForm kSummary{"summary_text", "summary", "summary_index", "reasoning_summary_part",
                            "reasoning_summary_text"};

struct Item {
  std::string id;
  const TextForm* form = nullptr;  // null for a call
  std::string text;                // or the arguments
  std::string_view status = "in_progress";

  std::string call_id;
  ToolOrigin tool;
  InputDecoder decoder;
  std::string input;  // a custom tool's

  Json part() const {
    Json json{{"type", form->part_type}, {"text", text}};
    if (form == &kAnswer) json["annotations"] = Json::array();
    return json;
  }

  Json to_json() const {
    Json json = form ? text_fields() : call_fields();
    json["id"] = id;
    json["status"] = status;
    return json;
  }

 private:
  Json text_fields() const {
    Json json = form == &kAnswer ? Json{{"type", "message"}, {"role", "assistant"}}
                                 : Json{{"type", "reasoning"}, {"summary", Json::array()}};
    json[form->list_key] = text.empty() ? Json::array() : Json::array({part()});
    return json;
  }

  Json call_fields() const {
    Json json{{"call_id", call_id}};
    if (tool.kind == Kind::kToolSearch) {
      json.update({{"type", "tool_search_call"}, {"execution", "client"}});
      json["arguments"] = parsed_arguments();
    } else if (tool.kind == Kind::kLocalShell) {
      Json action{{"type", "exec"}, {"command", Json::array()}, {"env", Json::object()}};
      action.update(parsed_arguments());
      json.update({{"type", "local_shell_call"}, {"action", action}});
    } else if (tool.kind == Kind::kCustom) {
      json.update({{"type", "custom_tool_call"}, {"name", tool.name}, {"input", input}});
    } else {
      json.update({{"type", "function_call"}, {"name", tool.name}, {"arguments", text}});
    }
    if (!tool.space.empty()) json["namespace"] = tool.space;
    return json;
  }

  Json parsed_arguments() const {
    Json arguments = parse_prefix(text);
    return arguments.is_object() ? arguments : Json::object();
  }
};

Json usage(const Reply& reply) {
  return {{"input_tokens", reply.prompt_tokens},
          {"input_tokens_details",
           {{"cached_tokens", reply.cache_hit.tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", reply.generated_tokens},
          {"output_tokens_details", {{"reasoning_tokens", reply.reasoning_tokens}}},
          {"total_tokens", reply.prompt_tokens + reply.generated_tokens}};
}

std::string_view status_of(const Reply& reply) {
  return reply.finish_reason == FinishReason::kStop ? "completed" : "incomplete";
}

std::string_view to_string(ReplyRules::Calls calls) {
  if (calls == ReplyRules::Calls::kAuto) return "auto";
  return calls == ReplyRules::Calls::kNone ? "none" : "required";
}

class ResponseWriter final : public Writer {
 public:
  ResponseWriter(Envelope envelope, ResponseStyle style)
      : Writer(std::move(envelope)), style_(std::move(style)) {}

  void begin(std::span<const Token> /*prompt*/, const Tokenizer& /*tokenizer*/) override {
    send("created", {{"response", response("in_progress")}});
    keep_alive();
  }

  void on_event(const Event& event) override {
    if (event.kind == Event::Kind::kCall) {
      open_call(event);
    } else if (event.kind == Event::Kind::kArguments) {
      add_arguments(event.text);
    } else if (event.kind == Event::Kind::kText) {
      add_text(kAnswer, event.text);
    } else {
      add_text(style_.summarises ? kSummary : kReasoning, event.text);
    }
  }

  void keep_alive() override { send("in_progress", {{"response", response("in_progress")}}); }

  void end(const Reply& reply) override {
    // Codex would ask again for an incomplete response, and compacts on this failure.
    if (reply.finish_reason == FinishReason::kContextFull && !style_.has_output_limit &&
        stream().wanted()) {
      fail({.message = fmt::format("the reply filled the context of {} tokens; shorten the input",
                                   reply.prompt_tokens + reply.generated_tokens),
            .code = Failure::kOverflow});
      return;
    }
    close(status_of(reply));
    send(status_of(reply), {{"response", finished(reply)}});
  }

  void fail(const Failure& failure) override {
    if (sequence_ == 0) send("created", {{"response", response("in_progress")}});
    Json failed = response("failed");
    failed["error"] = {{"code", failure.code.empty() ? "server_error" : failure.code},
                       {"message", failure.message}};
    send("failed", {{"response", std::move(failed)}});
  }

  std::string body(const Reply& reply) override { return dump(finished(reply)); }

 private:
  Json response(std::string_view status) const {
    return {{"id", envelope().id},
            {"object", "response"},
            {"created_at", envelope().created},
            {"model", envelope().model},
            {"status", status},
            {"error", nullptr},
            {"incomplete_details", nullptr},
            {"parallel_tool_calls", style_.parallel},
            {"tool_choice", to_string(style_.calls)},
            {"tools", Json::array()},
            {"store", false},
            {"usage", nullptr},
            {"output", Json::array()}};
  }

  Json finished(const Reply& reply) const {
    Json whole = response(status_of(reply));
    if (reply.finish_reason != FinishReason::kStop) {
      whole["incomplete_details"] = {{"reason", "max_output_tokens"}};
    }
    whole["usage"] = usage(reply);
    for (const Item& item : items_) whole["output"].push_back(item.to_json());
    return whole;
  }

  void open(std::string_view id_prefix, Item item) {
    close("completed");
    const std::string_view serial = std::string_view(envelope().id).substr(envelope().id.find('_'));
    item.id = fmt::format("{}{}{}", id_prefix, serial, items_.size());
    items_.push_back(std::move(item));
    send_item("output_item.added");
  }

  void open_call(const Event& event) {
    const auto known = style_.origins.find(event.text);
    const ToolOrigin tool =
        known == style_.origins.end() ? ToolOrigin{.name = event.text} : known->second;
    open(tool.kind == Kind::kCustom ? "ctc" : "fc", {.call_id = event.call_id, .tool = tool});
  }

  void add_text(const TextForm& form, const std::string& piece) {
    if (items_.empty() || items_.back().form != &form) {
      open(&form == &kAnswer ? "msg" : "rs", {.form = &form});
      send_about_text(form.part_event, "added", {{"part", items_.back().part()}});
    }
    items_.back().text += piece;
    send_about_text(form.text_event, "delta", {{"delta", piece}});
  }

  void add_arguments(const std::string& piece) {
    Item& item = items_.back();
    item.text += piece;
    if (item.tool.kind == Kind::kFunction) {
      send_about_item("function_call_arguments.delta", {{"delta", piece}});
    } else if (item.tool.kind == Kind::kCustom) {
      const std::string decoded = item.decoder.advance(item.text);
      item.input += decoded;
      if (!decoded.empty()) send_about_item("custom_tool_call_input.delta", {{"delta", decoded}});
    }
  }

  void close(std::string_view status) {
    if (items_.empty()) return;
    Item& item = items_.back();
    if (item.form) {
      item.status = status;
      send_about_text(item.form->text_event, "done", {{"text", item.text}});
      send_about_text(item.form->part_event, "done", {{"part", item.part()}});
    } else if (status != "completed" && !Json::accept(item.text)) {
      item.status = status;
      return;  // Codex runs every call that is "done", whatever its status
    } else {
      item.status = "completed";
      if (item.tool.kind == Kind::kFunction) {
        send_about_item("function_call_arguments.done",
                        {{"name", item.tool.name}, {"arguments", item.text}});
      } else if (item.tool.kind == Kind::kCustom) {
        send_about_item("custom_tool_call_input.done", {{"input", item.input}});
      }
    }
    send_item("output_item.done");
  }

  void send_about_text(std::string_view subject, std::string_view step, Json fields) {
    fields[items_.back().form->index_key] = 0;
    if (subject == kAnswer.text_event) fields["logprobs"] = Json::array();
    send_about_item(fmt::format("{}.{}", subject, step), std::move(fields));
  }

  void send_about_item(std::string_view type, Json fields) {
    fields["item_id"] = items_.back().id;
    fields["output_index"] = items_.size() - 1;
    send(type, std::move(fields));
  }

  void send_item(std::string_view type) {
    send(type, {{"output_index", items_.size() - 1}, {"item", items_.back().to_json()}});
  }

  void send(std::string_view type, Json fields) {
    fields["type"] = fmt::format("response.{}", type);
    fields["sequence_number"] = sequence_++;
    stream().send_event(fields);
  }

  ResponseStyle style_;
  std::vector<Item> items_;  // the last one is open
  size_t sequence_ = 0;
};

}  // namespace

std::unique_ptr<Writer> make_response_writer(Envelope envelope, ResponseStyle style) {
  return std::make_unique<ResponseWriter>(std::move(envelope), std::move(style));
}

}  // namespace spillway::api
