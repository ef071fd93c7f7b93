// Usage: tokenizer_probe (json TOKENIZER_JSON | gguf METADATA_JSON) REQUESTS_JSON
//
// A request is a text, a prompt as {"spans": [[text, from_template], ...]}, or {"ids": [...]} to
// decode. Prints one JSON object, with a result for each.

#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/utf8_stream.h"

namespace spillway {
namespace {

std::string decode(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  Utf8Stream stream;
  std::string text;
  for (const Token token : tokens) text += stream.push(tokenizer.bytes(token));
  return text + stream.flush();
}

Json answer(const Tokenizer& tokenizer, const Json& request) {
  if (request.is_string()) {
    const std::vector<Token> tokens = tokenizer.encode(request.get<std::string>());
    return {{"ids", tokens}, {"text", decode(tokenizer, tokens)}};
  }
  if (request.contains("ids")) {
    return {{"text", decode(tokenizer, request.at("ids").get<std::vector<Token>>())}};
  }
  PromptText prompt;
  for (const Json& span : request.at("spans")) {
    const auto kind = span.at(1).get<bool>() ? Origin::Kind::kTemplate : Origin::Kind::kMessage;
    prompt.push_back({span.at(0).get<std::string>(), {kind}});
  }
  const TokenizedText encoded = tokenizer.encode_with_offsets(prompt);
  return {{"ids", encoded.tokens}, {"ends", encoded.ends}};
}

Json probe(const std::string& format, const std::string& path, const std::string& requests) {
  const Tokenizer tokenizer = format == "gguf" ? Tokenizer::from_gguf(read_json(path), path)
                                               : Tokenizer::from_json_file(path);
  Json results = Json::array();
  for (const Json& request : read_json(requests)) results.push_back(answer(tokenizer, request));
  return {{"size", tokenizer.size()},
          {"prefix", std::vector(tokenizer.prefix().begin(), tokenizer.prefix().end())},
          {"results", std::move(results)}};
}

}  // namespace
}  // namespace spillway

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  try {
    std::cout << spillway::probe(argv[1], argv[2], argv[3]) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
