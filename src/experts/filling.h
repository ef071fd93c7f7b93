#pragma once

#include <cstddef>

#include "base/function_ref.h"
#include "experts/ram_cache.h"
#include "experts/usage.h"
#include "experts/vram_cache.h"

// Brings experts that no batch has asked for into the caches' empty slots, the most used first.
namespace spillway {

// Returns at once, and the disk reads them when it has nothing better to do. Experts that were
// never used are read only if RAM can hold them all.
void fill_empty_slots(RamCache& ram, const Usage& usage);

// With those that have reached RAM, of the layers from `first_layer` on. Waits for the copies.
void fill_empty_slots(VramCache& vram, RamCache& ram, const ExpertCatalog& catalog,
                      size_t first_layer, const Usage& usage, FunctionRef<bool()> keep_going);

}  // namespace spillway
