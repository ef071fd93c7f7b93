#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_size.h"
#include "bench/encodings.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/setters.h"
#include "cli/terminal.h"
#include "engine/planning/calibration.h"

namespace spillway::cli {
namespace {

struct MachineFlags {
  ModelFlags model;
  bool encodings = false;
  bool json = false;
};

// 0 stands for what this machine cannot measure.
struct Rate {
  const char* key;
  std::string_view label;
  double bytes_per_second;
};

std::vector<Rate> list_rates(const MachineRates& rates) {
  return {{"ram", "RAM", rates.ram},
          {"disk", "Disk", rates.disk},
          {"vram", "VRAM", rates.vram},
          {"pcie", "PCIe", rates.link},
          {"ram_beside_pcie", "RAM, beside PCIe", rates.ram_beside_link},
          {"pcie_beside_ram", "PCIe, beside RAM", rates.link_beside_ram}};
}

std::vector<Rate> list_rates(const ExpertRates& rates, double on_gpu) {
  return {{"cpu", "CPU, one row", rates.cpu},
          {"cpu_per_row", "CPU, each of many rows", rates.cpu_rows},
          {"gpu", "GPU, one row", on_gpu},
          {"copy", "Copying", rates.link},
          {"cpu_beside_copy", "CPU, beside copying", rates.cpu_beside_link},
          {"copy_beside_cpu", "Copying, beside the CPU", rates.link_beside_cpu}};
}

Json or_null(double rate) { return rate > 0 ? Json(rate) : Json(); }

// Adds them to the text, and returns them as JSON.
Json report(const std::vector<Rate>& rates, std::string& text) {
  Json json;
  for (const auto& [key, label, rate] : rates) {
    json[key] = or_null(rate);
    if (rate == 0) continue;
    text += fmt::format("  {:<25}{:>11}/s\n", label, format_bytes(static_cast<uint64_t>(rate)));
  }
  return json;
}

Json report(const std::vector<EncodingRates>& encodings, std::string& text) {
  text += fmt::format("{:<27}{:>13}{:>10}{:>17}\n", "Each encoding on the CPU", "one token",
                      "of RAM's", "many tokens");
  Json json;
  for (const auto& [name, bytes, ram_share, flops] : encodings) {
    json[name] = {{"bytes_per_s", bytes}, {"ram_share", ram_share}, {"flops", flops}};
    text += fmt::format("  {:<25}{:>11}/s{:>9.0f}%{:>9.0f} GFLOP/s\n", name,
                        format_bytes(static_cast<uint64_t>(bytes)), 100 * ram_share, flops / 1e9);
  }
  return json;
}

int run(const MachineFlags& flags) {
  const Checkpoint checkpoint(flags.model.locate());
  const Setup setup = flags.model.set_up(checkpoint);
  std::string text = fmt::format("On {}\nPlain reads and copies, with {} threads\n",
                                 setup.describe_devices(), setup.hardware.threads);
  const MachineRates machine = measure_machine(setup);
  Json json = {{"device", setup.describe_devices()},
               {"threads", setup.hardware.threads},
               {"bytes_per_s", report(list_rates(machine), text)},
               {"gpu_flops", or_null(machine.gpu_flops)},
               {"cpu_flops", or_null(machine.cpu_flops)},
               {"experts", Json::array()}};
  if (machine.cpu_flops > 0) {
    text += fmt::format("  {:<25}{:>7.0f} GFLOP/s\n", "CPU arithmetic", machine.cpu_flops / 1e9);
  }
  if (machine.gpu_flops > 0) {
    text += fmt::format("  {:<25}{:>7.1f} TFLOP/s\n", "Tensor cores", machine.gpu_flops / 1e12);
  }
  for (size_t i = 0; i < setup.model->experts().size_classes().size(); ++i) {
    const ExpertRates rates = measure_experts(setup, i);
    text += fmt::format("Experts of {} in {}\n", format_bytes(rates.expert_bytes), rates.encodings);
    json["experts"].push_back(
        {{"encodings", rates.encodings},
         {"bytes", rates.expert_bytes},
         {"bytes_per_s", report(list_rates(rates, measure_experts_on_gpu(setup, i)), text)}});
  }
  json["encodings"] = flags.encodings ? report(measure_encodings(setup), text) : Json();
  if (flags.json) {
    print_json(json);
  } else {
    print(text);
  }
  return kSuccess;
}

}  // namespace

Command bench_machine_command() {
  const auto flags = std::make_shared<MachineFlags>();
  flags->model.model = kDefaultModel;
  Command command{"machine",
                  "Measure RAM, disk, PCIe, and the kernels on a model's experts",
                  {"spillway bench machine model.gguf --encodings"},
                  flags->model.flags(),
                  [flags] { return run(*flags); }};
  command.add({{"--encodings", "", "Also time the CPU's kernel for every encoding",
                set_true(flags->encodings)},
               json_flag(flags->json)});
  return command;
}

}  // namespace spillway::cli
