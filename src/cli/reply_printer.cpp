#include "cli/reply_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>
#include <utility>
#include <vector>

#include "cli/terminal.h"

namespace spillway::cli {

ReplyPrinter::~ReplyPrinter() {
  if (in_reasoning_ || (line_open_ && is_terminal(stdout) && is_terminal(stderr))) {
    std::fputc('\n', stderr);
  }
}

Observer ReplyPrinter::observer() {
  return {
      .on_prefill = [this](double done,
                           size_t total) { prefill_.update(done, static_cast<double>(total)); },
      .on_event = [this](const Event& event) { show(event); },
  };
}

void ReplyPrinter::finish() {
  prefill_.clear();
  end_reasoning();
  if (std::exchange(line_open_, false)) print("\n");
}

void ReplyPrinter::show(const Event& event) {
  prefill_.clear();
  if (event.kind == Event::Kind::kReasoning) {
    in_reasoning_ = true;
    print_aside(event.text);
  } else {
    end_reasoning();
    line_open_ = !event.text.ends_with('\n');
    print(event.text);
  }
}

void ReplyPrinter::end_reasoning() {
  if (std::exchange(in_reasoning_, false)) write_raw(stderr, "\n\n");
}

std::string summarize(const Reply& reply, const ExpertStats& experts, const DraftStats& drafts) {
  if (reply.generated_tokens == 0) return "[stopped; the message was not kept]\n";

  std::vector<std::string> parts;
  if (reply.finish_reason == FinishReason::kCancelled) parts.emplace_back("stopped");
  if (reply.finish_reason == FinishReason::kLength) parts.emplace_back("reached --max-tokens");
  if (reply.finish_reason == FinishReason::kContextFull) parts.emplace_back("the context is full");
  if (const auto rate = reply.decode_rate()) {
    parts.push_back(fmt::format("{} tokens, {:.1f} tok/s", reply.generated_tokens, *rate));
  }
  parts.push_back(fmt::format("first token {:.2f} s", reply.first_token_seconds));
  parts.push_back(fmt::format("prompt {}, {} reused", reply.prompt_tokens, reply.cache_hit.tokens));
  if (experts.hits + experts.misses > 0) {
    parts.push_back(fmt::format("expert hits {:.0f}%", 100 * experts.hit_rate()));
  }
  if (experts.gpu_uses() > 0) {
    parts.push_back(fmt::format("in VRAM {:.0f}%", 100 * experts.vram_hit_rate()));
  }
  if (drafts.accepted > 0) {
    parts.push_back(fmt::format("{:.2f} tokens per pass", drafts.tokens_per_pass()));
  }
  return fmt::format("[{}]\n", fmt::join(parts, " | "));
}

}  // namespace spillway::cli
