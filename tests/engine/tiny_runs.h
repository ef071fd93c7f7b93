#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "device/cuda/open.h"
#include "engine/engine.h"
#include "support/tiny_model.h"

namespace spillway {

using Logits = std::vector<float>;
using Tokens = std::vector<Token>;

inline Tokens random_tokens(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % kTinyVocabulary);
  return tokens;
}

inline Logits copy(std::span<const float> logits) { return {logits.begin(), logits.end()}; }

// Appends tokens, and returns the last one's logits.
inline Logits feed(Engine& engine, Sequence& sequence, std::span<const Token> tokens,
                   std::span<const SnapshotRequest> snapshots = {}) {
  Logits last;
  const BatchItem item{&sequence, tokens, 1, snapshots};
  const auto keep = [&](size_t, size_t, std::span<const float> logits) { last = copy(logits); };
  engine.run_in_chunks(item, keep);
  return last;
}

inline Logits cold_logits(Engine& engine, std::span<const Token> tokens) {
  Sequence sequence = engine.new_sequence();
  return feed(engine, sequence, tokens);
}

inline Tokens join(std::span<const Token> first, const Tokens& second) {
  Tokens joined(first.begin(), first.end());
  joined.insert(joined.end(), second.begin(), second.end());
  return joined;
}

inline const std::filesystem::path& with_tiny_model(const TempDir& folder, size_t experts = 5) {
  write_tiny_model(folder, experts);
  return folder.path();
}

// Compares a GPU's answers with the CPU's. Both keep to F32, so that both choose the same experts.
class OnGpu : public testing::Test {
 protected:
  using BeforeToken = std::function<void(size_t)>;

  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
  OnGpu() { setenv("XDG_CACHE_HOME", caches.path().c_str(), 1); }

  // The logits after a prompt, and after each of the tokens that follow it.
  static Logits converse(Engine& engine, size_t prompt, size_t generated,
                         const BeforeToken& before_token = {}) {
    const Tokens tokens = random_tokens(prompt + generated, 1);
    Sequence sequence = engine.new_sequence();
    Sequence snapshot = engine.new_sequence();
    const SnapshotRequest halfway{(prompt + 1) / 2, &snapshot};
    Logits all = feed(engine, sequence, std::span(tokens).first(prompt), {&halfway, 1});
    for (size_t i = 0; i < generated; ++i) {
      if (before_token) before_token(i);
      std::ranges::copy(feed(engine, sequence, {&tokens[prompt + i], 1}), std::back_inserter(all));
    }
    return all;
  }

  void expect_cpu_answer(Engine& engine, size_t prompt, size_t generated,
                         const BeforeToken& before_token = {}) {
    Engine cpu(checkpoint, {.threads = 1, .reference = true}, {});
    const Logits expected = converse(cpu, prompt, generated);
    const Logits actual = converse(engine, prompt, generated, before_token);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_NEAR(actual[i], expected[i], 2e-4) << "token " << i / kTinyVocabulary;
    }
  }

  // In the message of a run with too little.
  uint64_t least_vram() {
    EngineOptions starved = options;
    starved.vram = 1;
    try {
      const spillway::Setup setup(checkpoint, starved, Hardware(starved));
    } catch (const Error& error) {
      const std::string message = error.what();
      return std::stoull(message.substr(message.find("--vram ") + 7)) * kMiB;
    }
    return 0;
  }

  TempDir caches;
  TempDir folder;
  Checkpoint checkpoint{with_tiny_model(folder, 24)};
  EngineOptions options{
      .threads = 2, .reference = true, .device = DeviceChoice::kGpu, .open_gpu = cuda::open};
};

}  // namespace spillway
