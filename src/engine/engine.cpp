#include "engine/engine.h"

#include <algorithm>
#include <vector>

#include "base/error.h"

namespace spillway {
namespace {

std::unique_ptr<EvictionPolicy> default_policy(const ExpertCatalog& catalog) {
  return std::make_unique<DecayedUsePolicy>(catalog.layers(), catalog.experts_per_layer());
}

}  // namespace

Engine::Engine(const Checkpoint& checkpoint, const EngineOptions& options, const Progress& progress)
    : setup_(checkpoint, options),
      workspace_(*setup_.device, setup_.model.shape(), setup_.plan.prefill_chunk),
      experts_(*setup_.device, setup_.model.experts(), default_policy(setup_.model.experts()),
               setup_.read_method, setup_.expert_cache_bytes(0)),
      state_(*setup_.device, setup_.model.state(),
             [this](uint64_t bytes) { experts_.resize_cache(setup_.expert_cache_bytes(bytes)); }) {
  setup_.model.load(setup_.read_method, progress);
  experts_.fill_cache();
}

void Engine::check_length(size_t tokens) const {
  if (tokens <= context()) return;
  std::string remedy = "shorten it";
  if (tokens <= setup_.model.context()) {
    remedy += setup_.options.context
                  ? " or raise --context"
                  : fmt::format(" or use --context {} --ram {}M", tokens,
                                needed_mib(setup_.footprint, setup_.options, tokens));
  }
  throw Error("prompt is too long: {} tokens > {} maximum; {}", tokens, context(), remedy);
}

void Engine::check_tokens(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (token < 0 || std::cmp_greater_equal(token, vocabulary())) {
      throw Error("token id {} is outside the model's vocabulary of {}; use the model's tokenizer",
                  token, vocabulary());
    }
  }
}

bool Engine::run(const Step& step) {
  for (const StepItem& item : step.items) {
    check_length(item.sequence->length() + item.tokens.size());
    check_tokens(item.tokens);
    item.sequence->reserve(item.tokens.size());
  }
  // The cache takes back what sequences have freed.
  experts_.resize_cache(setup_.expert_cache_bytes(state_.bytes()));
  return setup_.model.run(step, workspace_, experts_);
}

bool Engine::run_in_chunks(const Step& step) {
  require(step.items.size() == 1 && step.items[0].hidden.empty(), "not a step to run in chunks");
  const StepItem& whole = step.items.front();
  const size_t total = whole.tokens.size();
  check_length(whole.sequence->length() + total);
  check_tokens(whole.tokens);

  std::vector<SnapshotRequest> snapshots;
  for (size_t first = 0; first < total; first += setup_.plan.prefill_chunk) {
    const size_t end = std::min(first + setup_.plan.prefill_chunk, total);
    snapshots.clear();
    for (const auto& [tokens, into] : whole.snapshots) {
      if (tokens > first && tokens <= end) snapshots.push_back({tokens - first, into});
    }
    const size_t outputs = end - std::clamp(total - whole.outputs, first, end);
    const StepItem item{whole.sequence, whole.tokens.subspan(first, end - first), outputs,
                        snapshots};
    const auto on_logits = [&](size_t /*item*/, size_t token, std::span<const float> logits) {
      step.on_logits(0, first + token, logits);
    };
    const auto keep_going = [&](double share) {
      const double done = static_cast<double>(first) + share * static_cast<double>(end - first);
      return !step.keep_going || step.keep_going(done / static_cast<double>(total));
    };
    if (!run({{&item, 1}, on_logits, keep_going})) return false;
  }
  return true;
}

}  // namespace spillway
