#include "experts/usage_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/environment.h"
#include "base/saved_json.h"
#include "checkpoint/model_key.h"

namespace spillway {
namespace {

constexpr int kVersion = 1;
constexpr float kRateUnit = 1e-6F;

}  // namespace

std::filesystem::path usage_file_of(const Checkpoint& checkpoint) {
  return saved_data_folder() / "usage" / fmt::format("{:016x}.json", dated_key(checkpoint));
}

Usage read_usage(const std::filesystem::path& path, const ExpertCatalog& catalog) {
  Usage usage(catalog.layers(), catalog.experts_per_layer());
  SavedJson(path, kVersion).read([&](const Json& saved) {
    const auto layers = saved.value("layers", Json::array_t());
    for (size_t layer = 0; layer < std::min(layers.size(), usage.layers()); ++layer) {
      std::vector<float> rates;
      for (const Json& rate : layers[layer].at("rates")) {
        rates.push_back(kRateUnit * static_cast<float>(saved_count(rate, INT32_MAX)));
      }
      rates.resize(usage.experts_per_layer());
      usage.record(layer, rates, saved_count(layers[layer].at("steps"), INT32_MAX));
    }
  });
  return usage;
}

void write_usage(const std::filesystem::path& path, const Usage& usage) {
  const SavedJson file(path, kVersion);
  Json content = file.read();
  for (size_t layer = 0; layer < usage.layers(); ++layer) {
    Json rates = Json::array();
    for (const float rate : usage.rates(layer)) rates.push_back(std::lround(rate / kRateUnit));
    content["layers"][layer] = {{"steps", usage.steps(layer)}, {"rates", std::move(rates)}};
  }
  file.write(content);
}

}  // namespace spillway
