#include "bench/agent/workloads.h"

#include <fmt/format.h>

#include "bench/agent/filler.h"

namespace spillway::agent {
namespace {

constexpr size_t kProblems = 4;
constexpr size_t kSystemBytes = 32'000;
constexpr size_t kResultBytes = 2'000;
constexpr size_t kCodingTurns = 7;
constexpr const char* kReminder = "\n<reminder>Keep the task list up to date.</reminder>";

// A coding agent's conversation, and the requests that it has made.
class Session {
 public:
  Session(uint32_t seed, uint32_t stream, double scale) : filler_(seed, stream), scale_(scale) {
    const Parameter path{"path", "string", "Relative to the project"};
    history_.tools = {
        tool("read_file", "Returns a file's text", {path}),
        tool("write_file", "Replaces a file", {path, {"content", "string", "Its new text"}}),
        tool("run", "Runs a shell command", {{"command", "string", "One line"}})};
    const std::string opening =
        fmt::format("You are the coding agent of project {}.\n", filler_.number(1000, 999'999));
    history_.messages = {message("system", opening + filler_.instructions(scaled(kSystemBytes)))};
  }

  // Returns the index of its message.
  size_t user_asks(const char* ending = "") {
    const std::string task =
        fmt::format("The {} tests fail. Find out why, and mend it.{}", filler_.noun(), ending);
    return send(message("user", task));
  }

  size_t read_file() {
    const Json arguments = {{"path", fmt::format("src/{}.py", filler_.noun())}};
    const Call call{fmt::format("call_{}", turns_.size()), "read_file", arguments.dump()};
    history_.messages.push_back(calling("I will read the code that it uses.", {call}));
    return send(result_of(call, filler_.code(scaled(kResultBytes))));
  }

  void conclude() {
    history_.messages.push_back(message("assistant", "The limit was off by one."));
  }
  void blank(size_t index) { history_.messages[index]["content"] = "[removed to save room]"; }
  void go_back_to(size_t index) { history_.messages.resize(index + 1); }
  void drop_reminder(size_t index) {
    auto& text = history_.messages[index]["content"].get_ref<std::string&>();
    text.erase(text.find(kReminder));
  }

  void ask_aside() {
    turns_.push_back({TurnKind::kSide,
                      {{message("system", "Write a title of at most six words for this code."),
                        message("user", filler_.code(scaled(kResultBytes / 2)))}}});
  }

  const Workload& turns() const { return turns_; }

 private:
  size_t scaled(size_t bytes) const {
    return static_cast<size_t>(scale_ * static_cast<double>(bytes));
  }

  size_t send(Json last) {
    history_.messages.push_back(std::move(last));
    turns_.push_back({turns_.empty() ? TurnKind::kOpening : TurnKind::kLater, history_});
    return history_.messages.size() - 1;
  }

  Filler filler_;
  double scale_;
  Request history_;
  Workload turns_;
};

}  // namespace

Workload maths_workload(uint32_t seed) {
  Filler filler(seed, 0);
  Workload turns;
  for (size_t i = 0; i < kProblems; ++i) {
    const size_t boxes = filler.number(12, 99);
    const size_t each = filler.number(12, 99);
    const size_t sold = filler.number(12, 99);
    const std::string problem = fmt::format(
        "{} boxes hold {} pears each, and {} pears are sold. How many are left? Show each step.",
        boxes, each, sold);
    turns.push_back({i == 0 ? TurnKind::kOpening : TurnKind::kLater, {{message("user", problem)}}});
  }
  return turns;
}

Workload coding_workload(uint32_t seed, double scale) {
  Session session(seed, 1, scale);
  session.user_asks();
  for (size_t turn = 1; turn < kCodingTurns; ++turn) session.read_file();
  return session.turns();
}

Workload editing_workload(uint32_t seed, double scale) {
  Session session(seed, 2, scale);
  const size_t first_task = session.user_asks(kReminder);
  session.ask_aside();
  const size_t first_result = session.read_file();
  const size_t second_result = session.read_file();
  session.ask_aside();

  session.blank(first_result);
  const size_t third_result = session.read_file();
  session.read_file();
  session.go_back_to(third_result);
  session.read_file();
  session.ask_aside();

  session.conclude();
  session.drop_reminder(first_task);
  session.blank(second_result);
  session.user_asks(kReminder);
  session.read_file();
  return session.turns();
}

}  // namespace spillway::agent
