#include "api/api.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "api/request_limits.h"
#include "support/expect_error.h"

// The wire formats are tested through the server, against the makers' clients.
namespace spillway::api {
namespace {

TEST(EventStream, OpensOnceAtItsFirstEvent) {
  std::string sent;
  EventStream stream([&] { sent += "[open]"; }, [&](std::string_view bytes) { sent += bytes; });
  stream.flush();
  EXPECT_EQ(sent, "");
  stream.send_event({{"type", "ping"}});
  stream.send_data("[DONE]");
  EXPECT_EQ(sent, "[open]event: ping\ndata: {\"type\":\"ping\"}\n\ndata: [DONE]\n\n");

  EventStream unwanted;
  unwanted.send_data("[DONE]");
  EXPECT_FALSE(unwanted.is_open());
}

TEST(RequestLimits, RefuseTooManyMessages) {
  ChatRequest request{.input = Dialogue{std::vector(16'384, Message{.parts = {"hi"}})}};
  EXPECT_EQ(check_size(request).text_bytes, 2 * 16'384);
  std::get<Dialogue>(request.input).messages.back().calls.push_back({"id", "name", "{}"});
  EXPECT_ERROR(check_size(request), "more than 16384 messages and calls");
}

TEST(RequestLimits, ShortenAScoredReplyAndHoldLessOfAStreamedOne) {
  PreparedRequest request{{.tokens = {1, 2}}, {.logprobs = LogprobOptions{.alternatives = 15}}};
  const size_t whole = fit_in_memory(request, 100'000, /*is_streamed=*/false);
  EXPECT_EQ(request.options.max_tokens, 8192);
  EXPECT_LT(fit_in_memory(request, 100'000, /*is_streamed=*/true), whole / 4);
}

}  // namespace
}  // namespace spillway::api
