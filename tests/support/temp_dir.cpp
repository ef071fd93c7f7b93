#include "support/temp_dir.h"

#include <cstdlib>
#include <fstream>
#include <string>

#include "base/error.h"

namespace spillway {

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "spillway-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw Error("cannot create {}", name);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TempDir::write(const std::filesystem::path& name,
                                     std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace spillway
