#pragma once

#include <cstddef>
#include <vector>

#include "base/function_ref.h"
#include "engine/reuse/prefix_tree.h"

// What a snapshot is worth: the computing that it saves over the one before it, times the chance
// that a prompt parts between it and the next, for the bytes that it takes. Both gaps grow when a
// neighbour goes, so evicting the least worth thins a conversation evenly.
namespace spillway {

// For one at `position` that follows one at `previous`, with the next `ahead` tokens on.
double worth_of(Reason reason, size_t previous, size_t position, size_t ahead);

struct Appraisal {
  PrefixTree::Node* node;
  double worth;
};

struct Market {
  double now = 0;  // counted in prompts
  // The tokens whose pages take as much as one snapshot's own memory.
  double tokens_per_snapshot = 1;
};

// Each snapshot that a tier `holds`, among the others that it does.
std::vector<Appraisal> appraise(PrefixTree& tree, const Market& market,
                                FunctionRef<bool(const Snapshot&)> holds);

}  // namespace spillway
