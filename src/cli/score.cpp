#include "engine/offline/perplexity.h"

#include <cmath>
#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "base/byte_size.h"
#include "base/file.h"
#include "chat/chat_model.h"
#include "chat/length_guard.h"
#include "chat/plain_text.h"
#include "cli/command.h"
#include "cli/expert_report.h"
#include "cli/interrupts.h"
#include "cli/model_flags.h"
#include "cli/npy_writer.h"
#include "cli/progress_bar.h"
#include "cli/setters.h"
#include "cli/standard_input.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

struct ScoreFlags {
  ModelFlags model;
  std::optional<std::string> text;
  std::optional<std::string> token_ids;
  std::optional<std::string> logits;
  bool json = false;
};

std::string read_input(const std::string& path) {
  const auto check_size = [&](uint64_t bytes) {
    if (bytes <= kMaxInputBytes) return;
    throw Error("{}: larger than the limit of {}; score a part of it", path,
                format_bytes(kMaxInputBytes));
  };
  std::error_code unknown;  // for a pipe, until it has been read
  if (const uint64_t size = std::filesystem::file_size(path, unknown); !unknown) check_size(size);
  std::string bytes = read_file(path);
  check_size(bytes.size());
  return plain_text(std::move(bytes), path);
}

void check_count(size_t tokens, const ContextLimit& limit) {
  if (tokens > limit.tokens) limit.refuse(fmt::format("the text, of {} tokens,", tokens));
}

std::vector<Token> encode_text(const std::string& text, const Tokenizer& tokenizer,
                               const ContextLimit& limit) {
  LengthGuard(tokenizer, limit).check(text, "the text");
  std::vector<Token> tokens = encode_document(tokenizer, text, limit.of_model);
  check_count(tokens.size(), limit);
  return tokens;
}

std::vector<Token> parse_ids(std::string text, const ContextLimit& limit) {
  std::vector<Token> tokens;
  size_t count = 0;
  std::istringstream words(std::move(text));
  for (std::string word; words >> word;) {
    if (++count > limit.tokens) continue;
    try {
      tokens.push_back(parse_number<Token>(word));
    } catch (const Error&) {
      throw Error("\"{:.40}\" is not a token id; write whole numbers with spaces between", word);
    }
  }
  check_count(count, limit);
  return tokens;
}

// Checks the length too, before the load, which may take minutes.
std::vector<Token> to_tokens(std::string input, const std::string& path, const ScoreFlags& flags,
                             const Checkpoint& checkpoint) {
  std::optional<Tokenizer> tokenizer;
  if (flags.text) tokenizer = load_tokenizer(checkpoint);
  const ContextLimit limit = flags.model.context_limit(checkpoint);
  try {
    return tokenizer ? encode_text(input, *tokenizer, limit) : parse_ids(std::move(input), limit);
  } catch (const Error& error) {
    throw Error("{}: {}", path, error.what());
  }
}

// The engine checks these too, but cannot name the file.
void check_tokens(std::span<const Token> tokens, const Engine& engine, const std::string& path) {
  for (const Token token : tokens) {
    if (token < 0 || std::cmp_greater_equal(token, engine.vocabulary())) {
      throw Error("{}: the model has no token {}; its ids run from 0 to {}", path, token,
                  engine.vocabulary() - 1);
    }
  }
  try {
    engine.check_length(tokens.size());
  } catch (const Error& error) {
    throw Error("{}: {}", path, error.what());
  }
}

double score_with_logits(Engine& engine, std::span<const Token> tokens, const std::string& path,
                         const Progress& progress) {
  const Interrupts interrupts;  // so that the unfinished file is removed
  NpyWriter writer(path);
  const auto check_interrupts = [&] {
    if (interrupts.pending()) throw Error("{}: not written, because of Ctrl-C", path);
  };
  const double perplexity = score(
      engine, tokens,
      [&](std::span<const float> row) {
        check_interrupts();
        writer.append(row);
      },
      [&](uint64_t done, uint64_t total) {
        check_interrupts();
        progress(done, total);
      });
  writer.commit();
  return perplexity;
}

int run(const ScoreFlags& flags) {
  if (flags.text.has_value() == flags.token_ids.has_value()) {
    throw UsageError("give either --text FILE or --token-ids FILE");
  }
  const std::string path = flags.text.value_or(flags.token_ids.value_or(""));
  std::string input = read_input(path);
  const Checkpoint checkpoint(flags.model.locate());
  const std::vector<Token> tokens = to_tokens(std::move(input), path, flags, checkpoint);
  if (tokens.empty()) throw Error("{}: there are no tokens in it; check the path", path);

  const std::unique_ptr<Engine> engine = load(flags.model.set_up(checkpoint));
  check_tokens(tokens, *engine, path);
  ProgressBar bar("Scoring", ProgressBar::Unit::kTokens);
  const double perplexity = flags.logits
                                ? score_with_logits(*engine, tokens, *flags.logits, bar.callback())
                                : score(*engine, tokens, {}, bar.callback());
  bar.clear();

  if (flags.json) {
    print_json({{"tokens", tokens.size()},
                {"perplexity", perplexity},
                {"experts", describe_experts(engine->expert_stats())},
                {"device", engine->setup().describe_devices()}});
  } else if (std::isnan(perplexity)) {
    print("1 token, which is too few for a perplexity\n");
  } else {
    print(fmt::format("{} tokens, perplexity {:.4f}\n", tokens.size(), perplexity));
  }
  return kSuccess;
}

}  // namespace

Command score_command() {
  const auto flags = std::make_shared<ScoreFlags>();
  Command command{"score",
                  "Measure a text's perplexity, and save its logits",
                  {"spillway score model.gguf --text article.txt"},
                  flags->model.flags(),
                  [flags] { return run(*flags); }};
  command.add({
      {"--text", "FILE", "UTF-8 text", set_text(flags->text)},
      {"--token-ids", "FILE", "Ids with whitespace between them", set_text(flags->token_ids)},
      {"--logits", "OUT.npy", "Write F32 logits, one row per token", set_text(flags->logits)},
      json_flag(flags->json),
  });
  return command;
}

}  // namespace spillway::cli
