#include <cuda_runtime.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/arithmetic.h"
#include "cuda_standin/control.h"
#include "cuda_standin/environment.h"
#include "cuda_standin/fault.h"
#include "cuda_standin/memory.h"
#include "cuda_standin/streams.h"
#include "device/cuda/kernel_handle.h"

namespace spillway::standin {

struct Event {
  bool timed;
  std::shared_ptr<Moment> moment;
};

struct Node {
  const void* kernel;
  Launch launch;
  bool has_predecessor = false;
};

struct Graph {
  std::deque<Node> nodes;
};

struct ReadyGraph : Graph {};

namespace {

constexpr double kKernelSeconds = 5e-6;
constexpr size_t kDefaultSharedBytes = 48 * kKiB;

struct Card {
  uint64_t free_memory() const { return standin::free_memory(settings, counters); }

  std::mutex mutex;
  Settings settings = settings_from_environment();
  Counters counters;
  Streams streams{settings.seed};
  std::mt19937 grid_seeds{settings.seed};
  Ranges allocations;
  Ranges pins;
  std::map<const void*, Binder> binders;
  std::map<const void*, size_t> shared_bytes_allowed;
};

// Never destroyed, because static objects may hold its memory.
Card& the_card() {
  static Card& card = *new Card;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
  return card;
}

struct Caller {
  int card = 0;
  cudaError_t last_error = cudaSuccess;
  uint64_t pins = 0;
};

Caller& caller() {
  thread_local Caller own;
  return own;
}

template <typename Body>
auto locked(const Body& body) {
  const std::scoped_lock lock(the_card().mutex);
  return body(the_card());
}

// A call of the API, after which the streams move on. A body that cannot fail returns nothing.
template <typename Body>
cudaError_t call(const Body& body) {
  return locked([&](Card& card) {
    cudaError_t status = cudaSuccess;
    if constexpr (std::is_void_v<decltype(body(card))>) {
      body(card);
    } else {
      status = body(card);
    }
    if (status != cudaSuccess && status != cudaErrorNotReady) caller().last_error = status;
    card.streams.drift();
    return status;
  });
}

void check_choice_of_card() {
  if (caller().card != settings().cards - 1) fault("a thread has not chosen the largest card");
}

// A call that goes to whichever GPU its thread last chose.
template <typename Body>
cudaError_t call_on_gpu(const Body& body) {
  check_choice_of_card();
  return call(body);
}

size_t charge_for(const Card& card, size_t bytes) {
  return round_up(bytes, bytes < kMiB ? card.settings.small_unit : 2 * kMiB);
}

bool is_valid(const Launch& launch, size_t shared_bytes_allowed) {
  const auto within = [](dim3 shape, dim3 most) {
    return std::min({shape.x, shape.y, shape.z}) > 0 && shape.x <= most.x && shape.y <= most.y &&
           shape.z <= most.z;
  };
  return within(launch.blocks, {0x7FFFFFFF, 65535, 65535}) &&
         within(launch.threads, {1024, 1024, 64}) &&
         launch.threads.x * launch.threads.y * launch.threads.z <= 1024 &&
         launch.shared_bytes <= shared_bytes_allowed;
}

Node make_node(void* kernel, dim3 blocks, dim3 threads, size_t shared_bytes, void** arguments) {
  const Binder bind = locked([&](Card& card) { return card.binders.at(kernel); });
  return {kernel, {blocks, threads, shared_bytes, bind(kernel, arguments)}};
}

cudaError_t queue_node(Card& card, Node node, cudaStream_t stream) {
  const auto allowed =
      card.shared_bytes_allowed.try_emplace(node.kernel, kDefaultSharedBytes).first;
  if (!is_valid(node.launch, allowed->second)) return cudaErrorInvalidConfiguration;
  if (node.launch.starts_early) ++card.counters.early_starts;
  if (card.settings.wrong_kernels) return cudaSuccess;
  auto run = [&card, grid = std::move(node.launch)] {
    run_grid(grid, card.allocations, card.grid_seeds());
  };
  card.streams.queue(stream, {std::move(run), kKernelSeconds});
  return cudaSuccess;
}

bool overlap(const void* a, const void* b, size_t bytes) {
  const auto [low, high] = std::minmax({a, b}, std::less());
  return reinterpret_cast<uintptr_t>(high) - reinterpret_cast<uintptr_t>(low) < bytes;
}

}  // namespace

Settings settings() {
  return locked([](Card& card) { return card.settings; });
}

void configure(const Settings& settings) {
  locked([&](Card& card) {
    card.settings = settings;
    card.streams.seed(settings.seed);
    card.grid_seeds.seed(settings.seed);
  });
}

Counters counters() {
  Counters all = locked([](Card& card) { return card.counters; });
  all.pins_by_this_thread = caller().pins;
  return all;
}

void reset_peak() {
  locked([](Card& card) { card.counters.peak_allocated = card.counters.allocated; });
}

void register_kernel(const void* kernel, Binder binder) {
  locked([&](Card& card) { card.binders[kernel] = binder; });
}

void check_pointer_argument(const void* pointer) {
  const auto reachable = [&](Card& card) {
    return card.allocations.holds(pointer, 0) || card.pins.holds(pointer, 1);
  };
  if (pointer != nullptr && !locked(reachable)) {
    fault("a kernel is given a pointer outside the device's memory");
  }
}

}  // namespace spillway::standin

