#include "chat/preprocessor.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/byte_size.h"
#include "chat/breakpoints.h"
#include "chat/min_tokens.h"
#include "chat/write_prompt.h"
#include "text/tokenizer/utf8_stream.h"

namespace spillway {
namespace {

constexpr size_t kSampleBytes = 64 * kKiB;

// What each effort allows, where the template has no notion of it.
constexpr std::array<std::optional<size_t>, 6> kEffortBudgets = {2048, 2048, 8192};

struct TextSize {
  size_t bytes = 0;
  std::string_view longest;

  void add(std::string_view text) {
    bytes += text.size();
    if (text.size() > longest.size()) longest = text;
  }
};

TextSize measure_text(const ChatRequest& request) {
  TextSize size;
  if (const auto* text = std::get_if<std::string>(&request.input)) size.add(*text);
  if (const auto* dialogue = std::get_if<Dialogue>(&request.input)) {
    size.add(dialogue->reply_start);
    size.add(dialogue->reasoning_start);
    for (const Message& message : dialogue->messages) {
      for (const std::string& part : message.parts) size.add(part);
      for (const ToolCall& call : message.calls) {
        size.add(call.id);
        size.add(call.name);
        size.add(call.arguments);
      }
      size.add(message.reasoning);
      size.add(message.call_id);
    }
  }
  for (const Tool& tool : request.rules.tools) {
    size.add(tool.name);
    size.add(tool.description);
    size.bytes += tool.parameters.dump().size();
  }
  if (request.rules.schema) size.bytes += request.rules.schema->dump().size();
  return size;
}

// Nothing if the text is small enough to count exactly.
std::optional<size_t> estimate_if_huge(const ChatRequest& request, const Tokenizer& tokenizer,
                                       size_t context) {
  const size_t most = Preprocessor::most_text_bytes(context);
  const TextSize size = measure_text(request);
  if (size.bytes <= most) return std::nullopt;
  const std::string sample = Utf8Stream().push(size.longest.substr(0, kSampleBytes));
  const size_t tokens =
      size.bytes * tokenizer.encode(sample).size() / std::max<size_t>(sample.size(), 1);
  if (tokens > context) return tokens;
  throw BadRequest("the prompt has {} of text, over the limit of {}; shorten it",
                   format_bytes(size.bytes), format_bytes(most));
}

// What goes wrong before anything is computed is down to the request.
auto blaming_request(const auto& work) {
  try {
    return work();
  } catch (const BadRequest&) {
    throw;
  } catch (const Error& error) {
    throw BadRequest("{}", error.what());
  }
}

}  // namespace

Preprocessor::Preprocessor(const ChatModel& model, const CallMemory& calls, bool keep_thinking)
    : model_(model),
      calls_(calls),
      keep_thinking_(keep_thinking),
      constraints_(model.tokenizer(), model.config().stop_tokens) {}

size_t Preprocessor::most_text_bytes(size_t context) {
  return std::max<size_t>(12 * context, kMiB);
}

PreparedRequest Preprocessor::prepare(ChatRequest request, size_t context) const {
  if (const auto tokens = estimate_if_huge(request, model_.tokenizer(), context)) {
    throw PromptTooLong(*tokens, context);
  }
  GenerationOptions options{.sampling = request.sampling.over(model_.config().sampling),
                            .max_tokens = request.max_tokens,
                            .stop = std::move(request.stop),
                            .logprobs = request.logprobs};
  blaming_request([&] { options.sampling.validate(); });
  if (const auto* dialogue = std::get_if<Dialogue>(&request.input)) {
    if (request.rules.fixes_form() && !dialogue->reply_start.empty()) {
      throw BadRequest(
          "a reply that must be a call or fit a format cannot be started for the model; drop the "
          "last assistant message");
    }
    options.reasoning_budget = reasoning_budget(dialogue->thinking);
  }

  Prompt prompt = blaming_request([&] {
    try {
      return prompt_for(request, context);
    } catch (const TooManyTokens& excess) {
      throw PromptTooLong(excess.count(), context);
    }
  });
  const size_t length = prompt.tokens.size();
  if (length == 0) throw BadRequest("the prompt is empty; give some text");
  // The answer needs a token too.
  if (length >= context) throw PromptTooLong(length, std::min(context, length - 1));
  options.constraint = blaming_request([&] { return constraints_.make(prompt, request.rules); });
  if (request.min_tokens > 0) {
    if (options.constraint) {
      throw BadRequest("min_tokens and ignore_eos cannot be combined with tools or a format");
    }
    options.constraint = forbid_early_stop(model_.config().stop_tokens, request.min_tokens);
  }
  options.rules = std::move(request.rules);
  return {std::move(prompt), std::move(options)};
}

size_t Preprocessor::count_tokens(ChatRequest request, size_t context) const {
  if (const auto tokens = estimate_if_huge(request, model_.tokenizer(), context)) {
    return *tokens;
  }
  return blaming_request([&] {
    try {
      return prompt_for(request, context).tokens.size();
    } catch (const TooManyTokens& excess) {
      return excess.count();
    }
  });
}

Prompt Preprocessor::prompt_for(ChatRequest& request, size_t context) const {
  // Tokens past this are only counted. Replaying calls may still shorten a prompt a little.
  const size_t limit = 2 * context;
  if (auto* dialogue = std::get_if<Dialogue>(&request.input)) {
    if (keep_thinking_ && !dialogue->thinking.keep) dialogue->thinking.keep = true;
    return write_prompt(model_, std::move(*dialogue), request.rules, calls_, limit);
  }
  if (const auto* text = std::get_if<std::string>(&request.input)) {
    return model_.raw_prompt(*text, limit);
  }

  auto& tokens = std::get<std::vector<Token>>(request.input);
  for (const Token token : tokens) {
    if (token < 0 || std::cmp_greater_equal(token, model_.tokenizer().size())) {
      throw BadRequest("token id {} is outside the model's vocabulary of {}", token,
                       model_.tokenizer().size());
    }
  }
  return plain_prompt(std::move(tokens));
}

std::optional<size_t> Preprocessor::reasoning_budget(const Thinking& thinking) const {
  // A model may open its reasoning though its template has not.
  if (thinking.enabled == false) return 0;
  if (thinking.budget || !thinking.effort || model_.caps().efforts) return thinking.budget;
  return kEffortBudgets.at(static_cast<size_t>(*thinking.effort));
}

}  // namespace spillway
