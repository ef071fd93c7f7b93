#pragma once

#include <cstdint>

#include "checkpoint/checkpoint.h"

// Hashes that stand for a model. Whatever holds a result uses one of the two exact keys. A
// companion changes no answer, so only files_key() depends on it: saved state has its MTP head's KV
// cache.
namespace spillway {

// Exact, and immediate: it stands for these very files, as the file system knows them. Any write
// changes it, and so does a copy.
uint64_t files_key(const Checkpoint& checkpoint);
// Exact, and the same for every copy. The first call for a set of files reads all their bytes.
uint64_t contents_key(const Checkpoint& checkpoint);

// The same for every copy, from samples of each file and of each kind of tensor in each layer.
uint64_t model_key(const Checkpoint& checkpoint);

// Weaker keys, by which stored files may be named.

// As model_key(), but from one layer's tensors.
uint64_t coarse_key(const Checkpoint& checkpoint);
// From each file's date and samples, which a fine-tune may share with its base.
uint64_t dated_key(const Checkpoint& checkpoint);
// The same without the dates, as version 1 of a batch job recorded it.
uint64_t contents_key_v1(const Checkpoint& checkpoint);

}  // namespace spillway
