#include "bench/quality/sit.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "chat/generation.h"
#include "engine/bulk/choice_scorer.h"
#include "engine/bulk/cohort.h"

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

Assignment assign(const Exam& exam, const Problem& problem, const ChatModel& model, size_t context,
                  Attempt& attempt) {
  const auto generation = std::make_shared<Generation>(
      model, [context] { return context; }, model.raw_prompt(problem.prompt()),
      GenerationOptions{{.temperature = 0}, exam.max_tokens, exam.stop});
  return {generation, [generation, &attempt] { attempt.text = follow(*generation, {}).text; }};
}

}  // namespace

BulkWork measure_work(std::span<const Exam> exams, const Tokenizer& tokenizer, size_t context) {
  BulkWork work;
  for (const Exam& exam : exams) {
    work.generates = work.generates || exam.max_tokens > 0;
    for (const Problem& problem : exam.problems) {
      const Question question = encode(problem, tokenizer);
      size_t answer = exam.max_tokens;
      for (const auto& choice : *question.choices) answer = std::max(answer, choice.size());
      work.longest = std::max(work.longest, question.context.size() + answer);
      if (work.longest > context) {
        throw Error("{}: problem {} needs {} tokens, and the context has {}; lower --shots",
                    exam.name, problem.id, work.longest, context);
      }
    }
  }
  return work;
}

std::vector<Attempt> sit(const Exam& exam, const ChatModel& model, Engine& engine,
                         const BulkWorker::OnProgress& on_progress) {
  std::vector<Attempt> attempts(exam.problems.size());
  const auto each = [&](auto make) {
    return [&, make, next = size_t{0}]() mutable {
      return next < attempts.size() ? std::optional(make(next++)) : std::nullopt;
    };
  };
  std::unique_ptr<BulkWorker> worker;
  if (exam.max_tokens == 0) {
    worker = std::make_unique<ChoiceScorer>(
        engine, each([&](size_t i) { return ask(exam.problems[i], model, attempts[i]); }));
  } else {
    worker = std::make_unique<Cohort>(engine, each([&](size_t i) {
                                        return assign(exam, exam.problems[i], model,
                                                      engine.context(), attempts[i]);
                                      }));
  }
  while (worker->step(on_progress)) continue;
  return attempts;
}

}  // namespace spillway::quality
