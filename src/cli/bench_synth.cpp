#include <memory>
#include <nlohmann/json.hpp>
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
  synth::Choices choices;
  uint64_t seed = 0;
  bool sparse = false;
  bool sparse_all = false;
  bool json = false;

  synth::Holes holes() const {
    if (sparse_all) return synth::Holes::kMatrices;
    return sparse ? synth::Holes::kExperts : synth::Holes::kNone;
  }
};

synth::Recipe choose_recipe(const SynthFlags& flags) {
  try {
    return synth::find_recipe(flags.name, flags.choices);
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
}

int run(const SynthFlags& flags) {
  if (flags.out.empty()) throw UsageError("OUT is empty; name the folder or file to write");
  const Stopwatch clock;
  const synth::Recipe recipe = choose_recipe(flags);
  if (flags.out.ends_with(".gguf") && recipe.is_folder()) {
    throw UsageError("{}: this encoding is a folder; change the name or --encoding", flags.out);
  }

  const Interrupts interrupts;  // so that the unfinished files are removed
  ProgressBar bar("Writing", ProgressBar::Unit::kBytes);
  const auto progress = [&, show = bar.callback()](uint64_t done, uint64_t total) {
    if (interrupts.pending()) throw Error("{}: not written, because of Ctrl-C", flags.out);
    show(done, total);
  };
  const synth::Written written =
      synth::write_checkpoint(recipe, flags.out, flags.seed, flags.holes(), progress);
  const double seconds = clock.seconds();
  bar.clear();

  if (flags.json) {
    print_json({{"path", flags.out},
                {"tensors", written.tensors},
                {"bytes", written.bytes},
                {"disk_bytes", written.disk_bytes},
                {"seconds", seconds}});
  } else {
    const uint64_t holes = written.bytes - written.disk_bytes;
    print(fmt::format("{}: {} of random weights{}, written in {:.1f} s\n", flags.out,
                      format_bytes(written.disk_bytes),
                      flags.holes() != synth::Holes::kNone
                          ? fmt::format(" and {} of holes", format_bytes(holes))
                          : "",
                      seconds));
  }
  return kSuccess;
}

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const synth::NamedModel& model : synth::known_models()) names.emplace_back(model.name);
  return names;
}

}  // namespace

Command bench_synth_command() {
  const auto flags = std::make_shared<SynthFlags>();
  return {
      "synth",
      "Write a checkpoint with a real model's shapes and random weights",
      {"spillway bench synth qwen3.6-35b-a3b synthetic --encoding nvfp4 --layers 4"},
      {{"NAME", "", fmt::format("One of {}", fmt::join(model_names(), ", ")), set_text(flags->name),
        Flag::Use::kRequired, model_names},
       {"OUT", "", "The folder or GGUF file to create", set_text(flags->out), Flag::Use::kRequired},
       {"--encoding", "E", "Which release to imitate. A wrong name lists the model's",
        set_text(flags->choices.encoding)},
       {"--packed", "", "That release as `spillway pack` would leave it",
        set_true(flags->choices.packed)},
       {"--layers", "N", "Only N layers", set_number<size_t>(flags->choices.layers)},
       {"--skip", "N", "Leave out the first N layers", set_number<size_t>(flags->choices.skip)},
       {"--experts", "N", "Only N experts in a layer", set_number<size_t>(flags->choices.experts)},
       {"--mtp", "", "Add Qwen's MTP head", set_true(flags->choices.mtp)},
       {"--sparse", "", "Leave the experts as holes, which take no room", set_true(flags->sparse)},
       {"--sparse-all", "", "Leave every matrix as a hole", set_true(flags->sparse_all)},
       {"--seed", "N", "For other weights (default: 0)", set_number<uint64_t>(flags->seed)},
       json_flag(flags->json)},
      [flags] { return run(*flags); }};
}

}  // namespace spillway::cli
