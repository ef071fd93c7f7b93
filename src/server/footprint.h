#pragma once

#include <cstddef>

#include "chat/preparer.h"
#include "chat/request.h"

// The memory that a request takes, and the limits that bound it. Each throws BadRequest past those.
namespace spillway::server {

// While it is rendered and tokenized.
size_t preparing_bytes(const Request& request, size_t context);

// While it waits and runs. Shortens the reply to what may be scored.
size_t fit_in_memory(Task& task, size_t context, bool is_streamed);

}  // namespace spillway::server
