#include <algorithm>
#include <cctype>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "chat/conversation.h"
#include "chat/length_guard.h"
#include "chat/plain_text.h"
#include "cli/answer_flags.h"
#include "cli/chat_history.h"
#include "cli/command.h"
#include "cli/decode_flags.h"
#include "cli/interrupts.h"
#include "cli/line_editor.h"
#include "cli/model_flags.h"
#include "cli/reply_printer.h"
#include "cli/setters.h"
#include "cli/standard_input.h"
#include "cli/state_flags.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

constexpr const char* kHelp =
    "Enter sends, Alt-Enter starts a new line, and Ctrl-C stops an answer.\n"
    "/clear forgets the conversation. /exit, /quit, /bye or Ctrl-D leaves.\n";
constexpr std::string_view kBlanks = " \t\r\n";

struct ChatFlags {
  ModelFlags model{.model = kDefaultModel};
  AnswerFlags answer;
  DecodeFlags decode;
  StateFlags state;
  bool resume = false;
};

ContextLimit context_limit(const Engine& engine) {
  const Setup& setup = engine.setup();
  const bool ram_limits = !setup.options.context && !setup.vram;
  return {engine.context(), setup.model->context(), ram_limits ? "--ram" : "--context", "",
          setup.options.ram};
}

// A line that starts with a path, such as /etc/hosts, or with a comment is a message.
bool is_command(std::string_view line) {
  const std::string_view word = line.substr(0, line.find_first_of(kBlanks));
  return word.starts_with('/') && std::ranges::all_of(word.substr(1), [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '?' || c == '-' || c == '_';
         });
}

class Chat {
 public:
  Chat(const ChatModel& model, LocalModel& local, const AnswerFlags& flags,
       std::optional<ChatHistory> history)
      : model_(model),
        local_(local),
        limit_(context_limit(local.engine())),
        conversation_(model, flags.conversation),
        options_(flags.over(model.config().sampling)),
        history_(std::move(history)) {}

  void resume() {
    if (history_) history_->restore(conversation_);
    print_aside(conversation_.empty()
                    ? "[there is no conversation to continue]\n"
                    : fmt::format("[continuing after {} turns]\n", conversation_.turns()));
  }

  // Takes a command or a message. Returns false if the user is leaving.
  bool take(const std::string& line, const Interrupts* interrupts) {
    if (is_command(line)) return obey(line.substr(0, line.find_last_not_of(kBlanks) + 1));
    if (line.find_first_not_of(kBlanks) != std::string::npos) {
      if (auto turn = prepare(line)) answer(std::move(*turn), interrupts);
    }
    return true;
  }

  LengthGuard length_guard() const { return {model_.tokenizer(), limit_}; }

  void refuse(const Error& error) {
    report(fmt::format("{}{}", error.what(),
                       conversation_.empty() ? "" : " (the history is kept; /clear drops it)"));
    refused_any_ = true;
  }

  bool refused_any() const { return refused_any_; }

 private:
  struct Turn {
    std::string message;
    Prompt prompt;
  };

  bool obey(const std::string& command) {
    if (command == "/exit" || command == "/quit" || command == "/bye") return false;
    if (command == "/help" || command == "/?") {
      print_aside(kHelp);
    } else if (command == "/clear") {
      clear();
    } else {
      report("there is no such command; see /help, or put a space before it to send it");
      refused_any_ = true;
    }
    return true;
  }

  void clear() {
    conversation_.clear();
    local_.restart([this] {
      if (history_) history_->erase(model_);
    });
    print_aside("[conversation cleared]\n");
  }

  // A fault in one message does not end the chat. One in the engine, later, does.
  std::optional<Turn> prepare(const std::string& line) {
    try {
      length_guard().check(line, "the message");
      std::string message = plain_text(line, "the message");
      Prompt prompt = conversation_.prompt_for(message, limit_.of_model);
      local_.engine().check_length(prompt.tokens.size());  // it knows which limit is in the way
      check_fits(prompt, local_.scheduler().context());
      return Turn{std::move(message), std::move(prompt)};
    } catch (const Error& error) {
      refuse(error);
      return std::nullopt;
    }
  }

  void answer(Turn turn, const Interrupts* interrupts) {
    if (history_) history_->begin_turn(conversation_, turn.prompt);
    const SchedulerStatus before = local_.scheduler().status();
    ReplyPrinter printer;
    Observer observer = printer.observer();
    if (interrupts) observer.cancelled = [interrupts] { return interrupts->pending(); };
    const Reply reply = generate(model_, local_.scheduler(), turn.prompt, options_, observer);
    printer.finish();
    const SchedulerStatus after = local_.scheduler().status();
    print_aside(summarize(reply, after.experts - before.experts, after.drafts - before.drafts));
    if (reply.generated_tokens > 0) conversation_.add_turn(std::move(turn.message), reply);
    if (history_) history_->end_turn(conversation_, reply);
  }

  const ChatModel& model_;
  LocalModel& local_;
  ContextLimit limit_;
  Conversation conversation_;
  GenerationOptions options_;
  std::optional<ChatHistory> history_;
  bool refused_any_ = false;
};

int chat_at_terminal(Chat& chat, std::FILE* screen) {
  Interrupts interrupts;
  LineEditor editor(screen);
  print_aside(kHelp);
  while (true) {
    write_raw(screen, "\n");
    const std::optional<std::string> line = editor.read();
    interrupts.clear();
    if (!line || !chat.take(*line, &interrupts)) return kSuccess;
  }
}

int chat_from_pipe(Chat& chat) {
  while (true) {
    try {
      const std::optional<std::string> line = read_stdin_line(chat.length_guard());
      if (!line || !chat.take(*line, nullptr)) return chat.refused_any() ? kFailure : kSuccess;
    } catch (const TooLong& error) {
      chat.refuse(error);
    }
  }
}

int run(const ChatFlags& flags) {
  if (flags.resume && (flags.state.keep_private || flags.state.size == 0)) {
    throw UsageError("--continue needs saved state, which --private and --state-size 0 turn off");
  }
  use_installed_terminfo();
  flags.decode.check(flags.state.keep_private);
  const Checkpoint checkpoint(flags.model.locate(ModelFlags::Needs::kWeightsAndText));
  const ChatModel model(checkpoint);
  model.check_template();
  LocalModel::Options options = flags.decode.local_model_options();
  options.open_state = [&](Engine& engine) { return flags.state.open(flags.model.model, engine); };
  LocalModel local(model, flags.decode.set_up(flags.model, checkpoint, flags.state.keep_private),
                   options);

  std::FILE* screen = is_terminal(stdout) ? stdout : stderr;
  const bool interactive = is_terminal(stdin) && is_terminal(screen);
  std::optional<ChatHistory> history;
  if (local.state_folder()) history.emplace(checkpoint, /*replace=*/interactive);
  Chat chat(model, local, flags.answer, std::move(history));
  if (flags.resume) chat.resume();
  return interactive ? chat_at_terminal(chat, screen) : chat_from_pipe(chat);
}

}  // namespace

Command chat_command() {
  const auto flags = std::make_shared<ChatFlags>();
  Command command{"chat",
                  "Chat in the terminal, or take each line of a pipe as a turn",
                  {"spillway chat", "spillway chat model.gguf --ram 8G --think off --continue"},
                  flags->model.flags(),
                  [flags] { return run(*flags); }};
  command.add(flags->answer.flags());
  command.add(flags->decode.flags());
  command.add(flags->state.flags());
  command.add(
      {{"--continue", "", "Go on with this model's last conversation", set_true(flags->resume)}});
  return command;
}

}  // namespace spillway::cli
