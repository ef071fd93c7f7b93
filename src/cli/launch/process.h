#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cli/launch/agents.h"

namespace spillway::cli {

// The variables that are set here and hold a cloud model's key, or choose its provider.
std::vector<std::string> cloud_variables();
// NO_PROXY in both its spellings, with `host` added, so that no prompt goes to a proxy.
Variables bypass_proxies(const std::string& host);

// Searches PATH, or throws Error.
std::filesystem::path find_program(const std::string& name);
// Replaces the file in one step. It and its folder are for the owner only.
void write_private_file(const std::filesystem::path& path, std::string_view content);
// Becomes the program, in this environment without cloud_variables() and with `variables`.
[[noreturn]] void become(const std::filesystem::path& program, Arguments command,
                         Variables variables);

// As one word for a POSIX shell.
std::string shell_quoted(std::string_view word);

}  // namespace spillway::cli
