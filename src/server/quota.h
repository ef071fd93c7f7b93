#pragma once

#include <cstddef>
#include <mutex>

namespace spillway::server {

// An amount that threads share, without ever waiting for it.
class Quota {
 public:
  // One holder's part, which starts at nothing and is returned on destruction.
  class Share {
   public:
    explicit Share(Quota& quota) : quota_(quota) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { resize(0); }

    // False, with no change, if the others leave too little.
    bool resize(size_t size) {
      const std::scoped_lock lock(quota_.mutex_);
      if (size > quota_.free_ + size_) return false;
      quota_.free_ = quota_.free_ + size_ - size;
      size_ = size;
      return true;
    }

   private:
    Quota& quota_;
    size_t size_ = 0;
  };

  explicit Quota(size_t size) : free_(size) {}

 private:
  std::mutex mutex_;
  size_t free_;
};

}  // namespace spillway::server
