#include "bench/quality/report.h"

#include <xxhash.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "bench/quality/intervals.h"
#include "chat/plain_text.h"

namespace spillway::quality {
namespace {

Json describe(const Estimate& estimate) {
  return {{"value", estimate.value}, {"low", estimate.low}, {"high", estimate.high}};
}

std::string digest_of(const Eval& eval) {
  uint64_t digest = 0;
  for (const Problem& problem : eval.problems) {
    const std::string text =
        Json{problem.prompt(), problem.choices, problem.right_choice, problem.answer}.dump();
    digest = XXH3_64bits_withSeed(text.data(), text.size(), digest);
  }
  return fmt::format("{:016x}", digest);
}

Json::json_pointer place_of(const Eval& eval) {
  return Json::json_pointer("/benchmarks") / std::string(eval.name);
}

bool was_right(const Json& marked, size_t problem, const Metric& metric) {
  return marked.at("items").at(problem).at(metric.name).get<bool>();
}

bool has_all_of(const Json& report, const Eval& eval) try {
  const Json& marked = report.at(place_of(eval));
  for (const Metric& metric : eval.metrics) {
    for (size_t i = 0; i < eval.problems.size(); ++i) was_right(marked, i, metric);
  }
  return marked.at("digest") == digest_of(eval);
} catch (const Json::exception&) {
  return false;
}

}  // namespace

Json mark(const Eval& eval, std::span<const Attempt> attempts) {
  Json items = Json::array();
  for (size_t i = 0; i < attempts.size(); ++i) {
    Json& item = items.emplace_back(Json{{"id", eval.problems[i].id}});
    for (const auto& [name, is_right] : eval.metrics) {
      item[name] = is_right(eval.problems[i], attempts[i]);
    }
    if (eval.max_tokens > 0) {
      item["text"] = attempts[i].text;
    } else {
      item["log_likelihoods"] = attempts[i].log_likelihoods;
    }
  }
  Json scores;
  for (const Metric& metric : eval.metrics) {
    const auto is_right = [&](const Json& item) { return item[metric.name].get<bool>(); };
    scores[metric.name] = describe(share_of(std::ranges::count_if(items, is_right), items.size()));
  }
  return {{"problems", attempts.size()},
          {"digest", digest_of(eval)},
          {"scores", std::move(scores)},
          {"items", std::move(items)}};
}

Baseline::Baseline(const std::string& path, std::span<const Eval> evals)
    : report_(std::make_shared<Json>(parse_json(read_plain_text(path), path))) {
  for (const Eval& eval : evals) {
    if (has_all_of(*report_, eval)) continue;
    throw Error(
        "{}: has no results for these {} problems; make it with --json and the same files, "
        "--limit and --shots",
        path, eval.name);
  }
}

void Baseline::compare(const Eval& eval, Json& marked) const {
  const Json& before = report_->at(place_of(eval));
  for (const Metric& metric : eval.metrics) {
    size_t gained = 0;
    size_t lost = 0;
    for (size_t i = 0; i < eval.problems.size(); ++i) {
      const bool is_right = was_right(marked, i, metric);
      if (is_right != was_right(before, i, metric)) ++(is_right ? gained : lost);
    }
    Json change = describe(change_of(gained, lost, eval.problems.size()));
    change.update({{"gained", gained}, {"lost", lost}});
    marked["scores"][metric.name]["change"] = std::move(change);
  }
}

}  // namespace spillway::quality
