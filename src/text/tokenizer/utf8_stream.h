#pragma once

#include <string>
#include <string_view>

namespace spillway {

// Turns tokens' bytes into valid UTF-8 as they arrive. Each invalid sequence becomes one U+FFFD,
// as the Unicode standard recommends, wherever the pieces were cut.
class Utf8Stream {
 public:
  // Returns the characters that are now complete, and holds back an unfinished one.
  std::string push(std::string_view bytes);
  // Ends the text: U+FFFD if a character was left unfinished. The stream can then be used again.
  std::string flush();

 private:
  std::string unfinished_;
};

}  // namespace spillway
