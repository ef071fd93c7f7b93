#include "device/expert_table.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <vector>

#include "device/cuda/host_list.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/listed_experts.cuh"
#include "device/cuda/memory.h"
#include "device/cuda/route_steps.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kTaskWords = sizeof(ExpertTasks) / sizeof(uint4);
constexpr size_t kMaxHidden = 16384;
constexpr size_t kMaxRoutes = ExpertTable::kMaxRows * ExpertTable::kMaxTopK;
constexpr size_t kMaxListed = kMaxRoutes + ExpertTable::kMaxRows;
static_assert(sizeof(ExpertTasks) <= ExpertTable::device_bytes(1));

// The GPU writes a route in one piece, so each is its own flag.
struct alignas(8) SentRoute {
  static constexpr uint32_t kUnsent = UINT32_MAX;

  uint32_t expert;
  float weight;
};

// A layer's, in the host's memory. It keeps what changes from token to token out of the launches'
// arguments, so that a graph can replay them.
struct Mailbox {
  std::array<uint64_t, kMaxRoutes> routes;  // each a SentRoute
  std::array<uint32_t, kMaxRoutes> named;
};
static_assert(sizeof(Mailbox) <= ExpertTable::host_bytes(1, 0));

// The start of the device's scratch.
struct Listing {
  std::array<ExpertTasks, kMaxListed> experts;
  std::array<float, kMaxListed> weights;
};
static_assert(sizeof(Listing) +
                  kMaxListed * (ExpertTable::kMaxWidth + kMaxHidden) * sizeof(float) <=
              CudaDevice::kScratchBytes);

struct Call {
  Rows x;
  Rows logits;
  RouterRule rule;
  const ExpertTasks* table;  // the layer's part
  ExpertList list;           // in which a row's shared expert comes last
  const float* shared_logits;
  Mailbox* mailbox;
  float* sent_x;  // may be null
  bool is_named;
  ExpertTasks shared;
};

struct Choice {
  std::array<uint32_t, ExpertTable::kMaxTopK> named;
  std::array<uint32_t, ExpertTable::kMaxTopK> chosen;
};

// These two are for the warps after the first.
constexpr uint32_t kOtherThreads = kThreads - kWarpSize;

// The row reaches the host before anything that is written after the next barrier.
__device__ void send_row(const Call& call) {
  constexpr uint32_t kAtOnce = 10;
  const float* from = call.x.row(blockIdx.x);
  float* to = call.sent_x + blockIdx.x * call.x.width;
  for (uint32_t first = threadIdx.x - kWarpSize; first < call.x.width;
       first += kAtOnce * kOtherThreads) {
    std::array<float, kAtOnce> values;
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      const uint32_t at = first + i * kOtherThreads;
      values[i] = at < call.x.width ? __ldcg(from + at) : 0;
    }
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      const uint32_t at = first + i * kOtherThreads;
      if (at < call.x.width) to[at] = values[i];
    }
  }
  __threadfence_system();
}

__device__ void list_experts(const Call& call, const uint32_t* experts) {
  auto* listed =
      reinterpret_cast<uint4*>(call.list.experts + size_t{blockIdx.x} * call.list.per_row);
  for (uint32_t i = threadIdx.x - kWarpSize; i < call.list.per_row * kTaskWords;
       i += kOtherThreads) {
    const uint32_t route = i / kTaskWords;
    listed[i] =
        route < call.rule.top_k
            ? __ldcg(reinterpret_cast<const uint4*>(call.table + experts[route]) + i % kTaskWords)
            : reinterpret_cast<const uint4*>(&call.shared)[i % kTaskWords];
  }
}

// A block for each row.
__global__ void __launch_bounds__(kThreads) route_and_list(const __grid_constant__ Call call) {
  const auto top_k = static_cast<uint32_t>(call.rule.top_k);
  const auto experts = static_cast<uint32_t>(call.logits.width);
  const uint32_t first_route = blockIdx.x * top_k;
  const uint32_t first_listed = blockIdx.x * call.list.per_row;
  auto& choice = *shared_memory<Choice>();
  if (threadIdx.x == 0 && blockIdx.x == 0)
    prefetch_to_l2(call.table, experts * sizeof(ExpertTasks));
  if (call.is_named && threadIdx.x < top_k) {
    choice.named[threadIdx.x] = call.mailbox->named[first_route + threadIdx.x];
  }
  follow_earlier_kernels();

  const float* logits = call.logits.row(blockIdx.x);
  const float shared_logit = call.shared_logits ? call.shared_logits[blockIdx.x] : INFINITY;
  if (!call.rule.preset) {
    choose_experts(logits, experts, call.rule, reinterpret_cast<uint32_t*>(&choice + 1),
                   choice.chosen.data());
  }
  // The other warps send x while the first chooses.
  if (call.sent_x && threadIdx.x >= kWarpSize) send_row(call);
  __syncthreads();

  const uint32_t* followed = call.is_named ? choice.named.data() : choice.chosen.data();
  if (threadIdx.x < kWarpSize) {
    const uint32_t* weighed = call.rule.preset ? followed : choice.chosen.data();
    weigh_experts(logits, experts, call.rule, weighed, [&](unsigned i, float weight) {
      call.mailbox->routes[first_route + i] =
          std::bit_cast<uint64_t>(SentRoute{followed[i], weight});
      call.list.weights[first_listed + i] = weight;
    });
    if (threadIdx.x == 0 && call.list.per_row > top_k) {
      call.list.weights[first_listed + top_k] = sigmoid(shared_logit);
    }
    return;
  }
  list_experts(call, followed);
}

