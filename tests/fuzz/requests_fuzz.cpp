// The input is a request's body, which each API is given. Two fields that they ignore set the
// scene: "model" chooses a chat template, and "user" is what the model would like to reply.

#include <deque>
#include <nlohmann/json.hpp>

#include "api/json_text.h"
#include "base/file.h"
#include "fuzz/harness/fuzz.h"
#include "fuzz/harness/tokenizer_file.h"
#include "server/failure.h"
#include "server/request_handler.h"

namespace spillway::fuzz {
namespace {

constexpr size_t kContext = 4096;
constexpr size_t kMostReplyTokens = 160;

// Takes neither tools nor calls, so that those are written for it.
constexpr std::string_view kPlainTemplate =
    "{% for m in messages if m.role != 'tool' %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>"
    "{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}";

const ChatModel& model_named(std::string_view name) {
  static const auto models = [] {
    std::deque<ChatModel> all;
    const auto add = [&](const char* model_type, std::string_view chat_template) {
      all.emplace_back(Checkpoint(write_chat_model(model_type, model_type, chat_template)));
    };
    add("plain", kPlainTemplate);
    add("granite", fmt::format("{{# <|tool_call|> #}}{}", kPlainTemplate));
    add("qwen", read_file("tests/support/qwen_text.jinja"));
    add("glm_moe_dsa", "");
    add("deepseek_v4", "");
    return all;
  }();
  return models[name.empty() ? 0 : static_cast<uint8_t>(name.front() - '0') % models.size()];
}

// Runs a job at once. Where a constraint forbids the reply's next token, it takes what may end it.
class Speaker final : public SchedulerInterface {
 public:
  Speaker(const ChatModel& model, std::string_view reply)
      : model_(model), reply_(model.tokenizer().encode(reply)) {
    reply_.resize(std::min(reply_.size(), kMostReplyTokens));
  }

  size_t context() const override { return context_; }
  SchedulerStatus status() const override { return {}; }
  void set_budgets(const Budgets& /*budgets*/) override {}

  void submit(std::shared_ptr<Request> job) override {
    const std::span<const Token> prompt = job->prompt();
    for (const Token token : prompt) {
      require(token >= 0 && std::cmp_less(token, model_.tokenizer().size()), "a prompt has tokens");
    }
    require(job->breakpoints().stable <= prompt.size(), "a landmark lies in the prompt");
    context_ = prompt.size() + reply_.size() + 4;
    job->on_start({});
    for (size_t i = 0; job->scores_prompt() && i + 1 < prompt.size(); ++i) {
      job->on_prompt_logits(i, logits_for(0));
    }
    std::exception_ptr failure;
    try {
      for (size_t i = 0; job->sample(logits_for(i));) ++i;
    } catch (const Error&) {
      failure = std::current_exception();
      has_failed = true;
    }
    job->on_end(failure);
    context_ = kContext;
  }

  bool has_failed = false;  // as when no token can continue a pattern

 private:
  // So far apart that a temperature leaves little to chance.
  std::vector<float> logits_for(size_t step) const {
    std::vector<float> logits(model_.tokenizer().size());
    logits['"'] = 1e4;
    logits[model_.config().stop_tokens.front()] = 2e4;
    if (step < reply_.size()) logits[reply_[step]] = 3e4;
    return logits;
  }

  const ChatModel& model_;
  std::vector<Token> reply_;
  size_t context_ = kContext;
};

// Checks that all it is sent is JSON.
class Client final : public http::Exchange {
 public:
  explicit Client(std::string_view body) : body_(body) {}

  const http::Request& request() const override { return request_; }
  http::Body read_body() override { return std::make_shared<std::string>(body_); }
  bool closed() override { return false; }
  void add_header(std::string_view /*name*/, std::string_view /*value*/) override {}
  void open_stream() override {}

  void send(const http::Response& response) override {
    require(Json::accept(response.body), "a response is JSON");
  }

  void write(std::string_view frame) override {
    constexpr std::string_view kData = "data: ";
    const std::string_view data = frame.substr(frame.find(kData) + kData.size());
    require(data.find('\n') == data.size() - 2, "an event's data is one line");
    require(data == "[DONE]\n\n" || Json::accept(data), "an event is JSON");
  }

 private:
  std::string_view body_;
  http::Request request_;
};

std::string text_at(const Json& body, const char* key) {
  return body.contains(key) && body[key].is_string() ? body[key].get<std::string>() : "";
}

}  // namespace

void feed(std::string_view input) {
  static const server::Options options;
  static server::Monitor monitor("model", server::Logging::kNoText);
  const Json body = api::parse_body(input);
  const ChatModel& model = model_named(text_at(body, "model"));
  Speaker speaker(model, text_at(body, "user"));
  CallMemory calls;
  const ChatService chat(model, speaker, calls, false);
  server::RequestHandler handler(options, monitor);

  bool answered = false;
  for (const api::Api& api :
       {api::kChatApi, api::kCompletionsApi, api::kResponsesApi, api::kMessagesApi}) {
    try {
      Client client(input);
      handler.answer(api, chat, client);
      answered = true;
    } catch (const Error& error) {
      require(server::to_failure(error, {}).status == 400 || speaker.has_failed,
              "what is refused is the request's fault");
    }
  }
  if (!answered) throw Error("no API takes it");
}

std::vector<std::string> seeds() { return read_seeds("requests"); }

}  // namespace spillway::fuzz
