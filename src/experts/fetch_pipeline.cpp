#include "experts/fetch_pipeline.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace spillway {

using Priority = ReadQueue::Priority;

FetchPipeline::FetchPipeline(const ExpertCatalog& catalog, RamCache& ram, VramCache* vram,
                             size_t first_gpu_layer)
    : catalog_(catalog),
      ram_(ram),
      vram_(vram),
      first_gpu_layer_(first_gpu_layer),
      passed_over_(catalog.size()) {
  requests_.reserve(2 * catalog.experts_per_layer());
  previous_.reserve(requests_.capacity());
  ranked_.reserve(catalog.experts_per_layer());
}

std::span<ExpertRequest> FetchPipeline::begin(size_t layer, std::span<const Route> routes,
                                              bool streaming) {
  std::swap(requests_, previous_);
  const auto prefetches = std::span(previous_).subspan(count_);
  layer_ = layer;
  streaming_ = streaming;
  for (size_t first = 0, end = 0; first < routes.size(); first = end) {
    const uint32_t expert = routes[first].expert;
    while (end < routes.size() && routes[end].expert == expert) ++end;
    ExpertRequest& request = requests_.emplace_back(catalog_.id(layer, expert), first, end, first);
    request.on_gpu = layer >= first_gpu_layer_;
    const auto prefetch =
        std::ranges::lower_bound(prefetches, request.expert, {}, &ExpertRequest::expert);
    if (claim(request) && prefetch != prefetches.end() && prefetch->expert == request.expert) {
      request.was_read |= prefetch->was_read;
      request.was_copied = prefetch->was_copied;
    }
  }
  count_ = requests_.size();
  copies_prefetched_ = 0;
  for (ExpertRequest& prefetch : prefetches) {
    const bool is_own = streaming && catalog_.layer_of(prefetch.expert) == layer;
    if (is_own && prefetch.was_copied) ++copies_prefetched_;
    if (streaming && catalog_.layer_of(prefetch.expert) == layer + 1)
      requests_.push_back(std::move(prefetch));
  }
  drop(previous_);
  first_open_ = first_unread_ = first_uncopied_ = 0;
  return std::span(requests_).first(count_);
}

// Leases the expert in the fastest place that has it, before any miss can evict it.
bool FetchPipeline::claim(ExpertRequest& request) {
  if (request.on_gpu) request.vram = vram_->find(request.expert);
  if (!request.vram) request.ram = ram_.find(request.expert);
  request.wants_copy = request.on_gpu && !request.vram;
  SlotTable::Slot* slot = request.vram ? request.vram.get() : request.ram.get();
  if (!slot) return false;
  slot->evict_first &= streaming_;
  if (request.ram && ram_.hasten(*slot, Priority::kNeeded)) request.was_read = true;
  return true;
}

void FetchPipeline::prefetch_next_layer() {
  const ExpertId next = catalog_.id(layer_ + 1, 0);
  for (ExpertId expert = catalog_.id(layer_, 0); expert < next; ++expert)
    passed_over_[expert] = true;
  for (const ExpertRequest& request : requests_) passed_over_[request.expert] = false;
  const bool is_prefetched = requests_.size() > count_;
  if (!is_prefetched) prefetch_layer(layer_ + 1);
}

void FetchPipeline::prefetch_first_layers() {
  clear();
  streaming_ = true;
  for (const size_t layer : {0, 1}) prefetch_layer(layer);
}

void FetchPipeline::prefetch_layer(size_t layer) {
  if (layer >= catalog_.main_layers()) return;
  const bool on_gpu = layer >= first_gpu_layer_;
  for (ExpertId expert = catalog_.id(layer, 0); expert < catalog_.id(layer + 1, 0); ++expert) {
    if (passed_over_[expert]) continue;
    requests_.push_back({.expert = expert, .on_gpu = on_gpu});
  }
}

void FetchPipeline::copy_prefetches(size_t layer, size_t most, const EvictionPolicy& policy) {
  if (most == 0) return;
  ranked_.clear();
  for (ExpertRequest& request : std::span(requests_).subspan(count_)) {
    if (!request.on_gpu || catalog_.layer_of(request.expert) != layer) continue;
    request.wants_copy = !request.was_copied;
    if (!vram_->table().find(request.expert)) ranked_.push_back(&request);
  }
  first_uncopied_ = std::min(first_uncopied_, count_);
  if (ranked_.size() <= most) return;
  // Copies go in order, so one that waits for the disk would hold up the rest.
  const auto unread = std::ranges::partition(
      ranked_, [&](const ExpertRequest* request) { return ram_.has_read(request->expert); });
  const auto wait = [&](const ExpertRequest* request) {
    return std::pair(policy.expected_wait(request->expert), request->expert);
  };
  std::ranges::sort(ranked_.begin(), unread.begin(), {}, wait);
  std::ranges::sort(unread, {}, &ExpertRequest::expert);
  for (ExpertRequest* request : std::span(ranked_).subspan(most)) request->wants_copy = false;
}

