#include "models/drafting.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

namespace spillway {

void update_draft_head(const Network& network, const ForwardBatch& batch,
                       const ForwardContext& pass, Workspace& workspace) {
  if (!network.draft_head) return;
  const Network::DraftHead& head = *network.draft_head;
  std::vector<Token> following;
  for (size_t index = 0; index < batch.items.size(); ++index) {
    const std::span<const Token> tokens = batch.items[index].tokens;
    const auto [kept, next, hidden_state] =
        batch.accepted ? batch.accepted(index) : AcceptedTokens{tokens.size(), 0};
    if (!hidden_state.empty()) {
      pass.device.download(head.entry->source(pass).row(following.size() + kept - 1),
                           std::as_writable_bytes(hidden_state));
    }
    for (size_t i = 1; i <= tokens.size(); ++i) following.push_back(i < kept ? tokens[i] : next);
  }
  network.embedding.look_up(following, workspace, pass.output);
  head.entry->forward(pass);
  head.mixer->update_state(pass);
}

void draft(const Network& network, Sequence& sequence, std::span<const float> hidden_state,
           Token next, OnDraft on_draft, size_t top_k, const DraftVocabulary& vocabulary,
           Workspace& workspace, ExpertPool& experts) {
  if (!network.head || !network.draft_head) throw std::logic_error("there is no draft head");
  const Network::DraftHead& head = *network.draft_head;
  const BatchItem item{&sequence, {&next, 1}};
  const ForwardBatch batch{.items = {&item, 1}, .phase = Phase::kDecode};
  const Linear& output = network.head->linear;
  const size_t leading = std::min(vocabulary.leading, output.matrix().format.rows);
  const Rows logits = workspace.logits().slice(0, 1).columns(0, leading + vocabulary.others.size());
  std::vector<Linear::Outputs> outputs{{0, logits.columns(0, leading)}};
  for (const Token token : vocabulary.others) {
    outputs.push_back(
        {static_cast<size_t>(token), logits.columns(leading + outputs.size() - 1, 1)});
  }
  const std::span<float> host_logits = workspace.host_row(logits.width);

  // Each pass has the same rows, so it goes on from what the last one left in them.
  for (size_t position = sequence.length() - 1;; ++position) {
    const ForwardContext pass = workspace.begin(batch, experts, position);
    if (position < sequence.length()) {
      pass.device.upload(std::as_bytes(hidden_state), head.entry->source(pass).data);
    }
    network.embedding.look_up(pass.tokens, workspace, pass.output);
    head.entry->forward(pass);
    head.mixer->forward(pass);
    head.feed_forward->forward(pass);
    head.norm.apply(pass);
    output.apply_to_some(pass.device, pass.input, outputs);
    pass.device.download_top_k(logits.data, top_k, host_logits, [&] { experts.settle(); });
    const std::optional<Token> guess = on_draft(host_logits);
    if (!guess) return;
    next = *guess;
  }
}

}  // namespace spillway
