#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/file.h"
#include "checkpoint/model_key.h"
#include "device/cpu/cpu_device.h"
#include "engine/prefix_cache/eviction_score.h"
#include "engine/requests.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;

class PrefixCacheTest : public Scheduled {
 protected:
  PrefixCacheTest() { restart(); }

  void restart(std::optional<uint64_t> cap = {}, bool reference_numerics = false) {
    stop();
    const EngineOptions options{
        .threads = 1, .prefill_chunk = 400, .reference = reference_numerics, .parallel = 2};
    const spillway::Setup setup(checkpoint, options, Hardware(options));
    state_folder =
        std::make_unique<StateFolder>(root, state_key(files_key(checkpoint), setup), cap);
    start(options, state_folder.get());
  }

  void stop() {
    scheduler.reset();
    state_folder.reset();
  }

  static RequestPtr with_recent_tail(Tokens prompt, size_t reply_tokens = 0) {
    RequestPtr request = request_for(std::move(prompt), reply_tokens);
    request->marks.recent = {{minus(request->tokens.size(), 600), request->tokens.size()}};
    return request;
  }

  std::vector<fs::path> files(std::string_view extension = "") const {
    std::vector<fs::path> found;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
      const bool matches = extension.empty() || entry.path().extension() == extension;
      if (entry.is_regular_file() && matches) found.push_back(entry.path());
    }
    return found;
  }

  uint64_t saved_bytes() const {
    uint64_t bytes = 0;
    for (const fs::path& file : files()) bytes += fs::file_size(file);
    return bytes;
  }

  fs::path root = folder.path() / "state";
};

TEST_F(PrefixCacheTest, ARewrittenReplyResumesFromBeforeIt) {
  Tokens prompt = random_tokens(450, 1);
  for (size_t turn = 0; turn < 3; ++turn) {
    const RequestPtr request = request_for(prompt, 5);
    request->marks.stable = prompt.size() - 10;
    EXPECT_EQ(run(request), turn == 0 ? 0 : prompt.size() - 41);
    prompt = edited(prompt, request->marks.stable, 40);
  }
  EXPECT_EQ(run(request_for(edited(prompt, 3))), 0);
}

TEST_F(PrefixCacheTest, AReplyThatComesBackIsNotComputedAgain) {
  const RequestPtr request = request_for(random_tokens(100, 1), 200);
  request->breakpoint = 150;
  run(request);
  EXPECT_EQ(run(request_for(join(request->whole(), {1, 2}))), 300);
  EXPECT_EQ(run(request_for(edited(request->whole(), 260))), 250);
}

TEST_F(PrefixCacheTest, LearnsWherePromptsDiverge) {
  const Tokens prompt = random_tokens(1200, 1);
  run(request_for(prompt));
  const RequestPtr second = request_for(edited(prompt, 700));
  EXPECT_EQ(run(second), 0);
  EXPECT_EQ(second->cache_hit.diverged_at, 700);
  for (size_t turn = 1; turn < 6; ++turn)
    run(request_for(join(prompt, random_tokens(turn * 40, 2))));
  EXPECT_GE(run(request_for(edited(prompt, 695))), 695 - 32);
}

TEST_F(PrefixCacheTest, ThinsWhatAConversationHasLeftBehind) {
  Tokens prompt = random_tokens(100, 1);
  size_t most = 0;
  while (prompt.size() < 1900) {
    const RequestPtr request = with_recent_tail(prompt, 30);
    scheduler->submit(request);
    request->wait();
    most = std::max(most, scheduler->status().snapshots);
    prompt = edited(request->whole(), prompt.size() + 10, 50);
  }
  EXPECT_LE(most, 12);
  EXPECT_GE(run(request_for(edited(prompt, 1500))), 1500 - 256);
}

TEST_F(PrefixCacheTest, OtherConversationsLeaveAReplyAlone) {
  const RequestPtr request = request_for(random_tokens(300, 1), 40);
  request->marks.stable = 0;  // so that the end of the reply is all that there is of it
  run(request);
  for (size_t kept = 2; kept < 8; ++kept) run(request_for(edited(request->tokens, kept)));
  EXPECT_EQ(run(request_for(join(request->whole(), {1}))), 340);
}

TEST_F(PrefixCacheTest, ForgetsADivergenceThatDoesNotRecur) {
  Tokens prompt = random_tokens(400, 1);
  run(request_for(edited(prompt, 300)));
  for (size_t turn = 0; turn < 24; ++turn) {
    prompt = join(prompt, random_tokens(20, turn));
    const RequestPtr request = request_for(prompt);
    scheduler->submit(request);
    request->wait();
  }
  EXPECT_EQ(run(request_for(edited(prompt, 299))), 0);
}

