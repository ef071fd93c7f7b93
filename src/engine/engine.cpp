#include "engine/engine.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/machine.h"
#include "engine/calibration.h"

namespace spillway {
namespace {

std::unique_ptr<ExpertPool> make_pool(const Setup& setup) {
  const ExpertCatalog& catalog = setup.model->experts();
  const size_t first_layer = setup.model->main_stage().first_routed_layer;
  std::optional<GpuTier> gpu;
  if (setup.hardware.gpu && first_layer < catalog.layers()) {
    gpu.emplace(*setup.hardware.gpu, first_layer, setup.options.misses, recall_lane_times(setup));
  }
  return std::make_unique<ExpertPool>(
      *setup.hardware.cpu, catalog,
      std::make_unique<DecayedUsePolicy>(catalog.layers(), catalog.experts_per_layer()),
      setup.read_method, std::min(setup.plan.ram.shared, setup.plan.ram.max_expert_cache),
      gpu ? &*gpu : nullptr);
}

SharedMemory::Terms terms(std::string_view flag, const Spending& plan, uint64_t reserve) {
  return {flag, plan.shared, reserve, plan.min_expert_cache, plan.max_expert_cache};
}

}  // namespace

Engine::Engine(Setup setup, const Progress& progress)
    : setup_(std::move(setup)), experts_(make_pool(setup_)) {
  share_memories();
  for (const Stage& stage : setup_.model->stages()) {
    workspaces_.emplace_back(stage.device, stage.shape, setup_.plan.prefill_chunk);
    const bool in_ram = &stage.device == setup_.hardware.cpu.get();
    state_.emplace_back(stage.device, stage.state, in_ram ? memories_.front() : memories_.back());
  }
  setup_.model->load(setup_.read_method, progress);
  watch_ = std::make_unique<MemoryWatch>(memories_, experts_lock_);

  const std::scoped_lock lock(experts_lock_);
  rebalance();
  experts_->fill_ram();
}

void Engine::share_memories() {
  ExpertPool& experts = *experts_;
  memories_.emplace_back(
      terms("--ram", setup_.plan.ram, setup_.ram_reserve),
      SharedMemory::Parties{[] { return available_memory(); }, [&] { return experts.ram_bytes(); },
                            [&](uint64_t bytes) { experts.resize_ram(bytes); }},
      experts_lock_);
  const Hardware& hardware = setup_.hardware;
  if (!setup_.plan.vram || !hardware.card) return;
  SharedMemory::Terms vram = terms("--vram", *setup_.plan.vram, hardware.card->reserve);
  // The plan left out what other programs had then, which they may give up.
  vram.budget += setup_.options.vram.value_or(hardware.card->total) - setup_.plan.vram->budget;
  memories_.emplace_back(vram,
                         SharedMemory::Parties{[&] { return hardware.gpu->free_memory(); },
                                               [&] { return experts.vram_bytes(); },
                                               [&](uint64_t bytes) { experts.resize_vram(bytes); }},
                         experts_lock_);
}

void Engine::warm_up() {
  const std::scoped_lock lock(experts_lock_);
  experts_->warm_up();
}

void Engine::rebalance() {
  watch_->look_around();
  for (SharedMemory& memory : memories_) memory.fit_cache();
}

void Engine::check_length(size_t tokens) const {
  if (tokens <= context()) return;
  std::string remedy = "shorten it";
  if (tokens <= setup_.model->context()) {
    remedy += setup_.options.context ? " or raise --context"
                                     : fmt::format(" or use --context {}", tokens);
    // With a GPU, that moves layers to the CPU, and so changes how much RAM is needed.
    if (!setup_.options.context && !setup_.vram) {
      remedy += fmt::format(" --ram {}M", needed_mib(setup_.ram.footprint, setup_.options, tokens));
    }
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
  const std::scoped_lock lock(experts_lock_);
  for (const StepItem& item : step.items) {
    check_length(item.sequence->length() + item.tokens.size());
    check_tokens(item.tokens);
    item.sequence->reserve(item.tokens.size());
  }
  watch_->attend();
  // The caches take back what sequences and other programs have freed.
  for (SharedMemory& memory : memories_) memory.fit_cache();
  return setup_.model->run(step, workspaces_, *experts_, [this] { watch_->attend(); });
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
    if (!run({{&item, 1}, on_logits, keep_going, step.on_routes})) return false;
  }
  return true;
}

}  // namespace spillway
