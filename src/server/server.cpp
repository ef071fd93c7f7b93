#include "server/server.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <optional>
#include <ranges>
#include <string_view>
#include <utility>

#include "api/api.h"
#include "api/json_text.h"
#include "server/access.h"
#include "server/console/pages.h"
#include "server/engine_view.h"
#include "server/failure.h"
#include "server/http/address.h"
#include "server/http/http.h"
#include "server/monitor.h"
#include "server/request_handler.h"

namespace spillway::server {
namespace {

constexpr std::string_view kRetrySeconds = "5";
constexpr size_t kMaxBudgetsBytes = 4 * kKiB;

http::Response json_response(const Json& body, int status = 200) {
  http::Response response{.status = status, .body = api::dump(body)};
  if (status == 503) response.headers.emplace_back("Retry-After", kRetrySeconds);
  return response;
}

http::Response error_response(const http::Request& request, const api::Failure& failure) {
  const bool is_anthropic =
      request.path.starts_with("/v1/messages") || !request.header("anthropic-version").empty();
  return json_response(is_anthropic ? api::anthropic_error(failure) : api::openai_error(failure),
                       failure.status);
}

// Programs have JSON at the root, and browsers the console.
std::string_view path_of(const http::Request& request) {
  const bool wants_page = request.header("accept").find("text/html") != std::string_view::npos;
  return request.path == "/" && wants_page ? kConsoleIndex : std::string_view(request.path);
}

// Whether the path is one of an API's, after a base URL that has too little or too much.
bool has_wrong_base(std::string_view path) {
  constexpr auto kEndings =
      std::to_array<std::string_view>({"/chat/completions", "/completions", "/responses",
                                       "/messages", "/messages/count_tokens", "/models"});
  constexpr auto kInBases = std::to_array<std::string_view>(
      {"", "v1", "api", "openai", "anthropic", "chat", "completions", "responses", "messages"});
  const auto* ending =
      std::ranges::find_if(kEndings, [&](auto end) { return path.ends_with(end); });
  if (ending == kEndings.end()) return false;
  path.remove_suffix(ending->size());
  return std::ranges::all_of(std::views::split(path, '/'), [&](const auto& part) {
    return std::ranges::count(kInBases, std::string_view(part.begin(), part.end())) > 0;
  });
}

// A browser asks this before it lets another origin's page send a key or JSON.
http::Response answer_preflight(const http::Request& request) {
  return {.headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                      {"Access-Control-Allow-Headers",
                       std::string(request.header("access-control-request-headers"))},
                      {"Access-Control-Allow-Private-Network", "true"},
                      {"Access-Control-Max-Age", "600"}}};
}

}  // namespace

class Server::Impl final : public http::Handler {
 public:
  explicit Impl(Options options)
      : options_(std::move(options)),
        access_(options_.host, options_.api_key, options_.allowed_origins),
        monitor_(options_.model_name, options_.logging),
        handler_(options_, monitor_),
        listener_(options_.host, options_.port, *this) {}

  std::string url() const {
    return "http://" + http::Authority{options_.host, listener_.port()}.text();
  }

  void report_loading(double progress) { progress_ = progress; }
  void serve(const ChatService& chat) { chat_ = &chat; }

  void handle(http::Exchange& exchange) override {
    const http::Request& request = exchange.request();
    if (access_.is_from_allowed_app(request)) {
      exchange.add_header("Access-Control-Allow-Origin", request.header("origin"));
      exchange.add_header("Access-Control-Expose-Headers", "Retry-After");
      exchange.add_header("Vary", "Origin");
      if (request.method == "OPTIONS") {
        exchange.send(answer_preflight(request));
        return;
      }
    }
    const Route* route = find_route(path_of(request));
    if (const std::optional<http::Refusal> refusal = check(request, route)) {
      http::Response response = explain(request, *refusal);
      if (refusal->status == 405) response.headers.emplace_back("Allow", route->method);
      exchange.send(response);
      return;
    }
    try {
      (this->*route->serve)(exchange);
    } catch (const std::exception& error) {
      const ChatService* loaded = chat_;
      exchange.send(report(request, to_failure(error, loaded ? loaded->model().path() : "")));
    }
  }

  http::Response explain(const http::Request& request, const http::Refusal& refusal) override {
    // A browser hides these two answers from its page, so the log is where their cause is seen.
    const bool is_about_access = refusal.status == 401 || refusal.status == 403;
    return report(request, {refusal.status, refusal.message, {}, !is_about_access});
  }

 private:
  struct Route {
    std::string_view method;
    std::string_view path;  // "*" at its end stands for anything
    std::string_view name;  // in logs and metrics
    void (Impl::*serve)(http::Exchange&);
    bool needs_key = true;

    bool matches(std::string_view asked) const {
      return path.ends_with('*') ? asked.starts_with(path.substr(0, path.size() - 1))
                                 : asked == path;
    }
  };

