// The one matrix kernel. A format supplies an Unpacker:
//   Format                its struct from formats/
//   Unpacked              a Group
//   kStep                 the columns of one Slice
//   unpack(slice, sink)   calls sink(group) for each group of the slice, from left to right
//
// One token takes each group straight from the registers. Several share a tile of groups in the L1
// cache. Both add up the same terms in the same order, so a token gets the same bits either way.
#if defined(SPILLWAY_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_MULTIPLY_INL_H
#undef SPILLWAY_MULTIPLY_INL_H
#else
#define SPILLWAY_MULTIPLY_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "device/cpu/matmul/dots-inl.h"
#include "device/cpu/matmul/kernel.h"
#include "device/cpu/matmul/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

template <typename Lane, size_t kTokens, size_t kPanels>
using Registers = std::array<std::array<Vector<Lane>, kPanels>, kTokens>;

// The dot products of vectors [first, first + kCount) of each group with each token.
template <size_t kCount, size_t kPanels, typename G, typename Value, size_t kTokens>
HWY_INLINE auto dot_run(const G* groups, const std::array<const Value*, kTokens>& inputs,
                        size_t first) {
  using Dot = G::Dot;
  const auto zero = hn::Zero(hn::ScalableTag<typename Dot::Partial>());
  Registers<typename Dot::Partial, kTokens, kPanels> sums;
  HWY_UNROLL(16)
  for (size_t v = first; v < first + kCount; ++v) {
    HWY_UNROLL(8)
    for (size_t t = 0; t < kTokens; ++t) {
      const auto x = Dot::input(inputs[t] + v * Dot::kColumns);
      HWY_UNROLL(2)
      for (size_t p = 0; p < kPanels; ++p) {
        sums[t][p] = Dot::step(v == first ? zero : sums[t][p], groups[p].codes[v], x);
        // A lone chain of floats cannot be regrouped, and is better off unpacked as it goes.
        if constexpr (kPanels > 1 || !std::is_same_v<Value, float>) keep_in_register(sums[t][p]);
      }
    }
  }
  return sums;
}

// Adds a group's dot product with the token whose block is `x` to `sum`.
template <typename G, typename Total, typename Block>
HWY_INLINE Floats add_scaled_total(Floats sum, const G& group, Total total, const Block& x,
                                   size_t column) {
  if constexpr (std::is_same_v<Block, FloatBlock>) {
    return hn::MulAdd(total, group.scale, sum);
  } else {
    if constexpr (std::is_same_v<Block, ByteBlock>) {
      const float x_sum = G::kWidth == kInputBlock ? x.sum : x.half_sums[column / 16 % 2];
      sum = hn::MulAdd(group.offset, splat(x_sum), sum);
    }
    return hn::MulAdd(hn::ConvertTo(kF32, total), group.scale * splat(x.scale), sum);
  }
}

// Adds the products of the groups at `column` and kTokens tokens to `sums`.
template <size_t kTokens, size_t kPanels, typename G>
HWY_INLINE void accumulate(const G* groups, const uint8_t* inputs, size_t stride, size_t column,
                           std::array<Floats, kPanels>* sums) {
  using Dot = G::Dot;
  using Block = Dot::Block;
  constexpr size_t kRun = std::min(Dot::kRun, G::kVectors);
  const auto block = [&](size_t token) HWY_ATTR -> const Block& {
    return reinterpret_cast<const Block*>(inputs + token * stride)[column / kInputBlock];
  };
  std::array<decltype(block(0).values.data()), kTokens> values;
  HWY_UNROLL(8)
  for (size_t t = 0; t < kTokens; ++t) {
    values[t] = block(t).values.data() + (G::kWidth == kInputBlock ? 0 : column % kInputBlock);
  }

  Registers<typename Dot::Total, kTokens, kPanels> totals;
  HWY_UNROLL(8)
  for (size_t first = 0; first < G::kVectors; first += kRun) {
    const auto run = dot_run<kRun, kPanels>(groups, values, first);
    HWY_UNROLL(16)
    for (size_t i = 0; i < kTokens * kPanels; ++i) {
      auto& total = totals[i / kPanels][i % kPanels];
      const auto widened = Dot::widen(run[i / kPanels][i % kPanels]);
      total = first == 0 ? widened : total + widened;
    }
  }
  HWY_UNROLL(16)
  for (size_t i = 0; i < kTokens * kPanels; ++i) {
    const size_t t = i / kPanels;
    const size_t p = i % kPanels;
    sums[t][p] = add_scaled_total(sums[t][p], groups[p], totals[t][p], block(t), column);
  }
}

// A panel's rows are read side by side, which the hardware's prefetcher cannot follow. The rows
// after them are one contiguous range, which this pulls into the cache a little at a time.
template <typename Unpacker>
class Lookahead {
 public:
  Lookahead(const Matrix& matrix, size_t row) : next_(matrix.row_codes(row)) {}

