#include "support/tiny_model.h"

#include <fmt/format.h>

#include <random>
#include <string>

namespace spillway {

void write_tiny_model(const TempDir& folder, size_t experts) {
  folder.write("config.json", R"({"num_experts": )" + std::to_string(experts) + R"(,
    "model_type": "qwen3_5_moe_text", "num_hidden_layers": 2, "hidden_size": 12,
    "rms_norm_eps": 1e-6, "max_position_embeddings": 2000, "full_attention_interval": 2,
    "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 6, "partial_rotary_factor": 1,
    "linear_num_key_heads": 1, "linear_num_value_heads": 2, "linear_key_head_dim": 5,
    "linear_value_head_dim": 3, "linear_conv_kernel_dim": 4, "tie_word_embeddings": true,
    "num_experts_per_tok": 2, "moe_intermediate_size": 7,
    "shared_expert_intermediate_size": 9})");

  std::mt19937 random(kTinyVocabulary);
  std::normal_distribution<float> normal(0, 0.4F);
  std::string header;
  std::string data;
  std::string prefix = "model.";
  const auto add = [&](const std::string& name, size_t rows, size_t cols) {
    header += fmt::format(R"({}"{}{}":{{"dtype":"F32","shape":[{},{}],"data_offsets":[{},{}]}})",
                          header.empty() ? "{" : ",", prefix, name, rows, cols, data.size(),
                          data.size() + 4 * rows * cols);
    for (size_t i = 0; i < rows * cols; ++i) {
      const float value = normal(random);
      data.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  };
  const auto add_layer = [&](const char* layer) {
    prefix = layer;
    add("input_layernorm.weight", 1, 12);
    add("post_attention_layernorm.weight", 1, 12);
    add("mlp.gate.weight", experts, 12);
    add("mlp.experts.gate_up_proj", experts * 2 * 7, 12);
    add("mlp.experts.down_proj", experts * 12, 7);
    add("mlp.shared_expert.gate_proj.weight", 9, 12);
    add("mlp.shared_expert.up_proj.weight", 9, 12);
    add("mlp.shared_expert.down_proj.weight", 12, 9);
    add("mlp.shared_expert_gate.weight", 1, 12);
  };
  const auto add_attention = [&](const char* module) {
    prefix = module;
    add("q_proj.weight", 24, 12);
    add("k_proj.weight", 6, 12);
    add("v_proj.weight", 6, 12);
    add("o_proj.weight", 12, 12);
    add("q_norm.weight", 1, 6);
    add("k_norm.weight", 1, 6);
  };
  add("embed_tokens.weight", kTinyVocabulary, 12);
  add("norm.weight", 1, 12);
  add_layer("model.layers.0.");
  add_layer("model.layers.1.");
  prefix = "model.layers.0.linear_attn.";
  add("in_proj_qkv.weight", 16, 12);
  add("in_proj_z.weight", 6, 12);
  add("in_proj_a.weight", 2, 12);
  add("in_proj_b.weight", 2, 12);
  add("conv1d.weight", 16, 4);
  add("A_log", 1, 2);
  add("dt_bias", 1, 2);
  add("norm.weight", 1, 3);
  add("out_proj.weight", 12, 6);
  add_attention("model.layers.1.self_attn.");

  add_layer("mtp.layers.0.");
  add_attention("mtp.layers.0.self_attn.");
  prefix = "mtp.";
  add("fc.weight", 12, 24);
  add("pre_fc_norm_embedding.weight", 1, 12);
  add("pre_fc_norm_hidden.weight", 1, 12);
  add("norm.weight", 1, 12);

  header += "}";
  const uint64_t length = header.size();
  folder.write("model.safetensors",
               std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data);
}

}  // namespace spillway
