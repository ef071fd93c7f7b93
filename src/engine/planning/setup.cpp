#include "engine/planning/setup.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/machine.h"
#include "experts/io/probe.h"

namespace spillway {
namespace {

const File& largest(const Checkpoint& checkpoint) {
  return **std::ranges::max_element(checkpoint.files(), {},
                                    [](const auto& file) { return file->size(); });
}

// Whether a draft head takes so little from a plan that it would not be missed if no draft paid.
bool is_nearly_as_good(const MemoryPlan& plan, const MemoryPlan& before) {
  constexpr size_t kAmpleContext = 128 * kKiB;
  const auto cached = [](const std::optional<BudgetSplit>& memory) {
    return memory ? memory->cached_share() : 1;
  };
  // A miss in RAM goes to the disk, and one in VRAM costs much less.
  const double least_in_ram = cached(before.ram) == 1 ? 1 : cached(before.ram) * 31 / 32;
  return cached(plan.ram) >= least_in_ram && cached(plan.vram) >= cached(before.vram) * 15 / 16 &&
         plan.context >= std::min(before.context * 31 / 32, kAmpleContext);
}

}  // namespace

Setup::Setup(const Checkpoint& checkpoint, EngineOptions given, Hardware found,
             const File* disk_sample, const std::optional<ProcessSize>& earlier)
    : options(std::move(given)),
      largest_file(disk_sample ? *disk_sample : largest(checkpoint)),
      hardware(std::move(found)) {
  if (options.reference && options.kv == KvType::kInt8) {
    throw Error(
        "--kv int8 cannot be used with --reference, which keeps the KV cache in F32; leave out one "
        "of them");
  }
  build_model(checkpoint, 0);
  if (const std::string& caveat = model->main_stage().network.caveat; !caveat.empty()) {
    spdlog::warn("{}: {}", checkpoint.path().string(), caveat);
  }
  if (options.context > model->context()) {
    throw Error("{}: --context {} is more than the model's {} tokens; lower it",
                checkpoint.path().string(), options.context.value_or(0), model->context());
  }
  if (const std::optional<GpuInfo> gpu_info = hardware.gpu_info) fit_on_gpu(checkpoint, *gpu_info);
  plan_memories(checkpoint, earlier);
  if (options.draft != 0 && model->main_stage().network.stores_draft_head) {
    add_draft_head(checkpoint);
  }
  read_method = choose_read_method(largest_file, options.reads);
  if (const auto warning = storage_warning(largest_file.path())) spdlog::warn("{}", *warning);
}

std::unique_ptr<Model> Setup::make_model(const Checkpoint& checkpoint, bool draft_head) const {
  // An imagined GPU borrows the CPU's sizes for state.
  Device& main = hardware.gpu ? *hardware.gpu : *hardware.cpu;
  return std::make_unique<Model>(checkpoint, main, *hardware.cpu, cpu_layers,
                                 WeightOptions{options.reference, options.dense}, draft_head,
                                 options.kv);
}

void Setup::build_model(const Checkpoint& checkpoint, size_t layers_on_cpu) {
  cpu_layers = layers_on_cpu;
  model.reset();
  model = make_model(checkpoint, false);
}

// Leaves as few layers on the CPU as it can.
void Setup::fit_on_gpu(const Checkpoint& checkpoint, const GpuInfo& gpu_info) {
  const uint64_t budget = std::min(options.vram.value_or(gpu_info.usable), gpu_info.usable);
  const EngineOptions assured =
      assured_on_gpu(options, model->context(), model->experts().size() > 0);
  const size_t context = assured.context.value_or(0);
  const auto spec = [&] { return MemorySpec{vram_footprint(*model, gpu_info, options), budget}; };
  const auto overflows = [&](size_t layers_on_cpu) {
    if (layers_on_cpu != cpu_layers) build_model(checkpoint, layers_on_cpu);
    vram = spec();
    return least_budget(vram->footprint, assured, context) > budget;
  };
  const size_t layers = model->layers();
  if (!overflows(0)) return;
  to_fit_on_gpu = fmt::format("--vram {}M{}", needed_mib(spec().footprint, assured, context),
                              dense_remedy(spec(), assured, context, "--vram"));
  if (!overflows(layers)) {
    overflows(*std::ranges::partition_point(std::views::iota(size_t{0}, layers + 1), overflows));
    return;
  }

  const std::string reason =
      fmt::format("{} of VRAM is too little for it; it needs --vram {}M{}", format_bytes(budget),
                  needed_mib(spec().footprint, assured, context),
                  dense_remedy(spec(), assured, context, "--vram"));
  if (options.device == DeviceChoice::kGpu) {
    throw Error("{}: {}, or --device cpu", checkpoint.path().string(), reason);
  }
  spdlog::warn("{}: {}, so the CPU is used", checkpoint.path().string(), reason);
  model.reset();
  vram.reset();
  hardware.do_without_gpu(reason);
  build_model(checkpoint, 0);
}

void Setup::plan_memories(const Checkpoint& checkpoint, const std::optional<ProcessSize>& earlier) {
  ram.footprint = ram_footprint(*model, hardware, options);
  if (earlier) discount_growth(ram.footprint, *earlier);
  const uint64_t within_reach = available_memory() + process_memory().resident;
  ram_reserve = std::clamp(within_reach / 10, 256 * kMiB, 4 * kGiB);
  ram.budget = options.ram.value_or(minus(within_reach, ram_reserve));
  try {
    plan = plan_memory(options, ram, vram);
  } catch (const Error& error) {
    throw Error("{}: {}", checkpoint.path().string(), error.what());
  }
  // The expert cache keeps to what is available, but nothing else can.
  if (const uint64_t fixed = plan.ram.budget - plan.ram.shared; fixed > within_reach) {
    spdlog::warn("only {} of RAM is available and {} is needed, so the machine may swap",
                 format_bytes(within_reach), format_bytes(fixed));
  }
  // Whoever sets a budget close to all there is has chosen a smaller reserve.
  const uint64_t least_reserve = std::min(within_reach / 16, 256 * kMiB);
  ram_reserve = std::clamp(minus(within_reach, ram.budget), least_reserve, ram_reserve);
}

// It only makes answers faster, so it never stops a model from running, nor moves a layer.
void Setup::add_draft_head(const Checkpoint& checkpoint) {
  std::unique_ptr<Model> larger;
  try {
    larger = make_model(checkpoint, true);
  } catch (const Error& error) {
    spdlog::warn("the draft head is not used: {}", error.what());
    return;
  }
  MemorySpec more_ram{ram_footprint(*larger, hardware, options), ram.budget};
  more_ram.footprint.process = ram.footprint.process;  // which will hold only one of the two
  std::optional<MemorySpec> more_vram;
  if (vram && hardware.gpu_info) {
    more_vram = {vram_footprint(*larger, *hardware.gpu_info, options), vram->budget};
  }
  try {
    const MemoryPlan tighter = replan_memory(plan, options, more_ram, more_vram);
    if (!options.draft && !is_nearly_as_good(tighter, plan)) return;
    plan = tighter;
  } catch (const Error& error) {
    if (options.draft) spdlog::warn("the draft head is not used: {}", error.what());
    return;
  }
  model = std::move(larger);
  ram = std::move(more_ram);
  vram = std::move(more_vram);
}

std::string Setup::describe_devices() const {
  if (!hardware.gpu_info) {
    return hardware.why_no_gpu.empty() ? "the CPU" : "the CPU: " + hardware.why_no_gpu;
  }
  if (cpu_layers == 0) return hardware.gpu_info->name;
  return fmt::format("{}, with {} of {} layers on the CPU; all would fit with {}",
                     hardware.gpu_info->name, cpu_layers, model->layers(), to_fit_on_gpu);
}

}  // namespace spillway
