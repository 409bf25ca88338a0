// A row of which each thread would hold hundreds of elements cannot stay in registers, and its unrolled code takes the
// assembler many seconds. Each store and reduction of it becomes a loop over parts, which computes its operands afresh.

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "analysis/aliasing.h"
#include "analysis/uses.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

// Elements for each thread: of a tile that is too large, of a part of it, and of each row of a partial result.
constexpr int kTooMany = 256;
constexpr int kOfPart = 64;
constexpr int kOfPartial = 8;
/// Each pass loads the row again, which pays only if this many elements would otherwise spill for each.
constexpr int kOfPass = 128;

/// Stores and reductions that share a loop, which stands where the first of them did.
using Pass = std::vector<Op*>;

ir::Type with_length(ir::Type type, int length) {
  type.shape.back() = length;
  return type;
}

class RowLooper {
 public:
  RowLooper(ir::Function& function, int threads)
      : function_(function), threads_(threads), uses_(function), aliasing_(function) {}

  /// Returns the passes over the block's long rows, or none if any of those would still be needed whole.
  std::vector<Pass> plan(const ir::Block& block) {
    block_ = &block;
    std::vector<Pass> passes;
    std::unordered_set<uint32_t> loaded;
    bool is_open = false;
    for (Op* op : block.ops) {
      if (is_sink(*op)) {
        length_ = function_.type(op->operands[0]).shape.back();
        const bool may_move = op->kind == OpKind::Reduce || !aliasing_.is_ordered_within(*op, block);
        if (!is_open || !may_move || shape_of(*op) != shape_of(*passes.back()[0]) || !can_copy_operands(*op)) {
          late_.clear();
          passes.emplace_back();
          if (!can_copy_operands(*op)) return {};
        }
        passes.back().push_back(op);
        is_open = true;
      } else if (op->is(ir::Structured) || op->is(ir::Observable)) {
        is_open = false;
      }
      for (const Value result : op->results) late_.insert(result.id);
      const bool has_data = std::ranges::any_of(op->operands, [&](Value value) { return loaded.contains(value.id); });
      if (is_sink(*op) || (!has_data && (op->kind != OpKind::Load || !is_large(op->result())))) continue;
      if (!works_on_parts(*op) || !is_large(op->result()) || escapes(*op)) return {};
      loaded.insert(op->result().id);
    }
    const auto pays = [&](const Pass& pass) {
      return function_.type(pass[0]->operands[0]).size() >= std::ssize(passes) * kOfPass * threads_;
    };
    return std::ranges::all_of(passes, pays) ? passes : std::vector<Pass>{};
  }

  /// `late` are the values that the block defines from the pass's first operation on.
  void emit(ir::Builder& b, const Pass& pass, std::unordered_set<uint32_t> late) {
    late_ = std::move(late);
    copies_.clear();
    const ir::Type whole = function_.type(pass[0]->operands[0]);
    length_ = whole.shape.back();
    part_ = static_cast<int>(int64_t{kOfPart} * threads_ * length_ / whole.size());

    ir::Values operands = {b.i32(0), b.i32(length_), b.i32(part_)};
    std::vector<ir::Block> body(1);
    ir::Builder inner(function_, body[0]);
    first_ = function_.add_argument(body[0], b.type(operands[0]));
    std::vector<ir::Type> types;
    ir::Values yielded;
    for (const Op* sink : pass) {
      ir::Values parts;
      for (const Value operand : sink->operands) parts.push_back(copy(inner, operand));
      inner.set_location(sink->location);
      if (sink->kind == OpKind::Store) {
        inner.op(OpKind::Store, parts, {}, sink->attributes);
        continue;
      }
      ir::Values carried;
      for (const Value part : parts) {
        types.push_back(with_length(b.type(part), kOfPartial * threads_));
        operands.push_back(b.constant(types.back(), 0));
        carried.push_back(function_.add_argument(body[0], types.back()));
      }
      std::ranges::copy(accumulate(inner, *sink, carried, parts), std::back_inserter(yielded));
    }
    inner.yield(yielded);

    auto partial = b.op(OpKind::For, operands, types, {}, std::move(body))->results.begin();
    for (Op* sink : pass) {
      for (size_t i = 0; sink->kind == OpKind::Reduce && i < sink->operands.size(); ++i) sink->operands[i] = *partial++;
    }
  }

 private:
  const ir::Shape& shape_of(const Op& sink) const { return function_.type(sink.operands[0]).shape; }

  bool is_large(Value value) const {
    const ir::Type& type = function_.type(value);
    return type.is_tile() && type.size() >= int64_t{kTooMany} * threads_ &&
           type.size() / type.shape.back() <= kOfPart / kOfPartial;
  }

  bool is_sink(const Op& op) const {
    const bool is_along_rows =
        op.kind == OpKind::Reduce && op.attributes.axis == function_.type(op.operands[0]).rank() - 1;
    return (op.kind == OpKind::Store || is_along_rows) && is_large(op.operands[0]);
  }

  bool is_long(Value value) const {
    return function_.type(value).is_tile() && function_.type(value).shape.back() == length_;
  }

  bool escapes(const Op& op) const {
    return std::ranges::any_of(uses_.of(op.result()),
                               [&](const auto& use) { return uses_.parent(*use.op) != uses_.parent(op); });
  }

