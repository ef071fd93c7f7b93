// synth_probe NAME ENCODING OUT   writes the whole model's headers, with holes for its weights

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "bench/synth/layout.h"
#include "bench/synth/models.h"

namespace spillway::synth {
namespace {

void probe(const std::vector<std::string>& args) {
  const Recipe recipe = find_recipe(args.at(0), args.at(1), {});
  const std::filesystem::path out = args.at(2);
  for (const FileLayout& file : lay_out(recipe)) {
    const std::filesystem::path path = file.name.empty() ? out : out / file.name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << file.header;
    std::filesystem::resize_file(path, file.size());
  }
}

}  // namespace
}  // namespace spillway::synth

int main(int argc, char** argv) {
  try {
    spillway::synth::probe({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
