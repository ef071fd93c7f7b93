#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "base/function_ref.h"
#include "models/layers/linear.h"

namespace spillway {

// Chooses and weighs each token's experts.
class Router {
 public:
  struct Spec {
    size_t experts = 0;
    RouterRule rule;
    std::string module = "mlp.gate";  // in safetensors, after the layer's name
    // After the module's name. A score's bias steers the choice, and leaves the weight alone.
    std::optional<std::string> bias;
    // If not 0, a table with a row for each of this many tokens makes the choice.
    size_t table_rows = 0;

    static Spec read(const Config& config);
    // For a router that scores each expert on its own.
    static Spec read(const Config& config, RouterRule::Score score);
  };

  Router(BuildContext& build, const Name& layer, const Spec& spec);

  size_t top_k() const { return rule_.top_k; }
  bool has_table() const { return table_.has_value(); }
  // Calls `visit` with each expert that the tokens are already known to need.
  void for_each_known_expert(std::span<const Token> tokens,
                             FunctionRef<void(uint32_t)> visit) const;
  // `meanwhile` is called at most once, as Device::route_meanwhile says.
  std::span<Route> route(
      const ForwardContext& pass, Rows x, FunctionRef<void()> meanwhile = [] {}) const;
  // For a batch of one tile that a GPU routes: the router's part of the layer. The logits of a
  // shared expert's gate, if one is given, come from the same launch.
  ExpertLayer score(const ForwardContext& pass, Rows x, const Linear* shared_gate) const;

 private:
  RouterRule loaded_rule() const;
  // The tile's routes, with their experts if the table names them.
  std::span<Route> preset_routes(const ForwardContext& pass, const Tile& tile) const;

  RouterRule rule_;
  Linear logits_proj_;
  const Vector* bias_ = nullptr;
  std::optional<StoredIntegers> table_;
  Temporary logits_;
  Temporary shared_logits_;
};

}  // namespace spillway
