#include "bench/synth/write.h"

#include <unistd.h>

#include <system_error>
#include <vector>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "bench/synth/layout.h"
#include "bench/synth/output_file.h"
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
    throw Error("{}: needs {} and the disk has {} free; make room, or lower --layers",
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

 private:
  fs::path folder_;
};

void write_file(const fs::path& path, const FileLayout& layout, RandomBlocks& random,
                FunctionRef<void(size_t)> advance) {
  fs::create_directories(path.parent_path());
  OutputFile file(path, layout.size());
  const auto append = [&](std::span<const uint8_t> bytes) {
    file.append(bytes);
    advance(bytes.size());
  };
  append({reinterpret_cast<const uint8_t*>(layout.header.data()), layout.header.size()});
  const std::vector<uint8_t> padding(layout.alignment);
  for (const RandomTensor* tensor : layout.tensors) {
    const uint64_t size = tensor->bytes();
    for (uint64_t left = size; left > 0;) {
      const std::span<const uint8_t> blocks = random.draw(tensor->encoding, tensor->values, left);
      append(blocks);
      left -= blocks.size();
    }
    append(std::span(padding).first(round_up(size, layout.alignment) - size));
  }
  file.finish();
}

}  // namespace

uint64_t write_checkpoint(const Recipe& recipe, const fs::path& path, uint64_t seed,
                          const Progress& progress) try {
  const fs::path target = path.has_filename() ? path : path.parent_path();
  refuse_existing(target);
  const std::vector<FileLayout> files = lay_out(recipe);
  uint64_t total = 0;
  for (const FileLayout& file : files) total += file.size();
  check_free_space(target, total);

  const Staging staging(target);
  const fs::path draft = staging.checkpoint();
  RandomBlocks random(seed);
  uint64_t done = 0;
  const auto advance = [&](size_t bytes) {
    done += bytes;
    if (progress) progress(done, total);
  };
  for (const FileLayout& file : files) {
    write_file(file.name.empty() ? draft : draft / file.name, file, random, advance);
  }
  refuse_existing(target);  // minutes may have passed
  fs::rename(draft, target);
  return total;
} catch (const std::system_error& error) {
  throw Error("{}: cannot write it ({}); check the folder above it, and the free space",
              path.string(), error.code().message());
}

}  // namespace spillway::synth
