#pragma once

#include <exception>
#include <filesystem>

#include "api/api.h"
#include "base/error.h"

namespace spillway::server {

// The request is sound, and may succeed later.
class Busy : public Error {
 public:
  using Error::Error;
};

// What a client is told of an error. A file of the `model` is named without its folders.
api::Failure to_failure(const std::exception& error, const std::filesystem::path& model);

}  // namespace spillway::server
