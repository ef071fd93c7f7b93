#include <spdlog/spdlog.h>

#include <chrono>
#include <csignal>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "base/environment.h"
#include "chat/local_model.h"
#include "cli/command.h"
#include "cli/decode_flags.h"
#include "cli/interrupts.h"
#include "cli/model_flags.h"
#include "cli/model_names.h"
#include "cli/setters.h"
#include "cli/state_flags.h"
#include "cli/terminal.h"
#include "server/access.h"
#include "server/server.h"

namespace spillway::cli {
namespace {

constexpr size_t kDefaultParallel = 8;
constexpr size_t kMaxQueue = 96;  // leaves connections for /health and /status

struct ServeFlags {
  ModelFlags model{.engine = {.parallel = kDefaultParallel,
                              .resizable = true,
                              .set_aside = server::kRequestMemory}};
  DecodeFlags decode;
  StateFlags state;
  server::Options server;
  bool keep_thinking = false;
  bool log_prompts = false;
};

// A path's folders are nobody's business.
std::string name_of(const std::string& model) {
  namespace fs = std::filesystem;
  if (std::error_code too_long; !fs::exists(model, too_long)) return printable(model);
  const fs::path path = path_as_name(model);
  return path.extension() == ".gguf" ? path.stem() : path.filename();
}

server::Options server_options(const ServeFlags& flags) {
  server::Options options = flags.server;
  if (options.api_key.empty()) options.api_key = variable({"SPILLWAY_API_KEY"});
  if (options.model_name.empty()) options.model_name = name_of(flags.model.model);
  if (flags.state.keep_private && flags.log_prompts) {
    throw UsageError("--log-prompts writes what --private keeps out of the log; drop one");
  }
  if (flags.state.keep_private) options.logging = server::Logging::kPrivate;
  if (flags.log_prompts) options.logging = server::Logging::kPrompts;
  return options;
}

// Takes the server, which must stop before the model goes.
void serve_until_stopped(std::unique_ptr<server::Server> server, const ChatService& chat) {
  const Interrupts interrupts({SIGINT, SIGTERM, SIGHUP});
  server->serve(chat);
  spdlog::info("ready, with a context of {} tokens", chat.scheduler().context());
  while (!interrupts.pending()) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  server.reset();
}

int run(const ServeFlags& flags) {
  flags.decode.check(flags.state.keep_private);
  auto server = std::make_unique<server::Server>(server_options(flags));
  try {
    print(fmt::format("Listening on {}\n", server->url()));
  } catch (const ClosedPipe&) {  // NOLINT(bugprone-empty-catch): this line is part of the log.
  }

  const Checkpoint checkpoint(flags.model.locate(ModelFlags::Needs::kWeightsAndText));
  const ChatModel model(checkpoint);
  LocalModel::Options options = flags.decode.local_model_options();
  options.keep_thinking = flags.keep_thinking;
  options.open_state = [&](Engine& engine) { return flags.state.open(flags.model.model, engine); };
  options.load = [&](Setup setup) {
    // Not sooner, so that a model that cannot run costs one line.
    spdlog::info("the console is at {}/", server->url());
    return load(std::move(setup),
                [&](uint64_t done, uint64_t total) { server->report_loading(done, total); });
  };
  LocalModel local(model, flags.decode.set_up(flags.model, checkpoint, flags.state.keep_private),
                   options);
  local.load_tool_calls();
  serve_until_stopped(std::move(server), local.chat());
  if (local.state_folder() && local.state_folder()->writable()) {
    spdlog::info("saving state; another signal stops at once");
  }
  local.save_tool_calls();
  return kSuccess;
}

}  // namespace

Command serve_command() {
  const auto flags = std::make_shared<ServeFlags>();
  Command command{
      "serve",
      "Serve the OpenAI and Anthropic APIs, and a console for the browser",
      {"spillway serve model.gguf", "spillway serve owner/name:Q4_K_M --ram 16G --port 8000"},
      flags->model.flags(),
      [flags] { return run(*flags); }};
  server::Options& server = flags->server;
  command.add({
      {"--host", "ADDRESS", "Where to listen (default: 127.0.0.1); any but loopback needs a key",
       set_text(server.host)},
      {"--port", "N", fmt::format("0 takes any free one (default: {})", server::kDefaultPort),
       set_count(server.port, 0, UINT16_MAX)},
      {"--api-key", "KEY", "What clients must send; SPILLWAY_API_KEY keeps it out of `ps`",
       set_text(server.api_key)},
      {"--allow-origin", "ORIGIN", "Let this web or desktop app use the APIs; may be repeated",
       [&server](const std::string& text) {
         server.allowed_origins.push_back(server::parse_origin(text));
       },
       Flag::Use::kRepeated},
      {"--name", "TEXT", "The model's name in the APIs",
       [&server](const std::string& name) { server.model_name = printable(name); }},
      {"--parallel", "N", fmt::format("Requests that run at once (default: {})", kDefaultParallel),
       set_count(flags->model.engine.parallel, 1, kMaxParallel)},
      {"--queue", "N", fmt::format("Requests that may run or wait (default: {})", server.queue),
       set_count(server.queue, 1, kMaxQueue)},
      {"--keep-thinking", "", "Keep earlier turns' reasoning in prompts, where the template can",
       set_true(flags->keep_thinking)},
      {"--log-prompts", "", "Let the log and /status quote prompts, to find what defeats the cache",
       set_true(flags->log_prompts)},
  });
  command.add(flags->decode.flags());
  command.add(flags->state.flags());
  return command;
}

}  // namespace spillway::cli
