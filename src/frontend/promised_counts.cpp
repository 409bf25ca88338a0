#include "frontend/promised_counts.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/builder.h"

namespace tilec::frontend {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;
using ir::Value;

/// Each is the operand of a comparison by which a `tl.assume` says that it is not negative.
using Promises = std::vector<Value*>;

bool is_constant_from(const ir::Function& function, Value value, int64_t least) {
  const std::optional<int64_t> number = function.constant_int(value);
  return number && *number >= least;
}

void add_promises(const ir::Function& function, Value condition, Promises& promises) {
  if (const Op* both = function.defined_by(condition, OpKind::And)) {
    for (const Value part : both->operands) add_promises(function, part, promises);
  }
  Op* test = function.defined_by(condition, OpKind::CmpI);
  if (test == nullptr) return;
  const Predicate predicate = test->attributes.predicate;
  const bool is_flipped = predicate == Predicate::Lt || predicate == Predicate::Le;
  const bool is_strict = predicate == Predicate::Lt || predicate == Predicate::Gt;
  if (!is_flipped && !is_strict && predicate != Predicate::Ge) return;
  if (is_constant_from(function, test->operands[is_flipped ? 0 : 1], is_strict ? -1 : 0))
    promises.push_back(&test->operands[is_flipped ? 1 : 0]);
}

/// Rewrites `op`, for which `b` inserts just before it, if it is such a minimum.
void keep_positive(ir::Builder& b, Op& op, const Promises& promises) {
  if (op.kind != OpKind::MinS || b.type(op.result()).is_tile()) return;
  const bool is_flipped = is_constant_from(b.function(), op.operands[0], 0);
  const Value count = op.operands[is_flipped ? 1 : 0];
  const Value most = op.operands[is_flipped ? 0 : 1];
  const auto speaks_of_it = [&](const Value* promised) { return *promised == op.result() || *promised == count; };
  if (!is_constant_from(b.function(), most, 0) || std::ranges::none_of(promises, speaks_of_it)) return;
  b.set_location(op.location);
  const Value as_written = b.binary(OpKind::MinS, count, most);
  for (Value* promised : promises) {
    if (*promised == op.result()) *promised = as_written;
  }
  op.kind = OpKind::Select;
  op.operands = {b.compare(Predicate::Lt, as_written, b.integer(b.type(as_written), 0)), most, as_written};
}

void visit(ir::Function& function, ir::Block& block, Promises promises) {
  const std::vector<Op*> ops = std::exchange(block.ops, {});
  ir::Builder builder(function, block);
  size_t seen = 0;
  for (size_t i = 0; i < ops.size(); ++i) {
    // A promise also holds before its place, as far back as nothing can keep the program from getting there.
    for (seen = std::max(seen, i); seen < ops.size(); ++seen) {
      if (ops[seen]->kind == OpKind::Assume) {
        add_promises(function, ops[seen]->operands[0], promises);
      } else if (!ops[seen]->is(ir::Pure)) {
        break;
      }
    }
    for (ir::Block& region : ops[i]->regions) visit(function, region, promises);
    if (!promises.empty()) keep_positive(builder, *ops[i], promises);
    block.ops.push_back(ops[i]);
  }
}

}  // namespace

void keep_promised_counts_positive(ir::Function& function) { visit(function, function.body(), {}); }

}  // namespace tilec::frontend
