#include "passes/pieces/cuts.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "analysis/assembly.h"
#include "analysis/index_map.h"
#include "analysis/uses.h"
#include "ir/view_access.h"
#include "support/bits.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

constexpr size_t kMostSlices = 4;

/// Whether the operation has no mask, and could do harm with the values in padding.
bool cannot_skip_padding(const Op& op) {
  if (op.kind == OpKind::InlineAsm)
    return op.attributes.is_volatile || op.attributes.text.find('[') != std::string::npos;
  if (op.kind != OpKind::Reduce && op.kind != OpKind::Scan) return op.kind == OpKind::AtomicCas;
  return std::any_of(op.regions[0].ops.begin(), op.regions[0].ops.end() - 1,
                     [](const Op* inner) { return !inner->is(ir::Pure) && inner->kind != OpKind::InlineAsm; });
}

ir::Values all_values(const Op& op) {
  ir::Values values = op.operands;
  values.insert(values.end(), op.results.begin(), op.results.end());
  return values;
}

}  // namespace

AxisMatch::AxisMatch(const ir::Shape& source, const ir::Shape& result) {
  for (int axis = 0; axis < std::ssize(source); ++axis) {
    if (source[axis] > 1) from.push_back(axis);
  }
  for (int axis = 0; axis < std::ssize(result); ++axis) {
    if (result[axis] > 1) to.push_back(axis);
  }
  for (; !from.empty() && source[from.front()] == result[to.front()]; from.erase(from.begin()), to.erase(to.begin()))
    leading.emplace_back(from.front(), to.front());
  for (; !from.empty() && source[from.back()] == result[to.back()]; from.pop_back(), to.pop_back())
    trailing.emplace_back(from.back(), to.back());
}

Cuts::Cuts(const ir::Function& function) : function_(function) {
  std::vector<int> extents;
  for (uint32_t id = 0; id < function.value_count(); ++id) {
    first_node_.push_back(static_cast<int>(extents.size()));
    std::ranges::copy(function.type({id}).shape, std::back_inserter(extents));
  }
  leaders_.resize(extents.size());
  std::iota(leaders_.begin(), leaders_.end(), 0);
  ir::walk(function.body(), [&](const Op& op) { relate(op); });

  std::map<int, std::set<int>> ends;
  for (const auto& [at, position] : slice_ends_) ends[leader(at)].insert(position);
  for (const int at : uncut_) ends.erase(leader(at));
  for (int at = 0; at < std::ssize(extents); ++at) {
    if (leader(at) != at) continue;
    std::set<int>& own = ends[at];
    own.insert({0, extents[at]});
    const auto is_short = [&](int start, int end) { return end - start < grain_; };
    if (own.size() > kMostSlices + 1 || std::ranges::adjacent_find(own, is_short) != own.end()) own = {0, extents[at]};
    for (auto end = std::next(own.begin()); end != own.end(); ++end)
      add_pieces(pieces_[at], *std::prev(end), *end - *std::prev(end));
  }
}

void Cuts::add_pieces(Pieces& pieces, int start, int length) const {
  auto padded = static_cast<uint32_t>(length);
  if (may_pad_) {
    padded = length < grain_ ? std::bit_ceil(padded) : round_up(length, grain_);
    while (std::popcount(padded) > most_pieces_) padded += padded & -padded;
  }
  for (int done = 0; done < length; done += pieces.back().length) {
    const auto next = static_cast<int>(std::bit_floor(padded - done));
    pieces.push_back({start + done, next, std::min(next, length - done)});
  }
}

int Cuts::leader(int node) const {
  while (leaders_[node] != node) node = leaders_[node] = leaders_[leaders_[node]];
  return node;
}

void Cuts::unite(Value first, int first_axis, Value second, int second_axis) {
  leaders_[leader(node(first, first_axis))] = leader(node(second, second_axis));
}

