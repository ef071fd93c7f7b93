#pragma once

#include "base/function_ref.h"
#include "device/cuda/host_list.cuh"
#include "device/sequence_rows.h"

// A batch's sequences as the argument of a kernel, so that one launch takes them all.
namespace spillway::cuda {

inline constexpr size_t kInlineSequences = 16;

// For a recurrent operation, whose grid has a dimension for the sequence. It holds no position, so
// the launch is the same in every decode step, and a graph can replay it.
struct RecurrentSequence {
  unsigned first_row;
  unsigned count;
  float* state;
};

using RecurrentSequences = HostList<RecurrentSequence, kInlineSequences>;
RecurrentSequences list_recurrent(CudaDevice& device, SequenceBatch sequences);

// For an operation whose threads or blocks look up their sequence.
struct LaunchSequence {
  unsigned first_row;
  unsigned end_row;
  unsigned position;
  unsigned first_page;   // in the launch's pages
  unsigned first_block;  // of the grid
  float* state;

  constexpr unsigned position_of(unsigned row) const { return position + (row - first_row); }
};

// Rows count from the first sequence's first.
class LaunchSequences {
 public:
  using Count = FunctionRef<size_t(const SequenceRows&)>;

  // `pages` and `blocks` say how many of each a sequence has.
  LaunchSequences(CudaDevice& device, SequenceBatch sequences, Count pages, Count blocks);

  // The row may lie in a gap after that sequence.
  __device__ LaunchSequence of_row(unsigned row) const {
    return find<&LaunchSequence::first_row>(row);
  }
  __device__ LaunchSequence of_block(unsigned block) const {
    return find<&LaunchSequence::first_block>(block);
  }

 private:
  template <unsigned LaunchSequence::* kFirst>
  __device__ LaunchSequence find(unsigned index) const {
    unsigned low = 0;
    for (unsigned high = count_; high - low > 1;) {
      const unsigned middle = (low + high) / 2;
      if (list_[middle].*kFirst <= index) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return list_[low];
  }

  HostList<LaunchSequence, kInlineSequences> list_;
  unsigned count_;
};

// The pages of all the sequences, one after another, each at its layer's offset.
using PageList = HostList<uint8_t*, 256>;
inline constexpr size_t kMaxPages = CudaDevice::kMaxStagedBytes / sizeof(uint8_t*);
PageList list_pages(CudaDevice& device, SequenceBatch sequences, LaunchSequences::Count pages);

// The rows from the first sequence's first to the last one's last.
inline Rows rows_of(SequenceBatch sequences, Rows rows) {
  return rows.slice(sequences.front().first_row,
                    sequences.back().end_row() - sequences.front().first_row);
}

// Cuts a batch into as few launches as it can. The sequences of one have no gaps between them, are
// of one `kind`, and have at most kMaxPages in all.
void for_each_launch(SequenceBatch sequences, LaunchSequences::Count pages,
                     LaunchSequences::Count kind, FunctionRef<void(SequenceBatch)> launch);

}  // namespace spillway::cuda
