#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "api/field.h"
#include "base/json.h"
#include "base/stopwatch.h"
#include "chat/chat_request.h"
#include "chat/event.h"
#include "chat/reply.h"
#include "text/tokenizer/tokenizer.h"

// An API is a translation of its body to a ChatRequest, and of the reply's events to its own.
namespace spillway::api {

struct Failure {
  static constexpr std::string_view kOverflow = "context_length_exceeded";

  int status = 400;
  std::string message;
  std::string_view code;  // for programs; most have none
  bool may_quote = true;  // the message may hold text of the request
};

// Server-sent events. The first one opens the stream.
class EventStream {
 public:
  using Open = std::function<void()>;
  using Write = std::function<void(std::string_view bytes)>;

  // For a reply that is not streamed: sending does nothing.
  EventStream() = default;
  EventStream(Open open, Write write) : open_(std::move(open)), write_(std::move(write)) {}

  bool wanted() const { return static_cast<bool>(write_); }
  bool is_open() const { return is_open_; }
  double quiet_seconds() const { return quiet_.seconds(); }

  void send_data(std::string_view data);
  // Names the event after its "type".
  void send_event(const Json& event);

  // From now on, events are held and written together, up to this far apart. The gaps start short,
  // so that a quick reply is not held back.
  void gather(double seconds) { longest_gap_ = seconds; }
  void flush_if_due();
  void flush();

 private:
  void write(std::string_view frame);

  Open open_;
  Write write_;
  bool is_open_ = false;
  double longest_gap_ = 0;
  std::string held_;
  Stopwatch age_;
  Stopwatch quiet_;
};

// What every API says of a reply, and where its events go.
struct Envelope {
  std::string id;
  std::string model;
  int64_t created = 0;  // in seconds since 1970
  EventStream* stream = nullptr;
};

// One reply in an API's wire format. It is told the same whether or not the reply is streamed, and
// builds the whole body from what it streams, so that the two agree.
class Writer {
 public:
  explicit Writer(Envelope envelope) : envelope_(std::move(envelope)) {}
  virtual ~Writer() = default;

  virtual void begin(std::span<const Token> prompt, const Tokenizer& tokenizer) = 0;
  // `done` of the `total` tokens that are not `cached`.
  virtual void on_prefill(size_t /*cached*/, double /*done*/, size_t /*total*/) {}
  virtual void on_score(const ScoredToken& /*token*/) {}
  virtual void on_event(const Event& event) = 0;
  // An event that clients count as progress, and that changes nothing.
  virtual void keep_alive() = 0;

  // One of these ends it. Only a stream is told of a failure, perhaps before begin().
  virtual void end(const Reply& reply) = 0;
  virtual void fail(const Failure& failure) = 0;

  // After end(), if there is no stream.
  virtual std::string body(const Reply& reply) = 0;

 protected:
  const Envelope& envelope() const { return envelope_; }
  EventStream& stream() const { return *envelope_.stream; }

 private:
  Envelope envelope_;
};

struct Translation {
  ChatRequest request;
  std::unique_ptr<Writer> writer;
  bool is_probe = false;          // asks only whether the route works, so the model is left alone
  bool streams_overflow = false;  // a prompt that is too long is reported inside a 200
  double gather_seconds = 0;      // as for EventStream::gather()
};

struct Api {
  std::string_view name;
  std::string_view id_prefix;
  // Moves the long values out of `body`. Throws BadRequest.
  Translation (*translate)(const Field& body, Envelope envelope);
};

Translation translate_chat(const Field& body, Envelope envelope);
Translation translate_completion(const Field& body, Envelope envelope);
Translation translate_response(const Field& body, Envelope envelope);
Translation translate_message(const Field& body, Envelope envelope);

inline constexpr Api kChatApi{"chat", "chatcmpl-", translate_chat};
inline constexpr Api kCompletionsApi{"completions", "cmpl-", translate_completion};
inline constexpr Api kResponsesApi{"responses", "resp_", translate_response};
inline constexpr Api kMessagesApi{"messages", "msg_", translate_message};

Json openai_error(const Failure& failure);
Json anthropic_error(const Failure& failure);

// In a form that OpenAI's clients and Anthropic's both read.
Json describe_model(std::string_view name, size_t context, int64_t created);
Json list_models(const Json& model);

}  // namespace spillway::api
