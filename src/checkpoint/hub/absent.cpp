#include "base/error.h"
#include "checkpoint/hub/hub.h"
#include "checkpoint/hub/model_id.h"
#include "checkpoint/hub/remote_model.h"

// Takes the place of the hub's client in a build without it.
namespace spillway {
namespace {

[[noreturn]] void fail_absent(std::string_view id) {
  throw Error("{}: this build has no hub client; build with -DSPILLWAY_HUB=ON", id);
}

}  // namespace

std::optional<std::filesystem::path> find_model(std::string_view model,
                                                const HubSettings& settings) {
  return resolve_model(model, settings, {});
}

std::filesystem::path resolve_model(std::string_view model, const HubSettings& /*settings*/,
                                    const DownloadProgress& /*progress*/,
                                    const DownloadCheck& /*check*/) {
  std::error_code cause;
  if (exists(std::filesystem::status(model, cause))) return model;
  if (!hub::ModelId::parse(model)) throw Error("{}: {}; check the path", model, cause.message());
  throw Error("{}: not a local path, and this build has no hub client; give a folder or a file",
              model);
}

std::filesystem::path pull(std::string_view id, const HubSettings& /*settings*/, bool /*verify*/,
                           const DownloadProgress& /*progress*/, const DownloadCheck& /*check*/) {
  fail_absent(id);
}

std::unique_ptr<RemoteModel> open_remote(std::string_view id, const HubSettings& /*settings*/,
                                         const DownloadProgress& /*progress*/) {
  fail_absent(id);
}

}  // namespace spillway