void Cuts::unite(const ir::Values& tiles, int except) {
  for (const Value tile : tiles) {
    const int rank = std::min(function_.type(tile).rank(), function_.type(tiles[0]).rank());
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != except && function_.type(tile).shape[axis] == function_.type(tiles[0]).shape[axis])
        unite(tile, axis, tiles[0], axis);
    }
  }
}

void Cuts::relate(const Op& op) {
  const ir::Values values = all_values(op);
  if (cannot_skip_padding(op) && !analysis::has_index_bits(function_.type(values[0]).shape)) may_pad_ = false;
  if (cannot_skip_padding(op) || analysis::relates_elements(op)) {
    for (int axis = 0; axis < function_.type(values[0]).rank(); ++axis) uncut_.push_back(node(values[0], axis));
  }
  if (op.is(ir::Structured)) {
    for (size_t i = 0; i < op.results.size(); ++i) {
      analysis::Carried carried = analysis::carried(op, i);
      carried.arguments.push_back(carried.result);
      carried.sources.push_back(carried.result);
      unite(carried.arguments);
      unite(carried.sources);
    }
  } else if (ir::is_view_access(op.kind)) {
    const ir::ViewAccess view(op);
    unite({view.offsets[0], view.block});
  } else if (op.is(ir::Elementwise | ir::ReadsGlobal | ir::WritesGlobal) || op.kind == OpKind::Scan) {
    unite(values);
  } else if (op.kind == OpKind::Dot) {
    relate_dot(op);
  } else if (op.is(ir::Pure) && !op.operands.empty()) {
    relate_rearrangement(op);
  }
}

void Cuts::relate_dot(const Op& dot) {
  const ir::Type& type = function_.type(dot.operands[0]);
  const int row = type.rank() - 2;
  const int column = row + 1;
  unite({dot.result(), dot.operands[2]});
  unite({dot.result(), dot.operands[0]}, column);
  unite({dot.result(), dot.operands[1]}, row);
  unite(dot.operands[0], column, dot.operands[1], row);
  uncut_.insert(uncut_.end(), {node(dot.result(), row), node(dot.result(), column)});
  if (type.bits() == 8) grain_ = 32;
}

void Cuts::relate_rearrangement(const Op& op) {
  const Value source = op.operands[0];
  const Value result = op.result();
  const ir::Shape& shape = function_.type(result).shape;
  const int axis = op.attributes.axis;
  if (op.kind == OpKind::Trans) {
    for (int to = 0; to < std::ssize(shape); ++to) unite(result, to, source, op.attributes.dims[to]);
  } else if (op.kind == OpKind::Reshape) {
    const AxisMatch match(function_.type(source).shape, shape);
    for (const auto& [from, to] : match.leading) unite(source, from, result, to);
    for (const auto& [from, to] : match.trailing) unite(source, from, result, to);
    for (const int from : match.from) uncut_.push_back(node(source, from));
    for (const int to : match.to) uncut_.push_back(node(result, to));
  } else if (op.kind == OpKind::Reduce || op.kind == OpKind::Histogram) {
    unite(op.operands);
    unite(op.results);
    for (int to = 0; op.kind == OpKind::Reduce && to < std::ssize(shape); ++to)
      unite(result, to, source, to < axis ? to : to + 1);
  } else if (op.kind == OpKind::Gather) {
    unite({result, op.operands[1]});
    unite({result, source}, axis);
    uncut_.push_back(node(source, axis));
  } else if (op.kind == OpKind::Slice) {
    unite({result, source}, axis);
    if (op.operands.size() > 1 || op.attributes.dims[1] != 1) return;
    for (const int length : {0, shape[axis]})
      slice_ends_.emplace_back(node(source, axis), op.attributes.dims[0] + length);
  } else if (op.kind == OpKind::Concat) {
    unite(all_values(op), axis);
    int end = 0;
    for (const Value part : op.operands)
      slice_ends_.emplace_back(node(result, axis), end += function_.type(part).shape[axis]);
  } else {
    unite(all_values(op));
  }
}

}  // namespace tilec::passes
