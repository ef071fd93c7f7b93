#include "engine/engine.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/machine.h"
#include "engine/planning/calibration.h"
#include "experts/usage_file.h"

namespace spillway {
namespace {

void check_within(uint64_t total, uint64_t budget, std::string_view memory) {
  if (budget <= total) return;
  throw Error("a budget of {} is more {} than this machine has; give at most {}M",
              format_bytes(budget), memory, total / kMiB);
}

// A GPU has up to a tenth less than the size on its box, which is what users give.
void check_within(const GpuInfo& gpu_info, uint64_t budget) {
  if (budget - budget / 10 > gpu_info.total) check_within(gpu_info.total, budget, "VRAM");
}

// Only addresses are reserved, and a server's budget may be raised.
uint64_t most_expert_ram(const Setup& setup) {
  const BudgetSplit& ram = setup.plan.ram;
  return std::min(std::max(ram.shared, setup.options.resizable ? total_memory() : 0),
                  ram.max_expert_cache);
}

std::unique_ptr<ExpertPool> make_pool(const Setup& setup) {
  const ExpertCatalog& catalog = setup.model->experts();
  const size_t first_layer = setup.model->main_stage().first_routed_layer;
  std::optional<GpuTier> gpu;
  if (setup.hardware.gpu && first_layer < catalog.layers()) {
    gpu.emplace(*setup.hardware.gpu, first_layer, setup.options.misses, load_miss_costs(setup),
                max_batch_rows(setup.plan.prefill_chunk));
  }
  return std::make_unique<ExpertPool>(
      *setup.hardware.cpu, catalog, read_usage(setup.options.usage_file, catalog),
      setup.read_method, most_expert_ram(setup), gpu ? &*gpu : nullptr, setup.options.prefetch);
}

}  // namespace

Engine::Engine(Setup setup, const Progress& progress)
    : setup_(std::move(setup)), experts_(make_pool(setup_)), memory_(setup_, *experts_) {
  check_within(total_memory(), setup_.options.ram.value_or(0), "RAM");
  if (const std::optional<GpuInfo>& gpu_info = setup_.hardware.gpu_info) {
    check_within(*gpu_info, setup_.options.vram.value_or(0));
  }
  const auto busy = memory_.mark_busy();
  for (const Stage& stage : setup_.model->stages()) {
    workspaces_.emplace_back(stage.device, stage.shape, setup_.plan.prefill_chunk,
                             setup_.options.parallel);
    if (setup_.options.parallel > 1) {
      decode_workspaces_.emplace_back(stage.device, stage.shape, kDecodeRows,
                                      setup_.options.parallel);
    }
    const bool in_ram = &stage.device == setup_.hardware.cpu.get();
    state_.emplace_back(stage.device, stage.state, in_ram ? memory_.ram() : memory_.fastest());
  }
  setup_.model->load(setup_.read_method, setup_.hardware.threads, progress);
  memory_.rebalance();
  experts_->fill_ram();
}

ExpertMap Engine::expert_map() const {
  const auto busy = memory_.mark_busy();
  return experts_->map();
}

void Engine::warm_up() {
  const auto busy = memory_.mark_busy();
  experts_->warm_up();
}

void Engine::fill_vram(FunctionRef<bool()> keep_going) {
  const auto busy = memory_.mark_busy();
  experts_->fill_vram(keep_going);
}

void Engine::save_usage() const {
  const EngineOptions& options = setup_.options;
  if (options.usage_file.empty() || !options.save_usage || experts_->usage().layers() == 0) return;
  write_usage(options.usage_file, experts_->usage());
}

void Engine::set_budgets(const Budgets& budgets, size_t longest) {
  EngineOptions options = setup_.options;
  MemorySpec ram = setup_.ram;
  std::optional<MemorySpec> vram = setup_.vram;
  if (budgets.ram) {
    check_within(total_memory(), *budgets.ram, "RAM");
    options.ram = ram.budget = *budgets.ram;
  }
  if (budgets.vram) {
    const std::optional<GpuInfo>& gpu_info = setup_.hardware.gpu_info;
    if (!vram || !gpu_info) throw Error("no GPU is in use, so there is no VRAM budget to change");
    check_within(*gpu_info, *budgets.vram);
    vram->budget = std::min(*budgets.vram, gpu_info->usable);
  }
  const MemoryPlan plan = replan_memory(setup_.plan, options, ram, vram);
  if (plan.context < longest) {
    throw Error(
        "that leaves a context of {} tokens, and a request may need {}; try again when it ends",
        plan.context, longest);
  }

  const auto busy = memory_.mark_busy();
  setup_.plan = plan;
  setup_.ram = std::move(ram);
  setup_.vram = std::move(vram);
  memory_.apply(budgets);
  experts_->fill_ram();
}

Sequence Engine::new_sequence() {
  const auto busy = memory_.mark_busy();
  return Sequence(state_);
}

uint64_t Engine::state_bytes_in_use() const {
  uint64_t bytes = 0;
  for (const StatePool& pool : state_) bytes += pool.bytes_in_use();
  return bytes;
}

size_t Engine::count_leaked_slots() {
  const auto busy = memory_.mark_busy();
  return experts_->count_leaked_slots();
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

void Engine::check_prompt(std::span<const Token> tokens) const {
  if (tokens.empty()) throw Error("the prompt is empty; give it some text");
  check_length(tokens.size());
  check_tokens(tokens);
}

void Engine::check_tokens(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (token < 0 || std::cmp_greater_equal(token, vocabulary())) {
      throw Error("token id {} is outside the model's vocabulary of {}; use the model's tokenizer",
                  token, vocabulary());
    }
  }
}

ForwardPass Engine::begin(const ForwardBatch& batch) {
  size_t rows = 0;
  for (const BatchItem& item : batch.items) {
    rows += item.tokens.size();
    const size_t end = item.position() + item.tokens.size();
    check_length(end);
    check_tokens(item.tokens);
    item.sequence->reserve(minus(end, item.sequence->length()));
  }
  memory_.poll();
  memory_.fit_caches();
  return {*setup_.model, batch, workspaces_for(rows), *experts_};
}

std::span<Workspace> Engine::workspaces_for(size_t rows) {
  if (rows <= setup_.plan.prefill_chunk && !workspaces_.front().is_leased()) return workspaces_;
  require(!decode_workspaces_.empty(), "there is a workspace for the batch");
  return decode_workspaces_;
}

void Engine::run(const ForwardBatch& batch, const OnPart& on_part) {
  const auto busy = memory_.mark_busy();
  for (ForwardPass pass = begin(batch); !pass.done(); memory_.poll()) {
    const ModelPart part = pass.advance();
    if (on_part) on_part(part, pass.progress());
  }
}

void Engine::run_in_chunks(const BatchItem& item, const ForwardBatch::OnLogits& on_logits,
                           const OnPart& on_part, const ForwardBatch::ForceRoutes& force_routes) {
  const size_t total = item.tokens.size();
  check_length(item.sequence->length() + total);
  check_tokens(item.tokens);
  for (size_t first = 0; first < total; first += setup_.plan.prefill_chunk) {
    const size_t rows = std::min(setup_.plan.prefill_chunk, total - first);
    const size_t end = first + rows;
    std::vector<SnapshotRequest> snapshots;
    for (const auto& [tokens, into] : item.snapshots) {
      if (tokens > first && tokens <= end) snapshots.push_back({tokens - first, into});
    }
    const size_t outputs = end - std::clamp(total - item.outputs, first, end);
    const BatchItem chunk{item.sequence, item.tokens.subspan(first, rows), outputs, snapshots, {},
                          item.needed};
    const auto deliver = [&](size_t /*item*/, size_t token, std::span<const float> logits) {
      on_logits(0, first + token, logits);
    };
    const auto report = [&](ModelPart part, double progress) {
      const double done = static_cast<double>(first) + progress * static_cast<double>(rows);
      if (on_part) on_part(part, done / static_cast<double>(total));
    };
    run({{&chunk, 1}, deliver, phase_with_prompt(rows), force_routes}, report);
  }
}

void Engine::draft(Sequence& sequence, std::span<const float> hidden_state, Token next,
                   OnDraft on_draft, size_t top_k, const DraftVocabulary& vocabulary) {
  const auto busy = memory_.mark_busy();
  spillway::draft(setup_.model->main_stage().network, sequence, hidden_state, next, on_draft, top_k,
                  vocabulary, workspaces_for(1).back(), *experts_);
}

}  // namespace spillway
