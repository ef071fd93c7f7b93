#include "batch/ordered_results.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace spillway::batch {
namespace {

constexpr size_t kMostOut = 4096;
constexpr size_t kMostHeld = OrderedResults::kMemory / 3;

bool is_result_of(const Json& result, const Item& item) {
  return result.is_object() && std::ranges::all_of(item.head.items(), [&](const auto& member) {
           return result.contains(member.key()) && result[member.key()] == member.value();
         });
}

}  // namespace

void OrderedResults::recover() {
  file_.recover([this](std::string_view line) { check_off(line); });
}

void OrderedResults::check_off(std::string_view line) {
  const Json result = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const std::optional<Item> item = items_.next();
  if (!item || !is_result_of(result, *item)) {
    throw Error("{}: line {} is not the result that belongs there; delete it and all after it",
                file_.path().string(), written_.lines + 1);
  }
  written_ += Tally::of(result);
}

std::optional<OrderedResults::Entry> OrderedResults::next() {
  if (input_failure_ || out_.size() >= kMostOut || held_bytes_ >= kMostHeld) return std::nullopt;
  std::optional<Item> item;
  try {
    item = items_.next();
  } catch (const Error&) {
    input_failure_ = std::current_exception();
  }
  if (!item) return std::nullopt;
  const size_t index = written_.lines + out_.size();
  out_.emplace_back();
  return Entry{std::move(*item),
               [this, index](Result result) { accept(index, std::move(result)); }};
}

void OrderedResults::check_input() const {
  if (input_failure_) std::rethrow_exception(input_failure_);
}

void OrderedResults::accept(size_t index, Result result) {
  held_bytes_ += result.line.size();
  out_[index - written_.lines] = std::move(result);
  while (!out_.empty()) {
    std::optional<Result>& first = out_.front();
    if (!first) return;
    held_bytes_ -= first->line.size();
    written_ += first->tally;
    file_.append(std::move(first->line));
    out_.pop_front();
  }
}

}  // namespace spillway::batch
