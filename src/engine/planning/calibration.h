#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "engine/planning/setup.h"
#include "experts/miss_splitter.h"

// Measurements, each within the setup's budgets as long as its model is not loaded. Rates are in
// bytes a second, and those of a GPU are 0 where there is none.
namespace spillway {

// From plain loops and copies, so that they are limits on any kernel.
struct MachineRates {
  double ram = 0;
  double disk = 0;
  double vram = 0;
  double link = 0;
  // While both draw on RAM.
  double ram_beside_link = 0;
  double link_beside_ram = 0;
  double gpu_flops = 0;
  double cpu_flops = 0;  // in the model's mix of encodings; 0 if it has no layer on the CPU
};

MachineRates measure_machine(const Setup& setup);

// From our kernels, on random matrices in that same mix. Both are 0 if it has no layer on the CPU.
struct KernelRates {
  double bytes = 0;  // for one row
  double flops = 0;  // for many
};

KernelRates measure_kernels(const Setup& setup);

// From our kernels, on one size class of the model's experts.
struct ExpertRates {
  std::string encodings;
  uint64_t expert_bytes = 0;
  double cpu = 0;       // for one row
  double cpu_rows = 0;  // for many, counting the bytes once for each
  double link = 0;
  double cpu_beside_link = 0;
  double link_beside_cpu = 0;
};

// Where there is a GPU, it also keeps them for later runs.
ExpertRates measure_experts(const Setup& setup, size_t size_class);
double measure_experts_on_gpu(const Setup& setup, size_t size_class);

// For each size class, on a machine with a GPU. They are measured if none were kept.
std::vector<MissCosts> load_miss_costs(const Setup& setup);

}  // namespace spillway
