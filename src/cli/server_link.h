#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "cli/command.h"
#include "server/http/address.h"
#include "server/http/http.h"

namespace spillway::cli {

// --url and --api-key.
struct ServerFlags {
  std::optional<http::Authority> address;
  std::string api_key;

  std::vector<Flag> flags();
};

// The way to a running `spillway serve`. Whatever comes over it is untrusted.
class ServerLink {
 public:
  // Takes from the environment what the flags leave out.
  explicit ServerLink(const ServerFlags& flags);

  std::string url() const { return "http://" + address_.text(); }
  const std::string& host() const { return address_.host; }
  const std::string& api_key() const { return api_key_; }

  // These throw Error if the server refuses, but for health() while the model loads.
  Json health() const;
  Json get(const std::string& path) const;
  Json post(const std::string& path, const Json& body) const;

  // For an answer of the wrong form.
  [[noreturn]] void fail_as_stranger() const;

 private:
  http::Response send(http::Request request, const std::string& body) const;
  Json parse(const http::Response& response) const;
  Json read(const http::Response& response) const;

  http::Authority address_;
  std::string api_key_;
};

}  // namespace spillway::cli
