#include "experts/supply.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace spillway {

using Priority = ReadQueue::Priority;

Supply::Supply(const ExpertCatalog& catalog, RamCache& ram, VramCache* vram, size_t first_gpu_layer)
    : catalog_(catalog),
      ram_(ram),
      vram_(vram),
      first_gpu_layer_(first_gpu_layer),
      passed_over_(catalog.size()) {
  needs_.reserve(2 * catalog.experts_per_layer());
  previous_.reserve(needs_.capacity());
}

std::span<Need> Supply::begin(size_t layer, std::span<const Route> routes, bool streaming) {
  std::swap(needs_, previous_);
  const auto guesses = std::span(previous_).subspan(count_);
  layer_ = layer;
  streaming_ = streaming;
  for (size_t first = 0, end = 0; first < routes.size(); first = end) {
    const uint32_t expert = routes[first].expert;
    while (end < routes.size() && routes[end].expert == expert) ++end;
    Need& need = needs_.emplace_back(catalog_.id(layer, expert), first, end, first);
    need.on_gpu = layer >= first_gpu_layer_;
    const auto guess = std::ranges::lower_bound(guesses, need.expert, {}, &Need::expert);
    if (claim(need) && guess != guesses.end() && guess->expert == need.expert) {
      need.was_read |= guess->was_read;
      need.was_copied = guess->was_copied;
    }
  }
  count_ = needs_.size();
  for (Need& guess : guesses) {
    if (streaming && catalog_.layer_of(guess.expert) == layer + 1)
      needs_.push_back(std::move(guess));
  }
  drop(previous_);
  first_open_ = first_unread_ = first_uncopied_ = 0;
  return std::span(needs_).first(count_);
}

// Leases the expert in the fastest place that has it, before any miss can evict it.
bool Supply::claim(Need& need) {
  if (need.on_gpu) need.vram = vram_->find(need.expert);
  if (!need.vram) need.ram = ram_.find(need.expert);
  need.wants_copy = need.on_gpu && !need.vram;
  SlotTable::Slot* slot = need.vram ? need.vram.get() : need.ram.get();
  if (!slot) return false;
  slot->streamed &= streaming_;
  if (need.ram && ram_.hasten(*slot, Priority::kNeeded)) need.was_read = true;
  return true;
}

void Supply::guess_next_layer(bool to_vram) {
  const ExpertId next = catalog_.id(layer_ + 1, 0);
  for (ExpertId expert = catalog_.id(layer_, 0); expert < next; ++expert)
    passed_over_[expert] = true;
  for (const Need& need : needs_) passed_over_[need.expert] = false;
  const bool is_guessed = needs_.size() > count_;
  if (!is_guessed) guess_layer(layer_ + 1, to_vram);
}

void Supply::guess_first_layers(bool to_vram) {
  clear();
  streaming_ = true;
  for (const size_t layer : {0, 1}) guess_layer(layer, to_vram);
}

void Supply::guess_layer(size_t layer, bool to_vram) {
  if (layer >= catalog_.main_layers()) return;
  const bool on_gpu = layer >= first_gpu_layer_;
  for (ExpertId expert = catalog_.id(layer, 0); expert < catalog_.id(layer + 1, 0); ++expert) {
    if (passed_over_[expert]) continue;
    needs_.push_back({.expert = expert, .on_gpu = on_gpu, .wants_copy = on_gpu && to_vram});
  }
}

void Supply::advance() {
  if (vram_) vram_->link().poll();
  while (first_unread_ < needs_.size() && start_read(first_unread_)) ++first_unread_;
  for (size_t i = first_uncopied_; i < first_unread_; ++i) {
    const bool started = !needs_[i].wants_copy || start_copy(i);
    if (started && i == first_uncopied_) ++first_uncopied_;
    // A prompt's go in order, or the ring would fill with those that it needs last.
    if (!started && streaming_) break;
  }
}

// The ring may be full of experts that come later, so the first need never waits for it.
bool Supply::must_wait_for_ring(const SlotTable& table, size_t index) const {
  return streaming_ && (index != first_open_ || is_guess(index)) &&
         table.ring_is_full(needs_[index].expert);
}

