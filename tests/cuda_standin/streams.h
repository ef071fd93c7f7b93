#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <random>

namespace spillway::standin {

struct Stream;

// One recording of an event.
struct Moment {
  Stream* stream;
  std::optional<double> time;  // once it has passed
};

struct Work {
  std::function<void()> run;
  double seconds = 0;
  std::shared_ptr<Moment> awaits;
  std::shared_ptr<Moment> reaches;
  double queued_at = 0;
};

struct Stream {
  std::deque<Work> queue;
  double clock = 0;
  unsigned pace = 0;  // the most work that it does unasked, in one call of the API
};

// Queued work runs on the caller's thread: a seeded amount at each call of the API, and otherwise
// only what a wait needs. Streams lag and race by turns, so that a missing wait shows either way.
class Streams {
 public:
  explicit Streams(uint32_t seed) : random_(seed) {}

  void seed(uint32_t seed) { random_.seed(seed); }

  Stream* create();
  void destroy(Stream* stream);

  void queue(Stream* stream, Work work) const;
  std::shared_ptr<Moment> record(Stream* stream) const;

  void drift();
  bool poll(const Moment& moment);
  bool poll(Stream& stream);  // whether it is empty
  void wait(const Moment& moment);
  void wait_for_all();

 private:
  void draw_pace(Stream& stream);

  std::list<Stream> streams_;
  std::mt19937 random_;
  double host_clock_ = 0;  // the latest moment that the host has seen
};

}  // namespace spillway::standin