TEST_F(PrefixCacheTest, FinishedChunksOutlastTheOneThatIsDropped) {
  const RequestPtr request = request_for(random_tokens(1900, 1));
  request->at_prefill = [&](double share) { request->cancel = share > 0.5; };
  scheduler->submit(request);
  request->wait();
  restart();
  EXPECT_EQ(run(request_for(request->tokens)), 800);
}

TEST_F(PrefixCacheTest, StaysWarmAcrossARestart) {
  const RequestPtr request = with_recent_tail(random_tokens(1000, 1), 40);
  run(request);
  restart();
  const RequestPtr next = request_for(join(request->whole(), {1}));
  EXPECT_EQ(run(next), 1040);
  EXPECT_TRUE(next->cache_hit.from_disk);
  EXPECT_EQ(run(request_for(edited(request->tokens, 800))), 768);
  expect_nothing_left();
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
    EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all, fs::perms::none);
  }
}

TEST_F(PrefixCacheTest, OtherNumericsDoNotShareState) {
  run(request_for(random_tokens(300, 1)));
  restart({}, true);
  const RequestPtr request = request_for(random_tokens(300, 1));
  scheduler->submit(request);
  request->wait();
  EXPECT_EQ(request->cache_hit.tokens, 0);
}

TEST_F(PrefixCacheTest, AnInt8KvCacheHasAKeyOfItsOwn) {
  spillway::Setup setup(checkpoint, {.threads = 1}, Hardware({.threads = 1}));
  const uint64_t key = state_key(1, setup);
  // The model stays, because small pages of both kinds may be padded to one size.
  setup.options.kv = KvType::kInt8;
  EXPECT_NE(state_key(1, setup), key);
}

TEST_F(PrefixCacheTest, NoDamageChangesAnAnswer) {
  const Tokens prompt = random_tokens(200, 1);
  const auto flip = [](double where) {
    return [where](std::string& bytes) {
      bytes[static_cast<size_t>(where * static_cast<double>(bytes.size() - 1))] ^= 4;
    };
  };
  const std::vector<std::function<void(std::string&)>> damages = {
      flip(0),
      flip(0.3),
      flip(1),
      [](std::string& bytes) { bytes[8] = 9; },  // the version
      [](std::string& bytes) { bytes.resize(bytes.size() / 2); },
      [](std::string& bytes) { bytes.clear(); }};
  run(request_for(prompt));
  for (const std::string_view extension : {".page", ".snapshot"}) {
    for (const auto& damage : damages) {
      stop();
      for (const fs::path& file : files(extension)) {
        std::string bytes = read_file(file);
        damage(bytes);
        std::ofstream(file) << bytes;
      }
      restart();
      EXPECT_EQ(run(request_for(prompt)), 0);
      restart();
      EXPECT_EQ(run(request_for(prompt)), 199);
    }
  }
  EXPECT_EQ(files(".damaged").size(), 1);
}

TEST_F(PrefixCacheTest, KeepsTheLatestConversationsWithinTheCap) {
  run(request_for(random_tokens(600, 0)));
  stop();
  const uint64_t cap = saved_bytes() * 5 / 2;
  for (uint32_t seed = 1; seed < 6; ++seed) {
    restart(cap, seed == 1);
    const RequestPtr request = request_for(random_tokens(600, seed));
    scheduler->submit(request);
    request->wait();
    stop();
    EXPECT_LE(saved_bytes(), cap);
  }
  restart(cap);
  EXPECT_EQ(run(request_for(random_tokens(600, 5))), 599);
}

TEST_F(PrefixCacheTest, AmongHundredsOfSnapshotsTheOldestGoFirst) {
  const auto prompt = [](uint32_t number) { return random_tokens(8, number); };
  Sequence sample = reference.new_sequence();
  sample.reserve(1);
  PrefixCache cache(sample, nullptr);
  for (uint32_t number = 0; number < 600; ++number) {
    SnapshotSchedule plan({}, 8);
    cache.review(prompt(number), {}, plan);
    cache.keep(prompt(number), reference.new_sequence(), SnapshotReason::kLikely, {});
  }
  ASSERT_EQ(cache.totals().in_memory, 600);
  ASSERT_TRUE(cache.evict(PrefixCache::Saving::kNone));
  EXPECT_EQ(cache.totals().in_memory, 597);
  for (uint32_t number = 0; number < 600; ++number) {
    EXPECT_EQ(cache.reusable(join(prompt(number), {0})), number < 3 ? 0 : 8);
  }
}

