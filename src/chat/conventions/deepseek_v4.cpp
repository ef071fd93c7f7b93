// DeepSeek publishes V4's prompt format as a Python program, so here it is as a template.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "chat/conventions/conventions.h"

namespace spillway {
namespace {

// The words that the models were trained on, from encoding_dsv4.py (copyright DeepSeek, MIT
// licence).
constexpr std::string_view kToolsHeader =
    "## Tools\n\n"
    "You have access to a set of tools to help answer the user's question. You can invoke tools by "
    "writing a \"<｜DSML｜tool_calls>\" block like the following:\n\n"
    "<｜DSML｜tool_calls>\n"
    "<｜DSML｜invoke name=\"$TOOL_NAME\">\n"
    "<｜DSML｜parameter name=\"$PARAMETER_NAME\" "
    "string=\"true|false\">$PARAMETER_VALUE</｜DSML｜parameter>\n"
    "...\n"
    "</｜DSML｜invoke>\n"
    "<｜DSML｜invoke name=\"$TOOL_NAME2\">\n"
    "...\n"
    "</｜DSML｜invoke>\n"
    "</｜DSML｜tool_calls>\n\n"
    "String parameters should be specified as is and set `string=\"true\"`. For all other types "
    "(numbers, booleans, arrays, objects), pass the value in JSON format and set "
    "`string=\"false\"`.\n\n"
    "If thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning "
    "inside <think>...</think> BEFORE any tool calls or final response.\n\n"
    "Otherwise, output directly after </think> with tool calls or final response.\n\n"
    "### Available Tool Schemas\n\n";
constexpr std::string_view kToolsFooter =
    "\n\n"
    "You MUST strictly follow the above defined tool name and parameter schemas to invoke tool "
    "calls.\n";
constexpr std::string_view kSchemaHeader =
    "## Response Format:\n\n"
    "You MUST strictly adhere to the following schema to reply:\n";
constexpr std::string_view kAbsoluteMaximum =
    "Reasoning Effort: Absolute maximum with no shortcuts permitted.\n"
    "You MUST be very thorough in your thinking and comprehensively decompose the problem to "
    "resolve the root cause, rigorously stress-testing your logic against all potential paths, "
    "edge cases, and adversarial scenarios.\n"
    "Explicitly write out your entire deliberation process, documenting every intermediate step, "
    "considered alternative, and rejected hypothesis to ensure absolutely no assumption is left "
    "unchecked.\n\n";
constexpr std::string_view kBeyondMaximum =
    "Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.\n"
    "You MUST reason with the utmost depth and rigor, leaving absolutely nothing to chance: "
    "exhaustively decompose the problem into its most fundamental components, trace every causal "
    "chain to its root, and resolve the underlying cause rather than any surface symptom.\n"
    "Do not stop reasoning until you have independently verified the solution from multiple angles "
    "and are certain that no assumption remains unchecked and no error remains undiscovered.\n\n";

// The developer and latest_reminder roles and a message's own tools and task belong to the format,
// and DeepSeek's test vectors have them, though no request leads to them.
constexpr std::string_view kLayout = R"jinja(
{%- macro offer(tools) -%}
  {{ '\n\n' + words.tools_header }}
  {%- for tool in tools -%}
    {{ '\n' if not loop.first }}{{ tool.function | tojson }}
  {%- endfor -%}
  {{ words.tools_footer }}
{%- endmacro -%}

{%- macro invoke(function) -%}
  {{ '<｜DSML｜invoke name="' + function.name + '">\n' }}
  {%- for name, value in function.arguments.items() -%}
    {{ '\n' if not loop.first }}<｜DSML｜parameter name="{{ name }}" string="
    {%- if value is string %}true">{{ value }}{% else %}false">{{ value | tojson }}{% endif -%}
    </｜DSML｜parameter>
  {%- endfor -%}
  {{ '\n</｜DSML｜invoke>\n' }}
{%- endmacro -%}

{%- set thinks = enable_thinking is not defined or enable_thinking -%}
{%- set chat = namespace(last_user=-1, keeps_all=tools or preserve_thinking) -%}
{%- for message in messages -%}
  {%- if message.role in ['user', 'tool', 'developer'] -%}
    {%- set chat.last_user = loop.index0 -%}
  {%- endif -%}
  {%- set chat.keeps_all = chat.keeps_all or message.tools -%}
{%- endfor -%}

<｜begin▁of▁sentence｜>
{%- if thinks and reasoning_effort is defined %}{{ words.efforts[reasoning_effort] }}{% endif -%}
{%- if messages and messages[0].role == 'system' %}{{ messages[0].content }}{% endif -%}
{%- if tools %}{{ offer(tools) }}{% endif -%}
{%- if response_schema is defined -%}
  {{ '\n\n' + words.schema_header }}{{ response_schema | tojson }}
{%- endif -%}

{%- for message in messages -%}
  {%- set before = {} if loop.first else messages[loop.index0 - 1] -%}
  {%- set is_kept = chat.keeps_all or loop.index0 >= chat.last_user -%}
  {%- if message.role in ['user', 'tool'] -%}
    {{ '\n\n' if before.role in ['user', 'tool'] else '<｜User｜>' }}
    {%- if message.role == 'user' -%}
      {{ message.content }}
    {%- else -%}
      <tool_result>{{ message.content }}</tool_result>
    {%- endif -%}
  {%- elif message.role == 'assistant' -%}
    <｜Assistant｜>
    {%- if thinks and is_kept %}<think>{{ message.reasoning_content }}{% endif -%}
    </think>{{ '<｜action｜>' if before.task == 'action' }}{{ message.content }}
    {%- if message.tool_calls -%}
      {{ '\n\n<｜DSML｜tool_calls>\n' }}
      {%- for call in message.tool_calls %}{{ invoke(call.function) }}{% endfor -%}
      </｜DSML｜tool_calls>
    {%- endif -%}
    <｜end▁of▁sentence｜>
  {%- elif message.role == 'developer' -%}
    {%- if is_kept or not thinks -%}
      <｜User｜>{{ message.content }}{{ offer(message.tools) if message.tools }}
    {%- endif -%}
  {%- elif message.role == 'latest_reminder' -%}
    <｜latest_reminder｜>{{ message.content }}
  {%- elif not loop.first -%}
    {{ raise_exception('a system message has no marker, so it can only come first') }}
  {%- endif -%}
{%- endfor -%}

{%- if add_generation_prompt %}<｜Assistant｜>{{ '<think>' if thinks else '</think>' }}{% endif -%}
)jinja";

// Flash-0731 and Pro-0813 share a prompt format. Only their draft heads tell them from the first
// releases, and a GGUF leaves those out.
bool is_later_release(const Checkpoint& checkpoint) {
  const Json& config = checkpoint.config();
  if (checkpoint.container() != Container::kGguf) return config.contains("dspark_block_size");
  std::string names = checkpoint.path().filename().string();
  for (const auto& [key, value] : config.items()) {
    if (key.starts_with("general.") && value.is_string()) names += " " + value.get<std::string>();
  }
  return names.find("0731") != std::string::npos || names.find("0813") != std::string::npos;
}

}  // namespace

Conventions deepseek_v4_conventions(const Checkpoint& checkpoint) {
  const bool is_later = is_later_release(checkpoint);
  const Json efforts{{"low", ""},
                     {"medium", ""},
                     {"high", is_later ? kAbsoluteMaximum : ""},
                     {"max", is_later ? kBeyondMaximum : kAbsoluteMaximum}};
  const Json words{{"tools_header", kToolsHeader},
                   {"tools_footer", kToolsFooter},
                   {"schema_header", kSchemaHeader},
                   {"efforts", efforts}};
  return {.chat_template = fmt::format("{{% set words = {} %}}{}", words.dump(), kLayout),
          .replaces_gguf_template = true,
          .sampling = SamplingOptions{.temperature = 1, .top_p = 1}};
}

}  // namespace spillway
