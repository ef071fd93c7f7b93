#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace spillway::agent {

// Posts `body` as JSON, or gets if it is empty, and passes on the reply's body as it comes. Throws
// Error for a refusal, with the server's words, and after an hour without a byte.
void transfer(const std::string& url, const std::string& api_key, const std::string& body,
              FunctionRef<void(std::string_view)> on_bytes);

}  // namespace spillway::agent
