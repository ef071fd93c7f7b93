#include "experts/io/reader.h"

#include <fcntl.h>
#include <liburing.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>

#include "base/error.h"

namespace spillway {
namespace {

constexpr size_t kRingDepth = 64;
constexpr size_t kThreads = 16;

// Parts of a model can lie on different file systems.
int descriptor_for(const File& file, bool direct) {
  return direct && file.direct_descriptor() >= 0 ? file.direct_descriptor() : file.descriptor();
}

// Returns the error, if any, as ReadQueue::complete takes it.
std::optional<int> read_now(const ReadQueue::Piece& piece, bool direct) {
  const ByteRange& range = piece.extent->range;
  const size_t aligned_size = piece.extent->aligned_size();
  const int file = descriptor_for(*range.file, direct);
  for (size_t done = 0; done < range.size;) {
    // A direct read can resume only at an aligned offset.
    const size_t from = round_down(done, kReadAlignment);
    const ssize_t count = pread(file, piece.destination() + from, aligned_size - from,
                                static_cast<off_t>(range.offset + from));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return errno;
    if (from + count <= done) return 0;
    done = from + count;
  }
  if (file == range.file->descriptor()) {
    posix_fadvise(file, static_cast<off_t>(range.offset), static_cast<off_t>(aligned_size),
                  POSIX_FADV_DONTNEED);
  }
  return std::nullopt;
}

class Ring {
 public:
  Ring() : error_(-io_uring_queue_init(kRingDepth, &ring_, 0)) {
    for (ReadQueue::Piece& piece : pieces_) free_.push_back(&piece);
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() {
    if (error_ == 0) io_uring_queue_exit(&ring_);
  }

  int error() const { return error_; }

  void serve(ReadQueue& queue) {
    while (true) {
      while (!free_.empty()) {
        const auto piece = queue.take(/*block=*/idle());
        if (!piece) break;
        start(*piece);
      }
      if (idle()) return;
      io_uring_submit_and_wait(&ring_, 1);
      reap(queue);
    }
  }

 private:
  bool idle() const { return free_.size() == kRingDepth; }

  void start(const ReadQueue::Piece& piece) {
    ReadQueue::Piece* held = free_.back();
    free_.pop_back();
    *held = piece;
    const ByteRange& range = piece.extent->range;
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    io_uring_prep_read(entry, descriptor_for(*range.file, true), piece.destination(),
                       piece.extent->aligned_size(), range.offset);
    io_uring_sqe_set_data(entry, held);
    // The kernel's threads then fault in new memory, several at a time.
    io_uring_sqe_set_flags(entry, IOSQE_ASYNC);
    // The disk starts on this one while the next is being set up.
    io_uring_submit(&ring_);
  }

  void reap(ReadQueue& queue) {
    io_uring_cqe* entry = nullptr;
    while (io_uring_peek_cqe(&ring_, &entry) == 0) {
      auto* piece = static_cast<ReadQueue::Piece*>(io_uring_cqe_get_data(entry));
      const bool whole = std::cmp_greater_equal(entry->res, piece->extent->range.size);
      io_uring_cqe_seen(&ring_, entry);
      // A plain read either finishes a short one or says what is wrong.
      queue.complete(*piece, whole ? std::nullopt : read_now(*piece, true));
      free_.push_back(piece);
    }
  }

  io_uring ring_{};
  int error_;
  std::array<ReadQueue::Piece, kRingDepth> pieces_;
  std::vector<ReadQueue::Piece*> free_;
};

}  // namespace

std::string_view describe(ReadMethod method) {
  if (method == ReadMethod::kIoUring) return "direct, io_uring";
  return method == ReadMethod::kDirect ? "direct, threads" : "buffered";
}

bool ring_available() { return Ring().error() == 0; }

Reader::Reader(ReadMethod method) {
  if (method == ReadMethod::kIoUring) {
    auto ring = std::make_unique<Ring>();
    if (ring->error() != 0) {
      throw Error("cannot set up io_uring ({}); use --reads buffered",
                  describe_errno(ring->error()));
    }
    threads_.emplace_back([this, ring = std::move(ring)] { ring->serve(queue_); });
    return;
  }
  try {
    for (size_t i = 0; i < kThreads; ++i) {
      threads_.emplace_back([this, direct = method == ReadMethod::kDirect] {
        while (const auto piece = queue_.take(/*block=*/true)) {
          queue_.complete(*piece, read_now(*piece, direct));
        }
      });
    }
  } catch (const std::system_error&) {
    queue_.close();  // or joining the others would never end
    throw;
  }
}

}  // namespace spillway
