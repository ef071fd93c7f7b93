#include "engine/bulk/cohort.h"

#include <algorithm>
#include <utility>

namespace spillway {
namespace {

// Of the memory that state may have. Between the two, answers grow; the rest keeps reads flowing.
constexpr double kAdmitBelow = 0.8;
constexpr double kPreemptAbove = 0.92;
// With every expert at hand, more than this gain little, and a kill would lose them all.
constexpr size_t kMostInPlace = 256;

size_t most_running(const MemoryPlan& plan) {
  const Spending& memory = plan.vram.value_or(plan.ram);
  return memory.shared > memory.max_expert_cache ? kMostInPlace : plan.prefill_chunk;
}

}  // namespace

Cohort::Cohort(Engine& engine, Intake<Assignment>::Source source)
    : engine_(engine),
      intake_(std::move(source)),
      most_running_(most_running(engine.setup().plan)) {}

bool Cohort::step(const OnProgress& on_progress) {
  const std::unique_lock busy = engine_.hold();
  fill_step();
  if (scheduled_.empty()) return false;

  std::vector<StepItem> items;
  items.reserve(scheduled_.size());
  for (Stream* stream : scheduled_) items.push_back(stream->item());
  const auto on_logits = [this](size_t item, size_t row, std::span<const float> logits) {
    scheduled_[item]->deliver(row, logits);
  };
  const auto keep_going = [&](double /*share*/) {
    on_progress(static_cast<double>(ended_));
    return true;
  };
  engine_.run({items, on_logits, keep_going});
  finish_step();
  return true;
}

void Cohort::fill_step() {
  scheduled_.clear();
  room_ = engine_.setup().plan.prefill_chunk;
  awaits_prefix_ = false;
  while (running_ > 1 && engine_.crowding() > kPreemptAbove) free_some();

  for (Member& member : members_) schedule(member.stream);
  while (may_admit()) {
    Member* member = next_to_start();
    if (!member) return;
    try {
      start(*member);
    } catch (const OutOfMemory&) {
      if (running_ == 0 && !free_some()) throw;
      is_full_ = running_ > 0;
    }
    schedule(member->stream);
  }
}

bool Cohort::may_admit() const {
  if (running_ == 0) return true;
  return room_ > 0 && running_ < most_running_ && !is_full_ && !awaits_prefix_ &&
         engine_.crowding() < kAdmitBelow;
}

Cohort::Member& Cohort::member_at(size_t index) {
  return *std::next(members_.begin(), static_cast<ptrdiff_t>(index));
}

Cohort::Member* Cohort::next_to_start() {
  if (running_ < members_.size()) return &member_at(running_);
  auto drawn = intake_.draw();
  if (!drawn) return nullptr;
  Member& member = members_.emplace_back(Stream(std::move(drawn->work.job)),
                                         std::move(drawn->work.after_end), drawn->shared);
  // What was reused is left out, so that a job's result does not depend on its company.
  member.stream.tell([](Job& job) { job.on_start({}); });
  return &member;
}

void Cohort::start(Member& member) {
  Stream& stream = member.stream;
  // The plan's margin is enough for one job.
  auto host_memory =
      std::make_unique<Holding>(engine_.ram_budget(), running_ > 0 ? stream.job->host_bytes() : 0);
  Sequence state = engine_.new_sequence();
  if (prefix_ && !stream.is_scoring()) {
    const size_t common =
        std::min(common_prefix(prefix_->tokens, stream.tokens), stream.tokens.size() - 1);
    if (common == prefix_->tokens.size()) state.assign(prefix_->state);
    if (state.rewindable()) state.share_pages(prefix_->state, common);
  }
  state.reserve(stream.tokens.size() - state.length());
  // Only once: it may be for want of that snapshot's memory that the member is starting again.
  const size_t shared = std::exchange(member.shared, 0);
  if (shared >= state.length() + kLeastSharedPrefix && !stream.is_scoring()) {
    stream.snapshots.push_back({{shared}, engine_.new_sequence()});
  }
  stream.sequence.emplace(std::move(state));
  member.host_memory = std::move(host_memory);
  ++running_;
}

void Cohort::schedule(Stream& stream) {
  while (stream.has_state() && room_ > 0) {
    try {
      stream.state().reserve(std::min(stream.left(), room_));
      break;
    } catch (const OutOfMemory&) {
      if (!free_some()) throw;
    }
  }
  if (!stream.has_state() || room_ == 0) return;
  stream.rows = std::min(stream.left(), room_);
  room_ -= stream.rows;
  scheduled_.push_back(&stream);
  for (auto& [mark, state] : stream.snapshots) {
    awaits_prefix_ = true;
    const size_t after = mark.position - stream.length();
    if (after <= stream.rows) stream.requests.push_back({after, &state});
  }
}

// The youngest goes back to waiting, so that the oldest always ends.
bool Cohort::free_some() {
  if (running_ == 1 && std::exchange(members_.front().host_memory, nullptr)) return true;
  if (running_ <= 1) return std::exchange(prefix_, std::nullopt).has_value();
  Member& youngest = member_at(--running_);
  youngest.stream.sequence.reset();
  youngest.stream.snapshots.clear();
  youngest.stream.job->on_pause();
  youngest.host_memory.reset();
  is_full_ = true;
  return true;
}

void Cohort::finish_step() {
  ++totals_.passes;
  for (Stream* stream : scheduled_) {
    totals_.tokens += stream->rows;
    if (stream->requests.empty()) continue;
    Sequence& state = stream->snapshots.front().state;
    const auto tokens = std::span(stream->tokens).first(state.length());
    prefix_ = Prefix{{tokens.begin(), tokens.end()}, std::move(state)};
    stream->snapshots.clear();
    stream->requests.clear();
  }
  members_.remove_if([this](const Member& member) {
    if (!member.stream.ended || !member.stream.has_state()) return false;
    member.stream.job->on_end(member.stream.failure);
    member.after_end();
    --running_;
    ++ended_;
    is_full_ = false;
    return true;
  });
}

}  // namespace spillway
