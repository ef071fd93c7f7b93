#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace spillway {

// `bytes` without a byte order mark and with LF for CRLF, so that it does not matter which editor
// saved them. Throws Error naming `origin` if they are not UTF-8.
std::string plain_text(std::string bytes, std::string_view origin);

// Turns each CRLF into LF.
void drop_carriage_returns(std::string& text);

std::string read_plain_text(const std::filesystem::path& path);

}  // namespace spillway
