#include "cli/progress_bar.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/byte_size.h"
#include "cli/terminal.h"

namespace spillway::cli {
namespace {

constexpr double kRedrawSeconds = 0.1;
constexpr double kFirstLogSeconds = 10;
constexpr double kLogSeconds = 60;
constexpr size_t kBarWidth = 16;

std::string_view noun_of(ProgressBar::Unit unit) {
  if (unit == ProgressBar::Unit::kTokens) return " tokens";
  return unit == ProgressBar::Unit::kItems ? " items" : "";
}

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressBar::ProgressBar(std::string label, Unit unit)
    : label_(std::move(label)), unit_(unit), redraws_(takes_escapes(stderr)) {}

void ProgressBar::update(double done, double total) {
  const Sample now{clock_.seconds(), done};
  if ((!redraws_ && unit_ != Unit::kItems) || now.seconds < next_draw_ || total <= 0) return;
  next_draw_ = now.seconds + (redraws_ ? kRedrawSeconds : std::min(2 * now.seconds, kLogSeconds));
  if (!first_drawn_) first_drawn_ = now;

  const std::string figures =
      fmt::format("{} of {}{}{}", amount(done), amount(total), noun_of(unit_), pace(now, total));
  if (redraws_) {
    draw(done / total, figures);
  } else if (now.seconds >= kFirstLogSeconds) {
    report(figures);
  }
}

void ProgressBar::draw(double share, const std::string& figures) {
  const auto filled = static_cast<size_t>(std::clamp(share, 0.0, 1.0) * kBarWidth);
  std::string line =
      fmt::format("{} [{:<{}}] {}", label_, std::string(filled, '#'), kBarWidth, figures);
  line.resize(std::min(line.size(), terminal_columns() - 1));  // a wrapped line cannot be redrawn
  write_raw(stderr, fmt::format("\r{}\033[K\r", line));
  visible_ = true;
}

Progress ProgressBar::callback() {
  return [this](uint64_t done, uint64_t total) {
    update(static_cast<double>(done), static_cast<double>(total));
  };
}

DownloadProgress ProgressBar::download_callback() {
  return [this, show = callback()](std::string_view stage, uint64_t done, uint64_t total) {
    if (stage != label_) {
      label_ = stage;
      first_drawn_.reset();
    }
    show(done, total);
  };
}

void ProgressBar::clear() {
  if (std::exchange(visible_, false)) write_raw(stderr, "\r\033[K");
}

std::string ProgressBar::amount(double value) const {
  const auto whole = static_cast<uint64_t>(value);
  if (unit_ == Unit::kPercent) return fmt::format("{}%", whole);
  return unit_ == Unit::kBytes ? format_bytes(whole) : std::to_string(whole);
}

std::string ProgressBar::pace(Sample now, double total) const {
  const Sample first = first_drawn_.value_or(now);
  if (now.done <= first.done) return "";
  const double rate = (now.done - first.done) / (now.seconds - first.seconds);
  const auto left = static_cast<uint64_t>(std::max(total - now.done, 0.0) / rate);
  if (unit_ == Unit::kItems) {
    return fmt::format(", {:.0f} an hour, {}:{:02}:{:02} left", 3600 * rate, left / 3600,
                       left / 60 % 60, left % 60);
  }
  return fmt::format(", {}/s, {}:{:02} left", amount(rate), left / 60, left % 60);
}

}  // namespace spillway::cli
