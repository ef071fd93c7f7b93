#include "chat/local_model.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace spillway {
namespace {

constexpr int kCallsVersion = 1;

std::unique_ptr<RoutingRecorder> open_recorder(const std::optional<std::string>& file,
                                               const Setup& setup) {
  return file ? std::make_unique<RoutingRecorder>(*file, *setup.model) : nullptr;
}

}  // namespace

LocalModel::LocalModel(const ChatModel& text, Setup setup, const Options& options)
    : recorder_(open_recorder(options.routing_file, setup)),
      engine_(options.load(std::move(setup))),
      folder_(options.open_state ? options.open_state(*engine_) : nullptr),
      scheduling_{options.prefix_caching, folder_.get(), recorder_.get()},
      chat_(text, scheduler_.emplace(*engine_, scheduling_), calls_, options.keep_thinking) {}

SavedJson LocalModel::calls_file() const { return {folder_->path() / "calls.json", kCallsVersion}; }

void LocalModel::load_tool_calls() {
  if (folder_) calls_file().read([this](const Json& saved) { calls_.add_saved(saved); });
}

void LocalModel::save_tool_calls() const {
  if (folder_ && folder_->writable()) calls_file().write(calls_.to_json());
}

void LocalModel::restart(FunctionRef<void()> meanwhile) {
  scheduler_.reset();
  meanwhile();
  scheduler_.emplace(*engine_, scheduling_);  // at the address that chat_ refers to
}

}  // namespace spillway
