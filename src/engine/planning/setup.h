#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "checkpoint/checkpoint.h"
#include "engine/planning/hardware.h"
#include "engine/planning/memory_plan.h"
#include "models/model.h"

namespace spillway {

// Everything that is decided before any weight is read, from the headers and the machine.
struct Setup {
  // Where the weights are not downloaded yet, the disk is judged by `disk_sample` instead.
  // `earlier` is from a run whose work this one resumes; see discount_growth().
  Setup(const Checkpoint& checkpoint, EngineOptions given, Hardware found,
        const File* disk_sample = nullptr, const std::optional<ProcessSize>& earlier = {});

  // Where it computes, and why if that is only the CPU.
  std::string describe_devices() const;

  EngineOptions options;
  const File& largest_file;
  Hardware hardware;
  size_t cpu_layers = 0;      // where there is a GPU, those that did not fit on it
  std::string to_fit_on_gpu;  // the flags under which all would
  std::unique_ptr<Model> model;
  MemorySpec ram;
  std::optional<MemorySpec> vram;
  uint64_t ram_reserve = 0;  // left for the page cache and for other programs to grow into
  MemoryPlan plan;
  ReadMethod read_method = ReadMethod::kBuffered;

 private:
  std::unique_ptr<Model> make_model(const Checkpoint& checkpoint, bool draft_head) const;
  void build_model(const Checkpoint& checkpoint, size_t layers_on_cpu);
  void fit_on_gpu(const Checkpoint& checkpoint, const GpuInfo& gpu_info);
  void plan_memories(const Checkpoint& checkpoint, const std::optional<ProcessSize>& earlier);
  void add_draft_head(const Checkpoint& checkpoint);
};

}  // namespace spillway
