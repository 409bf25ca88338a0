#pragma once

#include <map>
#include <set>
#include <vector>

#include "ir/function.h"

namespace tilec::passes {

/// A stretch of one axis, held in a tile whose extent there is a power of two.
struct Piece {
  int start;
  int length;
  int valid;  ///< The elements from here to `length` are padding, and may hold anything.

  bool is_padded() const { return valid < length; }
};

using Pieces = std::vector<Piece>;

/// How a Reshape relates two shapes, leaving out axes of extent 1.
struct AxisMatch {
  AxisMatch(const ir::Shape& source, const ir::Shape& result);

  std::vector<std::pair<int, int>> leading, trailing;  ///< The axes that it keeps, on either side of the rest.
  std::vector<int> from, to;                           ///< The rest.
};

/// Where each axis of each tile is cut into pieces.
///
/// Axes that an operation runs along together are cut alike. They are cut at the ends of slices, so that a slice only
/// names pieces, and then into a few powers of two, of which the last may be padded.
class Cuts {
 public:
  explicit Cuts(const ir::Function& function);

  const Pieces& of(ir::Value value, int axis) const { return pieces_.at(leader(node(value, axis))); }

 private:
  int node(ir::Value value, int axis) const { return first_node_[value.id] + axis; }
  int leader(int node) const;
  void unite(ir::Value first, int first_axis, ir::Value second, int second_axis);
  /// All the axes that the tiles share with the first of them, but for `except`.
  void unite(const ir::Values& tiles, int except = -1);
  void relate(const ir::Op& op);
  void relate_rearrangement(const ir::Op& op);
  void relate_dot(const ir::Op& dot);
  void add_pieces(Pieces& pieces, int start, int length) const;

  const ir::Function& function_;
  std::vector<int> first_node_;
  mutable std::vector<int> leaders_;
  std::vector<std::pair<int, int>> slice_ends_;  ///< Nodes and positions.
  std::vector<int> uncut_;                       ///< Nodes that slices would slow down, or whose packs they would part.
  std::map<int, Pieces> pieces_;
  int grain_ = 16;  ///< The least that tensor cores take along K.
  int most_pieces_ = 3;
  bool may_pad_ = true;
};

}  // namespace tilec::passes
