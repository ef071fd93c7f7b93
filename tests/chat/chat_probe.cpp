// chat_probe MODEL: prints what the model's files say, and the prompt for the request on stdin.

#include <iostream>
#include <nlohmann/json.hpp>

#include "chat/chat_model.h"

int main(int argc, char** argv) try {
  using spillway::Json;
  if (argc != 2) return 2;
  const spillway::Checkpoint checkpoint(argv[1]);
  const spillway::ChatModel model(checkpoint);
  const spillway::SamplingOptions& sampling = model.config().sampling;
  Json result{{"stop_tokens", model.config().stop_tokens},
              {"sampling",
               {{"temperature", sampling.temperature},
                {"top_k", sampling.top_k},
                {"top_p", sampling.top_p},
                {"min_p", sampling.min_p},
                {"repetition_penalty", sampling.repetition_penalty}}}};

  const Json request = Json::parse(std::cin);
  if (request.contains("messages")) {
    spillway::TemplateInput input{request["messages"], request.value("tools", Json())};
    input.switches = request.value("switches", Json::object());
    if (request.contains("think")) input.switches["enable_thinking"] = request["think"];
    const spillway::RenderedChat chat = model.render(input);
    const spillway::TokenizedText prompt = model.tokenizer().encode_with_offsets(chat.text);
    result["tokens"] = prompt.tokens;
    result["stable"] = prompt.tokens_before(chat.history_bytes);
    result["in_reasoning"] = model.markup().ends_in_reasoning(prompt.tokens, model.tokenizer());
  }
  std::cout << result;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
