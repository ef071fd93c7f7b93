#include "cli/chat_history.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/folder.h"
#include "checkpoint/model_key.h"
#include "engine/prefix_cache/common_prefix.h"
#include "engine/prefix_cache/prefix_tree.h"
#include "engine/prefix_cache/saved_data.h"
#include "engine/prefix_cache/state_store.h"

namespace spillway::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;
constexpr std::string_view kOtherMessage = "\uFFFC";  // no real one begins with this

}  // namespace

// Unlike its state, a conversation's text does not depend on how the model is computed.
ChatHistory::ChatHistory(const Checkpoint& checkpoint, bool replace)
    : path_(conversation_file(model_key(checkpoint))), file_(path_, kVersion), replace_(replace) {
  for (const auto weaker_key : {coarse_key, dated_key}) {
    std::error_code absent;
    if (fs::exists(path_, absent)) return;
    fs::rename(conversation_file(weaker_key(checkpoint)), path_, absent);
  }
}

void ChatHistory::restore(Conversation& conversation) {
  is_saved_ = true;
  const size_t known_turns = turns_.size();
  file_.read([&](const Json& saved) {
    conversation.restore(saved);
    for (const Json& turn : saved.value("tokens", Json::array())) {
      std::vector<Token> tokens = latest_;
      tokens.resize(saved_count(turn.at("shared"), tokens.size()));
      std::ranges::copy(saved_tokens(turn.at("added")), std::back_inserter(tokens));
      add(tokens, turn.at("open_ended").get<bool>());
    }
    first_message_ = saved_tokens(saved.value("first_message", Json::array()));
  });
  // Version 0.1.0 did not note the tokens. All its prompts have the first message, though what
  // comes before it may have changed since: many templates write today's date there.
  if (turns_.size() == known_turns && !conversation.empty()) {
    const Prompt first = conversation.first_prompt();
    const std::span opening = std::span(first.tokens).first(first.breakpoints.stable);
    add(opening, true);
    const size_t before = common_prefix(opening, conversation.first_prompt(kOtherMessage).tokens);
    std::ranges::copy(opening.subspan(before), std::back_inserter(first_message_));
  }
}

void ChatHistory::begin_turn(const Conversation& conversation, const Prompt& prompt) {
  add(prompt.tokens, true);
  save(conversation);
}

void ChatHistory::end_turn(const Conversation& conversation, const Reply& reply) {
  Turn& turn = turns_.back();
  turn.added.insert(turn.added.end(), reply.tokens.begin(), reply.tokens.end());
  latest_.insert(latest_.end(), reply.tokens.begin(), reply.tokens.end());
  // The engine may have chosen a few more before it stopped.
  turn.open_ended = reply.finish_reason == FinishReason::kCancelled;
  save(conversation);
}

void ChatHistory::add(std::span<const Token> tokens, bool open_ended) {
  const size_t shared = common_prefix(latest_, tokens);
  const std::span added = tokens.subspan(shared);
  turns_.push_back({shared, {added.begin(), added.end()}, open_ended});
  latest_.assign(tokens.begin(), tokens.end());
}

void ChatHistory::save(const Conversation& conversation) {
  if (conversation.empty()) return;
  is_saved_ = is_saved_ || replace_ || file_.read()["turns"].empty();
  if (!is_saved_) return;
  Json saved = conversation.to_json();
  for (const auto& [shared, added, open_ended] : turns_) {
    saved["tokens"].push_back({{"shared", shared}, {"added", added}, {"open_ended", open_ended}});
  }
  if (!first_message_.empty()) saved["first_message"] = first_message_;
  file_.write(saved);
}

void ChatHistory::erase(const ChatModel& model) {
  if (replace_ && !is_saved_) {
    Conversation replaced(model, {});
    restore(replaced);
  }
  PrefixTree own;
  std::set<const PrefixTree::Node*> open_ends;
  std::vector<Token> tokens;
  for (const auto& [shared, added, open_ended] : turns_) {
    tokens.resize(shared);
    tokens.insert(tokens.end(), added.begin(), added.end());
    const PrefixTree::Node& end = own.insert(tokens);
    if (open_ended) open_ends.insert(&end);
  }
  const auto is_own = [&](std::span<const Token> snapshot) {
    if (!std::ranges::search(snapshot, first_message_).empty()) return true;
    const PrefixTree::Match match = own.match(snapshot);
    for (const PrefixTree::Node* node = match.last; node; node = node->parent) {
      if (open_ends.contains(node)) return true;
    }
    return !snapshot.empty() && match.length == snapshot.size();
  };
  // The conversation may have run under other flags, or on another copy of the model.
  for (const fs::path& folder : entries_of(StateFolder::default_root())) {
    StateStore::erase(folder, is_own);
  }
  if (std::exchange(is_saved_, false)) fs::remove(path_);
  turns_.clear();
  latest_.clear();
  first_message_.clear();
}

}  // namespace spillway::cli
