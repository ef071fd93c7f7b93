#include <spdlog/spdlog.h>

#include <chrono>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/or_null.h"
#include "chat/conversation.h"
#include "chat/length_guard.h"
#include "chat/plain_text.h"
#include "cli/answer_flags.h"
#include "cli/command.h"
#include "cli/decode_flags.h"
#include "cli/expert_report.h"
#include "cli/model_flags.h"
#include "cli/reply_printer.h"
#include "cli/setters.h"
#include "cli/standard_input.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

// A parent program often leaves its children a stdin on which nothing will ever come.
constexpr std::chrono::seconds kStdinPatience{2};

struct RunFlags {
  ModelFlags model;
  AnswerFlags answer;
  DecodeFlags decode;
  std::optional<std::string> prompt;
  bool wait_for_stdin = false;
  bool raw = false;
  bool keep_private = false;
  bool json = false;
};

bool should_read_stdin(const RunFlags& flags) {
  if (flags.wait_for_stdin) return true;
  if (is_terminal(stdin)) return false;
  if (!flags.prompt || stdin_responds(kStdinPatience)) return true;
  spdlog::warn(
      "nothing came on stdin within {} s, so it is ignored; wait for it with --stdin, or skip "
      "this wait with </dev/null",
      kStdinPatience.count());
  return false;
}

std::string gather_text(const RunFlags& flags) {
  std::string text = plain_text(flags.prompt.value_or(""), "PROMPT");
  std::string piped = should_read_stdin(flags) ? plain_text(read_stdin(), "stdin") : "";
  // The line feed that ends a file is no part of a message, but is of a text to continue.
  if (!flags.raw && piped.ends_with('\n')) piped.pop_back();
  if (!text.empty() && !piped.empty()) text += "\n\n";
  text = text + std::move(piped);
  if (text.empty()) throw UsageError("the prompt is empty; give it after MODEL, or on stdin");
  return text;
}

Json describe_reply(const Reply& reply, const SchedulerStatus& status) {
  return {{"text", reply.text},
          {"reasoning", reply.reasoning},
          {"finish_reason", to_string(reply.finish_reason)},
          {"prompt_tokens", reply.prompt_tokens},
          {"cached_tokens", reply.cache_hit.tokens},
          {"generated_tokens", reply.generated_tokens},
          {"timings",
           {{"ttft_s", reply.first_token_seconds},
            {"decode_s", reply.decode_seconds},
            {"prefill_tps", or_null(reply.prefill_rate())},
            {"decode_tps", or_null(reply.decode_rate())}}},
          {"experts", describe_experts(status.experts)},
          {"drafts",
           {{"head", status.has_draft_head},
            {"passes", status.drafts.passes},
            {"drafted", status.drafts.drafted},
            {"accepted", status.drafts.accepted}}},
          {"device", status.devices}};
}

int run(const RunFlags& flags) {
  const ConversationOptions& conversation = flags.answer.conversation;
  if (flags.raw && (conversation.system || conversation.think)) {
    throw UsageError("--system and --think need the chat template, which --raw skips; drop one");
  }
  flags.decode.check(flags.keep_private);
  const std::string text = gather_text(flags);
  const Checkpoint checkpoint(flags.model.locate(ModelFlags::Needs::kWeightsAndText));
  const ChatModel model(checkpoint);
  // Checked before the load, which may take minutes.
  const ContextLimit limit = flags.model.context_limit(checkpoint);
  LengthGuard(model.tokenizer(), limit).check(text, "the prompt");
  const Prompt prompt = flags.raw
                            ? model.raw_prompt(text, limit.of_model)
                            : Conversation(model, conversation).prompt_for(text, limit.of_model);
  check_fits(prompt, limit.tokens);

  LocalModel::Options options = flags.decode.local_model_options();
  options.prefix_caching = false;
  const LocalModel local(model, flags.decode.set_up(flags.model, checkpoint, flags.keep_private),
                         options);
  local.engine().check_length(prompt.tokens.size());
  SchedulerInterface& scheduler = local.scheduler();
  ReplyPrinter printer;
  const Observer observer =
      flags.json ? Observer{.on_prefill = printer.observer().on_prefill} : printer.observer();
  const Reply reply =
      generate(model, scheduler, prompt, flags.answer.over(model.config().sampling), observer);
  printer.finish();

  if (flags.json) {
    print_json(describe_reply(reply, scheduler.status()));
  } else if (is_terminal(stderr)) {
    print_aside(summarize(reply, scheduler.status().experts, scheduler.status().drafts));
  } else if (reply.finish_reason == FinishReason::kContextFull) {
    spdlog::warn("the answer was cut short because the context is full; see --context");
  }
  return kSuccess;
}

}  // namespace

Command run_command() {
  const auto flags = std::make_shared<RunFlags>();
  Command command{"run",
                  "Answer one prompt",
                  {"spillway run model.gguf 'Why is the sea salty?'",
                   "git diff | spillway run model.gguf 'Review this change.' --max-tokens 500"},
                  flags->model.flags(),
                  [flags] { return run(*flags); }};
  command.add(flags->answer.flags());
  command.add(flags->decode.flags());
  command.add({
      {"PROMPT", "", "The message; what is piped in is appended to it", set_text(flags->prompt)},
      {"--stdin", "", "Wait for stdin however long it takes", set_true(flags->wait_for_stdin)},
      {"--raw", "", "Continue the text as it is, without the chat template", set_true(flags->raw)},
      {"--private", "", "Do not save which experts were used", set_true(flags->keep_private)},
      json_flag(flags->json),
  });
  return command;
}

}  // namespace spillway::cli
