#include "bench/quality/evaluate.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "chat/generation.h"
#include "engine/offline/choice_scorer.h"
#include "engine/offline/offline_generator.h"

namespace spillway::quality {
namespace {

// A choice has the tokens that it adds to the question's, with any space that ends the question.
Question encode(const Problem& problem, const Tokenizer& tokenizer) {
  const std::string prompt = problem.prompt();
  const size_t end = prompt.find_last_not_of(" \t\n") + 1;
  const auto choices = std::make_shared<Question::Choices>();
  Question question{encode_document(tokenizer, std::string_view(prompt).substr(0, end)), choices};
  for (const std::string& choice : problem.choices) {
    const auto whole = encode_document(tokenizer, fmt::format("{} {}", prompt, choice));
    if (question.context.empty() || whole.size() <= question.context.size()) {
      throw Error("problem {} has an empty question or choice; mend it", problem.id);
    }
    choices->emplace_back(whole.begin() + std::ssize(question.context), whole.end());
  }
  return question;
}

Question ask(const Problem& problem, const ChatModel& model, Attempt& attempt) {
  Question question = encode(problem, model.tokenizer());
  question.on_scored = [&attempt](std::span<const double> scores) {
    attempt.log_likelihoods.assign(scores.begin(), scores.end());
  };
  return question;
}

OfflineRequest assign(const Eval& eval, const Problem& problem, const ChatModel& model,
                      size_t context, Attempt& attempt) {
  const auto generation = std::make_shared<Generation>(
      model, [context] { return context; }, model.raw_prompt(problem.prompt()),
      GenerationOptions{{.temperature = 0}, eval.max_tokens, eval.stop},
      Generation::Delivery::kAtEnd);
  return {generation, [generation, &attempt] { attempt.text = follow(*generation, {}).text; }};
}

}  // namespace

OfflineWork measure_work(std::span<const Eval> evals, const Tokenizer& tokenizer, size_t context) {
  OfflineWork work;
  for (const Eval& eval : evals) {
    work.generates = work.generates || eval.max_tokens > 0;
    for (const Problem& problem : eval.problems) {
      const Question question = encode(problem, tokenizer);
      size_t answer = eval.max_tokens;
      for (const auto& choice : *question.choices) answer = std::max(answer, choice.size());
      work.longest = std::max(work.longest, question.context.size() + answer);
      if (work.longest > context) {
        throw Error("{}: problem {} needs {} tokens, and the context has {}; lower --shots",
                    eval.name, problem.id, work.longest, context);
      }
    }
  }
  return work;
}

std::vector<Attempt> evaluate(const Eval& eval, const ChatModel& model, Engine& engine,
                              const OfflineWorker::OnProgress& on_progress) {
  std::vector<Attempt> attempts(eval.problems.size());
  const auto each = [&](auto make) {
    return [&, make, next = size_t{0}]() mutable {
      return next < attempts.size() ? std::optional(make(next++)) : std::nullopt;
    };
  };
  std::unique_ptr<OfflineWorker> worker;
  if (eval.max_tokens == 0) {
    worker = std::make_unique<ChoiceScorer>(
        engine, each([&](size_t i) { return ask(eval.problems[i], model, attempts[i]); }));
  } else {
    worker = std::make_unique<OfflineGenerator>(engine, each([&](size_t i) {
                                                  return assign(eval, eval.problems[i], model,
                                                                engine.context(), attempts[i]);
                                                }));
  }
  while (worker->step(on_progress)) continue;
  return attempts;
}

}  // namespace spillway::quality
