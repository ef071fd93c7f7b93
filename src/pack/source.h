#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "checkpoint/hub/remote_model.h"
#include "pack/output.h"

namespace spillway::pack {

// The model to pack: on this machine's disk, or else on the hub.
class Source {
 public:
  Source(std::string_view model, const HubSettings& settings, const DownloadProgress& progress);

  const Checkpoint& checkpoint() const { return remote_ ? remote_->skeleton() : *local_; }
  uint64_t bytes_to_fetch() const { return remote_ ? remote_->download_size().total : 0; }
  // Differs if the weights do.
  const std::string& identity() const { return identity_; }
  // The config, the tokenizer, the templates and the licence.
  TextFiles text_files() const;
  // On any thread.
  void read(const File& file, uint64_t offset, std::span<std::byte> out) const;
  // With the source's files called what the user knows them as.
  Error restated(const Error& error) const;

 private:
  std::unique_ptr<Checkpoint> local_;
  std::unique_ptr<RemoteModel> remote_;
  std::string identity_;
};

}  // namespace spillway::pack
