#include "chat/constraint.h"

#include <algorithm>
#include <limits>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "chat/calls/trailing_calls.h"
#include "chat/reply_grammar.h"
#include "text/grammar/matcher.h"
#include "text/grammar/token_index.h"
#include "text/tokenizer/utf8_stream.h"

namespace spillway {
namespace {

constexpr size_t kMaxCachedMasks = 64;

bool needs_escape(uint8_t byte) { return byte < ' ' || byte == '"' || byte == '\\'; }

// A grammar that outgrows its limits is down to the request's rules, rather than to the machine.
template <typename Blame = SchemaViolation>
auto blaming_rules(const auto& work) -> decltype(work()) {
  try {
    return work();
  } catch (const grammar::GrammarTooLarge& error) {
    throw Blame("the reply's constraint cannot be followed: {}; simplify it", error.what());
  }
}

// What all of a model's constraints read.
struct Lexicon {
  const Tokenizer& tokenizer;
  std::vector<Token> stop_tokens;
  grammar::TokenIndex index{tokenizer};
};

// It follows the parts of a reply exactly as ReplyParser does.
class GrammarConstraint final : public Constraint {
 public:
  GrammarConstraint(std::shared_ptr<const Lexicon> lexicon, const Prompt& prompt,
                    const ReplyRules& rules)
      : lexicon_(std::move(lexicon)),
        tokenizer_(lexicon_->tokenizer),
        reasoning_(prompt.markup.reasoning),
        syntax_(rules.tools.empty() ? nullptr : prompt.markup.calls),
        rules_(rules),
        reply_(reply_grammar(grammar_, rules_, syntax_.get(), tools_)),
        matcher_(grammar_, reply_.without_reasoning),
        owes_output_(!matcher_.complete()),
        invites_reasoning_(reply_.after_reasoning != grammar::kNothing &&
                           !prompt.markup.ends_after_reasoning(prompt.tokens, tokenizer_)) {
    if (!prompt.markup.ends_in_reasoning(prompt.tokens, tokenizer_)) return;
    if (reply_.after_reasoning == grammar::kNothing) {
      throw BadRequest(
          "after reasoning, a reply cannot begin with a line break; turn thinking off");
    }
    begin_reasoning();
  }

  std::span<const float> mask(std::span<const float> logits) override {
    return blaming_rules(
        [&] { return part_ == Part::kReasoning ? mask_reasoning(logits) : mask_text(logits); });
  }

  void free_buffers() override {
    masks_.clear();
    masked_ = std::vector<float>();
  }

  void accept(Token token) override {
    blaming_rules([&] { follow(token); });
  }

 private:
  enum class Part : uint8_t { kStart, kReasoning, kText };

  struct Mask {
    grammar::TokenSet tokens;
    size_t count = 0;
  };

  std::span<const float> mask_text(std::span<const float> logits) {
    const Mask& mask = current_mask();
    if (mask.count == tokenizer_.size()) return logits;
    if (mask.count == 0) {
      throw SchemaViolation("no token can continue the reply within its constraint; relax that");
    }
    mask.tokens.apply(logits, masked_);
    if (reasoning_ && invites_reasoning_ && std::cmp_less(reasoning_->open, logits.size())) {
      masked_[reasoning_->open] = logits[reasoning_->open];
    }
    return masked_;
  }

  void follow(Token token) {
    invites_reasoning_ = false;
    if (reasoning_ && part_ == Part::kStart && token == reasoning_->open) {
      begin_reasoning();
    } else if (reasoning_ && part_ == Part::kReasoning && token == reasoning_->close) {
      part_ = Part::kText;
      matcher_.restart(reply_.after_reasoning);
    } else if (part_ != Part::kReasoning) {
      const std::string text = symbols(token);
      if (text.find_first_not_of(" \n") != std::string::npos) part_ = Part::kText;
      matcher_.advance(text);
      require(matcher_.state() != grammar::kNothing, "only an allowed token is accepted");
    } else if (trailing_) {
      const std::optional<char> marker = syntax_->markers().symbol(token);
      trailing_->push(marker ? characters_.flush() + *marker
                             : characters_.push(tokenizer_.bytes(token)));
    }
  }

  void begin_reasoning() {
    part_ = Part::kReasoning;
    invites_reasoning_ = false;
    if (syntax_ && !tools_.empty()) trailing_.emplace(*syntax_, tools_);
  }

  std::span<const float> mask_reasoning(std::span<const float> logits) {
    if (may_end_in_reasoning()) return logits;
    masked_.assign(logits.begin(), logits.end());
    for (const Token stop : lexicon_->stop_tokens) {
      if (std::cmp_less(stop, masked_.size()))
        masked_[stop] = -std::numeric_limits<float>::infinity();
    }
    return masked_;
  }

