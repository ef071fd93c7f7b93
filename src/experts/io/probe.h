#pragma once

#include "base/file.h"
#include "experts/io/reader.h"
#include "experts/modes.h"

namespace spillway {

// Bytes a second over a quarter of a second of scattered cold reads, or 0 if they fail.
double measure_read_rate(const File& file, ReadMethod method);

// Prefers direct reads, which cost no copy and leave the page cache alone. Under kAuto it warns
// and falls back where the file system refuses them or serves them much more slowly.
ReadMethod choose_read_method(const File& file, ReadMode mode);

}  // namespace spillway
