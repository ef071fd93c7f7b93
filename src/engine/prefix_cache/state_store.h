#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "engine/prefix_cache/state_file.h"
#include "engine/prefix_cache/state_folder.h"

namespace spillway {

// Snapshots on disk. Each whole page is a file of its own, named by a hash of all the tokens up to
// its end, so a conversation that grows writes only what is new. A snapshot's file has the rest.
// A file appears whole or not at all, pages first, and is checked whenever it is read.
class StateStore {
 public:
  using Id = uint64_t;
  using Hours = std::chrono::duration<double, std::ratio<3600>>;

  explicit StateStore(StateFolder& folder) : folder_(folder) {}

  // Removes from any model's `folder` the snapshots that are `unwanted`, with the pages that no
  // other has. One that leads to a wanted snapshot stays. Throws Error if a file cannot be removed.
  static void erase(const std::filesystem::path& folder,
                    FunctionRef<bool(std::span<const Token>)> unwanted);

  // Finds what earlier runs saved. Called once, before anything else.
  void scan(FunctionRef<void(const StateLabel&, Hours age)> found);

  bool writable() const { return folder_.writable() && !of_later_version_; }
  uint64_t bytes() const { return bytes_; }
  // Whether save() would stay within the cap, and whether the store is now.
  bool has_room_for(std::span<const Token> tokens, const Sequence& state);
  bool is_within_cap() { return folder_.make_room(bytes_, 0); }

  // Nothing if `keep_going` said no. Throws Error if the disk refuses.
  std::optional<Id> save(std::span<const Token> tokens, const Sequence& state, uint32_t tag,
                         FunctionRef<bool()> keep_going);
  // Extends `state`, which has whole pages of the same tokens, to the first `length` of the
  // snapshot's. Returns false if a file is missing or damaged, and then `state` holds anything.
  bool load(Id id, std::span<const Token> tokens, size_t length, Sequence& state);

  // Files stay until sweep(), which is slow, so that pages that a later snapshot wants are there.
  void forget(Id id);
  // Returns whether there was anything to remove.
  bool sweep();

 private:
  struct Entry {
    uint64_t bytes = 0;  // 0 if there is no file
    size_t users = 0;
    std::vector<Id> pages;  // a snapshot's
  };
  using Entries = std::unordered_map<Id, Entry>;

  Id snapshot_id(std::span<const Token> tokens) const;
  std::filesystem::path path_of(Id id, std::string_view extension) const;
  bool has_page(Id id) const;
  void adopt(Id id, std::span<const Token> tokens);
  void remove_unused(Entries& entries, std::vector<Id>& ids, std::string_view extension);
  void set_size(Entry& entry, uint64_t bytes);
  bool read(Entry& entry, const std::filesystem::path& path, FunctionRef<void()> read_it);

  StateFolder& folder_;
  Entries snapshots_;
  Entries pages_;
  std::vector<Id> unused_snapshots_;  // perhaps, since the last sweep
  std::vector<Id> unused_pages_;
  uint64_t bytes_ = 0;
  bool of_later_version_ = false;
};

}  // namespace spillway