// NOLINTBEGIN(readability-identifier-naming)
using namespace spillway::standin;

const char* cudaGetErrorString(cudaError_t error) {
  constexpr std::array kNames{"no error",
                              "invalid argument",
                              "out of memory",
                              "invalid configuration argument",
                              "the driver is too old",
                              "no device",
                              "invalid device ordinal",
                              "invalid resource handle",
                              "not ready",
                              "the memory is already registered",
                              "the memory is not registered"};
  return kNames.at(error);
}

cudaError_t cudaGetLastError() { return std::exchange(caller().last_error, cudaSuccess); }

cudaError_t cudaDriverGetVersion(int* version) {
  return call([&](Card& card) { *version = card.settings.driver_version; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call([&](Card& card) {
    if (card.settings.driver_version < CUDART_VERSION) return cudaErrorInsufficientDriver;
    if (card.settings.cards == 0) return cudaErrorNoDevice;
    *count = card.settings.cards;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int card) {
  const Settings now = settings();
  if (card >= now.cards) return cudaErrorInvalidDevice;
  *properties = {"CUDA stand-in",
                 {},
                 now.memory / (now.cards - card),
                 now.compute_capability / 10,
                 now.compute_capability % 10,
                 now.multiprocessors,
                 4 * spillway::kMiB};
  properties->uuid.bytes[0] = static_cast<char>(card);
  // Each byte then differs, and some have the high bit or a leading zero.
  for (int i = 1; i < 16 && now.varied_uuid; ++i)
    properties->uuid.bytes[i] = static_cast<char>(15 * i);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int card) {
  if (card >= settings().cards) return cudaErrorInvalidDevice;
  caller().card = card;
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  return call_on_gpu([](Card& card) { card.streams.wait_for_all(); });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call_on_gpu([&](Card& card) {
    *free = card.free_memory() + card.settings.overstated;
    *total = card.settings.memory;
  });
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  return call_on_gpu([&](Card& card) {
    *data = nullptr;
    if (card.settings.failing_allocations > 0) {
      --card.settings.failing_allocations;
      return cudaErrorMemoryAllocation;
    }
    if (charge_for(card, bytes) > card.free_memory()) {
      if (!card.settings.spills) return cudaErrorMemoryAllocation;
      ++card.counters.spills;
    }
    if (bytes == 0) return cudaSuccess;
    ++card.counters.allocations;
    *data = map_device_memory(bytes);
    card.allocations.add(*data, bytes);
    card.counters.allocated += charge_for(card, bytes);
    card.counters.peak_allocated = std::max(card.counters.peak_allocated, card.counters.allocated);
    return cudaSuccess;
  });
}

// CUDA does not promise that this waits for queued work, so here it does not.
cudaError_t cudaFree(void* data) {
  return call([&](Card& card) {
    if (!data) return;
    const size_t bytes = card.allocations.remove(data);
    if (bytes == 0) fault("cudaFree is given what cudaMalloc did not give");
    unmap_device_memory(data, bytes);
    ++card.counters.frees;
    card.counters.allocated -= charge_for(card, bytes);
  });
}

// The streams stand still, so that a thread that pins in the background runs no kernels.
cudaError_t cudaHostRegister(void* data, size_t bytes, unsigned /*flags*/) {
  check_choice_of_card();
  ++caller().pins;
  return locked([&](Card& card) {
    if (bytes == 0 || card.allocations.touches(data, bytes)) return cudaErrorInvalidValue;
    if (card.pins.touches(data, bytes)) return cudaErrorHostMemoryAlreadyRegistered;
    if (card.settings.refuse_pinning || card.counters.pinned + bytes > card.settings.pin_limit) {
      return cudaErrorMemoryAllocation;
    }
    card.pins.add(data, bytes);
    card.counters.pinned += bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaHostUnregister(void* data) {
  return call_on_gpu([&](Card& card) {
    const size_t bytes = card.pins.remove(data);
    card.counters.pinned -= bytes;
    return bytes == 0 ? cudaErrorHostMemoryNotRegistered : cudaSuccess;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data) {
  return call_on_gpu([&](Card& card) {
    attributes->type = cudaMemoryTypeUnregistered;
    if (card.pins.holds(data, 1)) attributes->type = cudaMemoryTypeHost;
    if (card.allocations.holds(data, 1)) attributes->type = cudaMemoryTypeDevice;
    const bool reachable = attributes->type != cudaMemoryTypeUnregistered;
    attributes->devicePointer = reachable ? const_cast<void*>(data) : nullptr;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call([&](Card& card) {
    if (bytes == 0) return cudaSuccess;
    const auto is_sound = [&](const void* data, bool on_host) {
      if (!on_host) return card.allocations.holds(data, bytes);
      return !card.allocations.touches(data, bytes) &&
             card.pins.touches(data, bytes) == card.pins.holds(data, bytes);
    };
    const bool inwards = kind == cudaMemcpyHostToDevice;
    if (!is_sound(from, inwards) || !is_sound(to, kind == cudaMemcpyDeviceToHost)) {
      return cudaErrorInvalidValue;
    }
    if (overlap(from, to, bytes)) fault("a copy overlaps itself");
    if (inwards) {
      ++card.counters.copies_to_device;
      card.counters.bytes_to_device += bytes;
    }
    const void* host = inwards ? from : to;
    const auto run = [=, &card, pinned = card.pins.holds(host, bytes)] {
      if (pinned && !card.pins.holds(host, bytes)) fault("memory was unpinned during its copy");
      std::memcpy(to, from, bytes);
    };
    const double link_seconds = static_cast<double>(bytes) / card.settings.link_rate;
    card.streams.queue(stream,
                       {run, kind == cudaMemcpyDeviceToDevice ? kKernelSeconds : link_seconds});
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return call([&](Card& card) {
    if (bytes == 0) return cudaSuccess;
    if (!card.allocations.holds(to, bytes)) return cudaErrorInvalidValue;
    card.streams.queue(stream, {[=] { std::memset(to, value, bytes); }, kKernelSeconds});
    return cudaSuccess;
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void*), void* argument) {
  return call([&](Card& card) {
    const auto run = [=, &card] {
      function(argument);
      ++card.counters.host_functions;
    };
    card.streams.queue(stream, {run});
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return call_on_gpu([&](Card& card) { *stream = card.streams.create(); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call([&](Card& card) { card.streams.destroy(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&](Card& card) { card.streams.wait(*card.streams.record(stream)); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return call(
      [&](Card& card) { return card.streams.poll(*stream) ? cudaSuccess : cudaErrorNotReady; });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event) {
  return call([&](Card& card) { card.streams.queue(stream, {.awaits = event->moment}); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call_on_gpu([&](Card&) { *event = new Event{(flags & cudaEventDisableTiming) == 0}; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call([&](Card&) { delete event; });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&](Card& card) { event->moment = card.streams.record(stream); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return call([&](Card& card) {
    return !event->moment || card.streams.poll(*event->moment) ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&](Card& card) {
    if (event->moment) card.streams.wait(*event->moment);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t first, cudaEvent_t second) {
  return call([&](Card&) {
    if (!first->timed || !second->timed || !first->moment || !second->moment) {
      return cudaErrorInvalidResourceHandle;
    }
    const std::optional<double> start = first->moment->time;
    const std::optional<double> end = second->moment->time;
    if (!start || !end) return cudaErrorNotReady;
    *milliseconds = static_cast<float>((*end - *start) * 1000);
    return cudaSuccess;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  return call_on_gpu([&](Card& card) { *attributes = {card.settings.compute_capability}; });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute /*attribute*/, int bytes) {
  return call_on_gpu([&](Card& card) {
    if (std::cmp_greater(bytes, kMostSharedBytes)) return cudaErrorInvalidValue;
    card.shared_bytes_allowed[kernel] = bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, void* kernel, void** arguments) {
  Node node =
      make_node(kernel, config->gridDim, config->blockDim, config->dynamicSmemBytes, arguments);
  node.launch.starts_early = config->numAttrs > 0;
  return call_on_gpu([&](Card& card) {
    ++card.counters.launches;
    return queue_node(card, std::move(node), config->stream);
  });
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned /*flags*/) {
  *graph = new Graph;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* /*dependencies*/, size_t /*count*/,
                                   const cudaKernelNodeParams* parameters) {
  const auto& [kernel, blocks, threads, shared_bytes, arguments] = *parameters;
  *node = &graph->nodes.emplace_back(make_node(kernel, blocks, threads, shared_bytes, arguments));
  return cudaSuccess;
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                     const cudaGraphNode_t* to, const cudaGraphEdgeData* edge,
                                     size_t /*count*/) {
  if (*to != &graph->nodes.back() || *from != &graph->nodes.end()[-2]) fault("a graph is no chain");
  (*to)->has_predecessor = true;
  (*to)->launch.starts_early = edge != nullptr;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph, uint64_t /*flags*/) {
  if (std::ranges::count(graph->nodes, false, &Node::has_predecessor) != 1) {
    fault("a graph is no chain");
  }
  return call_on_gpu([&](Card& card) {
    if (card.free_memory() == 0) return cudaErrorMemoryAllocation;
    *ready = new ReadyGraph{*graph};
    return cudaSuccess;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
  delete ready;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
  return call_on_gpu([&](Card& card) {
    ++card.counters.launches;
    for (const Node& node : ready->nodes) {
      if (const cudaError_t status = queue_node(card, node, stream); status != cudaSuccess) {
        return status;
      }
    }
    return cudaSuccess;
  });
}
// NOLINTEND(readability-identifier-naming)
