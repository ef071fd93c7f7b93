#include "engine/planning/calibration.h"

#include <algorithm>

#include "base/ram_sweep.h"
#include "device/cpu/exercise.h"
#include "engine/planning/machine_profile.h"
#include "engine/planning/matrix_work.h"
#include "engine/planning/probes.h"
#include "experts/io/probe.h"

namespace spillway {
namespace {

// Long enough that starting a copy costs nothing.
constexpr size_t kLinkPiece = 8 * kMiB;

uint64_t vram_room(const Setup& setup) {
  return probe_room(setup.plan.vram.value_or(BudgetSplit{}));
}

double measure_vram(Accelerator& gpu, uint64_t room) {
  const size_t bytes = std::min(room, 512 * kMiB);
  const auto memory = gpu.allocate(2 * bytes);
  const auto copy = [&] {
    gpu.copy(memory->data(), memory->data() + bytes, bytes);
    return 2 * bytes;  // read and written
  };
  return rate_of(copy, &gpu);
}

// The rate over all of some work, each part of which goes at its own. Slight parts are not timed.
double mixed_rate(std::span<const MatrixWork> work, double MatrixWork::* amount,
                  FunctionRef<double(const MatrixWork&)> rate) {
  double all = 0;
  for (const MatrixWork& part : work) all += part.*amount;
  double timed = 0;
  double seconds = 0;
  for (const MatrixWork& part : work) {
    if (part.*amount <= all / 32) continue;
    timed += part.*amount;
    seconds += part.*amount / rate(part);
  }
  return seconds > 0 ? timed / seconds : 0;
}

double measure_arithmetic(const Setup& setup) {
  ThreadPool pool(setup.hardware.threads);
  return mixed_rate(cpu_work(setup), &MatrixWork::flops, [&](const MatrixWork& part) {
    return rate_of([&] {
      std::atomic<uint64_t> done = 0;
      pool.run(4 * pool.threads(), [&](size_t) { done += cpu::exercise(part.example.encoding); });
      return done.load();
    });
  });
}

const StoredExpert& example_of(const Setup& setup, size_t size_class) {
  const ExpertCatalog& catalog = setup.model->experts();
  return catalog[catalog.size_classes()[size_class].example];
}

std::string encodings_of(const StoredExpert& expert) {
  const auto in = info(expert.gate.format.encoding).name;
  const auto out = info(expert.down.format.encoding).name;
  return in == out ? std::string(in) : fmt::format("{} and {}", in, out);
}

std::string describe_work(const Setup& setup, const StoredExpert& expert) {
  return fmt::format("{}, {} x {}, {} threads{}", encodings_of(expert), expert.gate.format.rows,
                     expert.gate.format.cols, setup.hardware.threads,
                     setup.options.reference ? ", reference" : "");
}

MissCosts times_at(const ExpertRates& rates) {
  const auto bytes = static_cast<double>(rates.expert_bytes);
  return {bytes / rates.link_beside_cpu, bytes / rates.cpu_beside_link, bytes / rates.cpu_rows};
}

}  // namespace

MachineRates measure_machine(const Setup& setup) {
  MachineRates rates{.disk = measure_read_rate(setup.largest_file, setup.read_method),
                     .cpu_flops = measure_arithmetic(setup)};
  RamSweep sweep(setup.hardware.threads, probe_room(setup.plan.ram));
  const auto read_ram = [&] { return sweep.read_on(); };
  // A limit is the best that the machine does, and other programs only take from it.
  rates.ram = std::max({rate_of(read_ram), rate_of(read_ram), rate_of(read_ram)});
  Accelerator* gpu = setup.hardware.gpu.get();
  if (!gpu) return rates;

  rates.vram = measure_vram(*gpu, vram_room(setup));
  rates.gpu_flops = rate_of([&] { return gpu->exercise(); }, gpu);
  LinkProbe link(*gpu, std::min(kLinkPiece, vram_room(setup)), probe_room(setup.plan.ram));
  rates.link = link.rate_alone();
  const LinkProbe::Together together = link.rates_beside(read_ram);
  rates.ram_beside_link = together.cpu;
  rates.link_beside_ram = together.link;
  return rates;
}

KernelRates measure_kernels(const Setup& setup) {
  const std::vector<MatrixWork> work = cpu_work(setup);
  Device& cpu = *setup.hardware.cpu;
  const auto one_row = [&](const MatrixWork& part) {
    MatrixProbe probe(cpu, part.example,
                      std::min(probe_room(setup.plan.ram), static_cast<uint64_t>(part.bytes)));
    return rate_of([&] { return probe.run_one_row(); });
  };
  const auto many_rows = [&](const MatrixWork& part) {
    MatrixProbe probe(cpu, part.example, std::min(probe_room(setup.plan.ram), 32 * kMiB));
    return rate_of([&] { return probe.run_many_rows(); });
  };
  return {mixed_rate(work, &MatrixWork::bytes, one_row),
          mixed_rate(work, &MatrixWork::flops, many_rows)};
}

ExpertRates measure_experts(const Setup& setup, size_t size_class) {
  const StoredExpert& expert = example_of(setup, size_class);
  ExpertProbe cpu(*setup.hardware.cpu, setup.model->experts(), size_class,
                  probe_room(setup.plan.ram));
  const auto one_row = [&] { return cpu.run(1); };
  const auto many_rows = [&] { return ExpertProbe::kManyRows * cpu.run(ExpertProbe::kManyRows); };
  ExpertRates rates{encodings_of(expert), expert.bytes(), rate_of(one_row), rate_of(many_rows)};
  Accelerator* gpu = setup.hardware.gpu.get();
  if (!gpu) return rates;

  LinkProbe link(*gpu, expert.bytes(), probe_room(setup.plan.ram));
  rates.link = link.rate_alone();
  const LinkProbe::Together together = link.rates_beside(one_row);
  rates.cpu_beside_link = together.cpu;
  rates.link_beside_cpu = together.link;
  MachineProfile(*gpu).save_miss_costs(describe_work(setup, expert), times_at(rates));
  return rates;
}

double measure_experts_on_gpu(const Setup& setup, size_t size_class) {
  Accelerator* gpu = setup.hardware.gpu.get();
  if (!gpu) return 0;
  ExpertProbe probe(*gpu, setup.model->experts(), size_class, vram_room(setup));
  return rate_of([&] { return probe.run(1); }, gpu);
}

std::vector<MissCosts> load_miss_costs(const Setup& setup) {
  const MachineProfile profile(*setup.hardware.gpu);
  // This depends on where the model lies, and is quick to learn.
  const double disk_rate = std::max(measure_read_rate(setup.largest_file, setup.read_method), 1e6);
  std::vector<MissCosts> all;
  for (size_t i = 0; i < setup.model->experts().size_classes().size(); ++i) {
    const StoredExpert& expert = example_of(setup, i);
    const std::optional<MissCosts> kept = profile.miss_costs(describe_work(setup, expert));
    all.push_back(kept ? *kept : times_at(measure_experts(setup, i)));
    all.back().disk = static_cast<double>(expert.bytes()) / disk_rate;
  }
  return all;
}

}  // namespace spillway