  template <size_t kBytes>
  HWY_INLINE void fetch() {
    HWY_UNROLL(32)
    for (size_t at = 0; at < kBytes; at += 64) {
      __builtin_prefetch(next_ + at + kLead, 0, kIntoL2);
      __builtin_prefetch(next_ + at, 0, kNear);
    }
    next_ += kBytes;
  }

 private:
  // A line goes first to the L2 cache, which can wait for more of them at once. Asking RAM from the
  // L1 cache halves a Zen 4 core's rate.
  static constexpr size_t kLead = 8192;
  // A panel of floats would only push the present one out of the L1 cache.
  static constexpr int kNear =
      std::is_same_v<typename Unpacker::Unpacked::Dot, FloatDot> ? kIntoL2 : kIntoL1;

  const uint8_t* next_;
};

// Unpacks one panel's slices.
template <typename Unpacker>
class PanelReader {
 public:
  using Format = Unpacker::Format;
  static constexpr size_t kStep = Unpacker::kStep;
  static constexpr size_t kStepBytes = kStep / Format::kBlockValues * Format::kBlockBytes;

  PanelReader(const Matrix& matrix, size_t first_row) : format_(matrix.format) {
    const size_t row_bytes = format_.cols / Format::kBlockValues * Format::kBlockBytes;
    const size_t grid_row_bytes = format_.grid_row_bytes();
    const size_t block_rows = format_.grid.block_rows;
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const size_t row = std::min(first_row + lane, format_.rows - 1);
      codes_[lane] = matrix.codes + row * row_bytes;
      scales_[lane] = matrix.scales + (block_rows > 1 ? row / block_rows : row) * grid_row_bytes;
    }
  }

  template <typename Sink>
  HWY_INLINE void unpack(size_t column, const Sink& sink) {
    const Panel* codes = &codes_;
    size_t at = column / kStep * kStepBytes;
    if constexpr (kStep > Format::kBlockValues) {
      if (HWY_UNLIKELY(column + kStep > format_.cols)) {
        codes = &pad(at, (format_.cols - column) / Format::kBlockValues * Format::kBlockBytes);
        at = 0;
      }
    }
    Unpacker::unpack(Slice{*codes, at, scales_, column, format_}, sink);
  }

 private:
  // What follows a row could read as NaN, so a short last slice is copied out and padded.
  HWY_NOINLINE const Panel& pad(size_t at, size_t bytes) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      padding_[lane] = {};
      std::memcpy(padding_[lane].data(), codes_[lane] + at, bytes);
      padded_[lane] = padding_[lane].data();
    }
    return padded_;
  }

  const MatrixFormat& format_;
  Panel codes_;
  Panel scales_;
  Panel padded_;
  std::array<std::array<uint8_t, kStepBytes>, kLanes> padding_;
};

HWY_INLINE void store_sums(Floats sums, const MatmulTask& task, size_t token, size_t row) {
  if (row >= task.end_row) return;
  const Floats results = sums * splat(task.weights->global_factor());
  float* out = task.out.row(token) + row;
  if (row + kLanes <= task.end_row) {
    hn::StoreU(results, kF32, out);  // a masked store is slow on some processors
  } else {
    hn::StoreN(results, kF32, out, task.end_row - row);
  }
}

template <typename Unpacker>
HWY_FLATTEN void multiply_one_token(const MatmulTask& task) {
  using Reader = PanelReader<Unpacker>;
  using G = Unpacker::Unpacked;
  const Matrix& matrix = *task.weights;
  for (size_t row = task.first_row; row < task.end_row; row += kLanes) {
    Reader reader(matrix, row);
    Lookahead<Unpacker> lookahead(matrix, row + kLanes);
    std::array<Floats, 1> sums = {hn::Zero(kF32)};
    for (size_t step = 0; step < matrix.format.cols; step += Reader::kStep) {
      size_t column = 0;  // within the step, so that the compiler knows it
      const uint8_t* inputs = task.inputs + step / kInputBlock * sizeof(typename G::Dot::Block);
      if constexpr (Reader::kStep < kInputBlock) column = step % kInputBlock;
      reader.unpack(step, [&](const G& group) HWY_ATTR {
        lookahead.template fetch<kLanes * Reader::kStepBytes * G::kWidth / Reader::kStep>();
        accumulate<1, 1>(&group, inputs, 0, column, &sums);
        column += G::kWidth;
      });
    }
    store_sums(sums[0], task, 0, row);
  }
}

// Two panels, some hundreds of columns of which are unpacked at a time for all the tokens.
template <typename Unpacker>
class Tile {
 public:
  static constexpr size_t kPanels = 2;
  static constexpr size_t kRows = kPanels * kLanes;

  Tile(const MatmulTask& task, size_t row)
      : task_(task), row_(row), lookahead_(*task.weights, row + kRows) {}

