#include "bench/agent/tasks.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "bench/agent/filler.h"

namespace spillway::agent {
namespace {

constexpr size_t kMaxTurns = 8;
constexpr size_t kMaxTokens = 2048;  // with room to reason

Request opening_request(const Task& task) {
  const Parameter path{"path", "string", "The file's name"};
  return {{message("system", "Use the tools to do the task. Then answer in one sentence."),
           message("user", task.prompt)},
          {tool("list_files", "Lists the names of all files", {}),
           tool("read_file", "Returns a file's text", {path}),
           tool("write_file", "Creates or replaces a file",
                {path, {"content", "string", "Its whole new text"}})}};
}

// Throws what the model should be told.
std::string run_tool(const Call& call, Files& files) {
  if (call.name == "list_files") {
    std::string names;
    for (const auto& [name, text] : files) names += name + '\n';
    return names;
  }
  const Json arguments = parse_json(call.arguments, "the arguments");
  const auto argument = [&](const char* name) {
    if (!arguments.contains(name)) throw Error("{} is missing", name);
    const Json& value = arguments[name];
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  if (call.name == "write_file") {
    const std::string path = argument("path");
    files[path] = argument("content");
    return "Written.";
  }
  if (call.name != "read_file") throw Error("there is no such tool");
  const auto file = files.find(argument("path"));
  if (file == files.end()) throw Error("there is no such file");
  return file->second;
}

std::string without_spaces(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isspace(c) != 0; });
  return text;
}

// The last number counts, so that an answer may show its working but cannot hedge.
auto says(const std::string& wanted) {
  return [=](const Files& /*files*/, std::string_view answer) {
    constexpr std::string_view kDigits = "0123456789";
    answer = answer.substr(0, answer.find_last_of(kDigits) + 1);
    return answer.substr(answer.find_last_not_of(kDigits) + 1) == wanted;
  };
}

auto leaves(const std::string& path, const std::string& wanted) {
  return [=](const Files& files, const std::string& /*answer*/) {
    return files.contains(path) && without_spaces(files.at(path)) == without_spaces(wanted);
  };
}

}  // namespace

std::vector<Task> make_tasks(uint32_t seed) {
  Filler filler(seed, 3);
  const size_t first = filler.number(100, 499);
  const size_t second = filler.number(100, 499);
  const std::string code = std::to_string(filler.number(100, 999));
  const std::string word = filler.noun();
  return {
      {"read", "What is the door code? It is in door.txt.", {{"door.txt", code}}, says(code)},
      {"write",
       fmt::format("Create word.txt, holding only the word {}.", word),
       {},
       leaves("word.txt", word)},
      {"follow",
       "start.txt names another file. What number does that other file hold?",
       {{"start.txt", word + ".txt"}, {word + ".txt", code}, {"other.txt", "0"}},
       says(code)},
      {"sum",
       "Each file holds a number. List the files, read them all, and tell me the sum.",
       {{"north.txt", std::to_string(first)}, {"south.txt", std::to_string(second)}},
       says(std::to_string(first + second))},
      {"edit",
       fmt::format("In app.ini, set port to {}, and keep everything else.", first),
       {{"app.ini", fmt::format("name = {}\nport = 80\n", word)}},
       leaves("app.ini", fmt::format("name = {}\nport = {}\n", word, first))},
  };
}

Attempt attempt(const Endpoint& endpoint, const Task& task) {
  Request request = opening_request(task);
  Files files = task.files;
  Attempt result;
  while (result.turns.size() < kMaxTurns) {
    const TurnKind kind = result.turns.empty() ? TurnKind::kOpening : TurnKind::kLater;
    try {
      result.turns.emplace_back(kind, endpoint.ask(request, kMaxTokens));
    } catch (const Error& error) {
      // Some servers fail a request whose call they cannot parse, and that fails the task.
      spdlog::warn("task {}: {}", task.name, error.what());
      break;
    }
    const Answer& answer = result.turns.back().answer;
    if (answer.calls.empty()) {
      result.completed = task.is_done(files, answer.text);
      break;
    }
    // Servers refuse a history with a call that was cut short.
    const auto is_whole = [](const Call& call) { return Json::accept(call.arguments); };
    if (!std::ranges::all_of(answer.calls, is_whole)) break;
    request.messages.push_back(calling(answer.text, answer.calls));
    for (const Call& call : answer.calls) {
      try {
        request.messages.push_back(result_of(call, run_tool(call, files)));
      } catch (const Error& error) {
        request.messages.push_back(result_of(call, fmt::format("Error: {}", error.what())));
      }
    }
  }
  return result;
}

}  // namespace spillway::agent
