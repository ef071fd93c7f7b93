#pragma once

#include <compare>

#include "text/jinja/heap.h"

// Python's equality and order, and the lookups that rest on them. Origins play no part.
namespace spillway::jinja {

bool equal(Heap& heap, const Value& a, const Value& b);

// Throws Error for values that have no order.
std::partial_ordering order(Heap& heap, const Value& a, const Value& b);

// `item in container`
bool contains(Heap& heap, const Value& container, const Value& item);

// Null if the key is absent.
const Value* find_key(Heap& heap, const Dict& dict, const Value& key);
void set_key(Heap& heap, Dict& dict, const Value& key, const Value& value);

}  // namespace spillway::jinja
