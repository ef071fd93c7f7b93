#include "engine/prefix_cache/state_migration.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/saved_json.h"
#include "checkpoint/model_key.h"
#include "engine/prefix_cache/state_store.h"

namespace spillway {
namespace {

constexpr int kOwnerVersion = 1;
constexpr size_t kCheckedTokens = 2048;
// The share of the largest logit by which other kernels' rounding moves a quantised model's logits.
constexpr float kRounding = 0.05F;

std::vector<float> logits_after(Engine& engine, Sequence& sequence, std::span<const Token> tokens) {
  std::vector<float> last;
  const BatchItem item{&sequence, tokens};
  const auto keep = [&](size_t /*item*/, size_t /*token*/, std::span<const float> logits) {
    last.assign(logits.begin(), logits.end());
  };
  engine.run_in_chunks(item, keep);
  return last;
}

// Takes one token past the snapshot, from its file and from nothing.
bool is_computed_by(Engine& engine, StateStore& store, const StateLabel& snapshot) {
  Sequence sequence = engine.new_sequence();
  std::vector<Token> tokens = snapshot.tokens;
  if (sequence.rewindable()) tokens.resize(std::min(tokens.size(), kCheckedTokens));
  if (tokens.size() >= engine.context()) return false;
  if (!store.load(snapshot.id, snapshot.tokens, tokens.size(), sequence)) return false;
  tokens.push_back(tokens.back());
  const std::vector<float> restored = logits_after(engine, sequence, std::span(tokens).last(1));
  sequence.truncate(0);
  const std::vector<float> computed = logits_after(engine, sequence, tokens);

  const float slack = kRounding * std::ranges::max(computed);
  return std::ranges::equal(restored, computed,
                            [&](float a, float b) { return std::abs(a - b) <= std::abs(slack); });
}

// Two models may have written to one folder. Checking a snapshot costs all that it saves, so only
// the shortest are checked.
bool has_state_of(Engine& engine, StateFolder& folder) {
  StateStore store(folder);
  std::vector<StateLabel> snapshots;
  size_t shortest = SIZE_MAX;
  store.scan([&](const StateLabel& label, StateStore::Hours /*age*/) {
    const size_t length = label.tokens.size();
    if (length < shortest || length <= kCheckedTokens) snapshots.push_back(label);
    shortest = std::min(shortest, length);
  });
  std::ranges::sort(snapshots, {}, [](const StateLabel& label) { return label.tokens.size(); });
  size_t checked = 0;
  for (const StateLabel& snapshot : snapshots) {
    if (checked > 0 && checked + snapshot.tokens.size() > kCheckedTokens) break;
    if (!is_computed_by(engine, store, snapshot)) return false;
    checked += snapshot.tokens.size();
  }
  return true;
}

}  // namespace

std::unique_ptr<StateFolder> open_state_v1(const std::filesystem::path& root, Engine& engine,
                                           uint64_t files_key, std::optional<uint64_t> cap) {
  const uint64_t key = state_key(dated_key(engine.setup().model->checkpoint()), engine.setup());
  const std::filesystem::path path = StateFolder::path_in(root, key);
  if (std::error_code absent; !std::filesystem::is_directory(path, absent)) return nullptr;
  const SavedJson owner_file(path / "owner.json", kOwnerVersion);
  const Json owner = owner_file.read()["files"];
  if (!owner.is_null() && owner != files_key) return nullptr;

  auto folder = std::make_unique<StateFolder>(root, key, cap);
  if (owner.is_null()) {
    if (!has_state_of(engine, *folder)) return nullptr;
    owner_file.write({{"files", files_key}});
  }
  return folder;
}

}  // namespace spillway
