#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "batch/job_spec.h"
#include "batch/label_spellings.h"
#include "batch/result.h"
#include "chat/preprocessor.h"
#include "engine/offline/question.h"

namespace spillway::batch {

// Asks how likely the model's answer is to begin with each label.
class Labeller {
 public:
  // Both must outlive it. Throws Error if two labels come to the same tokens.
  Labeller(const Preprocessor& preprocessor, const JobSpec& order);

  // These throw BadRequest. The second gives the most tokens that the item's sequence will have.
  Question prepare(Item item, size_t context, Deliver deliver) const;
  size_t measure(Item item, size_t context) const;

 private:
  size_t length_of(std::span<const Token> prompt) const;
  Json describe(std::span<const double> log_likelihoods) const;

  const Preprocessor& preprocessor_;
  const Instructions& instructions_;
  LabelSpellings spellings_;
  std::string preamble_;  // tells the model the labels, if the prompt does not
};

}  // namespace spillway::batch
