#include "state/sequence.h"

#include <algorithm>

#include "base/error.h"

namespace spillway {

Sequence::Sequence(std::span<StatePool> pools) {
  for (StatePool& pool : pools) parts_.push_back({&pool, pool.allocate_recurrent()});
}

bool Sequence::rewindable() const {
  return std::ranges::all_of(parts_, [](const Part& part) { return part.recurrent_bytes() == 0; });
}

void Sequence::truncate(size_t length) {
  require(length == 0 || (length <= length_ && rewindable()), "fixed state cannot be rewound");
  for (Part& part : parts_) {
    if (length == 0) part.pool->device().zero(part.recurrent.get(), part.recurrent_bytes());
    part.pages.resize(ceil_div(length, kPageTokens));
  }
  length_ = length;
}

void Sequence::assign(const Sequence& other) {
  for (size_t i = 0; i < parts_.size(); ++i) {
    const Part& part = parts_[i];
    part.pool->device().copy(other.parts_[i].recurrent.get(), part.recurrent.get(),
                             part.recurrent_bytes());
  }
  share_pages(other, other.length_);
}

void Sequence::share_pages(const Sequence& source, size_t length) {
  for (size_t i = 0; i < parts_.size(); ++i) {
    const auto pages = std::span(source.parts_[i].pages).first(ceil_div(length, kPageTokens));
    parts_[i].pages.assign(pages.begin(), pages.end());
  }
  length_ = length;
}

void Sequence::reserve(size_t tokens) {
  for (Part& part : parts_) part.reserve(length_, tokens);
}

std::vector<Sequence::Piece> Sequence::recurrent_pieces() const {
  std::vector<Piece> pieces;
  pieces.reserve(parts_.size());
  for (const Part& part : parts_) {
    pieces.push_back({&part.pool->device(), part.recurrent.get(), part.recurrent_bytes()});
  }
  return pieces;
}

std::vector<Sequence::Piece> Sequence::page_pieces(size_t page) const {
  std::vector<Piece> pieces;
  pieces.reserve(parts_.size());
  for (const Part& part : parts_) pieces.push_back(part.piece(part.pages[page]));
  return pieces;
}

std::vector<Sequence::Piece> Sequence::all_pieces() const {
  std::vector<Piece> pieces = recurrent_pieces();
  for (const Part& part : parts_) {
    for (const StatePool::Memory& page : part.pages) pieces.push_back(part.piece(page));
  }
  return pieces;
}

void Sequence::Part::reserve(size_t length, size_t tokens) {
  const size_t open_page = length / kPageTokens;
  if (open_page < pages.size() && pages[open_page].use_count() > 1) {
    StatePool::Memory own = pool->allocate_page();
    pool->device().copy(pages[open_page].get(), own.get(), pool->layout().page_bytes());
    pages[open_page] = std::move(own);
  }
  while (pages.size() * kPageTokens < length + tokens) pages.push_back(pool->allocate_page());
  page_table.clear();
  for (const StatePool::Memory& page : pages) page_table.push_back(page.get());
}

}  // namespace spillway
