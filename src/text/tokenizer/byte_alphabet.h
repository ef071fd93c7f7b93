#pragma once

#include <string>
#include <string_view>

namespace spillway {

// Files spell tokens in GPT-2's alphabet, which has one printable character for each byte: "Ġa"
// stands for " a". Appends the bytes of `spelling`, or returns false at a character from outside
// that alphabet.
bool append_spelled_bytes(std::string& bytes, std::string_view spelling);

}  // namespace spillway
