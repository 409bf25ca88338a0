#include "gpu/lower/errand_runner.h"

namespace tilec::gpu {

using ir::Op;
using ir::OpKind;

void ErrandRunner::run(const ir::Block& block) {
  for (const Op* op : block.ops) {
    if (!errand_.ops.contains(op)) continue;
    b_.set_location(op->location);
    if (op->kind == OpKind::If) {
      run_if(*op);
    } else if (op->kind == OpKind::For) {
      run_for(*op);
    } else {
      lower_op(context_, *op);
    }
  }
}

ir::Values ErrandRunner::needed(const Op& op, const ir::Values& values) const {
  ir::Values picked;
  for (size_t i = 0; i < op.results.size(); ++i) {
    if (errand_.values.contains(op.results[i].id)) picked.push_back(values[values.size() - op.results.size() + i]);
  }
  return picked;
}

void ErrandRunner::run_if(const Op& op) {
  const CarriedValues results(context_, needed(op, op.results));
  const auto side = [&](const ir::Block& block) {
    run(block);
    results.assign(needed(op, block.yielded()));
  };
  b_.branch(
      context_.scalar(op.operands[0]), [&] { side(op.regions[0]); }, [&] { side(op.regions[1]); });
  results.bind(needed(op, op.results));
}

void ErrandRunner::run_for(const Op& op) {
  const ir::Block& body = op.regions[0];
  const CarriedValues carried(context_, needed(op, op.results));
  carried.assign(needed(op, op.operands));
  const Operand start = context_.scalar(op.operands[0]);
  const Operand index = b_.copy(start);
  const Operands state = b_.copies(enter(op));
  const Operands variables = concatenated({{index}, carried.variables(), state});
  const auto iterate = [&] {
    define_index(context_, op, index);
    carried.bind(needed(op, body.arguments));
    run(body);
    const Next next = end_trip(op, state);
    b_.set_location(op.location);
    const Operand goes_on = b_.bit_and(has_next_iteration(context_, op, index), next.goes_on);
    b_.assign_all(variables, concatenated({{b_.add(index, context_.scalar(op.operands[2]))},
                                           carried.gather(needed(op, body.yielded())),
                                           next.state}));
    b_.leave_if(goes_on.negated());
  };
  b_.loop(b_.compare(ir::Predicate::Lt, start, context_.scalar(op.operands[1])), variables, iterate, false);
  leave(op, state);
  carried.bind(needed(op, op.results));
}

}  // namespace tilec::gpu
