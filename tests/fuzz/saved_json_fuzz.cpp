// The input is the content of a saved JSON file, which gets its checksum here, and is read as each
// kind that Spillway saves: usage, a chat's history and remembered calls. Anything else is the
// file.

#include "base/saved_json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "chat/conversation.h"
#include "chat/write_prompt.h"
#include "experts/usage_file.h"
#include "fuzz/harness/fuzz.h"
#include "fuzz/harness/tokenizer_file.h"

namespace spillway::fuzz {
namespace {

constexpr int kVersion = 1;

std::filesystem::path save(std::string_view input) {
  std::filesystem::path path = write_file("saved.json", input);
  accepts([&] {
    const Json content = parse_json(input, "content");
    if (!content.is_object()) return;
    std::filesystem::remove(path);
    SavedJson(path, kVersion).write(content);
  });
  return path;
}

void use_as_usage(const std::filesystem::path& path) {
  static const auto catalog = [] {
    static const File file(write_file("experts", "1234"));
    const StoredMatrix matrix{{.rows = 1, .cols = 1}, {&file, 0, sizeof(float)}};
    const std::vector<StoredExpert> experts(3, {matrix, matrix, matrix});
    ExpertCatalog layers;
    layers.add_layer(experts);
    layers.add_layer(experts);
    return layers;
  }();
  const Usage usage = read_usage(path, catalog);
  for (const ExpertId expert : usage.hottest_first()) {
    require(std::isfinite(usage.rate(expert)) && usage.rate(expert) >= 0, "a rate is a share");
  }
  write_usage(path, usage);
}

const ChatModel& model() {
  static const ChatModel glm(Checkpoint(write_chat_model("model", "glm_moe_dsa", "")));
  return glm;
}

void use_as_history(const std::filesystem::path& path) {
  Conversation conversation(model(), {});
  SavedJson(path, kVersion).read([&](const Json& saved) { conversation.restore(saved); });
  if (!conversation.empty()) conversation.prompt_for("And then?");
  conversation.to_json().dump();
}

void use_as_calls(const std::filesystem::path& path) {
  CallMemory calls;
  SavedJson(path, kVersion).read([&](const Json& saved) { calls.add_saved(saved); });
  const Message reply{.role = Role::kAssistant, .calls = {{"1", "f", "{}"}}};
  if (!calls.recall(reply)) return;
  const Dialogue dialogue{{{Role::kUser, {"a"}}, reply, {Role::kUser, {"b"}}}};
  for (const Token token : write_prompt(model(), dialogue, {}, calls).tokens) {
    require(token >= 0 && std::cmp_less(token, model().tokenizer().size()), "a prompt has tokens");
  }
}

}  // namespace

void feed(std::string_view input) {
  for (const auto use : {use_as_usage, use_as_history, use_as_calls}) {
    const std::filesystem::path path = save(input);
    require(accepts([&] { use(path); }), "no saved file is worth more than a warning");
  }
}

std::vector<std::string> seeds() {
  const Json tokens = model().tokenizer().encode("<think>a</think><tool_call>f</tool_call>");
  const Json call{{"id", "1"}, {"name", "f"}, {"arguments", "{ }"}};
  const Json reply{
      {"reasoning", "a"}, {"tokens", tokens}, {"calls_begin", 3}, {"calls", Json::array({call})}};
  return {R"({"layers": [{"steps": 5, "rates": [1, 500000, 0]}, {"steps": 0, "rates": []}]})",
          R"({"system": "s", "turns": [{"message": "a", "reasoning": "b", "answer": "c"}]})",
          Json{{"replies", Json::array({reply})}}.dump()};
}

}  // namespace spillway::fuzz
