#include "cli/decode_flags.h"

#include "checkpoint/model_key.h"
#include "cli/model_names.h"
#include "cli/setters.h"
#include "engine/prefix_cache/saved_data.h"
#include "experts/usage_file.h"

namespace spillway::cli {

std::vector<Flag> DecodeFlags::flags() {
  const auto set_draft = [this](const std::string& text) {
    draft.reset();
    if (text != "auto") set_count(draft, 0, kMaxDraft)(text);
  };
  return {
      {"--draft", "auto|N", "Draft tokens for speculative decoding (default: as many as pay)",
       set_draft},
      {"--record-routing", "FILE", "Write the experts that answers use, for `bench cache`",
       set_text(routing_file)},
  };
}

void DecodeFlags::check(bool keep_private) const {
  if (routing_file && keep_private) {
    throw UsageError("--record-routing writes what can give an answer away; drop it or --private");
  }
}

Setup DecodeFlags::set_up(const ModelFlags& model, const Checkpoint& checkpoint,
                          bool keep_private) const {
  EngineOptions options = model.options();
  options.draft = draft;
  options.usage_file = usage_file_of(checkpoint);
  options.save_usage = !keep_private;
  Setup setup(checkpoint, options, Hardware(options));
  if (options.save_usage && setup.model->experts().layers() > 0) {
    name_saved_data(dated_key(checkpoint), saved_name(model.model));
  }
  return setup;
}

LocalModel::Options DecodeFlags::local_model_options() const {
  return {.load = [](Setup setup) { return load(std::move(setup)); }, .routing_file = routing_file};
}

}  // namespace spillway::cli
