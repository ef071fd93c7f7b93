#include "base/error.h"
#include "checkpoint/hub/hub.h"
#include "checkpoint/hub/model_id.h"

// Takes the place of the hub's client in a build without it.
namespace spillway {

std::filesystem::path resolve_model(std::string_view model, const HubSettings& /*settings*/,
                                    const DownloadProgress& /*progress*/) {
  std::error_code cause;
  if (exists(std::filesystem::status(model, cause))) return model;
  if (!hub::ModelId::parse(model)) throw Error("{}: {}; check the path", model, cause.message());
  throw Error("{}: not a local path, and this build has no hub client; give a folder or a file",
              model);
}

std::filesystem::path pull(std::string_view id, const HubSettings& /*settings*/, bool /*verify*/,
                           const DownloadProgress& /*progress*/) {
  throw Error("{}: this build has no hub client; build with -DSPILLWAY_HUB=ON", id);
}

}  // namespace spillway
