#include "text/jinja/heap.h"

#include <utility>

#include "base/error.h"

namespace spillway::jinja {
namespace {

// A container's header, and what the allocator adds to its blocks.
constexpr size_t kOverhead = 96;

}  // namespace

void Heap::fail_depth() { throw Error("calls or values nest more than {} deep", kMaxDepth); }

void Heap::fail_steps() { throw Error("rendering takes more than {} steps", kMaxSteps); }

void Heap::charge(size_t count, size_t bytes_each) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, bytes_each, &bytes) || bytes > bytes_left_) {
    throw Error("rendering takes more than {} MiB", kMaxBytes >> 20);
  }
  bytes_left_ -= bytes;
}

Text Heap::text(std::string_view bytes, Origin origin) {
  TextBuilder builder(*this);
  builder.append(bytes, origin);
  return builder.finish();
}

Dict* Heap::dict() {
  charge(kOverhead);
  return &dicts_.emplace_back();
}

const Value* Heap::keep(const Value& value) {
  charge(sizeof(Value));
  return &values_.emplace_back(value);
}

Text Heap::concatenate(Text left, Text right) {
  TextStore* store = left.store;
  if (store && store->growable && left.end == store->bytes.size() && store != right.store) {
    append(*store, right);
    return {store, left.begin, store->bytes.size()};
  }
  TextBuilder builder(*this);
  builder.append(left);
  builder.append(right);
  const Text result = builder.finish();
  if (result.store) result.store->growable = true;
  return result;
}

List Heap::concatenate(List left, const List& right) {
  if (!left.store || left.stride != 1 ||
      std::cmp_not_equal(left.position(left.size), left.store->size())) {
    ListBuilder copy(*this);
    for (size_t i = 0; i < left.size; ++i) copy.append(left[i]);
    left = copy.finish(left.kind);
  }
  charge(right.size, sizeof(Value));
  for (size_t i = 0; i < right.size; ++i) left.store->push_back(right[i]);
  left.size += right.size;
  return left;
}

void Heap::append(TextStore& store, std::string_view bytes, Origin origin) {
  step();
  charge(bytes.size());
  const size_t runs = store.runs.size();
  store.append(bytes, origin);
  charge(store.runs.size() - runs, sizeof(TextStore::Run));
}

void Heap::append(TextStore& store, Text text) {
  text.for_each_run([&](std::string_view bytes, Origin origin) { append(store, bytes, origin); });
}

Text TextBuilder::finish() {
  if (store_.bytes.empty()) return {};
  heap_.charge(kOverhead);
  TextStore& store = heap_.texts_.emplace_back(std::exchange(store_, {}));
  return {&store, 0, store.bytes.size()};
}

void ListBuilder::append(const Value& item) {
  heap_.charge(sizeof(Value));
  items_.push_back(item);
}

List ListBuilder::finish(List::Kind kind) {
  heap_.charge(kOverhead);
  std::vector<Value>& store = heap_.lists_.emplace_back(std::exchange(items_, {}));
  return {&store, 0, 1, store.size(), kind};
}

}  // namespace spillway::jinja
