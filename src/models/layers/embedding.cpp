#include "models/layers/embedding.h"

#include <fcntl.h>

namespace spillway {

void Embedding::look_up(std::span<const Token> tokens, Workspace& workspace, Rows out) const {
  Device& device = workspace.device();
  // Asked for together, a prompt's rows cost about one wait for the disk.
  for (const Token token : tokens) {
    const ByteRange row = table_.slice_rows(token, 1).codes;
    posix_fadvise(row.file->descriptor(), static_cast<off_t>(row.offset),
                  static_cast<off_t>(row.size), POSIX_FADV_WILLNEED);
  }
  const std::span<float> values = workspace.host_row(table_.format.cols);
  for (size_t i = 0; i < tokens.size(); ++i) {
    read_values(table_.slice_rows(tokens[i], 1), workspace.read_buffer(), values);
    for (float& value : values) value *= factor_;
    device.upload(std::as_bytes(values), out.row(i));
  }
  const size_t width = values.size();
  for (size_t stream = width; stream < out.width; stream += width) {
    device.copy_rows(out.columns(0, width), out.columns(stream, width));
  }
}

}  // namespace spillway
