#include "cuda_standin/streams.h"

#include <algorithm>
#include <array>

#include "cuda_standin/memory.h"

namespace spillway::standin {
namespace {

bool is_blocked(const Work& work) { return work.awaits && !work.awaits->time; }

// Does the stream's next work, or the next that this is waiting for.
void step(Stream& stream) {
  if (is_blocked(stream.queue.front())) {
    step(*stream.queue.front().awaits->stream);
    return;
  }
  const Work work = std::move(stream.queue.front());
  stream.queue.pop_front();
  const double allowed = work.awaits ? work.awaits->time.value_or(0) : 0;
  stream.clock = std::max({stream.clock, work.queued_at, allowed}) + work.seconds;
  if (work.reaches) work.reaches->time = stream.clock;
  if (work.run) {
    const DeviceAccess access;
    work.run();
  }
}

}  // namespace

Stream* Streams::create() {
  draw_pace(streams_.emplace_back());
  return &streams_.back();
}

void Streams::destroy(Stream* stream) {
  wait(*record(stream));
  streams_.remove_if([&](const Stream& other) { return &other == stream; });
}

void Streams::queue(Stream* stream, Work work) const {
  work.queued_at = host_clock_;
  stream->queue.push_back(std::move(work));
}

std::shared_ptr<Moment> Streams::record(Stream* stream) const {
  auto moment = std::make_shared<Moment>(Moment{stream});
  queue(stream, {.reaches = moment});
  return moment;
}

void Streams::draw_pace(Stream& stream) {
  constexpr std::array kPaces{0U, 0U, 1U, 64U};
  stream.pace = kPaces[random_() % kPaces.size()];
}

void Streams::drift() {
  for (Stream& stream : streams_) {
    if (random_() % 64 == 0) draw_pace(stream);
    for (size_t left = random_() % (stream.pace + 1); left > 0; --left) {
      if (stream.queue.empty() || is_blocked(stream.queue.front())) break;
      step(stream);
    }
  }
}

bool Streams::poll(const Moment& moment) {
  for (size_t left = random_() % 4; left > 0 && !moment.time; --left) step(*moment.stream);
  if (moment.time) wait(moment);
  return moment.time.has_value();
}

bool Streams::poll(Stream& stream) {
  for (size_t left = random_() % 8; left > 0 && !stream.queue.empty(); --left) step(stream);
  host_clock_ = std::max(host_clock_, stream.clock);
  return stream.queue.empty();
}

void Streams::wait(const Moment& moment) {
  while (!moment.time) step(*moment.stream);
  host_clock_ = std::max(host_clock_, *moment.time);
}

void Streams::wait_for_all() {
  for (Stream& stream : streams_) wait(*record(&stream));
}

}  // namespace spillway::standin
