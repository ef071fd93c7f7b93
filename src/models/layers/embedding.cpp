#include "models/layers/embedding.h"

#include <fcntl.h>

#include <algorithm>

namespace spillway {
namespace {

// Enough that starting an upload costs little, and so few that it need not queue behind experts.
constexpr size_t kUploadValues = 32768;

}  // namespace

void Embedding::look_up(std::span<const Token> tokens, Workspace& workspace, Rows out) const {
  Device& device = workspace.device();
  // Asked for together, a prompt's rows cost about one wait for the disk.
  for (const Token token : tokens) {
    const ByteRange row = table_.slice_rows(token, 1).codes;
    posix_fadvise(row.file->descriptor(), static_cast<off_t>(row.offset),
                  static_cast<off_t>(row.size), POSIX_FADV_WILLNEED);
  }
  const Rows room = workspace.host_rows();
  const size_t width = room.width;
  const size_t at_once =
      out.stride == width ? std::clamp<size_t>(kUploadValues / width, 1, room.count) : 1;
  for (size_t first = 0; first < tokens.size(); first += at_once) {
    const size_t count = std::min(at_once, tokens.size() - first);
    for (size_t i = 0; i < count; ++i) {
      read_values(table_.slice_rows(tokens[first + i], 1), workspace.read_buffer(),
                  {room.row(i), width});
    }
    const std::span values(room.data, count * width);
    if (factor_ != 1) {
      for (float& value : values) value *= factor_;
    }
    device.upload(std::as_bytes(values), out.row(first));
  }
  for (size_t stream = width; stream < out.width; stream += width) {
    device.copy_rows(out.columns(0, width), out.columns(stream, width));
  }
}

}  // namespace spillway
