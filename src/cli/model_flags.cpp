#include "cli/model_flags.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "chat/chat_model.h"
#include "checkpoint/hub/hub.h"
#include "cli/model_names.h"
#include "cli/preview.h"
#include "cli/progress_bar.h"
#include "cli/setters.h"
#include "cli/terminal.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/open.h"
#include "models/stage.h"

namespace spillway::cli {
namespace {

constexpr size_t kMaxThreads = 1024;

}  // namespace

std::vector<Flag> ModelFlags::flags() {
  const std::string forms = "A folder, a GGUF file, or a hub id: owner/name, owner/name:Q4_K_M";
  return {
      {"MODEL", "", model.empty() ? forms : fmt::format("{} (default: {})", forms, model),
       set_text(model), model.empty() ? Flag::Use::kRequired : Flag::Use::kOptional,
       complete_downloads},
      {"--ram", "SIZE", "Most memory to use, such as 8G (default: what is free, less a reserve)",
       set_size(engine.ram)},
      {"--vram", "SIZE", "Most GPU memory to use (default: what is free, less a reserve)",
       set_size(engine.vram)},
      {"--threads", "N", "Threads that compute (default: one per usable core, or fewer if faster)",
       set_count(engine.threads, 1, kMaxThreads)},
      {"--context", "N", "Most tokens in a sequence", set_count(engine.context, 1)},
      {"--prefill-chunk", "N",
       "Prompt tokens per pass over the experts; 1 takes the decode kernels",
       set_count(engine.prefill_chunk, 1)},
      choice_flag<Quantization>("--dense", "Quantise the resident weights while loading them",
                                engine.dense,
                                {{"int8", Quantization::kInt8}, {"int4", Quantization::kInt4}}),
      choice_flag<KvType>("--kv", "Quantise the KV cache, to about half its size", engine.kv,
                          {{"int8", KvType::kInt8}}),
      {"--reference", "", "F32 activations and caches, for comparison with transformers",
       set_true(engine.reference)},
      choice_flag<ReadMode>("--reads", "Read weights past the page cache or through it",
                            engine.reads,
                            {{"auto", ReadMode::kAuto},
                             {"direct", ReadMode::kDirect},
                             {"buffered", ReadMode::kBuffered}}),
      choice_flag<DeviceChoice>("--device", "Where to compute", engine.device,
                                {{"auto", DeviceChoice::kAuto},
                                 {"cpu", DeviceChoice::kCpu},
                                 {"cuda", DeviceChoice::kGpu}}),
      choice_flag<MissMode>(
          "--experts", "Copy experts that miss VRAM, compute them on the CPU, or both",
          engine.misses,
          {{"auto", MissMode::kAuto}, {"copy", MissMode::kCopy}, {"cpu", MissMode::kCpu}}),
      choice_flag<PrefetchMode>(
          "--look-ahead", "Prefetch the experts that each layer is predicted to use",
          engine.prefetch,
          {{"auto", PrefetchMode::kAuto}, {"on", PrefetchMode::kOn}, {"off", PrefetchMode::kOff}}),
  };
}

std::filesystem::path ModelFlags::locate(Needs needs) const {
  const HubSettings settings = HubSettings::from_environment();
  if (std::optional<std::filesystem::path> found = find_model(model, settings))
    return std::move(*found);
  // A GPU that was insisted on and is missing is reported before a download of hours.
  if (engine.device == DeviceChoice::kGpu) open_gpu(options());
  const auto would_run = [&](const Preview& remote) {
    std::optional<ChatModel> text;  // it counts against the budget too
    if (needs == Needs::kWeightsAndText) text.emplace(remote.skeleton);
    const Setup setup(remote.skeleton, options(), Hardware(options()), &remote.disk_sample);
  };
  ProgressBar bar("Downloading", ProgressBar::Unit::kBytes);
  return resolve_model(model, settings, bar.download_callback(),
                       [&] { check_download(model, would_run); });
}

ContextLimit ModelFlags::context_limit(const Checkpoint& checkpoint) const {
  cpu::CpuDevice device(1, engine.reference);
  const Config config(checkpoint);
  ExpertCatalog experts;
  // One layer is enough to learn it, and much quicker to build than all.
  const Stage first(checkpoint, config, 0, {0, 1}, device, experts, {});
  const size_t of_model = first.network.context;
  return {std::min(engine.context.value_or(of_model), of_model), of_model, "--context",
          first.network.caveat, engine.ram};
}

EngineOptions ModelFlags::options() const {
  EngineOptions options = engine;
  options.open_gpu = cuda::open;
  return options;
}

Setup ModelFlags::set_up(const Checkpoint& checkpoint) const {
  return {checkpoint, options(), Hardware(options())};
}

std::unique_ptr<Engine> load(Setup setup, const Progress& progress) {
  if (is_terminal(stderr)) print_aside(fmt::format("Using {}\n", setup.describe_devices()));
  ProgressBar bar("Loading", ProgressBar::Unit::kBytes);
  return std::make_unique<Engine>(std::move(setup),
                                  [&, draw = bar.callback()](uint64_t done, uint64_t total) {
                                    draw(done, total);
                                    if (progress) progress(done, total);
                                  });
}

}  // namespace spillway::cli