  /// Whether a part of the last axis of the result follows from the same part of the operands, at any later time.
  bool works_on_parts(const Op& op) const {
    switch (op.kind) {
      case OpKind::Constant:
      case OpKind::Arange:
      case OpKind::Broadcast: return true;
      case OpKind::Hint: return op.attributes.hint != ir::HintKind::Im2col;
      case OpKind::Reshape:
        return function_.type(op.operands[0]).is_tile() && function_.type(op.result()).is_tile() &&
               function_.type(op.operands[0]).shape.back() == function_.type(op.result()).shape.back();
      case OpKind::Load:
        return !op.attributes.is_volatile && uses_.parent(op) == uses_.parent(*block_->ops[0]) &&
               !aliasing_.is_ordered_within(op, *block_);
      default: return op.is(ir::Elementwise) && op.is(ir::Pure);
    }
  }

  bool can_copy_operands(const Op& sink) const {
    std::unordered_set<uint32_t> seen;
    for (ir::Values pending = sink.operands; !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      if ((!is_long(value) && !late_.contains(value.id)) || !seen.insert(value.id).second) continue;
      const Op* op = function_.definition(value);
      if (op == nullptr || !works_on_parts(*op) || (!is_long(value) && !op->is(ir::Pure))) return false;
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    }
    // A combiner may use values from outside.
    bool needs_late = false;
    for (const ir::Block& region : sink.regions) {
      ir::walk(region, [&](const Op& op) {
        needs_late |= std::ranges::any_of(op.operands, [&](Value value) { return late_.contains(value.id); });
      });
    }
    return !needs_late;
  }

  /// This trip's part of a long value. A short one is itself, or a copy if the loop comes before its definition.
  Value copy(ir::Builder& b, Value value) {
    if (!is_long(value) && !late_.contains(value.id)) return value;
    if (const auto found = copies_.find(value.id); found != copies_.end()) return found->second;
    const Op& op = *function_.definition(value);
    ir::Values operands;
    for (const Value operand : op.operands) operands.push_back(copy(b, operand));
    ir::Attributes attributes = op.attributes;
    if (op.kind == OpKind::Hint && is_long(value) && attributes.dims.back() > 0)
      attributes.dims.back() = std::gcd(attributes.dims.back(), part_);
    b.set_location(op.location);
    const ir::Type type = is_long(value) ? with_length(b.type(value), part_) : b.type(value);
    Value part = b.value(op.kind, operands, type, attributes);
    if (op.kind == OpKind::Arange && is_long(value)) part = b.binary(OpKind::Add, part, b.broadcast(first_, {part_}));
    return copies_[value.id] = part;
  }

  /// Folds a part into the partial results, within each thread.
  ir::Values accumulate(ir::Builder& b, const Op& reduce, const ir::Values& carried, ir::Values parts) const {
    const ir::Shape shape = b.type(carried[0]).shape;
    const int last = static_cast<int>(shape.size()) - 1;
    ir::Shape folded = shape;
    folded.insert(folded.begin() + last, part_ / shape.back());
    for (Value& part : parts) part = b.reshape(part, folded);
    parts = combine_like(b, reduce, OpKind::Reduce, parts, {.axis = last});

    ir::Values pairs;
    for (size_t i = 0; i < parts.size(); ++i) {
      ir::Type pair = b.type(parts[i]);
      pair.shape.push_back(2);
      pairs.push_back(b.value(OpKind::Join, {carried[i], parts[i]}, pair));
    }
    const ir::Values combined = combine_like(b, reduce, OpKind::Reduce, pairs, {.axis = last + 1});
    const Value is_first = b.broadcast(b.compare(ir::Predicate::Eq, first_, b.i32(0)), shape);
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = b.select(is_first, parts[i], combined[i]);
    return parts;
  }

  ir::Function& function_;
  int threads_;
  analysis::Uses uses_;
  analysis::Aliasing aliasing_;
  const ir::Block* block_ = nullptr;
  int length_ = 0;
  int part_ = 0;
  Value first_;                        ///< The index of the part's first element.
  std::unordered_set<uint32_t> late_;  ///< Values that the block defines after the loop's place.
  std::unordered_map<uint32_t, Value> copies_;
};

}  // namespace

bool loop_over_long_rows(ir::Function& function, int threads) {
  std::vector<ir::Block*> blocks = {&function.body()};
  bool has_large = false;
  ir::walk(function.body(), [&](Op& op) {
    for (const Value result : op.results) has_large |= function.type(result).size() >= int64_t{kTooMany} * threads;
    for (size_t i = 0; op.is(ir::Structured) && i < op.regions.size(); ++i) blocks.push_back(&op.regions[i]);
  });
  if (!has_large) return false;

  RowLooper looper(function, threads);
  std::vector<std::pair<ir::Block*, Pass>> planned;
  for (ir::Block* block : blocks) {
    for (Pass& pass : looper.plan(*block)) planned.emplace_back(block, std::move(pass));
  }
  for (const auto& [block, pass] : planned) {
    const auto place = std::ranges::find(block->ops, pass[0]);
    std::unordered_set<uint32_t> late;
    for (auto at = place; at != block->ops.end(); ++at) {
      for (const Value result : (*at)->results) late.insert(result.id);
    }
    ir::Block made;
    ir::Builder b(function, made);
    b.set_location(pass[0]->location);
    looper.emit(b, pass, std::move(late));
    block->ops.insert(place, made.ops.begin(), made.ops.end());
    for (Op* sink : pass) {
      if (sink->kind == OpKind::Store) std::erase(block->ops, sink);
    }
  }
  return !planned.empty();
}

}  // namespace tilec::passes
