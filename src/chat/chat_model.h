#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "chat/prompt.h"
#include "chat/template_input.h"
#include "chat/text_config.h"
#include "checkpoint/checkpoint.h"
#include "text/jinja/template.h"
#include "text/tokenizer/tokenizer.h"

namespace spillway {

struct RenderedChat {
  PromptText text;
  size_t history_bytes = 0;  // those before the generation prompt
};

// The text side of a model: all that chatting needs of it but the weights.
class ChatModel {
 public:
  explicit ChatModel(const Checkpoint& checkpoint);

  const std::string& path() const { return path_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const TextConfig& config() const { return config_; }

  // Throws Error unless the model has a chat template that can be parsed.
  void check_template() const { chat_template(false); }

  const ReplyMarkup& markup() const { return markup_; }
  const TemplateCaps& caps() const { return caps_; }

  // Some templates print the date, and a long job's prompts must not change at midnight.
  void freeze_clock(std::time_t time) { frozen_time_ = time; }

  // Control-token text in messages and tools stays text. Throws Error if the template refuses.
  RenderedChat render(const TemplateInput& input) const;

  // A text to continue, with no template. Its writer takes the template's place, so it may spell
  // control tokens. Throws Error past `limit` tokens, as the tokenizer does.
  Prompt raw_prompt(std::string_view text, size_t limit = kNoTokenLimit) const;

 private:
  jinja::Template chat_template(bool with_tools) const;

  std::string path_;
  Tokenizer tokenizer_;
  TextConfig config_;
  ReplyMarkup markup_;
  std::optional<std::time_t> frozen_time_;
  TemplateCaps caps_;
};

// Encodes a text that no template rendered, after the BOS token if the model wants one and the text
// does not begin with it.
std::vector<Token> encode_document(const Tokenizer& tokenizer, std::string_view text,
                                   size_t limit = kNoTokenLimit);

}  // namespace spillway
