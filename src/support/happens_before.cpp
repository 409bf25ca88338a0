#include "support/happens_before.h"

#include <limits>

#include "support/error.h"

namespace tilec {

HappensBefore::Node HappensBefore::after(Node first, Node second) {
  if (nodes_.size() == std::numeric_limits<Node>::max()) {
    throw LaunchError("this launch synchronises more than 2^32 times, which is too often to check for races");
  }
  nodes_.push_back({.parents = {first, second}});
  return static_cast<Node>(nodes_.size() - 1);
}

void HappensBefore::restart_search() {
  ++search_;
  if (!frontier_.empty()) frontier_ = {};
}

void HappensBefore::reach(Node node, Node via) {
  if (node == 0 || nodes_[node].search == search_) return;
  nodes_[node].search = search_;
  nodes_[node].via = via;
  frontier_.push(node);
}

bool HappensBefore::precedes(Node earlier, Node now) {
  reach(now, 0);
  while (nodes_[earlier].search != search_ && !frontier_.empty() && frontier_.top() > earlier) {
    const Node node = frontier_.top();
    frontier_.pop();
    const Entry entry = nodes_[node];
    // The searching program's own moments are linked by first parents; a second parent is something that it acquired.
    reach(entry.parents[0], entry.via);
    reach(entry.parents[1], entry.via != 0 ? entry.via : entry.parents[1]);
    reach(entry.follows, entry.via);
  }
  if (nodes_[earlier].search != search_) return false;
  if (const Node via = nodes_[earlier].via; via != 0 && via != earlier) nodes_[via].follows = earlier;
  return true;
}

}  // namespace tilec