struct Update {
  ExpertTasks tasks;
  uint32_t index;
};

constexpr size_t kInlineUpdates = 12;
using Updates = HostList<Update, kInlineUpdates>;

__global__ void __launch_bounds__(kWarpSize)
    update_table(ExpertTasks* table, const __grid_constant__ Updates updates) {
  follow_earlier_kernels();
  const Update& update = updates.at(blockIdx.x);
  if (threadIdx.x >= kTaskWords) return;
  reinterpret_cast<uint4*>(table + update.index)[threadIdx.x] =
      reinterpret_cast<const uint4*>(&update.tasks)[threadIdx.x];
}
static_assert(kTaskWords <= kWarpSize);

class CudaExpertTable final : public ExpertTable {
 public:
  CudaExpertTable(CudaDevice& device, size_t layers, size_t experts_per_layer, size_t hidden)
      : device_(device),
        experts_per_layer_(experts_per_layer),
        x_at_(layers * sizeof(Mailbox)),
        host_(device.gpu(), x_at_ + kMaxRows * hidden * sizeof(float)),
        table_(device.allocate(layers * experts_per_layer * sizeof(ExpertTasks))),
        top_ks_(layers) {}

  bool reaches_host() const { return host_.mapped() != nullptr; }

  void update(std::span<const Entry> entries) override {
    constexpr size_t kAtOnce = CudaDevice::kMaxStagedBytes / sizeof(Update);
    for (size_t first = 0; first < entries.size(); first += kAtOnce) {
      updates_.clear();
      for (const auto [index, weights] :
           entries.subspan(first, std::min(kAtOnce, entries.size() - first))) {
        updates_.push_back({weights ? ExpertTasks::of(*weights) : ExpertTasks{}, index});
      }
      device_.launch(update_table, {dim3(updates_.size()), kWarpSize}, tasks(),
                     {device_, updates_});
    }
  }

  void run(size_t index, const ExpertLayer& layer, size_t width, bool sends_x) override {
    check_routing(layer.logits, layer.rule);
    const size_t top_k = layer.rule.top_k;
    require(layer.x.count <= kMaxRows && top_k <= kMaxTopK, "the expert table takes the batch");
    Mailbox& mailbox = mailbox_in(host_.data(), index);
    std::fill_n(mailbox.routes.begin(), layer.x.count * top_k,
                std::bit_cast<uint64_t>(SentRoute{SentRoute::kUnsent, 0}));
    std::ranges::transform(layer.named, mailbox.named.begin(), &Route::expert);
    top_ks_[index] = top_k;
    if (sends_x) sent_x_ = Rows::dense(x_in(host_.data()), layer.x.count, layer.x.width);

    auto* listing = reinterpret_cast<Listing*>(device_.scratch());
    Call call{};
    call.x = layer.x;
    call.logits = layer.logits;
    call.rule = layer.rule;
    call.table = tasks() + index * experts_per_layer_;
    call.list = {listing->experts.data(), listing->weights.data(),
                 static_cast<uint32_t>(top_k + (layer.shared ? 1 : 0))};
    call.shared_logits = layer.shared_logits;
    call.mailbox = &mailbox_in(host_.mapped(), index);
    call.sent_x = sends_x ? x_in(host_.mapped()) : nullptr;
    call.is_named = !layer.named.empty();
    if (layer.shared) {
      call.shared = ExpertTasks::of(*layer.shared);
      width = std::max(width, layer.shared->up.format.rows);
    }
    device_.launch(
        route_and_list,
        {dim3(layer.x.count), kThreads, sizeof(Choice) + layer.logits.width * sizeof(uint32_t)},
        call);
    run_listed_experts(device_, layer.x, call.list, width, reinterpret_cast<float*>(listing + 1),
                       layer.y);
  }

  void await_routes(size_t index, std::span<Route> routes) override {
    Mailbox& mailbox = mailbox_in(host_.data(), index);
    size_t count = 0;
    device_.compute_stream().wait_until([&] {
      for (; count < routes.size(); ++count) {
        const auto [expert, weight] = std::bit_cast<SentRoute>(
            std::atomic_ref(mailbox.routes[count]).load(std::memory_order_acquire));
        if (expert == SentRoute::kUnsent) return false;
        routes[count] = {expert, static_cast<uint32_t>(count / top_ks_[index]), weight};
      }
      return true;
    });
  }

  Rows sent_x() const override { return sent_x_; }

 private:
  static Mailbox& mailbox_in(uint8_t* memory, size_t index) {
    return reinterpret_cast<Mailbox*>(memory)[index];
  }
  float* x_in(uint8_t* memory) const { return reinterpret_cast<float*>(memory + x_at_); }
  ExpertTasks* tasks() const { return reinterpret_cast<ExpertTasks*>(table_->data()); }

  CudaDevice& device_;
  size_t experts_per_layer_;
  size_t x_at_;
  HostMemory host_;
  std::unique_ptr<Buffer>
      table_;  // after the host's memory, so that it first runs what is held back
  std::vector<size_t> top_ks_;
  Rows sent_x_;
  std::vector<Update> updates_;
};

}  // namespace

std::unique_ptr<ExpertTable> CudaDevice::make_expert_table(size_t layers, size_t experts_per_layer,
                                                           size_t hidden) {
  if (hidden > kMaxHidden) return nullptr;
  auto table = std::make_unique<CudaExpertTable>(*this, layers, experts_per_layer, hidden);
  return table->reaches_host() ? std::move(table) : nullptr;
}

}  // namespace spillway::cuda
