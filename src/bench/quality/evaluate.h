#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "bench/quality/eval.h"
#include "chat/chat_model.h"
#include "engine/engine.h"
#include "engine/offline/offline_worker.h"

namespace spillway::quality {

// For the engine that will sit them. Throws Error if a problem is longer than `context`.
OfflineWork measure_work(std::span<const Eval> evals, const Tokenizer& tokenizer, size_t context);

// An attempt at each problem, as a text to continue: there is no chat template.
std::vector<Attempt> evaluate(const Eval& eval, const ChatModel& model, Engine& engine,
                              const OfflineWorker::OnProgress& on_progress);

}  // namespace spillway::quality
