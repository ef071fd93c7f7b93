#include "engine/prefix_cache/prefix_tree.h"

#include <algorithm>
#include <utility>

#include "engine/prefix_cache/common_prefix.h"

namespace spillway {
namespace {

using Node = PrefixTree::Node;

auto find_child(Node& node, Token first) {
  return std::ranges::find_if(node.children,
                              [=](const auto& child) { return child->edge.front() == first; });
}

Node& add_child(Node& parent, std::span<const Token> edge) {
  return *parent.children.emplace_back(std::make_unique<Node>(std::vector(edge.begin(), edge.end()),
                                                              parent.depth + edge.size(), &parent));
}

// Returns the new node, which is `depth` tokens down, on the edge above `node`.
Node& split(Node& node, size_t depth) {
  Node& parent = *node.parent;
  const auto place = find_child(parent, node.edge.front());
  std::unique_ptr<Node> lower = std::move(*place);
  parent.children.erase(place);

  const auto upper_edge = std::span(node.edge).first(depth - parent.depth);
  Node& upper = add_child(parent, upper_edge);
  node.edge.erase(node.edge.begin(), node.edge.begin() + std::ssize(upper_edge));
  node.parent = &upper;
  upper.children.push_back(std::move(lower));
  return upper;
}

PrefixTree::Totals add_up(const Node& node) {
  const Snapshot& own = node.snapshot;
  PrefixTree::Totals totals{
      .in_memory = own.state ? 1U : 0U,
      .on_disk = own.file ? 1U : 0U,
      .longest_in_memory = own.state ? node.depth : 0,
      .latest_reply_start = own.exists() ? own.reply_start.value_or(SIZE_MAX) : 0};
  for (const auto& child : node.children) {
    const PrefixTree::Totals& below = child->totals;
    totals.in_memory += below.in_memory;
    totals.on_disk += below.on_disk;
    totals.longest_in_memory = std::max(totals.longest_in_memory, below.longest_in_memory);
    totals.latest_reply_start = std::max(totals.latest_reply_start, below.latest_reply_start);
  }
  return totals;
}

}  // namespace

std::vector<Token> Node::prefix() const {
  std::vector<Token> tokens(depth);
  for (const Node* node = this; node->parent; node = node->parent) {
    std::ranges::copy(node->edge, &tokens[node->parent->depth]);
  }
  return tokens;
}

void Node::mark_dirty() {
  for (Node* node = this; node; node = node->parent) node->dirty = true;
}

void Node::for_each(FunctionRef<void(Node&)> visit) {
  visit(*this);
  for (const auto& child : children) child->for_each(visit);
}

PrefixTree::Match PrefixTree::match(std::span<const Token> tokens) {
  Node* node = &root_;
  while (node->depth < tokens.size()) {
    const auto child = find_child(*node, tokens[node->depth]);
    if (child == node->children.end()) break;
    const size_t length = node->depth + common_prefix((*child)->edge, tokens.subspan(node->depth));
    if (length < (*child)->depth) return {length, node, child->get()};
    node = child->get();
  }
  return {node->depth, node, node};
}

Node& PrefixTree::insert(std::span<const Token> tokens) {
  const Match found = match(tokens);
  Node& fork = found.last == found.below ? *found.last : split(*found.below, found.length);
  Node& node = fork.depth == tokens.size() ? fork : add_child(fork, tokens.subspan(fork.depth));
  node.mark_dirty();
  return node;
}

void PrefixTree::update(Node& node) {
  if (!std::exchange(node.dirty, false)) return;
  for (std::unique_ptr<Node>& child : node.children) {
    if (!child->dirty) continue;
    update(*child);
    if (child->snapshot.exists() || child->children.size() > 1) continue;
    std::unique_ptr<Node> heir = child->children.empty() ? nullptr : std::move(child->children[0]);
    if (heir) {
      heir->edge.insert(heir->edge.begin(), child->edge.begin(), child->edge.end());
      heir->parent = &node;
    }
    child = std::move(heir);
  }
  std::erase(node.children, nullptr);
  node.totals = add_up(node);
}

}  // namespace spillway