  static const Route* find_route(std::string_view path) {
    static constexpr auto kRoutes = std::to_array<Route>({
        {"POST", "/v1/chat/completions", api::kChatApi.name, &Impl::answer<api::kChatApi>},
        {"POST", "/v1/completions", api::kCompletionsApi.name, &Impl::answer<api::kCompletionsApi>},
        {"POST", "/v1/responses", api::kResponsesApi.name, &Impl::answer<api::kResponsesApi>},
        {"POST", "/v1/messages", api::kMessagesApi.name, &Impl::answer<api::kMessagesApi>},
        {"POST", "/v1/messages/count_tokens", "count_tokens", &Impl::count_tokens},
        {"GET", "/v1/models", "models", &Impl::send_models},
        {"GET", "/v1/models/*", "models", &Impl::send_model},
        {"GET", "/health", "health", &Impl::send_health, false},
        {"GET", "/console/*", "console", &Impl::send_page, false},
        {"GET", "/status", "status", &Impl::send_status},
        {"GET", "/experts", "experts", &Impl::send_experts},
        {"GET", "/metrics", "metrics", &Impl::send_metrics},
        {"POST", "/budgets", "budgets", &Impl::set_budgets},
        // Claude Code's checks of the connection, and its telemetry, which is thrown away.
        {"GET", "/", "hello", &Impl::acknowledge},
        {"GET", "/api/hello", "hello", &Impl::acknowledge},
        {"POST", "/api/event_logging/batch", "hello", &Impl::acknowledge},
    });
    for (const Route& route : kRoutes) {
      if (route.matches(path)) return &route;
    }
    return nullptr;
  }

  std::optional<http::Refusal> check(const http::Request& request, const Route* route) const {
    if (auto refusal = access_.check_origin(request)) return refusal;
    if (!route || route->needs_key) {
      if (auto refusal = access_.check_key(request)) return refusal;
    }
    if (!route) {
      const std::string_view remedy =
          has_wrong_base(request.path)
              ? "OpenAI's clients need a base URL that ends in /v1, and Anthropic's one that does "
                "not"
              : "the APIs here are chat completions, completions, responses, messages and models";
      return http::Refusal{404, fmt::format("there is no route {}; {}", request.path, remedy)};
    }
    if (route->method == (request.method == "HEAD" ? "GET" : request.method)) return std::nullopt;
    return http::Refusal{405, fmt::format("{} takes only {}", route->path, route->method)};
  }

  http::Response report(const http::Request& request, const api::Failure& failure) {
    const Route* route = find_route(path_of(request));
    monitor_.failed(route ? route->name : "unknown", failure);
    return error_response(request, failure);
  }

  const ChatService& chat() const {
    const ChatService* loaded = chat_;
    if (!loaded) throw Busy("the model is loading: {:.0f}% done", 100 * progress_.load());
    return *loaded;
  }

  Json model() const {
    return api::describe_model(options_.model_name, chat().scheduler().context(), started_);
  }

  template <const api::Api& kApi>
  void answer(http::Exchange& exchange) {
    handler_.answer(kApi, chat(), exchange);
  }

  void count_tokens(http::Exchange& exchange) { handler_.count_tokens(chat(), exchange); }
  void send_models(http::Exchange& exchange) {
    exchange.send(json_response(api::list_models(model())));
  }
  void send_model(http::Exchange& exchange) { exchange.send(json_response(model())); }

  void send_health(http::Exchange& exchange) {
    const ChatService* loaded = chat_;
    if (loaded) loaded->scheduler().check_health();
    Json health{{"status", loaded ? "ok" : "loading"}, {"model", options_.model_name}};
    if (loaded) {
      health["context"] = loaded->scheduler().context();
    } else {
      health["progress"] = progress_.load();
    }
    exchange.send(json_response(health, loaded ? 200 : 503));
  }

  void send_status(http::Exchange& exchange) {
    exchange.send(json_response(monitor_.status(describe_engine(chat()))));
  }

  void send_experts(http::Exchange& exchange) {
    exchange.send({.body = spell_map(*chat().scheduler().status().expert_map)});
  }

  void send_page(http::Exchange& exchange) {
    const http::Request& request = exchange.request();
    const std::optional<http::Response> page = console_page(path_of(request));
    exchange.send(page ? *page : report(request, {404, "the console has no such file"}));
  }

  void send_metrics(http::Exchange& exchange) {
    std::optional<SchedulerStatus> status;
    if (const ChatService* loaded = chat_) status = loaded->scheduler().status();
    exchange.send({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                   .body = monitor_.metrics(status)});
  }

  void set_budgets(http::Exchange& exchange) {
    SchedulerInterface& scheduler = chat().scheduler();
    const http::Body body = exchange.read_body();
    if (!body) return;
    if (body->size() > kMaxBudgetsBytes) {
      throw BadRequest("the body is over {}", format_bytes(kMaxBudgetsBytes));
    }
    Json json = api::parse_body(*body);
    const api::Field root(json);
    const Budgets budgets{.ram = root["ram"].count(), .vram = root["vram"].count()};
    if (!budgets.ram && !budgets.vram) throw BadRequest("give ram or vram, in bytes");
    try {
      scheduler.set_budgets(budgets);
    } catch (const Error& error) {
      throw BadRequest("{}", error.what());
    }
    send_status(exchange);
  }

  void acknowledge(http::Exchange& exchange) {
    if (exchange.read_body()) exchange.send(json_response({{"model", options_.model_name}}));
  }

  Options options_;
  std::time_t started_ = std::time(nullptr);
  Access access_;
  Monitor monitor_;
  RequestHandler handler_;
  std::atomic<double> progress_ = 0;
  std::atomic<const ChatService*> chat_ = nullptr;
  http::Listener listener_;  // last, because its threads use all the others
};

Server::Server(Options options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Server::~Server() = default;

std::string Server::url() const { return impl_->url(); }

void Server::report_loading(uint64_t done, uint64_t total) {
  if (total == 0) return;
  impl_->report_loading(static_cast<double>(std::min(done, total)) / static_cast<double>(total));
}

void Server::serve(const ChatService& chat) { impl_->serve(chat); }

}  // namespace spillway::server
