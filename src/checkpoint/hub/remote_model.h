#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/hub/hub.h"

namespace spillway {

// One revision of a model that is on the hub and need not be in the cache.
class RemoteModel {
 public:
  RemoteModel() = default;
  RemoteModel(const RemoteModel&) = delete;
  RemoteModel& operator=(const RemoteModel&) = delete;
  virtual ~RemoteModel() = default;

  // The model in a temporary folder. Its config, tokenizer and templates are whole. Its weight
  // files have their true sizes and headers, but holes for weights, and are no longer in the
  // folder, so that nothing else can take it for a model. It has no companion.
  virtual const Checkpoint& skeleton() const = 0;

  // Fills `out` with what belongs at `offset` in one of the skeleton's files. Any thread may call
  // it. Each call is a request, so ask for megabytes. A range cannot be checked against a hash.
  virtual void read(const File& file, uint64_t offset, std::span<std::byte> out) const = 0;

  // An error about the skeleton, with its files called what the hub calls them.
  virtual Error with_hub_names(const Error& error) const = 0;

  // What the hub lists for one of the skeleton's files, and the cache calls its blob.
  virtual const std::string& hash_of(const File& file) const = 0;
  virtual DownloadSize download_size() const = 0;
};

// Fetches the small files and the headers of the current revision. It leaves the cache alone.
std::unique_ptr<RemoteModel> open_remote(std::string_view id, const HubSettings& settings,
                                         const DownloadProgress& progress);

}  // namespace spillway
