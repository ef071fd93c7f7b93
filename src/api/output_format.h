#pragma once

#include <optional>

#include "api/field.h"
#include "chat/chat_request.h"

namespace spillway::api {

// Sets the schema or the text format of `rules`: from `response_format`, from an API's `own` place
// for it, or from any of the fields with which vLLM, llama.cpp and SGLang constrain output. Refuses
// what cannot be obeyed.
void read_output_format(ReplyRules& rules, const Field& body, const std::optional<Field>& own = {});

}  // namespace spillway::api
