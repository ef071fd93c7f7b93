#include "state/sequence.h"

#include "base/error.h"

namespace spillway {

Sequence::Sequence(StatePool& pool)
    : pool_(&pool), fixed_(pool.allocate(pool.layout().fixed_bytes())) {}

void Sequence::truncate(size_t length) {
  require(length == 0 || (length <= length_ && rewindable()), "fixed state cannot be rewound");
  if (length == 0) pool_->device().zero(fixed_->data(), pool_->layout().fixed_bytes());
  length_ = length;
  pages_.resize(ceil_div(length, kPageTokens));
}

void Sequence::assign(const Sequence& other) {
  pool_->device().copy(other.fixed_->data(), fixed_->data(), pool_->layout().fixed_bytes());
  share_pages(other, other.length_);
}

void Sequence::share_pages(const Sequence& source, size_t length) {
  const auto pages = static_cast<ptrdiff_t>(ceil_div(length, kPageTokens));
  pages_.assign(source.pages_.begin(), source.pages_.begin() + pages);
  length_ = length;
}

void Sequence::reserve(size_t tokens) {
  const size_t page_bytes = pool_->layout().page_bytes();
  const size_t open_page = length_ / kPageTokens;
  if (open_page < pages_.size() && pages_[open_page].use_count() > 1) {
    std::shared_ptr<Buffer> own = pool_->allocate(page_bytes);
    pool_->device().copy(pages_[open_page]->data(), own->data(), page_bytes);
    pages_[open_page] = std::move(own);
  }
  while (pages_.size() * kPageTokens < length_ + tokens) {
    pages_.push_back(pool_->allocate(page_bytes));
  }
  page_table_.clear();
  for (const auto& page : pages_) page_table_.push_back(page->data());
}

}  // namespace spillway
