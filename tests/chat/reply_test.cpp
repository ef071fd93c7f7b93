#include <gmock/gmock.h>

#include <array>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "chat/reply_parser.h"
#include "support/byte_spelling.h"
#include "support/temp_dir.h"
#include "text/grammar/matcher.h"
#include "text/grammar/schema.h"
#include "text/grammar/token_index.h"

namespace spillway {
namespace {

// In a script, each of these bytes stands for a control token.
constexpr std::string_view kStandIns = "@#^$|%&~*`";
constexpr std::array kControls{"<think>",       "</think>",  "<tool_call>", "</tool_call>",
                               "<|tool_call|>", "<arg_key>", "</arg_key>",  "<arg_value>",
                               "</arg_value>",  "｜DSML｜"};
constexpr std::string_view kGlm = "<tool_call><arg_key><arg_value>";
constexpr std::string_view kDsml = "<｜DSML｜tool_calls>";
constexpr std::string_view kXml = "<tool_call><function=<parameter=";
constexpr std::string_view kGranite = "<|tool_call|>";

// Has a token for every byte, and for every stretch of `text` between stand-ins.
struct Pieces {
  Pieces(std::string_view text, bool with_controls) : tokenizer(load(text, with_controls)) {}

  Tokenizer load(std::string_view text, bool with_controls) {
    std::string vocabulary;
    const auto add = [&](const std::string& piece) {
      const auto [entry, is_new] = ids.emplace(piece, ids.size());
      if (is_new) vocabulary += fmt::format("{}: {},", Json(spell(piece)).dump(), entry->second);
    };
    for (int byte = 0; byte < 256; ++byte) add({static_cast<char>(byte)});
    for (size_t start = 0; start < text.size(); ++start) {
      const size_t end = std::min(text.find_first_of(kStandIns, start), text.size());
      for (size_t size = 1; start + size <= end; ++size) add(std::string(text.substr(start, size)));
    }
    vocabulary.pop_back();
    Json added = Json::array();
    for (size_t i = 0; with_controls && i < kControls.size(); ++i) {
      const auto id = static_cast<Token>(ids.size() + i);
      ids[{kStandIns[i]}] = id;
      added.push_back({{"id", id}, {"content", kControls.at(i)}, {"special", false}});
    }
    const TempDir folder;
    return Tokenizer::from_json_file(
        folder.write("tokenizer.json", fmt::format(R"({{
      "added_tokens": {}, "decoder": {{"type": "ByteLevel"}},
      "pre_tokenizer": {{"type": "ByteLevel", "add_prefix_space": false}},
      "model": {{"type": "BPE", "vocab": {{{}}}, "merges": []}}}})",
                                                   added.dump(), vocabulary)));
  }

  std::map<std::string, Token> ids;
  Tokenizer tokenizer;
};

struct Parse : testing::Test {
  Parse() {
    rules.tools.push_back({"f", "", Json::parse(R"({"$defs": {"n": {"type": "integer"}},
      "properties": {"s": {"type": "string"}, "n": {"$ref": "#/$defs/n"}, "e": {"enum": ["1", 2]},
        "b": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}, "l": {"type": "array"},
        "o": {"type": "string", "nullable": true}}})")});
  }

  // Lists the events, with neighbours of one kind joined.
  std::string events(const Pieces& pieces, std::string_view script,
                     const std::function<bool(size_t)>& cuts_at) const {
    std::string list;
    std::optional<Event::Kind> last;
    const Prompt prompt{.markup = ReplyMarkup::detect(pieces.tokenizer, chat_template)};
    ReplyParser parser(pieces.tokenizer, prompt, rules, stops, [&](const Event& event) {
      EXPECT_EQ(Utf8Stream().push(event.text), event.text);
      constexpr std::array kLabels{"[think]", "[text]", "[call]", ""};
      if (last != event.kind) list += kLabels.at(static_cast<size_t>(event.kind));
      last = event.kind;
      list += event.text;
    });
    for (size_t start = 0, end = 1; end <= script.size(); ++end) {
      const bool by_control =
          script.substr(end - 1, 2).find_first_of(kStandIns) != std::string::npos;
      if (end < script.size() && !by_control && !cuts_at(end)) continue;
      parser.push(pieces.ids.at(std::string(script.substr(start, end - start))));
      start = end;
    }
    if (ended_turn) parser.finish(*ended_turn);
    return list + (parser.stop_string() ? "[stop]" : "");
  }