  // Calls that end the turn count, so they must keep the rules though nothing made them.
  bool may_end_in_reasoning() {
    if (!trailing_ || !trailing_->complete() || !Utf8Stream(characters_).flush().empty()) {
      return !owes_output_;
    }
    matcher_.restart();
    matcher_.advance(trailing_->held());
    return matcher_.complete();
  }

  uint8_t control_symbol(Token token) const {
    if (const auto marker = syntax_ ? syntax_->markers().symbol(token) : std::nullopt) {
      return static_cast<uint8_t>(*marker);
    }
    const bool may_be_quoted = tokenizer_.is_control(token) && !tokenizer_.is_special(token) &&
                               std::ranges::none_of(tokenizer_.bytes(token), needs_escape);
    return may_be_quoted ? kOtherControl : kOtherSpecial;
  }

  std::string symbols(Token token) const {
    if (!tokenizer_.is_control(token)) return lexicon_->index.symbols(token);
    return {static_cast<char>(control_symbol(token))};
  }

  const Mask& current_mask() {
    drop_stale_masks();
    if (const auto found = masks_.find(matcher_.state()); found != masks_.end())
      return found->second;

    grammar::TokenSet tokens = lexicon_->index.allowed(matcher_, plain_character_);
    for (const Token token : lexicon_->index.others()) {
      tokens.set(token, matcher_.allows(control_symbol(token)));
    }
    for (const Token stop : lexicon_->stop_tokens) tokens.set(stop, matcher_.complete());
    const size_t count = tokens.count();
    drop_stale_masks();
    if (masks_.size() == kMaxCachedMasks) masks_.clear();
    return masks_.emplace(matcher_.state(), Mask{std::move(tokens), count}).first->second;
  }

  // A matcher that has been compacted has new names for its states.
  void drop_stale_masks() {
    if (std::exchange(epoch_, matcher_.epoch()) != matcher_.epoch()) masks_.clear();
  }

  std::shared_ptr<const Lexicon> lexicon_;
  const Tokenizer& tokenizer_;
  std::optional<ReplyMarkup::Markers> reasoning_;
  std::shared_ptr<const CallSyntax> syntax_;
  ReplyRules rules_;
  std::vector<Callable> tools_ = callable_tools(rules_);

  grammar::Grammar grammar_;
  grammar::Term plain_character_ = grammar::TokenIndex::plain_character(grammar_);
  ReplyGrammar reply_;
  grammar::Matcher matcher_;
  bool owes_output_;
  bool invites_reasoning_;  // the next token may open it, whatever the grammar says
  Part part_ = Part::kStart;
  std::optional<TrailingCalls> trailing_;
  Utf8Stream characters_;

  std::unordered_map<grammar::Term, Mask> masks_;
  uint64_t epoch_ = 0;  // of their keys
  std::vector<float> masked_;
};

}  // namespace

struct ConstraintMaker::Shared {
  const Tokenizer& tokenizer;
  std::vector<Token> stop_tokens;
  std::once_flag indexed;
  std::shared_ptr<const Lexicon> lexicon;
};

ConstraintMaker::ConstraintMaker(const Tokenizer& tokenizer, std::span<const Token> stop_tokens)
    : shared_(std::make_shared<Shared>(tokenizer)) {
  for (const Token stop : stop_tokens) {
    if (stop >= 0 && std::cmp_less(stop, tokenizer.size())) shared_->stop_tokens.push_back(stop);
  }
}

ConstraintMaker::~ConstraintMaker() = default;

std::unique_ptr<Constraint> ConstraintMaker::make(const Prompt& prompt,
                                                  const ReplyRules& rules) const {
  for (const std::string& name : rules.only) {
    if (std::ranges::count(rules.tools, name, &Tool::name) == 0) {
      throw BadRequest("the chosen tool {:.80} is not among the tools", json_quoted(name));
    }
  }
  const bool has_markup = prompt.markup.calls && !rules.tools.empty();
  const bool has_shape = rules.schema || rules.format;
  if (!has_markup && !has_shape && rules.calls != ReplyRules::Calls::kRequired) return nullptr;

  std::call_once(shared_->indexed, [&shared = *shared_] {
    shared.lexicon = std::make_shared<Lexicon>(shared.tokenizer, shared.stop_tokens);
  });
  return blaming_rules<BadRequest>(
      [&] { return std::make_unique<GrammarConstraint>(shared_->lexicon, prompt, rules); });
}

}  // namespace spillway
