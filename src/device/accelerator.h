#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "device/device.h"

namespace spillway {

class ExpertTable;

// Keeps a range of host memory locked, so that a device can read it without the CPU's help.
class Pin {
 public:
  virtual ~Pin() = default;
};

// A device with memory of its own at the far end of PCIe. It works behind the host's back on
// streams, each in order: one for Device's operations, and one each way for copies that overlap
// them.
//
// Destroying a Buffer or a Pin waits for every stream. That, pin() and free_memory() may be done on
// any thread, also while the device is in use.
class Accelerator : public Device {
 public:
  enum class StreamId : uint8_t { kCompute, kTransfer, kReturn };

  // A point in a stream's work. The default one is always complete.
  struct Event {
    StreamId stream = StreamId::kCompute;
    uint64_t serial = 0;  // rises along the stream
  };

  struct Facts {
    std::string name;      // for people
    std::string identity;  // changes with the GPU or its driver
    uint64_t total_memory = 0;
  };

  // Running totals for the compute stream. Waits with no kernel queued between them count as one.
  struct Activity {
    uint64_t kernels = 0;
    uint64_t host_waits = 0;
  };

  virtual const Facts& facts() const = 0;
  virtual Activity activity() const = 0;
  // What no program has taken.
  virtual uint64_t free_memory() const = 0;
  // Queues a moment of the fastest arithmetic that the device has, on no data, to learn its limit.
  // Returns how many multiplications and additions that is.
  virtual uint64_t exercise() = 0;

  // For rows of `hidden` values. Null if kernels cannot reach the host's memory.
  virtual std::unique_ptr<ExpertTable> make_expert_table(size_t layers, size_t experts_per_layer,
                                                         size_t hidden) = 0;

  // Null if the system refuses. `memory` is whole pages, and overlaps no other Pin.
  virtual std::unique_ptr<Pin> pin(std::span<std::byte> memory) = 0;
  // Queues a copy. `from` lies within one Pin or outside all, and must not change until a later
  // event has completed. Outside a Pin it goes through a pinned ring, which is slower.
  virtual void transfer(std::span<const std::byte> from, void* to) = 0;
  // The other way, in the return stream. Outside a Pin it may hold up the host.
  virtual void retrieve(const void* from, std::span<std::byte> to) = 0;

  // The end of what has been queued so far.
  virtual Event record(StreamId stream) = 0;
  virtual bool is_complete(Event event) = 0;
  // Holds up the host, or whatever is put in a stream from now on, until the event has completed.
  virtual void wait(Event event) = 0;
  virtual void wait_in(StreamId stream, Event event) = 0;
  // Between two completed events of the transfer stream. Nothing if they are too old to be
  // remembered.
  virtual std::optional<double> seconds_between(Event first, Event second) = 0;
};

}  // namespace spillway
