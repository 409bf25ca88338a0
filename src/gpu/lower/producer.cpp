#include "gpu/lower/producer.h"

#include <algorithm>

namespace tilec::gpu {

using ir::Op;

ir::Values Producer::own(const ir::Values& values, size_t skipped) const {
  ir::Values picked;
  for (const size_t index : ring_.producer_state) picked.push_back(values[skipped + index]);
  return picked;
}

Operands Producer::initial_state(Operand exists) const {
  const Operand start = context_.scalar(loop_.operands[0]);
  Operands state = {b_.bit_and(exists, b_.compare(ir::Predicate::Lt, start, context_.scalar(loop_.operands[1]))),
                    start};
  for (const Operand& initial : CarriedValues(context_, own(loop_.results, 0)).gather(own(loop_.operands, 3)))
    state.push_back(initial);
  for (const Op* load : ring_.loads) mark_copy(context_, *load);
  return state;
}

Operands Producer::step(const Operands& state, const std::function<void()>& start_loads) const {
  const ir::Block& body = loop_.regions[0];
  const CarriedValues carried(context_, own(loop_.results, 0), {state.begin() + 2, state.end()});
  const auto compute = [&] {
    define_index(context_, loop_, state[1]);
    carried.bind(own(body.arguments, 1));
    for (const Op* op : ring_.producer) lower_op(context_, *op);
  };
  const auto next_state = [&] {
    Operands next = {b_.bit_and(state[0], has_next_iteration(context_, loop_, state[1])),
                     b_.add(state[1], context_.scalar(loop_.operands[2]))};
    for (const Operand& value : carried.gather(own(body.yielded(), 0))) next.push_back(value);
    return next;
  };
  Operands next;
  context_.in_other_iteration(loop_, [&] {
    // Pure work can run past the last iteration, which spares merging its results after a branch.
    if (std::ranges::all_of(ring_.producer, [](const Op* op) { return op->is(ir::Pure) && op->regions.empty(); })) {
      compute();
      b_.branch(state[0], start_loads);
      next = next_state();
      return;
    }
    next = b_.copies(state);
    b_.branch(state[0], [&] {
      compute();
      start_loads();
      b_.assign_all(next, next_state());
    });
  });
  b_.set_location(loop_.location);
  return next;
}

}  // namespace tilec::gpu
