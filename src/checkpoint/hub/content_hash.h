#pragma once

#include <openssl/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "checkpoint/hub/listing.h"

namespace spillway::hub {

// Checks bytes against the hash that the hub gives for a file: SHA-256 in LFS, else git's SHA-1.
class ContentHash {
 public:
  explicit ContentHash(const RepoFile& file);

  void add(std::string_view bytes);
  void add_file(const std::filesystem::path& path, const Progress& progress);
  // Ends the hash.
  bool matches();

 private:
  std::string expected_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

}  // namespace spillway::hub
