// The one matrix kernel. A format supplies an Unpacker:
//   Format                its struct from formats/
//   Unpacked              one of the groups in groups-inl.h
//   kStep                 the columns of one Slice
//   unpack(slice, sink)   calls sink(group) for each group of the slice, from left to right
//
// A few tokens take each group straight from the registers. More share a tile of groups in the L1
// cache. Both add up the same terms in the same order, so a token gets the same bits either way.
#if defined(SPILLWAY_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_MULTIPLY_INL_H
#undef SPILLWAY_MULTIPLY_INL_H
#else
#define SPILLWAY_MULTIPLY_INL_H
#endif

#include <algorithm>
#include <array>

#include "device/cpu/matmul/accumulate-inl.h"
#include "device/cpu/matmul/kernel.h"
#include "device/cpu/matmul/panel_reader-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

// Writes a task's results, in the units of each token's last scale.
class ResultWriter {
 public:
  HWY_INLINE ResultWriter(const MatmulTask& task, InputForm::Type type)
      : inputs_(task.inputs),
        scale_at_(last_scale_at(type, task.weights->format.cols)),
        factor_(task.weights->global_factor()),
        out_(task.out),
        end_row_(task.end_row) {}

  HWY_INLINE void write(Floats sums, size_t token, size_t row) const {
    const Floats scale = hn::BitCast(kF32, splat_word(inputs_[token] + scale_at_)) * splat(factor_);
    if (HWY_LIKELY(row + kLanes <= end_row_)) {
      hn::StoreU(sums * scale, kF32, out_.row(token) + row);
    } else if (row < end_row_) {
      write_part(sums * scale, out_.row(token) + row, end_row_ - row);
    }
  }

 private:
  static HWY_NOINLINE void write_part(Floats results, float* out, size_t count) {
    hn::StoreN(results, kF32, out, count);
  }

  const uint8_t* const* inputs_;
  size_t scale_at_;
  float factor_;
  Rows out_;
  size_t end_row_;
};

// Up to kTokens tokens. The last stands in for any that are missing.
template <typename Unpacker, typename Dot, size_t kTokens>
HWY_NOINLINE HWY_FLATTEN void multiply_few_tokens(const MatmulTask& task) {
  using Reader = PanelReader<Unpacker, Dot>;
  using G = Dot::Group;
  static_assert(Dot::kForm.scale_width <= std::max(Reader::kStep, kInputBlock));
  const Matrix& matrix = *task.weights;
  const ResultWriter results(task, Dot::kForm.type);
  for (size_t row = task.first_row; row < task.end_row; row += kLanes) {
    Reader reader(matrix, row);
    Lookahead lookahead(reader.end());
    Registers<float, kTokens> sums;
    Blocks<typename Dot::Block, kTokens> blocks;
    HWY_UNROLL(8)
    for (size_t t = 0; t < kTokens; ++t) {
      sums[t] = hn::Zero(kF32);
      blocks[t] = reinterpret_cast<const Dot::Block*>(task.inputs[std::min(t, task.out.count - 1)]);
    }
    for (size_t step = 0; step < matrix.format.cols; step += Reader::kStep) {
      // Within the step, so that the compiler knows it.
      size_t column = Reader::kStep < kInputBlock ? step % kInputBlock : 0;
      reader.unpack(step, [&](const G& group) HWY_ATTR {
        lookahead.fetch<Reader::kGroupBytes>();
        accumulate<Dot, 1>(&group, blocks, column, sums);
        column += G::kWidth;
      });
      HWY_UNROLL(8)
      for (auto& block : blocks) block += column / kInputBlock;
    }
    HWY_UNROLL(8)
    for (size_t t = 0; t < kTokens; ++t) {
      if (t < task.out.count) results.write(sums[t], t, row);
    }
  }
}

// Two panels, some hundreds of columns of which are unpacked at a time for all the tokens.
template <typename Unpacker, typename Dot>
class Tile {
 public:
  static constexpr size_t kPanels = 2;
  static constexpr size_t kRows = kPanels * kLanes;

  Tile(const MatmulTask& task, size_t row)
      : task_(task),
        row_(row),
        readers_{Reader(*task.weights, row), Reader(*task.weights, row + kLanes)},
        lookahead_(readers_.back().end()) {}

  void multiply() {
    const size_t cols = task_.weights->format.cols;
    for (size_t first = 0; first < cols; first += kColumns) {
      const size_t width = round_up(std::min(kColumns, cols - first), Reader::kStep);
      for (size_t p = 0; p < kPanels; ++p) unpack(readers_[p], p, first, width);
      apply<kTokensAtOnce>(0, first, width);
    }
  }

 private:
  using Reader = PanelReader<Unpacker, Dot>;
  using G = Dot::Group;

