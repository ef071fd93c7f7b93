#pragma once

#include <string>
#include <string_view>

#include "api/api.h"

namespace spillway::api {

// What OpenAI's completions and chat completions share: one choice, in chunks or whole. Scores are
// kept as text, which takes a tenth of the memory of JSON values.
class ChunkWriter : public Writer {
 public:
  ChunkWriter(Envelope envelope, const Field& body, std::string_view chunk_type);

  void on_prefill(size_t cached, double done, size_t total) final;
  void fail(const Failure& failure) final;

 protected:
  // `piece` goes under `key` in the choice.
  void send_chunk(std::string_view key, Json piece, const Json& finish_reason = nullptr);
  void close_stream(const Reply& reply);
  std::string whole(std::string_view type, std::string_view key, Json content,
                    const Json& finish_reason, const Reply& reply);

 private:
  // The JSON text for the tokens since the last call.
  virtual std::string take_scores() = 0;

  void send_without_choice(const Json& fields);
  Json head(std::string_view type) const;
  std::string with_choice(const Json& object, std::string_view key, Json content,
                          const Json& finish_reason);

  std::string_view chunk_type_;
  bool streams_usage_;
  bool streams_progress_;
};

// OpenAI's spelling, in which a token that is not whole characters is "bytes:\xe2\x80".
std::string spell_token(std::string_view bytes);
// JSON has no infinity.
std::string spell_score(float log_probability);

// Adds to the inside of a JSON array or object.
void append_item(std::string& items, std::string_view item);

}  // namespace spillway::api
