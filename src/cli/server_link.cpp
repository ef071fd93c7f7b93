#include "cli/server_link.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/environment.h"
#include "cli/setters.h"
#include "server/access.h"
#include "server/http/client.h"
#include "server/server.h"

namespace spillway::cli {
namespace {

constexpr auto kReadTime = std::chrono::seconds(30);
// A change of budgets waits for the batch that is under way.
constexpr auto kChangeTime = std::chrono::minutes(30);

http::Authority parse_url(std::string_view url) {
  constexpr std::string_view kScheme = "http://";
  for (const std::string_view ending : {"/", "/v1"}) {
    if (url.ends_with(ending)) url.remove_suffix(ending.size());
  }
  if (url.starts_with(kScheme)) {
    if (auto address = http::Authority::parse(url.substr(kScheme.size()))) return *address;
  }
  throw Error("give a URL of the form http://HOST:PORT");
}

http::Authority default_address() {
  const std::string url = variable({"SPILLWAY_URL"});
  if (url.empty()) return {"127.0.0.1", server::kDefaultPort};
  try {
    return parse_url(url);
  } catch (const Error& error) {
    throw Error("SPILLWAY_URL: {}", error.what());
  }
}

}  // namespace

std::vector<Flag> ServerFlags::flags() {
  return {{"--url", "URL",
           fmt::format("The server (default: SPILLWAY_URL, or http://127.0.0.1:{})",
                       server::kDefaultPort),
           [this](const std::string& url) { address = parse_url(url); }},
          {"--api-key", "KEY", "The server's key (default: SPILLWAY_API_KEY)", set_text(api_key)}};
}

ServerLink::ServerLink(const ServerFlags& flags)
    : address_(flags.address ? *flags.address : default_address()),
      api_key_(flags.api_key.empty() ? variable({"SPILLWAY_API_KEY"}) : flags.api_key) {
  server::check_api_key(api_key_);
}

Json ServerLink::health() const {
  const http::Response response = send({"GET", "/health"}, "");
  const bool loading = response.status == 503 && parse(response).contains("progress");
  return loading ? parse(response) : read(response);
}

Json ServerLink::get(const std::string& path) const { return read(send({"GET", path}, "")); }

Json ServerLink::post(const std::string& path, const Json& body) const {
  return read(send({"POST", path, {{"content-type", "application/json"}}}, body.dump()));
}

void ServerLink::fail_as_stranger() const {
  throw Error("{} does not answer as `spillway serve` does; check --url", url());
}

http::Response ServerLink::send(http::Request request, const std::string& body) const {
  if (!api_key_.empty()) request.headers["authorization"] = "Bearer " + api_key_;
  try {
    return http::fetch(address_, request, body, body.empty() ? kReadTime : kChangeTime);
  } catch (const Error& error) {
    throw Error("no server answers at {} ({}); start `spillway serve MODEL`, or give --url", url(),
                error.what());
  }
}

Json ServerLink::parse(const http::Response& response) const {
  try {
    return parse_json(response.body, url());
  } catch (const Error&) {
    fail_as_stranger();
  }
}

Json ServerLink::read(const http::Response& response) const {
  if (response.status == 401) {
    throw Error("{} needs {} API key; set SPILLWAY_API_KEY or give --api-key", url(),
                api_key_.empty() ? "an" : "another");
  }
  Json answer = parse(response);
  if (response.status == 200) return answer;
  const Json::json_pointer message("/error/message");
  if (!answer.contains(message) || !answer[message].is_string()) fail_as_stranger();
  throw Error("{}: {:.500}", url(), answer[message].get<std::string>());
}

}  // namespace spillway::cli
