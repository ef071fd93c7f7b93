// Renders templates for test_jinja.py. Each line of input is {"source", "variables", "trusted"},
// and each line of output {"spans": [[text, origin], ...]} or {"error"}. An origin is "template",
// "data" or a message's index.

#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "text/jinja/template.h"

namespace spillway {
namespace {

Json describe(Origin origin) {
  if (origin.kind == Origin::Kind::kMessage) return origin.message;
  return origin.kind == Origin::Kind::kData ? "data" : "template";
}

Json answer(const Json& request) {
  try {
    const jinja::Template chat_template(request.at("source").get<std::string>(), "probe");
    Json spans = Json::array();
    for (const TextSpan& span :
         chat_template.render(request.at("variables"), request.at("trusted"))) {
      spans.push_back(Json::array({span.text, describe(span.origin)}));
    }
    return {{"spans", spans}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace spillway

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << spillway::answer(spillway::parse_json(line, "stdin")) << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
