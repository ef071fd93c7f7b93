#include "batch/ledger.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace spillway::batch {
namespace {

constexpr size_t kMostOut = 4096;
constexpr size_t kMostHeld = Ledger::kMemory / 3;

bool is_result_of(const Json& result, const Item& item) {
  return result.is_object() && std::ranges::all_of(item.head.items(), [&](const auto& member) {
           return result.contains(member.key()) && result[member.key()] == member.value();
         });
}

}  // namespace

Ledger::Ledger(Items& items, ResultFile& file) : items_(items), file_(file) {
  file.recover([this](std::string_view line) { check_off(line); });
}

void Ledger::check_off(std::string_view line) {
  const Json result = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const std::optional<Item> item = items_.next();
  if (!item || !is_result_of(result, *item)) {
    throw Error("{}: line {} is not the result that belongs there; delete it and all after it",
                file_.path().string(), written_ + 1);
  }
  ++written_;
  if (!result.value("error", Json()).is_null()) ++errors_;
}

std::optional<Ledger::Entry> Ledger::next() {
  if (out_.size() >= kMostOut || held_bytes_ >= kMostHeld) return std::nullopt;
  std::optional<Item> item = items_.next();
  if (!item) return std::nullopt;
  const size_t index = written_ + out_.size();
  out_.emplace_back();
  return Entry{std::move(*item),
               [this, index](Result result) { accept(index, std::move(result)); }};
}

void Ledger::accept(size_t index, Result result) {
  held_bytes_ += result.line.size();
  out_[index - written_] = std::move(result);
  while (!out_.empty()) {
    const std::optional<Result>& first = out_.front();
    if (!first) return;
    file_.append(first->line);
    held_bytes_ -= first->line.size();
    ++written_;
    if (first->is_error) ++errors_;
    out_.pop_front();
  }
}

}  // namespace spillway::batch
