#pragma once

#include "models/layers/linear.h"
#include "models/layers/rms_norm.h"

namespace spillway {

// Starts a draft head's residual from the pass as a FinalNorm left it, and from the embeddings of
// the tokens that follow, which are in the pass's output.
class DraftInput {
 public:
  virtual ~DraftInput() = default;
  // All that it reads of the former.
  virtual Rows source(const ForwardContext& pass) const = 0;
  virtual void forward(const ForwardContext& pass) const = 0;
};

// residual = projection([norm(embedding), norm(what the head read)]). With several streams, it
// reads the residual instead, and projects each stream.
class JoinedDraftInput final : public DraftInput {
 public:
  struct Names {
    Name embedding_norm;
    Name hidden_norm;
    Name projection;
  };

  JoinedDraftInput(BuildContext& build, const Names& names, RmsNorm::Style norm);

  Rows source(const ForwardContext& pass) const override {
    return pass.residual.width > pass.input.width ? pass.residual : pass.input;
  }
  void forward(const ForwardContext& pass) const override;

 private:
  RmsNorm embedding_norm_;
  RmsNorm hidden_norm_;
  Linear projection_;
  Temporary joined_;
};

// stream = e_proj(norm(embedding)) + h_proj(norm(stream)), for each stream of the residual.
class StreamwiseDraftInput final : public DraftInput {
 public:
  StreamwiseDraftInput(BuildContext& build, const Name& module, RmsNorm::Style norm);

  Rows source(const ForwardContext& pass) const override { return pass.residual; }
  void forward(const ForwardContext& pass) const override;

 private:
  RmsNorm embedding_norm_;
  RmsNorm hidden_norm_;
  Linear embedding_proj_;
  Linear hidden_proj_;
};

}  // namespace spillway