  void multiply() {
    const size_t tokens = task_.out.count;
    const size_t cols = task_.weights->format.cols;
    std::array readers = {Reader(*task_.weights, row_), Reader(*task_.weights, row_ + kLanes)};
    std::fill_n(sums_.begin(), tokens, std::array{hn::Zero(kF32), hn::Zero(kF32)});
    for (size_t first = 0; first < cols; first += kColumns) {
      const size_t width = round_up(std::min(kColumns, cols - first), Reader::kStep);
      for (size_t p = 0; p < kPanels; ++p) unpack(readers[p], p, first, width);
      apply<kTokensAtOnce>(0, first, width);
    }
    for (size_t t = 0; t < tokens; ++t) {
      for (size_t p = 0; p < kPanels; ++p) store_sums(sums_[t][p], task_, t, row_ + p * kLanes);
    }
  }

 private:
  using Reader = PanelReader<Unpacker>;
  using G = Unpacker::Unpacked;

  static constexpr size_t kTokensAtOnce = 4;
  static constexpr size_t kCacheBytes = 20 << 10;
  static constexpr size_t kColumns =
      std::max(Reader::kStep, std::bit_floor(kCacheBytes / (kPanels * sizeof(G)) * G::kWidth));
  // The next tile is fetched in this many parts: one while unpacking, and one in each of the first
  // passes, so that memory is busy while they compute. Few tokens make too few passes for that, so
  // the unpacking takes a second part, and so does a pass that is the only one.
  static constexpr size_t kFetches = 4;
  static constexpr size_t kFetchBytes =
      kLanes * Reader::kStepBytes * G::kWidth / Reader::kStep / kFetches;

  HWY_NOINLINE HWY_FLATTEN void unpack(Reader& reader, size_t panel, size_t first, size_t width) {
    const bool few_passes = task_.out.count <= (kFetches - 2) * kTokensAtOnce;
    auto* next = groups_.data();
    for (size_t column = first; column < first + width; column += Reader::kStep) {
      reader.unpack(column, [&](const G& group) HWY_ATTR {
        lookahead_.template fetch<kFetchBytes>();
        if (few_passes) lookahead_.template fetch<kFetchBytes>();
        (*next++)[panel] = group;
      });
    }
  }

  // Vector by vector, which lets the compiler keep one side in registers.
  template <size_t kTokens>
  static HWY_INLINE void copy_sums(const std::array<Floats, kPanels>* from,
                                   std::array<Floats, kPanels>* to) {
    HWY_UNROLL(16)
    for (size_t i = 0; i < kTokens * kPanels; ++i) {
      to[i / kPanels][i % kPanels] = from[i / kPanels][i % kPanels];
    }
  }

  // Takes tokens kTokens at a time, and leaves the last few to smaller versions of itself.
  template <size_t kTokens>
  HWY_NOINLINE HWY_FLATTEN void apply(size_t token, size_t first, size_t width) {
    const size_t stride = task_.input_stride;
    const bool only_pass = task_.out.count <= kTokensAtOnce;
    for (; token + kTokens <= task_.out.count; token += kTokens) {
      const uint8_t* inputs = task_.inputs + token * stride;
      const bool fetching = token < (kFetches - 1) * kTokensAtOnce;
      Registers<float, kTokens, kPanels> sums;
      copy_sums<kTokens>(&sums_[token], sums.data());
      for (size_t i = 0; i < width / G::kWidth; ++i) {
        if (fetching) lookahead_.template fetch<kPanels * kFetchBytes>();
        if (only_pass) lookahead_.template fetch<kPanels * kFetchBytes>();
        accumulate<kTokens, kPanels>(groups_[i].data(), inputs, stride, first + i * G::kWidth,
                                     sums.data());
      }
      copy_sums<kTokens>(sums.data(), &sums_[token]);
    }
    if constexpr (kTokens > 1) apply<kTokens - 1>(token, first, width);
  }

  const MatmulTask& task_;
  size_t row_;
  Lookahead<Unpacker> lookahead_;
  std::array<std::array<G, kPanels>, kColumns / G::kWidth> groups_;
  std::array<std::array<Floats, kPanels>, kMaxTaskTokens> sums_;
};

template <typename Unpacker>
void multiply(const MatmulTask& task) {
  static_assert(kTaskRowUnit % Tile<Unpacker>::kRows == 0 && kInputPadding % Unpacker::kStep == 0);
  if (task.out.count == 1) {
    multiply_one_token<Unpacker>(task);
    return;
  }
  for (size_t row = task.first_row; row < task.end_row; row += Tile<Unpacker>::kRows) {
    Tile<Unpacker>(task, row).multiply();
  }
}

template <typename Unpacker>
MatmulKernel make_kernel() {
  return {Unpacker::Unpacked::Dot::kForm, multiply<Unpacker>};
}

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