  // Under every split of a short script. For a long one: byte by byte, and any one or two cuts.
  void check(std::string_view script, const std::string& expected) const {
    const Pieces pieces(script, with_controls);
    ASSERT_EQ(events(pieces, script, [](size_t) { return true; }), expected);
    for (size_t cuts = 0; script.size() <= 14 && cuts < size_t{1} << script.size(); cuts += 2) {
      ASSERT_EQ(events(pieces, script, [&](size_t at) { return (cuts >> at) % 2 == 1; }), expected);
    }
    for (size_t i = 0; i < script.size(); ++i) {
      for (size_t j = i; j < script.size(); ++j) {
        ASSERT_EQ(events(pieces, script, [&](size_t at) { return at == i || at == j; }), expected);
      }
    }
  }

  static std::string call(std::initializer_list<std::array<std::string_view, 2>> parameters) {
    std::string text = "^\n<function=f>\n";
    for (const auto& [name, value] : parameters) {
      text += fmt::format("<parameter={}>\n{}\n</parameter>\n", name, value);
    }
    return text + "</function>\n$";
  }

  ReplyRules rules;
  std::vector<std::string> stops;
  std::string_view chat_template = kXml;
  bool with_controls = true;
  std::optional<bool> ended_turn = true;  // unset to see what has streamed
};

TEST_F(Parse, ShortReplies) {
  check("@\n한\n#\n\n🌊 ", "[think]한[text]🌊 ");
  check("a \n^ <fun 한$", "[text]a \n<tool_call> <fun 한</tool_call>");
}

TEST_F(Parse, TypesValuesByTheSchema) {
  check(call({{"n", "2"}, {"s", "001"}}), R"([call]f{"n": 2, "s": "001"})");
  check(call({{"n", "2.5"}, {"b", "True"}}), R"([call]f{"n": "2.5", "b": true})");
  check(call({{"e", "1"}, {"o", "null"}}), R"([call]f{"e": "1", "o": null})");
  check(call({{"l", "[1, x]"}, {"?", "[2]"}}), R"([call]f{"l": "[1, x]", "?": [2]})");
}

TEST_F(Parse, KeepsAllOfAValueButOneLineBreakOnEachSide) {
  check(call({{"s", "\n \"한\"\n"}, {"o", ""}}), R"([call]f{"s": "\n \"한\"\n", "o": ""})");
  check(call({{"s", "\n</parameter>\n</function>x$#"}}),
        R"([call]f{"s": "\n</parameter>\n</function>x</tool_call></think>"})");
}

TEST_F(Parse, ACallMayLackOneClosingTag) {
  check("^<function=f><parameter=s>\na\n</parameter>\n$b", R"([call]f{"s": "a"}[text]b)");
  check("^<function=f><parameter=n>\n1\n</function>\n$b", R"([call]f{"n": 1}[text]b)");
}

TEST_F(Parse, StreamsAStringBeforeItEnds) {
  ended_turn.reset();
  check("^<function=f><parameter=o>\nnot null, so", R"([call]f{"o": "not null, so)");
  chat_template = "";
  check(R"(^{"name": "f", "arguments": {"s": "a한)", R"([call]f{"s": "a한)");
}

TEST_F(Parse, LayoutIsNotTextAndStopStringsApplyOnlyToText) {
  stops = {"END"};
  check("EN\n\n" + call({}) + "\n" + call({{"s", "END"}}) + "\nD END" + call({}),
        R"([text]EN[call]f{}[call]f{"s": "END"}[text]D [stop])");
}

TEST_F(Parse, CallsInReasoningCountOnlyIfTheyEndTheTurn) {
  const std::string quoted = "<tool_call>\n<function=f>\n</function>\n</tool_call>";
  check("@a^ b\n" + call({}) + "\n" + call({}) + "\n", "[think]a<tool_call> b[call]f{}[call]f{}");
  check("@" + call({}) + " or" + call({}), "[think]" + quoted + " or[call]f{}");
  check("@" + call({}) + "#", "[think]" + quoted);
  check("@" + call({}) + "\n#a", "[think]" + quoted + "[text]a");
  ended_turn = false;
  check("@" + call({}), "[think]" + quoted);
}

TEST_F(Parse, MalformedMarkupIsText) {
  check("^<function=g>$", "[text]<tool_call><function=g></tool_call>");
  check("^<function=f>oops", "[call]f{}[text]oops");
  chat_template = "";
  check(R"(^{"name": "f", "arguments": {"l": ["a", oops)", R"([call]f{"l": ["a"]}[text], oops)");
}

TEST_F(Parse, ACallThatIsCutShortStaysUnfinished) {
  ended_turn = false;
  check("^<function=f><parameter=l>\n[1,", R"([call]f{"l": [1,)");
}

TEST_F(Parse, AMarkerSpelledInPiecesIsTextIfThereIsATokenForIt) {
  const std::string script = R"(<tool_call>{"name": "f"}</tool_call>)";
  chat_template = "";
  EXPECT_EQ(events(Pieces("", true), script, [](size_t) { return true; }), "[text]" + script);
  with_controls = false;
  check("a <tool\n" + script + " <tool", "[text]a <tool[call]f{}[text]<tool");
}

TEST_F(Parse, JsonSyntaxes) {
  chat_template = "";
  check(
      "^\n"
      R"({"name": "f", "arguments": {"s": "}\"$", "n": -1e3}})"
      "\n$",
      R"([call]f{"s": "}\"</tool_call>", "n": -1e3})");
  chat_template = kGranite;
  check(R"(|[{"name": "f", "arguments": {"l": [{}]}}, {"name":"f","arguments":{}}] ok)",
        R"([call]f{"l": [{}]}[call]f{}[text]ok)");
}

