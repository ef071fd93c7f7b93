#include "engine/calibration.h"

#include <algorithm>

#include "base/ram_sweep.h"
#include "engine/machine_notes.h"
#include "engine/probes.h"
#include "experts/io/probe.h"

namespace spillway {
namespace {

// Long enough that starting a copy costs nothing.
constexpr size_t kLinkPiece = 8 * kMiB;

// For each of two probes.
uint64_t room_in(const Spending& plan) { return (plan.weights + plan.shared) / 2; }
uint64_t vram_room(const Setup& setup) { return room_in(setup.plan.vram.value_or(Spending{})); }

double measure_vram(Accelerator& gpu, uint64_t room) {
  const size_t bytes = std::min(room, 512 * kMiB);
  const auto memory = gpu.allocate(2 * bytes);
  const auto copy = [&] {
    gpu.copy(memory->data(), memory->data() + bytes, bytes);
    return 2 * bytes;  // read and written
  };
  return rate_of(copy, &gpu);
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

LaneTimes times_at(const ExpertRates& rates) {
  const auto bytes = static_cast<double>(rates.expert_bytes);
  return {bytes / rates.link_beside_cpu, bytes / rates.cpu_beside_link, bytes / rates.cpu_rows};
}

}  // namespace

MachineRates measure_machine(const Setup& setup) {
  MachineRates rates{.disk = measure_read_rate(setup.largest_file, setup.read_method)};
  RamSweep sweep(setup.hardware.threads, room_in(setup.plan.ram));
  const auto read_ram = [&] { return sweep.read_on(); };
  // A limit is the best that the machine does, and other programs only take from it.
  rates.ram = std::max({rate_of(read_ram), rate_of(read_ram), rate_of(read_ram)});
  Accelerator* gpu = setup.hardware.gpu.get();
  if (!gpu) return rates;

  rates.vram = measure_vram(*gpu, vram_room(setup));
  rates.gpu_flops = rate_of([&] { return gpu->exercise(); }, gpu);
  LinkProbe link(*gpu, std::min(kLinkPiece, vram_room(setup)), room_in(setup.plan.ram));
  rates.link = link.rate_alone();
  const LinkProbe::Together together = link.rates_beside(read_ram);
  rates.ram_beside_link = together.cpu;
  rates.link_beside_ram = together.link;
  return rates;
}

ExpertRates measure_experts(const Setup& setup, size_t size_class) {
  const StoredExpert& expert = example_of(setup, size_class);
  ExpertProbe cpu(*setup.hardware.cpu, setup.model->experts(), size_class, room_in(setup.plan.ram));
  const auto one_row = [&] { return cpu.run(1); };
  const auto many_rows = [&] { return ExpertProbe::kManyRows * cpu.run(ExpertProbe::kManyRows); };
  ExpertRates rates{encodings_of(expert), expert.bytes(), rate_of(one_row), rate_of(many_rows)};
  Accelerator* gpu = setup.hardware.gpu.get();
  if (!gpu) return rates;

  LinkProbe link(*gpu, expert.bytes(), room_in(setup.plan.ram));
  rates.link = link.rate_alone();
  const LinkProbe::Together together = link.rates_beside(one_row);
  rates.cpu_beside_link = together.cpu;
  rates.link_beside_cpu = together.link;
  MachineNotes(*gpu).note_lane_times(describe_work(setup, expert), times_at(rates));
  return rates;
}

double measure_experts_on_gpu(const Setup& setup, size_t size_class) {
  Accelerator* gpu = setup.hardware.gpu.get();
  if (!gpu) return 0;
  ExpertProbe probe(*gpu, setup.model->experts(), size_class, vram_room(setup));
  return rate_of([&] { return probe.run(1); }, gpu);
}

std::vector<LaneTimes> recall_lane_times(const Setup& setup) {
  const MachineNotes notes(*setup.hardware.gpu);
  // This depends on where the model lies, and is quick to learn.
  const double disk_rate = std::max(measure_read_rate(setup.largest_file, setup.read_method), 1e6);
  std::vector<LaneTimes> all;
  for (size_t i = 0; i < setup.model->experts().size_classes().size(); ++i) {
    const StoredExpert& expert = example_of(setup, i);
    const std::optional<LaneTimes> kept = notes.lane_times(describe_work(setup, expert));
    all.push_back(kept ? *kept : times_at(measure_experts(setup, i)));
    all.back().disk = static_cast<double>(expert.bytes()) / disk_rate;
  }
  return all;
}

}  // namespace spillway
