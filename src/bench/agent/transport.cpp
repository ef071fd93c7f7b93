#include "bench/agent/transport.h"

#include <curl/curl.h>

#include <exception>
#include <memory>

#include "base/byte_size.h"
#include "base/environment.h"
#include "base/error.h"

namespace spillway::agent {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kSilentSeconds = 3600;
constexpr size_t kMaxReplyBytes = 64 * kMiB;

// Carries a body to its reader, and an exception back past libcurl's C frames.
struct Receiver {
  CURL* curl;
  FunctionRef<void(std::string_view)> on_bytes;
  size_t received = 0;
  std::string refusal;
  std::exception_ptr failure;

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  static size_t receive(char* data, size_t /*one*/, size_t size, void* self) {
    Receiver& receiver = *static_cast<Receiver*>(self);
    try {
      receiver.take({data, size});
      return size;
    } catch (...) {
      receiver.failure = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  void take(std::string_view bytes) {
    received += bytes.size();
    if (received > kMaxReplyBytes) throw Error("a reply is over {}", format_bytes(kMaxReplyBytes));
    if (status() == 200) {
      on_bytes(bytes);
    } else {
      refusal += bytes;
    }
  }
};

}  // namespace

void transfer(const std::string& url, const std::string& api_key, const std::string& body,
              FunctionRef<void(std::string_view)> on_bytes) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  CURL* curl = handle.get();
  require(curl != nullptr, "libcurl starts");
  Receiver receiver{curl, on_bytes};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_PROXY, "");  // it would be timed too
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Receiver::receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  if (!body.empty()) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  if (!api_key.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, api_key.c_str());
  }
  const std::string ca_bundle = variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  if (!ca_bundle.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, ca_bundle.c_str());

  const CURLcode code = curl_easy_perform(curl);
  if (receiver.failure) std::rethrow_exception(receiver.failure);
  if (code != CURLE_OK) throw Error("{}", curl_easy_strerror(code));
  if (receiver.status() != 200) {
    throw Error("status {}: {:.300}", receiver.status(), receiver.refusal);
  }
}

}  // namespace spillway::agent
