// The input is a file of saved state, whose two checksums are put right.

#include "engine/prefix_cache/state_file.h"

#include <xxhash.h>

#include <cstring>

#include "base/file.h"
#include "device/cpu/cpu_device.h"
#include "fuzz/harness/fuzz.h"

namespace spillway::fuzz {
namespace {

constexpr size_t kHeaderBytes = 32;  // it ends with the count of tokens
constexpr size_t kStateBytes = 24;

struct State {
  std::array<Sequence::Piece, 1> pieces() {
    static cpu::CpuDevice device(1, false);
    return {{{&device, bytes.data(), bytes.size()}}};
  }

  std::array<uint8_t, kStateBytes> bytes{1, 2, 3};
};

// As far as the file goes.
std::string sealed(std::string file) {
  uint64_t tokens = 0;
  if (file.size() >= kHeaderBytes) std::memcpy(&tokens, &file[kHeaderBytes - 8], sizeof tokens);
  uint64_t checksum = 0;
  size_t offset = 0;
  const auto add = [&](size_t size, bool is_seal = false) {
    size = std::min(size, file.size() - offset);
    if (is_seal) std::memcpy(&file[offset], &checksum, size);
    checksum = XXH3_64bits_withSeed(&file[offset], size, checksum);
    offset += size;
  };
  add(kHeaderBytes);
  add(tokens * sizeof(Token));
  add(sizeof checksum, true);
  add(kStateBytes);
  add(sizeof checksum, true);
  return file;
}

std::string written(const StateLabel& label, State state) {
  const std::filesystem::path path = write_file("written", "");
  write_state_file(path, label, state.pieces(), [] { return true; });
  return read_file(path);
}

}  // namespace

void feed(std::string_view input) {
  const std::string file = sealed(std::string(input));
  const std::filesystem::path path = write_file("state", file);
  const StateLabel label = read_state_label(path);
  State state;
  read_state_file(path, label.id, label.tokens, state.pieces());
  require(file.starts_with(written(label, state)), "what is read is written the same again");

  std::string damaged = file;
  damaged[hash(input) % state_file_bytes(label.tokens.size(), state.pieces())] ^= 1;
  require(!accepts([&] {
    read_state_file(write_file("state", damaged), label.id, label.tokens, state.pieces());
  }),
          "any damage is noticed");
}

std::vector<std::string> seeds() { return {written({.id = 7, .tag = 1, .tokens = {5, 6, 7}}, {})}; }

}  // namespace spillway::fuzz