TEST_F(Parse, GlmValuesAreTypedByTheSchemaAndKeptWhole) {
  chat_template = kGlm;
  check("^f%n&~2*%s&~001*$", R"([call]f{"n": 2, "s": "001"})");
  check("^f\n%s&\n~\n한$#% *\n$", R"([call]f{"s": "\n한</tool_call></think><arg_key> "})");
  check("^f%s&~</arg_value>*%o&~*$", R"([call]f{"s": "</arg_value>", "o": ""})");
}

TEST_F(Parse, AGlmNameEndsAtATag) {
  chat_template = kGlm;
  rules.tools.push_back({"f2"});
  check("a^f2$^f$b", "[text]a[call]f2{}[call]f{}[text]b");
  check("^f3$ ^ f$", "[text]<tool_call>f3</tool_call> <tool_call> f</tool_call>");
  check("@^f$ or^f2$", "[think]<tool_call>f</tool_call> or[call]f2{}");
  check("^f%n&~1*oops", R"([call]f{"n": 1}[text]oops)");
}

TEST_F(Parse, DsmlValuesAreTypedByTheirTags) {
  chat_template = kDsml;
  const auto block = [](std::string_view key, bool is_string, std::string_view value) {
    return fmt::format(R"(<`tool_calls><`invoke name="f"><`parameter name="{}" string="{}">{})"
                       "</`parameter></`invoke></`tool_calls>",
                       key, is_string, value);
  };
  check(block("n", true, "2"), R"([call]f{"n": "2"})");
  check(block("s", false, "2"), R"([call]f{"s": 2})");
  check(block("s", false, R"("한")"), R"([call]f{"s": "한"})");
  check(block("l", false, "[1,"), R"([call]f{"l": "[1,"})");
  check(block("s", true, "\n</`p <"), R"([call]f{"s": "\n</｜DSML｜p <"})");
}

TEST_F(Parse, ADsmlBlockHoldsSeveralCalls) {
  chat_template = kDsml;
  const std::string one = "<`invoke name=\"f\">\n\n</`invoke>\n";
  check("a <\n\n<`tool_calls>\n" + one + one + "</`tool_calls>b",
        "[text]a <[call]f{}[call]f{}[text]b");
  check("<`tool_calls>" + one + "oops", "[call]f{}[text]oops");
  check("<｜DSML｜tool_calls><`x", "[text]<｜DSML｜tool_calls><｜DSML｜x");
  ended_turn = false;
  check("<`tool_calls>" + one + "</`tool", "[call]f{}");
}

TEST_F(Parse, KeyedStringsStreamBeforeTheyEnd) {
  ended_turn.reset();
  chat_template = kGlm;
  check("^f%s&~a한", R"([call]f{"s": "a한)");
  chat_template = kDsml;
  check(R"(<`tool_calls><`invoke name="f"><`parameter name="n" string="true">12</)",
        R"([call]f{"n": "12)");
}

TEST_F(Parse, FindsNoCallsIfNoneMayBeMade) {
  rules.calls = ReplyRules::Calls::kNone;
  check(call({}), "[text]<tool_call>\n<function=f>\n</function>\n</tool_call>");
}

TEST_F(Parse, ReadsWhatASyntaxWrites) {
  const std::vector<ToolCall> calls{{"", "f", R"({"s": "1", "l": [1]})"}, {"", "f", "{}"}};
  const Pieces pieces("", true);
  for (const std::string_view source : {kXml, kGlm, kDsml, kGranite, std::string_view()}) {
    chat_template = source;
    const PromptText text = detect_call_syntax(pieces.tokenizer, source)->write(calls);
    std::string script;
    for (const Token token : pieces.tokenizer.encode(text)) {
      script += std::ranges::find(pieces.ids, token, [](auto& id) { return id.second; })->first;
    }
    check(script, R"([call]f{"s": "1", "l": [1]}[call]f{})");
  }
}

// Blocks such as (...), of which it counts the readings. A ! makes one malformed.
struct CountedSyntax : CallSyntax {
  struct Reader : CallReader {
    Status read(std::string& input) override {
      const size_t end = input.find_first_of(")!");
      if (end == std::string::npos) return Status::kUnfinished;
      return take_front(input, end + 1).ends_with(')') ? Status::kFinished : Status::kMalformed;
    }
    void finish(std::string& /*input*/, bool /*ended_turn*/) override {}
  };

  std::unique_ptr<CallReader> reader(std::span<const Callable> /*tools*/,
                                     EventSink /*sink*/) const override {
    ++readings;
    return std::make_unique<Reader>();
  }
  std::span<const std::string> openings() const override { return {&opening, 1}; }
  const MarkerSet& markers() const override { return none; }
  std::optional<Token> open_token() const override { return {}; }
  std::string declare(std::span<const Tool> /*tools*/) const override { return {}; }
  PromptText write(std::span<const ToolCall> /*calls*/) const override { return {}; }
  grammar::Term block(grammar::JsonTerms& /*json*/, std::span<const Callable> /*tools*/,
                      bool /*parallel*/) const override {
    return grammar::kNothing;
  }

  std::string opening = "(";
  MarkerSet none;
  mutable int readings = 0;
};

TEST(TrailingCalls, ReadsEachQuotedCallOnce) {
  for (const std::string_view last : {"(a) so", "(a!"}) {
    const CountedSyntax syntax;
    TrailingCalls trailing(syntax, {});
    for (int i = 0; i < 99; ++i) EXPECT_EQ(trailing.push("(a)"), "");
    EXPECT_EQ(trailing.push(last).size(), 297 + last.size());
    EXPECT_EQ(syntax.readings, 100);
  }
}

TEST(TokenIndex, AllowsWhatTryingEachTokenAllows) {
  const Pieces pieces(
      R"({"text": "so long that it is walked anyway 한🌊\n<b>", "few": "abc", "n": [-1.5, 2]})",
      false);
  const grammar::TokenIndex index(pieces.tokenizer);
  grammar::Grammar terms;
  grammar::JsonTerms json(terms);
  const grammar::Term plain = grammar::TokenIndex::plain_character(terms);
  const Json schema = Json::parse(R"({"required": ["few", "text"], "additionalProperties": true,
    "properties": {"text": {"type": "string", "maxLength": 36}, "n": {"type": "array"},
                   "few": {"type": "string", "pattern": "^[^c]{2,5}c$"}}})");
  grammar::Matcher matcher(terms, grammar::compile_schema(json, schema));
  const std::vector<float> logits(pieces.tokenizer.size(), 1);
  std::vector<float> masked;
  for (
      const char byte : std::string_view(
          R"({"text": "up to thirty-six characters: 한\u00e9\n<b>x", "n": [1.5], "few": "a🌊c", "tex": "free"})")) {
    index.allowed(matcher, plain).apply(logits, masked);
    for (const auto& [bytes, token] : pieces.ids) {
      grammar::Term state = matcher.state();
      for (const char next : bytes) state = terms.next(state, next);
      ASSERT_EQ(masked[token] == 1, state != grammar::kNothing) << bytes << " before " << byte;
    }
    matcher.advance({&byte, 1});
  }
  EXPECT_TRUE(matcher.complete());
}

}  // namespace
}  // namespace spillway
