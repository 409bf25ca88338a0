#pragma once

#include <cstdint>
#include <queue>
#include <vector>

namespace tilec {

/// The order that releases and acquires put on a launch's programs, as a graph.
///
/// Vector clocks would cost time in the size of the grid at every atomic. Here synchronising takes constant time, and
/// the graph is searched only when two programs have touched the same bytes.
class HappensBefore {
 public:
  /// A moment in the launch. Later nodes have higher numbers, and 0 is before everything.
  using Node = uint32_t;

  HappensBefore() : nodes_(1) {}

  /// A new moment that follows both of these.
  Node after(Node first, Node second = 0);

  /// Whether `earlier` happens before `now`. Searches go on from where they stopped while `now` only moves forward, so
  /// that the program which collects the results of all the others takes linear time.
  bool precedes(Node earlier, Node now);
  /// Must be called when `now` is about to be something that does not follow the last one.
  void restart_search();

 private:
  struct Entry {
    Node parents[2] = {0, 0};
    uint32_t search = 0;  ///< The latest search that reached it.
    Node via = 0;         ///< What that search's program acquired that led here.
    Node follows = 0;     ///< A node that was found to precede it, so that the next program need not search as far.
  };

  void reach(Node node, Node via);

  std::vector<Entry> nodes_;
  std::priority_queue<Node> frontier_;
  uint32_t search_ = 1;
};

}  // namespace tilec
