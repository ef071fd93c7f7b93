#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/token.h"
#include "state/sequence.h"

// One file of saved state, little-endian: a header, the tokens that the state stands for, a
// checksum of those two, the state as its device lays it out, and a checksum of all that went
// before.
namespace spillway {

// The file is not what was written.
class DamagedFile : public Error {
 public:
  using Error::Error;
};

class LaterVersion : public Error {
 public:
  using Error::Error;
};

struct StateLabel {
  uint64_t id = 0;  // ties the file to its model and its name
  uint32_t tag = 0;
  std::vector<Token> tokens;
};

uint64_t state_file_bytes(size_t tokens, std::span<const Sequence::Piece> pieces);

// Asks `keep_going` after each megabyte. Returns false, and leaves nothing, if that said no.
bool write_state_file(const std::filesystem::path& path, const StateLabel& label,
                      std::span<const Sequence::Piece> pieces, FunctionRef<bool()> keep_going);

// Reads only the start of the file. Throws DamagedFile, LaterVersion, or Error if it cannot be
// opened.
StateLabel read_state_label(const std::filesystem::path& path);
// Throws likewise, and then the pieces hold anything.
void read_state_file(const std::filesystem::path& path, uint64_t id, std::span<const Token> tokens,
                     std::span<const Sequence::Piece> pieces);

}  // namespace spillway