TEST_F(PrefixCacheTest, ASecondProcessOnlyReads) {
  const StateFolder second(root, state_folder->key(), {});
  EXPECT_TRUE(state_folder->writable());
  EXPECT_FALSE(second.writable());
}

// Users keep these files, so this one must open in every later version.
TEST(StateFile, ReadsVersionOne) {
  using std::string_literals::operator""s;
  const TempDir folder;
  const fs::path path =
      folder.write("sample",
                   "SPWSTATE"
                   "\x01\x00\x00\x00\x03\x00\x00\x00"
                   "\x88\x77\x66\x55\x44\x33\x22\x11\x02\x00\x00\x00\x00\x00\x00\x00"
                   "\x07\x00\x00\x00\x70\x11\x01\x00\x18\x3f\xd9\x47\x19\xb6\x55\x28"
                   "\x01\x02\x03\x04\xc7\x3d\xcd\xae\x7c\x91\xfa\x6d"s);
  const StateLabel label = read_state_label(path);
  EXPECT_EQ(label.id, 0x1122334455667788U);
  EXPECT_EQ(label.tag, 3);
  EXPECT_EQ(label.tokens, (Tokens{7, 70000}));

  cpu::CpuDevice device(1, false);
  std::array<uint8_t, 4> state{};
  const Sequence::Piece piece{&device, state.data(), state.size()};
  read_state_file(path, label.id, label.tokens, {&piece, 1});
  EXPECT_THAT(state, testing::ElementsAre(1, 2, 3, 4));
}

TEST(SnapshotSchedule, BoundsWhatAnyEditCosts) {
  for (const size_t length : {300, 5000, 40'000, 70'000, 262'000}) {
    const size_t recent = length - 290;
    const SnapshotSchedule plan({.stable = length - 5, .recent = {{recent, length}}}, length);
    const std::vector<SnapshotSchedule::Point> points = plan.between(0, length, 0);
    EXPECT_LE(points.size(), 36);
    for (size_t edit = 0; edit < length; ++edit) {
      const auto next =
          std::ranges::upper_bound(points, edit, {}, &SnapshotSchedule::Point::position);
      const size_t lost = edit - (next == points.begin() ? 0 : next[-1].position);
      ASSERT_LE(lost, edit >= recent ? 256 : std::max<size_t>(2048, length / 16));
    }
  }
}

TEST(PrefixTree, KeepsItsTotalsThroughEveryChange) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is repeatable.
  PrefixTree tree;
  std::set<Tokens> saved;
  for (size_t step = 0; step < 2000; ++step) {
    Tokens tokens(1 + random() % 6);
    for (Token& token : tokens) token = static_cast<Token>(random() % 3);
    const bool adds = saved.erase(tokens) == 0;
    if (adds) saved.insert(tokens);
    tree.insert(tokens).snapshot = adds ? Snapshot{.file = step} : Snapshot{};
    if (random() % 3 > 0) continue;
    tree.update();
    ASSERT_EQ(tree.root().totals.on_disk, saved.size());
    tree.root().for_each([](const PrefixTree::Node& node) {
      EXPECT_TRUE(!node.parent || node.snapshot.exists() || node.children.size() > 1);
    });
  }
}

TEST(EvictionScore, EvictionThinsEvenly) {
  const Tokens tokens = random_tokens(64 * 256, 1);
  PrefixTree tree;
  for (size_t end = 256; end <= tokens.size(); end += 256) {
    tree.insert(std::span(tokens).first(end)).snapshot = {.file = end, .last_used = 0};
  }
  const auto saved = [](const Snapshot& snapshot) { return snapshot.file.has_value(); };
  for (size_t left = 64; left > 8; --left) {
    const std::vector<EvictionCandidate> all = score_snapshots(tree, {0, 3000}, saved);
    PrefixTree::Node& least = *std::ranges::min_element(all, {}, &EvictionCandidate::score)->node;
    least.snapshot = {};
    least.mark_dirty();
    tree.update();
  }
  size_t longest_gap = 0;
  tree.root().for_each(
      [&](const PrefixTree::Node& node) { longest_gap = std::max(longest_gap, node.edge.size()); });
  EXPECT_EQ(tree.match(tokens).length, tokens.size());
  EXPECT_LE(longest_gap, 2 * tokens.size() / 8);
}

}  // namespace
}  // namespace spillway
