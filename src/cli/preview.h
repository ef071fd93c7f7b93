#pragma once

#include <string_view>

#include "base/file.h"
#include "base/function_ref.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/hub/hub.h"
#include "formats/quantize.h"

namespace spillway::cli {

// What can be known of a hub model before it is downloaded.
struct Preview {
  const Checkpoint& skeleton;  // has no weights
  const File& disk_sample;     // real bytes on the disk that they would go to
  DownloadSize size;
};

void preview(std::string_view id, FunctionRef<void(const Preview&)> look);

// The same for a DownloadCheck. A hub that cannot send headers alone costs only a warning.
void check_download(std::string_view id, FunctionRef<void(const Preview&)> check);

// Throws if the model is unsupported. One that is only too large gets a warning, as it may be meant
// for another machine.
void check_for_any_machine(std::string_view id, const Preview& remote,
                           Quantization dense = Quantization::kNone);

}  // namespace spillway::cli
