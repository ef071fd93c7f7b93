#include "server/monitor.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/or_null.h"
#include "base/version.h"
#include "text/tokenizer/utf8_stream.h"

namespace spillway::server {
namespace {

constexpr size_t kRecentRequests = 20;
constexpr size_t kExcerptBytes = 48;
constexpr size_t kLoggedErrorBytes = 300;

// Ends with a whole character.
std::string shortened(std::string_view text, size_t bytes) {
  return Utf8Stream().push(text.substr(0, bytes));
}

std::string excerpt(const Prompt& prompt, size_t token, const Tokenizer& tokenizer) {
  std::string text;
  while (token < prompt.tokens.size() && text.size() < kExcerptBytes) {
    text += tokenizer.bytes(prompt.tokens[token++]);
  }
  return shortened(text, kExcerptBytes);
}

std::optional<size_t> message_at(const Prompt& prompt, size_t token) {
  const auto begun = static_cast<size_t>(std::ranges::upper_bound(prompt.message_starts, token) -
                                         prompt.message_starts.begin());
  return begun == 0 ? std::nullopt : std::optional(begun - 1);
}

std::string to_line(const Record& record) {
  std::string line = fmt::format("{} {}: {} prompt tokens, {} cached", record.api, record.id,
                                 record.prompt_tokens, record.cached_tokens);
  if (record.prefill_rate) line += fmt::format(", {:.1f} tok/s", *record.prefill_rate);
  if (record.first_token_seconds) {
    line += fmt::format("; first token after {:.2f} s", *record.first_token_seconds);
  }
  line += fmt::format("; {} generated", record.generated_tokens);
  if (record.decode_rate) line += fmt::format(", {:.1f} tok/s", *record.decode_rate);
  line += fmt::format("; {}", to_string(record.finish_reason));
  if (const auto& divergence = record.divergence) {
    line += fmt::format("; diverged at token {}", divergence->token);
    if (divergence->message) line += fmt::format(", in message {}", *divergence->message);
    if (divergence->text) line += fmt::format(": {:?}", *divergence->text);
  }
  return line;
}

Json describe(const Record& record, bool keep_private) {
  const Record::Divergence divergence = record.divergence.value_or(Record::Divergence());
  Json json{{"id", record.id},
            {"api", record.api},
            {"finish_reason", to_string(record.finish_reason)},
            {"prompt_tokens", record.prompt_tokens},
            {"cached_tokens", record.cached_tokens},
            {"diverged_at", record.divergence ? Json(divergence.token) : Json()},
            {"diverged_in_message", or_null(divergence.message)},
            {"generated_tokens", record.generated_tokens},
            {"ttft_s", or_null(record.first_token_seconds)},
            {"prefill_tps", or_null(record.prefill_rate)},
            {"decode_tps", or_null(record.decode_rate)}};
  if (!keep_private) json["diverged_text"] = or_null(divergence.text);
  return json;
}

// Of several runs, in which a short one counts for little.
class MeanRate {
 public:
  void add(size_t tokens, std::optional<double> rate) {
    if (!rate || *rate <= 0) return;
    tokens_ += static_cast<double>(tokens);
    seconds_ += static_cast<double>(tokens) / *rate;
  }
  Json to_json() const { return seconds_ > 0 ? Json(tokens_ / seconds_) : Json(); }

 private:
  double tokens_ = 0;
  double seconds_ = 0;
};

}  // namespace

Monitor::Monitor(std::string model_name, Logging logging)
    : model_name_(std::move(model_name)), logging_(logging) {}

void Monitor::answered(std::string_view api, const std::string& id, const Prompt& prompt,
                       const Reply& reply, const Tokenizer& tokenizer) {
  Record record{.id = id,
                .api = api,
                .finish_reason = reply.finish_reason,
                .prompt_tokens = reply.prompt_tokens,
                .cached_tokens = reply.cache_hit.tokens,
                .generated_tokens = reply.generated_tokens,
                .prefill_rate = reply.prefill_rate(),
                .decode_rate = reply.decode_rate()};
  if (reply.generated_tokens > 0) record.first_token_seconds = reply.first_token_seconds;
  if (const std::optional<size_t> token = reply.cache_hit.diverged_at) {
    record.divergence = {.token = *token, .message = message_at(prompt, *token)};
    if (logging_ == Logging::kPrompts) record.divergence->text = excerpt(prompt, *token, tokenizer);
  }
  spdlog::info("{}", to_line(record));
  metrics_.count_request(api, to_string(reply.finish_reason));
  metrics_.count_tokens(reply);

  const std::scoped_lock lock(mutex_);
  ++served_;
  recent_.push_front(std::move(record));
  if (recent_.size() > kRecentRequests) recent_.pop_back();
}

void Monitor::failed(std::string_view api, const api::Failure& failure) {
  const std::string_view outcome = failure.status == 500 ? "failed" : "refused";
  metrics_.count_request(api, outcome);
  std::string line = fmt::format("{}: {} with {}", api, outcome, failure.status);
  if (logging_ >= (failure.may_quote ? Logging::kPrompts : Logging::kNoText)) {
    line += fmt::format(": {:?}", shortened(failure.message, kLoggedErrorBytes));
  }
  spdlog::log(failure.status == 500 ? spdlog::level::warn : spdlog::level::info, "{}", line);
}

Json Monitor::status(const Json& engine) const {
  const std::scoped_lock lock(mutex_);
  const bool keep_private = logging_ == Logging::kPrivate;
  Json recent = Json::array();
  MeanRate prefill;
  MeanRate decode;
  for (const Record& record : recent_) {
    recent.push_back(describe(record, keep_private));
    prefill.add(record.prompt_tokens - record.cached_tokens, record.prefill_rate);
    decode.add(record.generated_tokens, record.decode_rate);
  }
  Json status{{"model", model_name_},
              {"version", version()},
              {"private", keep_private},
              {"uptime_s", uptime_.seconds()}};
  status.update(engine);
  status["requests"]["served"] = served_;
  status["speed"] = {{"prefill_tps", prefill.to_json()}, {"decode_tps", decode.to_json()}};
  status["recent"] = std::move(recent);
  return status;
}

}  // namespace spillway::server
