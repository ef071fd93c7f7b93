#include "chat/request_memory.h"

#include <algorithm>
#include <string>

#include "base/byte_size.h"
#include "chat/preprocessor.h"
#include "text/jinja/limits.h"

namespace spillway {
namespace {

// Rounded up from the peaks of the worst inputs. Each includes what a template may take for it.
constexpr size_t kBytesPerTextByte = 40;
constexpr size_t kBytesPerMessage = 4 * kKiB;
constexpr size_t kBytesPerTool = 4 * kKiB;
constexpr size_t kBytesPerJsonValue = 600;

constexpr size_t kCopiesOfRules =
    3;  // the prepared request's, the generation's and the constraint's
constexpr size_t kBytesPerToken = 16;
constexpr size_t kBytesPerScore = 256;
constexpr size_t kBytesPerEvent = 128;
constexpr size_t kGrammarBytes = 512 * kKiB;
// This allows for a client that falls behind its stream.
constexpr size_t kUnsentTokens = 1024;

size_t reply_tokens(const GenerationOptions& options, size_t context) {
  return std::min(options.max_tokens.value_or(context), context);
}

size_t unsent_tokens(const GenerationOptions& options, size_t context, bool is_streamed) {
  return reply_tokens(options, is_streamed ? std::min(context, kUnsentTokens) : context);
}

}  // namespace

size_t rule_bytes(const ReplyRules& rules) {
  size_t bytes = rules.schema ? json_size(*rules.schema).held_bytes() : 0;
  for (const Tool& tool : rules.tools) {
    bytes += tool.name.size() + tool.description.size() + json_size(tool.parameters).held_bytes();
  }
  for (const std::string& name : rules.only) bytes += sizeof(std::string) + name.size();
  if (rules.format) {
    bytes += rules.format->source.size();
    for (const std::string& choice : rules.format->choices)
      bytes += sizeof(std::string) + choice.size();
  }
  return bytes;
}

size_t template_bytes() {
  return jinja::kOwnBytes + jinja::kMaxSourceTokens * jinja::kBytesPerSourceToken;
}

size_t preprocessing_bytes(const RequestSize& size, size_t context) {
  // So much text is refused without being rendered.
  if (size.text_bytes > Preprocessor::most_text_bytes(context)) return 3 * size.text_bytes;
  return template_bytes() + kBytesPerTextByte * size.text_bytes + kBytesPerMessage * size.messages +
         kBytesPerTool * size.tools + kBytesPerJsonValue * size.json_values +
         kCopiesOfRules * size.rule_bytes;
}

size_t held_bytes(const Prompt& prompt, const GenerationOptions& options, size_t context,
                  bool is_streamed) {
  size_t scores = 0;
  if (const std::optional<LogprobOptions>& logprobs = options.logprobs) {
    const size_t tokens = (logprobs->prompt ? prompt.tokens.size() : 0) +
                          unsent_tokens(options, context, is_streamed);
    scores = std::min(tokens, context) * (1 + logprobs->alternatives);
  }
  return kCopiesOfRules * rule_bytes(options.rules) + kBytesPerScore * scores +
         kBytesPerToken * prompt.tokens.size();
}

// The sampler has two floats for each token id, and a constraint one more and its cached masks.
size_t generating_bytes(const GenerationOptions& options, size_t context, size_t vocabulary,
                        bool is_streamed) {
  return kBytesPerToken * reply_tokens(options, context) +
         kBytesPerEvent * unsent_tokens(options, context, is_streamed) + 8 * vocabulary +
         (options.constraint ? 12 * vocabulary + kGrammarBytes : 0);
}

}  // namespace spillway
