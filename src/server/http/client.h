#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "server/http/address.h"
#include "server/http/http.h"

namespace spillway::http {

// Sends one request straight to `server`, through no proxy, and follows no redirect. Throws Error,
// whose message is only the cause, if no whole response of at most 16 MiB comes within `time`.
Response fetch(const Authority& server, const Request& request, std::string_view body,
               std::chrono::milliseconds time);

}  // namespace spillway::http
