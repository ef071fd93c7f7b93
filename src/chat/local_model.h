#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "base/function_ref.h"
#include "base/saved_json.h"
#include "chat/chat_service.h"
#include "engine/scheduling/async_scheduler.h"

namespace spillway {

// A model that is ready to answer: its engine, a running scheduler and the chat layer, wired
// together. `run`, `chat` and `serve` each have one.
class LocalModel {
 public:
  struct Options {
    // Makes the engine, which can take minutes.
    std::function<std::unique_ptr<Engine>(Setup)> load;
    // Opens the folder in which the prefix cache is saved. It may be empty, or give null.
    std::function<std::unique_ptr<StateFolder>(Engine&)> open_state;
    std::optional<std::string> routing_file;  // for a routing trace
    bool prefix_caching = true;
    bool keep_thinking = false;  // for requests that do not say
  };

  // `text` must outlive it.
  LocalModel(const ChatModel& text, Setup setup, const Options& options);

  const ChatService& chat() const { return chat_; }
  SchedulerInterface& scheduler() const { return chat_.scheduler(); }
  const Engine& engine() const { return *engine_; }
  // Null if nothing is saved.
  const StateFolder* state_folder() const { return folder_.get(); }

  // The replies that called tools are kept beside the prefix cache, whose hits depend on them.
  void load_tool_calls();
  void save_tool_calls() const;

  // Stops the scheduler, which saves and then forgets the prefix cache. After `meanwhile`, which
  // may erase some of that, another starts in its place.
  void restart(FunctionRef<void()> meanwhile);

 private:
  SavedJson calls_file() const;

  std::unique_ptr<RoutingRecorder> recorder_;  // first, so that a bad path is found before the load
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<StateFolder> folder_;
  SchedulerOptions scheduling_;
  std::optional<AsyncScheduler> scheduler_;
  CallMemory calls_;
  ChatService chat_;
};

}  // namespace spillway
