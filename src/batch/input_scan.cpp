#include "batch/input_scan.h"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "api/json_text.h"
#include "base/error.h"

namespace spillway::batch {
namespace {

constexpr std::string_view kRemedy =
    "change it back and the same command will go on, or name another output";

uint64_t hash(std::string_view text, uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

// The digest is stored, so it leaves out what depends on how the file was saved or on our wording.
uint64_t extend(uint64_t digest, const Item& item) {
  return hash(api::dump(item.request), hash(item.message, hash(api::dump(item.head), digest)));
}

std::string fingerprint(uint64_t digest, const Item& item) {
  return fmt::format("{:x}", hash(item.problem, hash(item.place, digest)));
}

// The scan read all of the input, so a failure now most likely comes from a change.
auto blaming_a_change(const auto& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw Error("{}. If the input has changed since the job started, {}", error.what(), kRemedy);
  }
}

}  // namespace

InputScan::InputScan(Input scanned) : input(std::move(scanned)), fingerprints(input.scratch) {
  Items reader(input);
  are_requests = reader.are_requests();
  while (const std::optional<Item> item = reader.next()) {
    ++items;
    longest = std::max({longest, item->message.size(), api::dump(item->request).size()});
    if (!item->problem.empty() && unreadable++ == 0) first_problem = item->problem;
    digest = extend(digest, *item);
    fingerprints.append(fingerprint(digest, *item));
  }
}

ScannedItems::ScannedItems(const InputScan& scan)
    : input_(scan.input),
      items_(blaming_a_change([&] { return Items(scan.input); })),
      fingerprints_(scan.fingerprints, 0, scan.fingerprints.end()) {}

std::optional<Item> ScannedItems::next() {
  std::optional<Item> item = blaming_a_change([this] { return items_.next(); });
  std::optional<std::string> found;
  if (item) {
    digest_ = extend(digest_, *item);
    found = fingerprint(digest_, *item);
  }
  if (found != fingerprints_.next()) {
    throw Error("{}: changed while the job ran, at {}; {}", input_.path.string(),
                item ? item->place : "its end", kRemedy);
  }
  return item;
}

}  // namespace spillway::batch
