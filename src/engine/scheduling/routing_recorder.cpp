#include "engine/scheduling/routing_recorder.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/file.h"

namespace spillway {
namespace {

// Answers that run together are written apart, in pieces of at most about this many tokens.
constexpr size_t kPieceTokens = 1024;

}  // namespace

RoutingRecorder::RoutingRecorder(std::filesystem::path path, const Model& model)
    : path_(std::move(path)),
      layers_(model.experts().main_layers()),
      top_k_(model.routes_per_token()) {
  if (layers_ == 0) {
    throw Error("{}: the model has no experts, so there is no routing to record", path_.string());
  }
  if (path_.extension() == ".xz") {
    throw Error("{}: a trace is written as plain text; name it otherwise, and compress it later",
                path_.string());
  }
  file_.open(path_);
  if (!file_) throw Error("{}: cannot write: {}", path_.string(), describe_errno(errno));
  const Json header = {{"model", model.family()},
                       {"layers", layers_},
                       {"experts", model.experts().experts_per_layer()},
                       {"top_k", top_k_}};
  append(header.dump() + '\n');
}

void RoutingRecorder::observe(size_t layer, std::span<const Route> routes) {
  step_.resize(routes.size() * layers_);
  for (size_t i = 0; i < routes.size(); ++i) {
    step_[(i / top_k_ * layers_ + layer) * top_k_ + i % top_k_] =
        static_cast<uint16_t>(routes[i].expert);
  }
}

void RoutingRecorder::collect(size_t first_row, size_t rows, std::vector<uint16_t>& routing) {
  const size_t width = layers_ * top_k_;
  const auto ids = std::span(step_).subspan(first_row * width, rows * width);
  routing.insert(routing.end(), ids.begin(), ids.end());
  if (routing.size() >= kPieceTokens * width) write(routing);
}

void RoutingRecorder::write(std::vector<uint16_t>& routing) {
  const size_t width = layers_ * top_k_;
  std::string text;
  for (size_t first = 0; first < routing.size(); first += width) {
    text += fmt::format("{}\n", fmt::join(std::span(routing).subspan(first, width), " "));
  }
  routing.clear();
  if (!text.empty()) append(text + '\n');
}

void RoutingRecorder::append(const std::string& text) {
  if (!file_.is_open()) return;
  const bool fits = bytes_ + text.size() <= kMaxWholeFileBytes;
  if (fits && file_ << text << std::flush) {
    bytes_ += text.size();
    return;
  }
  spdlog::warn("{}: the trace ends here: {}", path_.string(),
               fits ? describe_errno(errno) : "it would pass " + format_bytes(kMaxWholeFileBytes));
  file_.close();
  std::error_code ignored;  // half a line would spoil the rest
  std::filesystem::resize_file(path_, bytes_, ignored);
}

}  // namespace spillway
