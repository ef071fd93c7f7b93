#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/byte_size.h"
#include "base/stopwatch.h"
#include "bench/synth/models.h"
#include "bench/synth/write.h"
#include "cli/command.h"
#include "cli/interrupts.h"
#include "cli/progress_bar.h"
#include "cli/setters.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

struct SynthFlags {
  std::string name;
  std::string out;
  std::optional<std::string> encoding;
  std::optional<size_t> layers;
  uint64_t seed = 0;
  bool json = false;
};

synth::Recipe choose_recipe(const SynthFlags& flags) {
  try {
    return synth::find_recipe(flags.name, flags.encoding, flags.layers);
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
}

int run(const SynthFlags& flags) {
  if (flags.out.empty()) throw UsageError("OUT is empty; name the folder or file to write");
  const Stopwatch clock;
  const synth::Recipe recipe = choose_recipe(flags);
  if (flags.out.ends_with(".gguf") && recipe.container != Container::kGguf) {
    throw UsageError("{}: this encoding is a safetensors folder; change the name or --encoding",
                     flags.out);
  }

  const Interrupts interrupts;  // so that the unfinished files are removed
  ProgressBar bar("Writing", ProgressBar::Unit::kBytes);
  const auto progress = [&, show = bar.callback()](uint64_t done, uint64_t total) {
    if (interrupts.pending()) throw Error("{}: not written, because of Ctrl-C", flags.out);
    show(done, total);
  };
  const uint64_t bytes = synth::write_checkpoint(recipe, flags.out, flags.seed, progress);
  const double seconds = clock.seconds();
  bar.clear();

  if (flags.json) {
    print_json({{"path", flags.out},
                {"tensors", recipe.tensors.size()},
                {"bytes", bytes},
                {"seconds", seconds}});
  } else {
    print(fmt::format("{}: {} of random weights, written in {:.1f} s\n", flags.out,
                      format_bytes(bytes), seconds));
  }
  return kSuccess;
}

std::string model_names() {
  std::string names;
  for (const synth::NamedModel& model : synth::known_models()) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", model.name);
  }
  return names;
}

}  // namespace

Command bench_synth_command() {
  const auto flags = std::make_shared<SynthFlags>();
  return {
      "synth",
      "Write a checkpoint with a real model's shapes and random weights",
      {{"NAME", "", "One of " + model_names(), set_text(flags->name), Flag::Use::kRequired},
       {"OUT", "", "The folder or GGUF file to create", set_text(flags->out), Flag::Use::kRequired},
       {"--encoding", "E", "bf16 (the default), fp8 or nvfp4; for a GGUF, q4_k_m or q8_0",
        set_text(flags->encoding)},
       {"--layers", "N", "Only the first N layers", set_number<size_t>(flags->layers)},
       {"--seed", "N", "For other weights (default: 0)", set_number<uint64_t>(flags->seed)},
       json_flag(flags->json)},
      [flags] { return run(*flags); }};
}

}  // namespace spillway::cli
