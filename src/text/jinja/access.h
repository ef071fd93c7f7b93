#pragma once

#include <cstddef>

#include "text/jinja/heap.h"

// Reaching into values. Strings are indexed by code point.
namespace spillway::jinja {

// `object.name` prefers a method to a key, and `object[key]` a key to a method. What is missing is
// Undefined; an undefined object is an Error.
Value get_attribute(Heap& heap, const Value& object, Text name);
Value get_item(Heap& heap, const Value& object, const Value& key);

// A bound that is left out is None.
Value get_slice(Heap& heap, const Value& object, const Value& start, const Value& stop,
                const Value& step);

size_t length(Heap& heap, const Value& value);

// What `for` visits: items, keys or characters.
List iterate(Heap& heap, const Value& value);

// A dict's (key, value) tuples.
List pairs(Heap& heap, const Value& value);

// How many of start, start + step, ... come before `stop`. `step` is not zero.
size_t count_steps(int64_t start, int64_t stop, int64_t step);

}  // namespace spillway::jinja