  // As many as the registers allow. Sums that widen take more of them.
  static constexpr size_t kTokensAtOnce =
      (HWY_REGISTERS >= 32 ? 6 : 4) - (std::is_same_v<typename Dot::Partial, int16_t> ? 1 : 0);
  static constexpr size_t kCacheBytes = 20 << 10;
  static constexpr size_t kColumns =
      std::max(Reader::kStep, std::bit_floor(kCacheBytes / (kPanels * sizeof(G)) * G::kWidth));
  // Each of the first passes fetches this part of the next tile, so that memory is busy while they
  // compute. The unpacking fetches the other parts.
  static constexpr size_t kFetches = 4;
  static constexpr size_t kFetchBytes = ceil_div(Reader::kGroupBytes, kFetches);

  HWY_NOINLINE HWY_FLATTEN void unpack(Reader& reader, size_t panel, size_t first, size_t width) {
    const size_t parts =
        kFetches - std::min(ceil_div(task_.out.count, kTokensAtOnce), kFetches - 1);
    auto* next = groups_.data();
    Lookahead lookahead = lookahead_;
    for (size_t column = first; column < first + width; column += Reader::kStep) {
      reader.unpack(column, [&](const G& group) HWY_ATTR {
        for (size_t part = 0; part < parts; ++part) lookahead.fetch<kFetchBytes>();
        (*next++)[panel] = group;
      });
    }
    lookahead_ = lookahead;
  }

  // Takes tokens kTokens at a time, and leaves the last few to smaller versions of itself.
  template <size_t kTokens>
  HWY_NOINLINE HWY_FLATTEN void apply(size_t token, size_t first, size_t width) {
    const ResultWriter results(task_, Dot::kForm.type);
    const bool is_last = first + kColumns >= task_.weights->format.cols;
    for (; token + kTokens <= task_.out.count; token += kTokens) {
      const bool fetching = token < (kFetches - 1) * kTokensAtOnce;
      Blocks<typename Dot::Block, kTokens> blocks;
      Registers<float, kTokens * kPanels> sums;
      HWY_UNROLL(8)
      for (size_t t = 0; t < kTokens; ++t) {
        blocks[t] =
            reinterpret_cast<const Dot::Block*>(task_.inputs[token + t]) + first / kInputBlock;
        HWY_UNROLL(2)
        for (size_t p = 0; p < kPanels; ++p) {
          sums[t * kPanels + p] = first == 0 ? hn::Zero(kF32) : sums_[token + t][p];
          if (is_last) __builtin_prefetch(task_.out.row(token + t) + row_ + p * kLanes);
        }
      }
      for (size_t i = 0; i < width / G::kWidth; ++i) {
        if (fetching) lookahead_.fetch<kPanels * kFetchBytes>();
        accumulate<Dot, kPanels>(groups_[i].data(), blocks, i * G::kWidth, sums);
      }
      HWY_UNROLL(16)
      for (size_t i = 0; i < kTokens * kPanels; ++i) {
        sums_[token + i / kPanels][i % kPanels] = sums[i];
      }
      if (!is_last) continue;
      for (size_t t = token; t < token + kTokens; ++t) {
        HWY_UNROLL(2)
        for (size_t p = 0; p < kPanels; ++p) results.write(sums_[t][p], t, row_ + p * kLanes);
      }
    }
    if constexpr (kTokens > 1) {
      if (token < task_.out.count) apply<kTokens - 1>(token, first, width);
    }
  }

  const MatmulTask& task_;
  size_t row_;
  std::array<Reader, kPanels> readers_;
  Lookahead lookahead_;
  std::array<std::array<G, kPanels>, kColumns / G::kWidth> groups_;
  std::array<std::array<Floats, kPanels>, kMaxTaskTokens> sums_;
};

template <typename Unpacker, typename Dot>
void multiply(const MatmulTask& task) {
  constexpr size_t kRows = Tile<Unpacker, Dot>::kRows;
  static_assert(kTaskRowUnit % kRows == 0 && kInputPadding % Unpacker::kStep == 0);
  if (task.out.count == 1) {
    multiply_few_tokens<Unpacker, Dot, 1>(task);
  } else if (task.out.count == 2) {
    multiply_few_tokens<Unpacker, Dot, 2>(task);
  } else if (task.out.count <= 4) {
    multiply_few_tokens<Unpacker, Dot, 4>(task);
  } else {
    for (size_t row = task.first_row; row < task.end_row; row += kRows) {
      Tile<Unpacker, Dot>(task, row).multiply();
    }
  }
}

template <typename Unpacker>
MatmulKernels make_kernels() {
  using Dots = DotsFor<typename Unpacker::Unpacked>;
  const auto kernel = []<typename Dot>(Dot) {
    return MatmulKernel{Dot::kForm, multiply<Unpacker, Dot>};
  };
  return {kernel(typename Dots::template Fastest<false>()),
          kernel(typename Dots::template Fastest<true>()), kernel(typename Dots::Precise())};
}

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
