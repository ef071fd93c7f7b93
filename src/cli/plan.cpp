#include "bench/forecast/forecast.h"

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/byte_size.h"
#include "cli/command.h"
#include "cli/model_flags.h"
#include "cli/plan_report.h"
#include "cli/preview.h"
#include "cli/setters.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

struct PlanFlags {
  ModelFlags model;
  WhatIf what_if;
  bool json = false;
};

Flag rate_flag(std::string name, std::string_view of, std::optional<uint64_t>& rate) {
  const auto set = [&rate](const std::string& size) {
    rate = parse_bytes(size);
    if (rate == 0) throw Error("give a rate above 0");
  };
  return {std::move(name), "SIZE", fmt::format("What if {} moved this much a second", of), set};
}

void show(const PlanFlags& flags, const Forecast& plan,
          const std::optional<DownloadSize>& download) {
  if (flags.json) {
    print_json(describe_plan(plan, download));
  } else {
    print_plan(plan, download);
  }
}

int run(const PlanFlags& flags) {
  const EngineOptions options = flags.model.options();
  if (const auto path = find_model(flags.model.model, HubSettings::from_environment())) {
    show(flags, make_forecast(Checkpoint(*path), options, flags.what_if), std::nullopt);
  } else {
    preview(flags.model.model, [&](const Preview& remote) {
      WhatIf what_if = flags.what_if;
      what_if.disk_sample = &remote.disk_sample;
      show(flags, make_forecast(remote.skeleton, options, what_if), remote.size);
    });
  }
  return kSuccess;
}

}  // namespace

Command plan_command() {
  const auto flags = std::make_shared<PlanFlags>();
  Command command{
      "plan",
      "Show what would go where, and the speed to expect, without loading or downloading",
      {"spillway plan zai-org/GLM-5.2-FP8 --dense int4",
       "spillway plan model.gguf --vram 12G --ram 32G --disk-rate 5G"},
      flags->model.flags(),
      [flags] { return run(*flags); }};
  command.add({
      rate_flag("--ram-rate", "RAM", flags->what_if.ram_rate),
      rate_flag("--disk-rate", "the disk", flags->what_if.disk_rate),
      rate_flag("--vram-rate", "VRAM", flags->what_if.vram_rate),
      rate_flag("--pcie-rate", "PCIe", flags->what_if.link_rate),
      json_flag(flags->json),
  });
  return command;
}

}  // namespace spillway::cli
