// Each column of a dot's result depends on one column of B alone, so a program's stores can be shared out by columns.

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "analysis/index_map.h"
#include "analysis/uses.h"
#include "ir/view_access.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

class ColumnSplitter {
 public:
  ColumnSplitter(ir::Function& function, Value part, int parts)
      : function_(function), uses_(function), part_(part), parts_(parts) {}

  bool run() {
    std::vector<Op*> writes;
    std::vector<const Op*> dots;
    ir::walk(function_.body(), [&](Op& op) {
      if (op.is(ir::WritesGlobal)) writes.push_back(&op);
      if (op.kind == OpKind::Dot) dots.push_back(&op);
      // In a narrower tile's layout it would sum in another order.
      if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan)
        is_possible_ &= std::ranges::none_of(op.results, [&](Value value) { return function_.type(value).is_float(); });
    });
    for (Op* write : writes) narrow(*write);
    for (const Op* dot : dots)
      is_possible_ &= made_.contains({dot->result(), function_.type(dot->result()).rank() - 1});
    if (!is_possible_) return false;
    rewrite_ops(function_, [&](ir::Builder& b, const Op& op) {
      if (const auto found = before_.find(&op); found != before_.end())
        std::ranges::copy(found->second.ops, std::back_inserter(b.block().ops));
      return true;
    });
    return true;
  }

 private:
  /// Builds just ahead of `op`.
  ir::Builder at(const Op& op) {
    ir::Builder b(function_, before_[&op]);
    b.set_location(op.location);
    return b;
  }

  ir::Type narrowed(Value value, int axis) const {
    ir::Type type = function_.type(value);
    type.shape[axis] /= parts_;
    return type;
  }

  Value fail(Value value) {
    is_possible_ = false;
    return value;
  }

  Value first_index(ir::Builder& b, int length) const { return b.binary(OpKind::Mul, part_, b.i32(length)); }

  void move_view(const Op& access, ir::Values& operands, int axis, int length) {
    const ir::ViewAccess view(access);
    Value& offset = operands[1 + 2 * view.rank() + axis];
    is_possible_ &= !function_.type(offset).is_tile();
    ir::Builder b = at(access);
    offset = b.binary(OpKind::Add, offset, b.resize_signed(first_index(b, length), b.type(offset).scalar));
  }

  void narrow(Op& write) {
    const bool is_view = ir::is_view_access(write.kind);
    const ir::Type type = function_.type(is_view ? write.operands.back() : write.operands[0]);
    const int axis = type.rank() - 1;
    is_possible_ &= type.is_tile() && write.kind != OpKind::AtomicCas &&
                    (write.results.empty() || uses_.of(write.result()).empty());
    for (size_t i = is_view ? write.operands.size() - 1 : 0; is_possible_ && i < write.operands.size(); ++i)
      write.operands[i] = part_of(write.operands[i], axis);
    if (!is_possible_) return;
    if (is_view) move_view(write, write.operands, axis, type.shape[axis] / parts_);
    if (!write.results.empty()) function_.set_type(write.result(), narrowed(write.result(), axis));
  }

  Value part_of(Value value, int axis) {
    if (const auto found = made_.find({value, axis}); found != made_.end()) return found->second;
    if (!is_possible_ || function_.type(value).shape[axis] < parts_) return fail(value);
    const Op* op = function_.definition(value);
    if (op != nullptr && !op->is(ir::Structured)) return made_[{value, axis}] = copy(*op, axis);
    carry(op != nullptr ? *op : *uses_.parent(value), value, axis);
    return is_possible_ ? made_.at({value, axis}) : value;
  }

  Value copy(const Op& op, int axis) {
    if (op.results.size() != 1) return fail(op.results[0]);
    const ir::Type type = narrowed(op.result(), axis);
    const int length = type.shape[axis];
    ir::Values operands = op.operands;
    ir::Attributes attributes = op.attributes;
    const auto split = [&](size_t index, int along) { operands[index] = part_of(operands[index], along); };
    if (analysis::only_moves_elements(op.kind)) {
      const std::optional<int> source = analysis::source_axis(function_, op, axis);
      if (source) split(0, *source);
      is_possible_ &= source || op.kind == OpKind::Broadcast;
    } else if (op.kind == OpKind::Dot && operands.size() == 3 && axis == type.rank() - 1) {
      split(1, axis);
      split(2, axis);
    } else if (op.kind == OpKind::ViewLoad) {
      move_view(op, operands, axis, length);
    } else if (op.kind == OpKind::Hint && operands.size() == 1) {
      split(0, axis);
      if (attributes.dims[axis] > 0) attributes.dims[axis] = std::gcd(attributes.dims[axis], length);
    } else if (op.kind == OpKind::Load || (op.is(ir::Elementwise) && op.is(ir::Pure) && op.kind != OpKind::Hint)) {
      for (size_t i = 0; i < operands.size(); ++i) split(i, axis);
    } else {
      is_possible_ &= op.kind == OpKind::Constant || op.kind == OpKind::Arange;
    }
    ir::Builder b = at(op);
    const Value part = b.value(op.kind, std::move(operands), type, std::move(attributes));
    return op.kind == OpKind::Arange ? b.binary(OpKind::Add, part, b.broadcast(first_index(b, length), {length}))
                                     : part;
  }

  /// Makes an If or a For carry the part of `value` too.
  void carry(const Op& carrier, Value value, int axis) {
    if (carrier.kind != OpKind::If && carrier.kind != OpKind::For) return void(fail(value));
    Op& op = *function_.definition(carrier.results[0]);
    size_t index = 0;
    while (op.results[index] != value && (op.kind == OpKind::If || op.regions[0].arguments[index + 1] != value))
      ++index;
    const analysis::Carried whole = analysis::carried(op, index);
    const ir::Type type = narrowed(value, axis);

    const size_t place = op.results.size();
    made_[{whole.result, axis}] = function_.add_result(&op, type);
    for (ir::Block& region : op.regions) region.yielded().emplace_back();
    if (op.kind == OpKind::For) {
      made_[{whole.arguments[0], axis}] = function_.add_argument(op.regions[0], type);
      op.operands.emplace_back();
    }
    const Value first = part_of(whole.sources[0], axis);
    const Value second = part_of(whole.sources[1], axis);
    (op.kind == OpKind::For ? op.operands[place + 3] : op.regions[0].yielded()[place]) = first;
    op.regions.back().yielded()[place] = second;
  }

  ir::Function& function_;
  analysis::Uses uses_;
  Value part_;
  int parts_;
  std::map<std::pair<Value, int>, Value> made_;  ///< By a whole tile and its axis.
  std::unordered_map<const Op*, ir::Block> before_;
  bool is_possible_ = true;
};

}  // namespace

bool keep_part_of_columns(ir::Function& function, ir::Value part, int parts) {
  return ColumnSplitter(function, part, parts).run();
}

}  // namespace tilec::passes
