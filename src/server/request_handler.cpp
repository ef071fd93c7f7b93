#include "server/request_handler.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>

#include "api/json_text.h"
#include "api/request_limits.h"
#include "base/byte_size.h"
#include "server/failure.h"

namespace spillway::server {
namespace {

constexpr size_t kSharedBytes = kRequestMemory - http::Limits().all_bodies_bytes;
constexpr size_t kSmallBody = 16 * kKiB;

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

int64_t unix_time() {
  return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
}

void reserve(Quota::Share& memory, size_t bytes) {
  if (!memory.resize(std::min(bytes, kSharedBytes))) {
    throw Busy("other requests hold the memory that this one needs");
  }
}

}  // namespace

struct RequestHandler::RequestContext {
  const api::Api& api;
  const ChatService& chat;
  http::Exchange& exchange;
  Quota::Share memory;

  std::string id = random_id(api.id_prefix);
  api::EventStream stream;
  std::unique_ptr<api::Writer> writer;
  bool streams_overflow = false;
  std::optional<PreparedRequest> prepared;  // none for a probe

  void finish(const Reply& reply) {
    writer->end(reply);
    if (!stream.wanted()) exchange.send({.body = writer->body(reply)});
  }
};

// A request's turn to be parsed and rendered, and the memory for that.
class RequestHandler::ParseGuard {
 public:
  ParseGuard(RequestHandler& handler, http::Body body)
      : handler_(handler),
        turn_(handler.parsing_),
        memory_(handler.memory_),
        is_small_(body->size() <= kSmallBody),
        body_(std::move(body)) {}
  ParseGuard(const ParseGuard&) = delete;
  ParseGuard& operator=(const ParseGuard&) = delete;
  // What was freed would otherwise stay resident, while other requests are promised it.
  ~ParseGuard() {
    if (!is_small_) malloc_trim(0);
  }

  api::Translation translate(RequestContext& call) {
    reserve(memory_, api::parsing_bytes(body_->size()));
    api::Translation translation = parse(call);
    reserve(memory_, preprocessing_bytes(api::check_size(translation.request),
                                         call.chat.scheduler().context()));
    return translation;
  }

  // From here on, `call` holds this much instead.
  void hand_over(RequestContext& call, size_t bytes) {
    memory_.resize(0);
    reserve(call.memory, bytes);
  }

 private:
  api::Translation parse(RequestContext& call) {
    Json json = api::parse_body(*std::exchange(body_, nullptr));
    const api::Field root(json);
    if (root["stream"].flag().value_or(false)) {
      http::Exchange& exchange = call.exchange;
      call.stream =
          api::EventStream([&exchange] { exchange.open_stream(); },
                           [&exchange](std::string_view bytes) { exchange.write(bytes); });
    }
    return call.api.translate(root,
                              {call.id, handler_.options_.model_name, unix_time(), &call.stream});
  }

  const RequestHandler& handler_;
  std::scoped_lock<std::mutex> turn_;
  Quota::Share memory_;
  bool is_small_;
  http::Body body_;
};

RequestHandler::RequestHandler(const Options& options, Monitor& monitor)
    : options_(options), monitor_(monitor), places_(options.queue), memory_(kSharedBytes) {}

void RequestHandler::answer(const api::Api& api, const ChatService& chat,
                            http::Exchange& exchange) {
  Quota::Share place(places_);
  if (!place.resize(1)) throw Busy("the queue is full, at {} requests", options_.queue);
  RequestContext call{api, chat, exchange, Quota::Share(memory_)};
  try {
    if (!prepare(call)) return;
    if (call.prepared) {
      generate(call, *call.prepared);
    } else {
      call.writer->begin({}, chat.model().tokenizer());
      call.finish({.finish_reason = FinishReason::kStop});
    }
  } catch (const std::exception& error) {
    const api::Failure failure = to_failure(error, chat.model().path());
    const bool opens_stream =
        failure.code == api::Failure::kOverflow && call.streams_overflow && call.stream.wanted();
    if (!call.stream.is_open() && !opens_stream) throw;
    monitor_.failed(api.name, failure);
    call.writer->fail(failure);
  }
  call.stream.flush();
}

void RequestHandler::count_tokens(const ChatService& chat, http::Exchange& exchange) {
  http::Body body = exchange.read_body();
  if (!body) return;
  RequestContext call{api::kMessagesApi, chat, exchange, Quota::Share(memory_)};
  const size_t tokens = [&] {
    ParseGuard parsing(*this, std::move(body));
    return chat.count_tokens(parsing.translate(call).request);
  }();
  exchange.send({.body = api::dump({{"input_tokens", tokens}})});
}

bool RequestHandler::prepare(RequestContext& call) {
  http::Body body = call.exchange.read_body();
  if (!body) return false;
  ParseGuard parsing(*this, std::move(body));
  if (call.exchange.closed()) return false;
  api::Translation translation = parsing.translate(call);
  call.writer = std::move(translation.writer);
  call.streams_overflow = translation.streams_overflow;
  call.stream.gather(translation.gather_seconds);
  if (translation.is_probe) return true;

  PreparedRequest prepared = call.chat.prepare(std::move(translation.request));
  const size_t context = call.chat.scheduler().context();
  parsing.hand_over(call, api::fit_in_memory(prepared, context, call.stream.wanted()));
  call.prepared = std::move(prepared);
  return true;
}

void RequestHandler::generate(RequestContext& call, const PreparedRequest& prepared) {
  const Tokenizer& tokenizer = call.chat.model().tokenizer();
  const double longest_silence = std::chrono::duration<double>(options_.keep_alive).count();
  api::Writer& writer = *call.writer;
  const auto look_after_client = [&] {
    call.stream.flush_if_due();
    if (call.stream.is_open() && call.stream.quiet_seconds() >= longest_silence) {
      writer.keep_alive();
    }
    return call.exchange.closed();
  };

  writer.begin(prepared.prompt.tokens, tokenizer);
  const size_t length = prepared.prompt.tokens.size();
  const auto on_prefill = [&](double done, size_t total) {
    writer.on_prefill(length - total, done, total);
  };
  bool is_first = true;
  const auto on_event = [&](const Event& event) {
    writer.on_event(event);
    if (std::exchange(is_first, false)) call.stream.flush();
  };
  const Reply reply = call.chat.answer(
      prepared,
      {.on_start = [&](const CacheHit& cache_hit) { on_prefill(0, length - cache_hit.tokens); },
       .on_prefill = on_prefill,
       .on_score = [&](const ScoredToken& token) { writer.on_score(token); },
       .on_event = on_event,
       .cancelled = look_after_client});
  const bool is_cancelled = reply.finish_reason == FinishReason::kCancelled;
  if (is_cancelled && !call.exchange.closed()) throw Busy("the server is stopping");
  monitor_.answered(call.api.name, call.id, prepared.prompt, reply, tokenizer);
  if (!is_cancelled) call.finish(reply);
}

}  // namespace spillway::server
