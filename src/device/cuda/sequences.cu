#include "device/cuda/sequences.cuh"

#include <vector>

namespace spillway::cuda {
namespace {

std::vector<LaunchSequence> number(SequenceBatch sequences, LaunchSequences::Count pages,
                                   LaunchSequences::Count blocks) {
  std::vector<LaunchSequence> numbered;
  numbered.reserve(sequences.size());
  unsigned page = 0;
  unsigned block = 0;
  for (const SequenceRows& sequence : sequences) {
    const unsigned first_row = sequence.first_row - sequences.front().first_row;
    const unsigned end_row = first_row + sequence.count;
    const unsigned position = sequence.position;
    numbered.push_back({first_row, end_row, position, page, block, sequence.state});
    page += pages(sequence);
    block += blocks(sequence);
  }
  return numbered;
}

}  // namespace

RecurrentSequences list_recurrent(CudaDevice& device, SequenceBatch sequences) {
  std::vector<RecurrentSequence> list;
  list.reserve(sequences.size());
  for (const SequenceRows& sequence : sequences) {
    list.push_back({static_cast<unsigned>(sequence.first_row),
                    static_cast<unsigned>(sequence.count), sequence.state});
  }
  return {device, list};
}

LaunchSequences::LaunchSequences(CudaDevice& device, SequenceBatch sequences, Count pages,
                                 Count blocks)
    : list_(device, number(sequences, pages, blocks)), count_(sequences.size()) {}

PageList list_pages(CudaDevice& device, SequenceBatch sequences, LaunchSequences::Count pages) {
  std::vector<uint8_t*> list;
  for (const SequenceRows& sequence : sequences) {
    const auto& [own, offset] = sequence.pages;
    require(pages(sequence) <= own.size(), "a sequence has pages for its rows");
    for (uint8_t* page : own.first(pages(sequence))) list.push_back(page + offset);
  }
  return {device, list};
}

void for_each_launch(SequenceBatch sequences, LaunchSequences::Count pages,
                     LaunchSequences::Count kind, FunctionRef<void(SequenceBatch)> launch) {
  while (!sequences.empty()) {
    size_t count = 1;
    for (size_t all_pages = pages(sequences[0]); count < sequences.size(); ++count) {
      const SequenceRows& next = sequences[count];
      all_pages += pages(next);
      if (next.first_row != sequences[count - 1].end_row() || kind(next) != kind(sequences[0]) ||
          all_pages > kMaxPages) {
        break;
      }
    }
    launch(sequences.first(count));
    sequences = sequences.subspan(count);
  }
}

}  // namespace spillway::cuda
