#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/byte_size.h"
#include "base/error.h"

// Models from the Hugging Face hub, kept in the cache that its own client uses. A hub id is
// `owner/name`, or `owner/name:Q4_K_M` for one quantisation in a repository of GGUF files. A
// file's name may stand for the quantisation.
namespace spillway {

struct HubSettings {
  std::string endpoint = "https://huggingface.co";
  std::string token;
  std::filesystem::path cache;
  bool offline = false;
  // How long a connection may stay silent before it is tried again.
  std::chrono::seconds stall_timeout{30};
  // Before the first retry. It doubles with each further one that brings no new bytes.
  std::chrono::milliseconds retry_pause{500};
  // A larger file is asked for in ranges of this size, since the hub refuses one request for a
  // very large file. Each range counts against its rate limit, so they are not small.
  uint64_t range_bytes = 64 * kMiB;
  size_t connections = 8;

  // Reads HF_ENDPOINT, HF_TOKEN or the token file, HF_HUB_CACHE, HF_HOME, XDG_CACHE_HOME,
  // HF_HUB_OFFLINE and HF_HUB_DOWNLOAD_TIMEOUT.
  static HubSettings from_environment();
};

// Told the stage, such as "Verifying" or "Downloading", and how many bytes of its files are done.
// May be empty. It may throw to stop; what has arrived is kept for the next time.
using DownloadProgress = std::function<void(std::string_view stage, uint64_t done, uint64_t total)>;

// Less than this takes hardly longer to download than to check.
inline constexpr uint64_t kLargeDownload = kGiB;

// Called before a large download, which it stops by throwing. May be empty.
using DownloadCheck = std::function<void()>;

struct DownloadSize {
  uint64_t total = 0;    // of the files that make the model
  uint64_t missing = 0;  // of that, what the cache lacks
  uint64_t free = 0;     // on the cache's disk
};

// The server sends only whole files.
class RangesIgnored : public Error {
 public:
  using Error::Error;
};

// What to open for `model`: itself if it is an existing path, else the snapshot folder or GGUF
// file of a hub id. Nothing if the cache lacks part of that. It uses no network.
std::optional<std::filesystem::path> find_model(std::string_view model,
                                                const HubSettings& settings);

// The same, after downloading what is lacking.
std::filesystem::path resolve_model(std::string_view model, const HubSettings& settings,
                                    const DownloadProgress& progress,
                                    const DownloadCheck& check = {});

// Brings the cache up to the hub's current revision, and returns what resolve_model() would. If
// the hub is out of reach and the cache is complete, warns and returns that. `verify` hashes the
// files that are already cached, and downloads damaged ones again.
std::filesystem::path pull(std::string_view id, const HubSettings& settings, bool verify,
                           const DownloadProgress& progress, const DownloadCheck& check = {});

}  // namespace spillway
