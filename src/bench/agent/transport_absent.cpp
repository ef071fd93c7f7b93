#include "base/error.h"
#include "bench/agent/transport.h"

// Takes the place of transport.cpp in a build without libcurl.
namespace spillway::agent {

void transfer(const std::string& /*url*/, const std::string& /*api_key*/,
              const std::string& /*body*/, FunctionRef<void(std::string_view)> /*on_bytes*/) {
  throw Error("this build has no libcurl; build with -DSPILLWAY_HUB=ON");
}

}  // namespace spillway::agent
