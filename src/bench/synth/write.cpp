#include "bench/synth/write.h"

#include <unistd.h>

#include <system_error>
#include <vector>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "bench/synth/layout.h"
#include "bench/synth/output_file.h"
#include "bench/synth/packed.h"
#include "bench/synth/random_blocks.h"

namespace spillway::synth {
namespace {

namespace fs = std::filesystem;

void refuse_existing(const fs::path& path) {
  if (fs::exists(fs::symlink_status(path))) {
    throw Error("{}: already exists; remove it, or give another name", path.string());
  }
}

void check_free_space(const fs::path& path, uint64_t needed) {
  const uint64_t free = fs::space(fs::absolute(path).parent_path()).available;
  if (needed > free) {
    throw Error("{}: needs {} and the disk has {} free; make room, lower --layers or use --sparse",
                path.string(), format_bytes(needed), format_bytes(free));
  }
}

// A folder beside the checkpoint's path, in which it is written. What is left in it is removed.
class Staging {
 public:
  explicit Staging(const fs::path& path)
      : folder_(fmt::format("{}.{}.partial", path.string(), getpid())) {
    refuse_existing(folder_);
    fs::create_directory(folder_);
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  fs::path checkpoint() const { return folder_ / "checkpoint"; }
  fs::path source() const { return folder_ / "source"; }

 private:
  fs::path folder_;
};

void write_file(const fs::path& path, const FileLayout& layout, Holes holes, RandomBlocks& random,
                FunctionRef<void(size_t)> advance) {
  fs::create_directories(path.parent_path());
  OutputFile file(path);
  if (holes == Holes::kNone) file.reserve(layout.size());
  const auto append = [&](std::span<const uint8_t> bytes) {
    file.append(bytes);
    advance(bytes.size());
  };
  append({reinterpret_cast<const uint8_t*>(layout.header.data()), layout.header.size()});
  const std::vector<uint8_t> padding(layout.alignment);
  for (const RandomTensor* tensor : layout.tensors) {
    const uint64_t size = tensor->bytes();
    if (tensor->is_hole(holes)) {
      file.skip(round_up(size, layout.alignment));
      continue;
    }
    for (uint64_t left = size; left > 0;) {
      const std::span<const uint8_t> blocks =
          tensor->ids ? random.draw_row(*tensor->ids, tensor->shape.back())
                      : random.draw(tensor->encoding, tensor->values, left);
      append(blocks);
      left -= blocks.size();
    }
    append(std::span(padding).first(round_up(size, layout.alignment) - size));
  }
  file.finish();
}

Written sizes_of(std::span<const FileLayout> files, Holes holes) {
  Written total;
  for (const FileLayout& file : files) {
    total.tensors += file.tensors.size();
    total.bytes += file.size();
    total.disk_bytes += file.size(holes);
  }
  return total;
}

void write_files(const fs::path& path, std::span<const FileLayout> files, uint64_t seed,
                 Holes holes, FunctionRef<void(size_t)> advance) {
  RandomBlocks random(seed);
  for (const FileLayout& file : files) {
    write_file(file.name.empty() ? path : path / file.name, file, holes, random, advance);
  }
}

// The packer chooses by a checkpoint's headers, so it is given one that is little else.
Recipe pack_in(const fs::path& folder, const Recipe& source) {
  write_files(folder, lay_out(source), 0, Holes::kMatrices, [](size_t) {});
  return packed(source, Checkpoint(folder));
}

}  // namespace

Written write_checkpoint(const Recipe& recipe, const fs::path& path, uint64_t seed, Holes holes,
                         const Progress& progress) try {
  const fs::path target = path.has_filename() ? path : path.parent_path();
  refuse_existing(target);
  const Staging staging(target);
  const Recipe packed = recipe.to_pack ? pack_in(staging.source(), recipe) : Recipe();
  const std::vector<FileLayout> files = lay_out(recipe.to_pack ? packed : recipe);
  const Written total = sizes_of(files, holes);
  check_free_space(target, total.disk_bytes);

  uint64_t done = 0;
  write_files(staging.checkpoint(), files, seed, holes, [&](size_t bytes) {
    done += bytes;
    if (progress) progress(done, total.disk_bytes);
  });
  refuse_existing(target);  // minutes may have passed
  fs::rename(staging.checkpoint(), target);
  return total;
} catch (const std::system_error& error) {
  throw Error("{}: cannot write it ({}); check the folder above it, and the free space",
              path.string(), error.code().message());
}

}  // namespace spillway::synth