bool Supply::start_read(size_t index) {
  Need& need = needs_[index];
  if (need.ram || need.vram) return true;
  const bool in_vram = need.on_gpu && vram_->table().find(need.expert) != nullptr;
  const SlotTable::Lease in_ram = in_vram ? nullptr : ram_.find(need.expert);
  if (in_ram && is_guess(index)) ram_.hasten(*in_ram, Priority::kHint);
  const bool cached = in_vram || in_ram;
  if (is_guess(index) ? cached : need.done == need.end) return true;
  if (cached && claim(need)) return true;  // it was given up, and is still there
  if (must_wait_for_ring(ram_.table(), index)) return false;
  need.ram =
      ram_.load(need.expert, streaming_, is_guess(index) ? Priority::kHint : Priority::kNeeded);
  need.was_read |= need.ram != nullptr;
  return need.ram != nullptr;
}

bool Supply::start_copy(size_t index) {
  Need& need = needs_[index];
  const SlotTable::Lease source = ram_.find(need.expert);
  if (!source || vram_->table().find(need.expert)) return is_guess(index);
  if (ram_.read_of(*source).status() != Read::Status::kDone) return false;
  if (must_wait_for_ring(vram_->table(), index)) return false;
  SlotTable::Lease copy = vram_->load(need.expert, streaming_, ram_);
  if (!copy) return false;
  need.wants_copy = false;
  need.was_copied = true;
  if (need.on_gpu) {
    need.vram = std::move(copy);
    need.ram.reset();
  }
  return true;
}

bool Supply::is_ready(const Need& need) {
  if (!need.ram) return need.vram != nullptr;
  const Read& read = ram_.read_of(*need.ram);
  const Read::Status status = read.status();
  if (status == Read::Status::kFailed) read.throw_failure();
  return status == Read::Status::kDone && !need.on_gpu;
}

size_t Supply::batch_size() const {
  const ExpertId like = catalog_.id(layer_, 0);
  if (layer_ >= first_gpu_layer_) {
    return first_uncopied_ < count_ ? ceil_div(vram_->table().ring_size(like), 4) : count_;
  }
  return first_unread_ < count_ ? ceil_div(ram_.table().ring_size(like), 4) : count_;
}

void Supply::release(Need& need) {
  need.ram.reset();
  need.vram.reset();
  need.wants_copy = false;
  while (first_open_ < count_ && needs_[first_open_].done == needs_[first_open_].end) ++first_open_;
}

void Supply::wait(uint64_t reads_ended) {
  Need& need = needs_[first_open_];
  if (!need.ram) {
    if (vram_ && vram_->link().wait_for_oldest()) return;
    if (ram_.table().all_leased(need.expert)) {
      give_up_last(&Need::ram);
      return;
    }
  } else if (ram_.read_of(*need.ram).status() == Read::Status::kDone) {
    while (need.on_gpu && !start_copy(first_open_)) give_up_last(&Need::vram);
    return;
  }
  ram_.reads().wait_until_ended_exceeds(reads_ended);
}

// In a very small cache, experts that are needed later can hold every slot.
void Supply::give_up_last(SlotTable::Lease Need::* lease) {
  size_t index = needs_.size() - 1;
  while (index > first_open_ && !(needs_[index].*lease)) --index;
  require(index > first_open_, "an expert waits for a slot that nothing holds");
  Need& need = needs_[index];
  (need.*lease).reset();
  need.wants_copy = need.on_gpu && !is_guess(index);
  first_unread_ = std::min(first_unread_, index);
  first_uncopied_ = std::min(first_uncopied_, index);
}

void Supply::clear() {
  drop(needs_);
  count_ = first_open_ = first_unread_ = first_uncopied_ = 0;
  if (vram_) vram_->link().drain();
}

void Supply::drop(std::vector<Need>& needs) {
  for (const Need& need : needs) {
    if (need.ram && need.ram->leases == 1) ram_.reads().cancel(ram_.read_of(*need.ram));
  }
  needs.clear();
}

}  // namespace spillway
