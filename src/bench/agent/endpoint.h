#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "bench/agent/messages.h"

namespace spillway::agent {

struct Answer {
  std::string text;
  std::vector<Call> calls;
  size_t pieces = 0;  // the chunks that brought them

  // In seconds. Headers, pings and empty chunks do not count as tokens.
  double first_token = 0;
  double last_token = 0;
  double longest_silence = 0;

  // As the server reports them, if it does.
  std::optional<size_t> prompt_tokens;
  std::optional<size_t> cached_tokens;
  std::optional<size_t> generated_tokens;
};

// A server with OpenAI's chat completions. Whatever it sends is untrusted.
class Endpoint {
 public:
  // A `url` without a path gets /v1. Without a `model`, it takes the first that the server lists.
  Endpoint(std::string url, std::string api_key, std::optional<std::string> model);

  const std::string& url() const { return url_; }
  const std::string& model() const { return model_; }

  // Greedy, and streamed.
  Answer ask(const Request& request, size_t max_tokens) const;

 private:
  std::string first_model() const;

  std::string url_;
  std::string api_key_;
  std::string model_;
};

}  // namespace spillway::agent
