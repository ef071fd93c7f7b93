#pragma once

#include <string>
#include <string_view>

#include "base/progress.h"
#include "checkpoint/hub/http.h"
#include "checkpoint/hub/repo_cache.h"

namespace spillway::hub {

// Makes the blob of `file` exist, continuing from whatever an earlier run left, or by waiting for
// another process that is downloading it. The blob gets its name only once its hash is right.
// `progress` is called only on this thread.
void download_blob(HttpClient& http, const std::string& url, std::string_view subject,
                   const RepoCache& cache, const RepoFile& file, const Progress& progress);

}  // namespace spillway::hub
