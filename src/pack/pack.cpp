#include "pack/pack.h"

#include <xxhash.h>

#include <algorithm>
#include <string>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "pack/worker_pool.h"

namespace spillway::pack {
namespace {

std::string_view flag_value(Quantization quantization) {
  switch (quantization) {
    case Quantization::kInt8:
      return "int8";
    case Quantization::kInt4:
      return "int4";
    case Quantization::kInt4Rows:
      return "int4-rows";
    default:
      return "source";
  }
}

// The layout is part of it because another release of Spillway may choose other contents.
std::string purpose_of(const Source& source, const Settings& settings, const Layout& layout) {
  uint64_t hash = 0;
  for (const Shard& shard : layout.shards) {
    hash = XXH3_64bits_withSeed(shard.header.data(), shard.header.size(), hash);
  }
  return fmt::format("--experts {} --dense {}, of {}, in layout {:016x}",
                     flag_value(settings.experts), flag_value(settings.dense), source.identity(),
                     hash);
}

}  // namespace

Summary write_packed(const Source& source, const Settings& settings,
                     const std::filesystem::path& folder, size_t threads,
                     const Progress& progress) try {
  Contents contents = choose_contents(source.checkpoint(), settings);
  const Layout layout = lay_out(contents.units);
  const TextFiles text_files = source.text_files();
  Output output(folder, layout, purpose_of(source, settings, layout));

  Summary summary{.expert_encoding = contents.expert_encoding, .quantized = contents.quantized};
  for (const auto& file : source.checkpoint().files()) summary.source_bytes += file->size();
  for (const Shard& shard : layout.shards) summary.bytes += shard.size;
  uint64_t total = 0;
  std::vector<size_t> missing;
  for (size_t unit = 0; unit < contents.units.size(); ++unit) {
    total += bytes_of(contents.units[unit]);
    if (output.had(unit)) {
      summary.resumed_bytes += bytes_of(contents.units[unit]);
    } else {
      missing.push_back(unit);
    }
  }
  summary.unchanged_bytes = total;
  for (const Quantized& kind : summary.quantized) summary.unchanged_bytes -= kind.bytes;

  WorkerPool workers(source, contents, output, std::move(missing), threads);
  workers.run([&](uint64_t written) {
    if (progress) progress(summary.resumed_bytes + written, total);
  });
  source.checkpoint().check_unchanged();
  output.finish(text_files);
  return summary;
} catch (const Error& error) {
  throw source.restated(error);
} catch (const std::system_error& error) {
  throw Error("{}: cannot write it ({}); check the folder and its free space, then repeat the call",
              folder.string(), error.code().message());
}

}  // namespace spillway::pack
