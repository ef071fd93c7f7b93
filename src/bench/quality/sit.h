#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "bench/quality/exam.h"
#include "chat/chat_model.h"
#include "engine/bulk/worker.h"
#include "engine/engine.h"

namespace spillway::quality {

// For the engine that will sit them. Throws Error if a problem is longer than `context`.
BulkWork measure_work(std::span<const Exam> exams, const Tokenizer& tokenizer, size_t context);

// An attempt at each problem, as a text to continue: there is no chat template.
std::vector<Attempt> sit(const Exam& exam, const ChatModel& model, Engine& engine,
                         const BulkWorker::OnProgress& on_progress);

}  // namespace spillway::quality