void FetchPipeline::advance() {
  if (vram_) vram_->link().poll();
  while (first_unread_ < requests_.size() && start_read(first_unread_)) ++first_unread_;
  for (size_t i = first_uncopied_; i < first_unread_; ++i) {
    const bool started = !requests_[i].wants_copy || start_copy(i);
    if (started && i == first_uncopied_) ++first_uncopied_;
    // A prompt's go in order, or the ring would fill with those that it needs last.
    if (!started && streaming_) break;
  }
}

// The ring may be full of experts that come later, so the first request never waits for it.
bool FetchPipeline::must_wait_for_ring(const SlotTable& table, size_t index) const {
  return streaming_ && (index != first_open_ || is_prefetch(index)) &&
         table.ring_is_full(requests_[index].expert);
}

bool FetchPipeline::start_read(size_t index) {
  ExpertRequest& request = requests_[index];
  if (request.ram || request.vram) return true;
  const bool in_vram = request.on_gpu && vram_->table().find(request.expert) != nullptr;
  const SlotTable::Lease in_ram = in_vram ? nullptr : ram_.find(request.expert);
  if (in_ram && is_prefetch(index)) ram_.hasten(*in_ram, Priority::kSoon);
  const bool cached = in_vram || in_ram;
  if (is_prefetch(index) ? cached : request.done == request.end) return true;
  if (cached && claim(request)) return true;  // it was given up, and is still there
  if (must_wait_for_ring(ram_.table(), index)) return false;
  request.ram = ram_.load(request.expert, streaming_,
                          is_prefetch(index) ? Priority::kSoon : Priority::kNeeded);
  request.was_read |= request.ram != nullptr;
  return request.ram != nullptr;
}

bool FetchPipeline::start_copy(size_t index) {
  ExpertRequest& request = requests_[index];
  const SlotTable::Lease source = ram_.find(request.expert);
  if (!source || vram_->table().find(request.expert)) return is_prefetch(index);
  if (ram_.read_of(*source).status() != Read::Status::kDone) return false;
  if (must_wait_for_ring(vram_->table(), index)) return false;
  SlotTable::Lease copy = vram_->load(request.expert, streaming_, ram_);
  if (!copy) return false;
  request.wants_copy = false;
  request.was_copied = true;
  if (request.on_gpu) {
    request.vram = std::move(copy);
    request.ram.reset();
  }
  return true;
}

bool FetchPipeline::is_ready(const ExpertRequest& request) {
  if (!request.ram) return request.vram != nullptr;
  const Read& read = ram_.read_of(*request.ram);
  const Read::Status status = read.status();
  if (status == Read::Status::kFailed) read.throw_failure();
  return status == Read::Status::kDone && !request.on_gpu;
}

size_t FetchPipeline::max_experts_per_run() const {
  const ExpertId like = catalog_.id(layer_, 0);
  if (layer_ >= first_gpu_layer_) {
    return first_uncopied_ < count_ ? ceil_div(vram_->table().ring_size(like), 4) : count_;
  }
  return first_unread_ < count_ ? ceil_div(ram_.table().ring_size(like), 4) : count_;
}

void FetchPipeline::release(ExpertRequest& request) {
  request.ram.reset();
  request.vram.reset();
  request.wants_copy = false;
  while (first_open_ < count_ && requests_[first_open_].done == requests_[first_open_].end)
    ++first_open_;
}

void FetchPipeline::wait(uint64_t reads_ended) {
  ExpertRequest& request = requests_[first_open_];
  if (!request.ram) {
    if (vram_ && vram_->link().wait_for_oldest()) return;
    if (ram_.table().all_leased(request.expert, streaming_)) {
      give_up_last(&ExpertRequest::ram);
      return;
    }
  } else if (ram_.read_of(*request.ram).status() == Read::Status::kDone) {
    while (request.on_gpu && !start_copy(first_open_)) give_up_last(&ExpertRequest::vram);
    return;
  }
  ram_.reads().wait_until_ended_exceeds(reads_ended);
}

// In a very small cache, experts that are needed later can hold every slot.
void FetchPipeline::give_up_last(SlotTable::Lease ExpertRequest::* lease) {
  size_t index = requests_.size() - 1;
  while (index > first_open_ && !(requests_[index].*lease)) --index;
  require(index > first_open_, "an expert waits for a slot that nothing holds");
  ExpertRequest& request = requests_[index];
  (request.*lease).reset();
  request.wants_copy = request.on_gpu && !is_prefetch(index);
  first_unread_ = std::min(first_unread_, index);
  first_uncopied_ = std::min(first_uncopied_, index);
}

void FetchPipeline::clear() {
  drop(requests_);
  count_ = first_open_ = first_unread_ = first_uncopied_ = 0;
  if (vram_) vram_->link().drain();
}

void FetchPipeline::drop(std::vector<ExpertRequest>& requests) {
  for (const ExpertRequest& request : requests) {
    if (request.ram && request.ram->leases == 1) ram_.reads().cancel(ram_.read_of(*request.ram));
  }
  requests.clear();
}

}  // namespace spillway
