#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <optional>

#include "api/api.h"
#include "base/error.h"
#include "chat/chat_service.h"
#include "server/http/http.h"
#include "server/monitor.h"
#include "server/quota.h"
#include "server/server.h"

namespace spillway::server {

// Takes a request of any API from its body to its reply. Safe to share between threads. A failure
// is thrown, unless a stream has told the client of it.
class RequestHandler {
 public:
  // Both must outlive it.
  RequestHandler(const Options& options, Monitor& monitor);

  void answer(const api::Api& api, const ChatService& chat, http::Exchange& exchange);
  void count_tokens(const ChatService& chat, http::Exchange& exchange);

 private:
  struct RequestContext;
  class ParseGuard;

  // Frees the body and all that was made of it but the prepared request. False if the client has
  // gone.
  bool prepare(RequestContext& call);
  void generate(RequestContext& call, const PreparedRequest& prepared);

  const Options& options_;
  Monitor& monitor_;
  Quota places_;
  Quota memory_;        // besides the bodies, which the transport counts
  std::mutex parsing_;  // parsing and rendering take several times a body's size
};

}  // namespace spillway::server
