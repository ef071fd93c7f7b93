#include "engine/prefix_cache/state_store.h"

#include <spdlog/spdlog.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <unordered_set>
#include <utility>

#include "base/folder.h"
#include "base/new_file.h"
#include "engine/prefix_cache/prefix_tree.h"

namespace spillway {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPage = ".page";
constexpr std::string_view kSnapshot = ".snapshot";
// There is only ever one, so that damage does not pile up.
constexpr std::string_view kSetAside = "last.damaged";

uint64_t hash(std::span<const Token> tokens, uint64_t seed) {
  return XXH3_64bits_withSeed(tokens.data(), tokens.size_bytes(), seed);
}

std::span<const Token> tokens_of_page(std::span<const Token> tokens, size_t page) {
  return tokens.subspan(page * kPageTokens, kPageTokens);
}

std::vector<uint64_t> page_ids(uint64_t key, std::span<const Token> tokens) {
  std::vector<uint64_t> ids(tokens.size() / kPageTokens);
  for (size_t i = 0; i < ids.size(); ++i) {
    ids[i] = hash(tokens_of_page(tokens, i), i == 0 ? key : ids[i - 1]);
  }
  return ids;
}

std::string file_name(uint64_t id, std::string_view extension) {
  return fmt::format("{:016x}{}", id, extension);
}

// What a snapshot's own file holds.
std::vector<Sequence::Piece> loose_pieces(const Sequence& state, size_t length) {
  std::vector<Sequence::Piece> pieces = state.recurrent_pieces();
  if (length % kPageTokens > 0) {
    std::ranges::copy(state.page_pieces(length / kPageTokens), std::back_inserter(pieces));
  }
  return pieces;
}

uint64_t id_in_name(const fs::path& path) {
  const std::string name = path.stem().string();
  uint64_t id = 0;
  std::from_chars(name.data(), name.data() + name.size(), id, 16);
  return id;
}

// None if the file cannot be read.
std::vector<Token> tokens_in(const fs::path& snapshot) {
  try {
    return read_state_label(snapshot).tokens;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

void StateStore::erase(const fs::path& folder, FunctionRef<bool(std::span<const Token>)> unwanted) {
  const uint64_t key = id_in_name(folder);
  PrefixTree wanted;
  std::unordered_set<Id> wanted_pages;
  std::vector<fs::path> candidates;
  for (const fs::path& path : entries_of(folder)) {
    if (path.extension() != kSnapshot) continue;
    if (const std::vector<Token> tokens = tokens_in(path); unwanted(tokens)) {
      candidates.push_back(path);
    } else {
      wanted.insert(tokens);
      for (const Id page : page_ids(key, tokens)) wanted_pages.insert(page);
    }
  }
  for (const fs::path& path : candidates) {
    const std::vector<Token> tokens = tokens_in(path);
    if (wanted.match(tokens).length == tokens.size()) continue;
    remove_path(path);
    for (const Id page : page_ids(key, tokens)) {
      if (!wanted_pages.contains(page)) remove_path(folder / file_name(page, kPage));
    }
  }
  if (!candidates.empty()) remove_path(folder / kSetAside);
}

void StateStore::scan(FunctionRef<void(const StateLabel&, Hours age)> found) {
  std::error_code gone;  // another process may be removing files
  for (const fs::directory_entry& file : fs::directory_iterator(folder_.path(), gone)) {
    const fs::path& path = file.path();
    const uint64_t size = file.file_size(gone);
    if (gone) continue;
    const Id id = id_in_name(path);
    if (path.extension() == NewFile::kPartialExtension && writable()) fs::remove(path, gone);
    if (path.extension() == kPage) {
      set_size(pages_[id], size);
      unused_pages_.push_back(id);
    }
    if (path.extension() != kSnapshot) continue;

    StateLabel label;
    set_size(snapshots_[id], size);
    unused_snapshots_.push_back(id);
    const bool sound = read(snapshots_[id], path, [&] {
      label = read_state_label(path);
      if (label.tokens.empty() || label.id != id || snapshot_id(label.tokens) != id) {
        throw DamagedFile("{}: not of this model", path.string());
      }
    });
    const fs::file_time_type written = file.last_write_time(gone);
    if (!sound || gone) continue;
    adopt(id, label.tokens);
    found(label, fs::file_time_type::clock::now() - written);
  }
}

bool StateStore::has_room_for(std::span<const Token> tokens, const Sequence& state) {
  uint64_t more = state_file_bytes(tokens.size(), loose_pieces(state, tokens.size()));
  for (const Id page : page_ids(folder_.key(), tokens)) {
    if (!has_page(page)) more += state_file_bytes(kPageTokens, state.page_pieces(0));
  }
  return folder_.make_room(bytes_, more);
}

std::optional<StateStore::Id> StateStore::save(std::span<const Token> tokens, const Sequence& state,
                                               uint32_t tag, FunctionRef<bool()> keep_going) {
  const auto write = [&](Entries& entries, std::string_view extension, Id id,
                         std::span<const Token> named, std::span<const Sequence::Piece> pieces) {
    const StateLabel label{id, tag, {named.begin(), named.end()}};
    if (!write_state_file(path_of(id, extension), label, pieces, keep_going)) return false;
    set_size(entries[id], state_file_bytes(named.size(), pieces));
    return true;
  };
  const std::vector<Id> pages = page_ids(folder_.key(), tokens);
  for (size_t i = 0; i < pages.size(); ++i) {
    if (has_page(pages[i])) continue;
    unused_pages_.push_back(pages[i]);  // if the snapshot is never written
    if (!write(pages_, kPage, pages[i], tokens_of_page(tokens, i), state.page_pieces(i))) return {};
  }
  const Id id = snapshot_id(tokens);
  if (!write(snapshots_, kSnapshot, id, tokens, loose_pieces(state, tokens.size()))) return {};
  adopt(id, tokens);
  return id;
}

bool StateStore::load(Id id, std::span<const Token> tokens, size_t length, Sequence& state) {
  Entry& snapshot = snapshots_.at(id);
  const size_t first = state.length() / kPageTokens;
  const size_t end = std::min(ceil_div(length, kPageTokens), snapshot.pages.size());
  for (size_t i = first; i < end; ++i) {
    if (!has_page(snapshot.pages[i])) return false;
  }
  state.reserve(length - state.length());
  state.commit(length - state.length());

  for (size_t i = first; i < end; ++i) {
    const Id page = snapshot.pages[i];
    const fs::path path = path_of(page, kPage);
    if (!read(pages_.at(page), path, [&] {
          read_state_file(path, page, tokens_of_page(tokens, i), state.page_pieces(i));
        })) {
      return false;
    }
  }
  if (state.rewindable() && length <= end * kPageTokens) return true;
  const fs::path path = path_of(id, kSnapshot);
  return read(snapshot, path,
              [&] { read_state_file(path, id, tokens, loose_pieces(state, tokens.size())); });
}

void StateStore::forget(Id id) {
  Entry& snapshot = snapshots_.at(id);
  snapshot.users = 0;
  unused_snapshots_.push_back(id);
  for (const Id page : std::exchange(snapshot.pages, {})) {
    if (--pages_.at(page).users == 0) unused_pages_.push_back(page);
  }
}

bool StateStore::sweep() {
  const uint64_t before = bytes_;
  // Snapshots first, so that none is ever left without its pages.
  remove_unused(snapshots_, unused_snapshots_, kSnapshot);
  remove_unused(pages_, unused_pages_, kPage);
  return bytes_ < before;
}

void StateStore::remove_unused(Entries& entries, std::vector<Id>& ids, std::string_view extension) {
  for (const Id id : std::exchange(ids, {})) {
    const auto entry = entries.find(id);
    if (entry == entries.end() || entry->second.users > 0) continue;
    std::error_code ignored;
    if (entry->second.bytes > 0 && writable()) fs::remove(path_of(id, extension), ignored);
    bytes_ -= entry->second.bytes;
    entries.erase(entry);
  }
}

StateStore::Id StateStore::snapshot_id(std::span<const Token> tokens) const {
  return hash(tokens, ~folder_.key());
}

fs::path StateStore::path_of(Id id, std::string_view extension) const {
  return folder_.path() / file_name(id, extension);
}

bool StateStore::has_page(Id id) const {
  const auto page = pages_.find(id);
  return page != pages_.end() && page->second.bytes > 0;
}

void StateStore::adopt(Id id, std::span<const Token> tokens) {
  Entry& snapshot = snapshots_.at(id);
  snapshot.users = 1;
  snapshot.pages = page_ids(folder_.key(), tokens);
  for (const Id page : snapshot.pages) ++pages_[page].users;
}

void StateStore::set_size(Entry& entry, uint64_t bytes) {
  bytes_ = bytes_ - entry.bytes + bytes;
  entry.bytes = bytes;
}

// A file that cannot be read is no longer counted on, and only a damaged one is touched.
bool StateStore::read(Entry& entry, const fs::path& path, FunctionRef<void()> read_it) {
  std::error_code ignored;
  try {
    read_it();
    return true;
  } catch (const DamagedFile& error) {
    if (writable()) fs::rename(path, folder_.path() / kSetAside, ignored);
    spdlog::warn("{}, so it was set aside and its tokens will be computed again", error.what());
  } catch (const LaterVersion& error) {
    if (!std::exchange(of_later_version_, true)) {
      spdlog::warn("{}, so nothing is saved beside it", error.what());
    }
  } catch (const Error& error) {
    if (fs::exists(path, ignored)) spdlog::warn("{}", error.what());
  }
  set_size(entry, 0);
  return false;
}

}  // namespace spillway
