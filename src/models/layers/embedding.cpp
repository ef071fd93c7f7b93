#include "models/layers/embedding.h"

#include <fcntl.h>

namespace spillway {

void Embedding::look_up(const Pass& pass, Workspace& workspace) const {
  // Asked for together, a prompt's rows cost about one wait for the disk.
  for (const Token token : pass.tokens) {
    const ByteRange row = table_.slice_rows(token, 1).codes;
    posix_fadvise(row.file->descriptor(), static_cast<off_t>(row.offset),
                  static_cast<off_t>(row.size), POSIX_FADV_WILLNEED);
  }
  const std::span<float> values = workspace.host_row(table_.format.cols);
  for (size_t i = 0; i < pass.tokens.size(); ++i) {
    read_values(table_.slice_rows(pass.tokens[i], 1), workspace.read_buffer(), values);
    for (float& value : values) value *= factor_;
    pass.device.upload(std::as_bytes(values), pass.residual.row(i));
  }
  const size_t width = values.size();
  for (size_t stream = width; stream < pass.residual.width; stream += width) {
    pass.device.copy_rows(pass.residual.columns(0, width), pass.residual.columns(stream, width));
  }
}

}  // namespace spillway
