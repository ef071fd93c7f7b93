#include "api/chunk_writer.h"

#include <fmt/format.h>

#include <utility>

#include "api/json_text.h"
#include "base/or_null.h"
#include "text/tokenizer/unicode.h"

namespace spillway::api {
namespace {

Json usage(const Reply& reply) {
  return {{"prompt_tokens", reply.prompt_tokens},
          {"completion_tokens", reply.generated_tokens},
          {"total_tokens", reply.prompt_tokens + reply.generated_tokens},
          {"prompt_tokens_details", {{"cached_tokens", reply.cache_hit.tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", reply.reasoning_tokens}}}};
}

Json timings(const Reply& reply) {
  return {{"ttft_s", reply.generated_tokens > 0 ? Json(reply.first_token_seconds) : Json()},
          {"prefill_tps", or_null(reply.prefill_rate())},
          {"decode_tps", or_null(reply.decode_rate())}};
}

}  // namespace

ChunkWriter::ChunkWriter(Envelope envelope, const Field& body, std::string_view chunk_type)
    : Writer(std::move(envelope)),
      chunk_type_(chunk_type),
      streams_usage_(body["stream_options"]["include_usage"].flag().value_or(false)),
      streams_progress_(body["stream_options"]["include_progress"].flag().value_or(false)) {}

void ChunkWriter::on_prefill(size_t cached, double done, size_t total) {
  if (!streams_progress_) return;
  send_without_choice({{"prefill", {{"cached", cached}, {"done", done}, {"total", total}}}});
}

void ChunkWriter::fail(const Failure& failure) { stream().send_data(dump(openai_error(failure))); }

void ChunkWriter::send_chunk(std::string_view key, Json piece, const Json& finish_reason) {
  if (!stream().wanted()) return;
  stream().send_data(with_choice(head(chunk_type_), key, std::move(piece), finish_reason));
}

void ChunkWriter::close_stream(const Reply& reply) {
  Json last;
  if (streams_usage_) last["usage"] = usage(reply);
  if (streams_progress_) last["timings"] = timings(reply);
  if (!last.empty()) send_without_choice(last);
  stream().send_data("[DONE]");
}

std::string ChunkWriter::whole(std::string_view type, std::string_view key, Json content,
                               const Json& finish_reason, const Reply& reply) {
  Json object = head(type);
  object["usage"] = usage(reply);
  return with_choice(object, key, std::move(content), finish_reason);
}

void ChunkWriter::send_without_choice(const Json& fields) {
  Json chunk = head(chunk_type_);
  chunk["choices"] = Json::array();
  chunk.update(fields);
  stream().send_data(dump(chunk));
}

Json ChunkWriter::head(std::string_view type) const {
  return {{"id", envelope().id},
          {"object", type},
          {"created", envelope().created},
          {"model", envelope().model}};
}

std::string ChunkWriter::with_choice(const Json& object, std::string_view key, Json content,
                                     const Json& finish_reason) {
  const Json choice{{"index", 0}, {"finish_reason", finish_reason}, {key, std::move(content)}};
  const std::string choices = "[" + dump_with(choice, "logprobs", take_scores()) + "]";
  return dump_with(object, "choices", choices);
}

std::string spell_token(std::string_view bytes) {
  if (find_invalid_utf8(bytes) == std::string_view::npos) return dump(bytes);
  std::string spelt = "bytes:";
  for (const char byte : bytes) spelt += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return dump(spelt);
}

std::string spell_score(float log_probability) {
  constexpr float kLowest = -9999;
  return fmt::format("{}", log_probability > kLowest ? log_probability : kLowest);
}

void append_item(std::string& items, std::string_view item) {
  if (!items.empty()) items += ',';
  items += item;
}

}  // namespace spillway::api
