// See ProducerSchedule.

#include <fmt/core.h>

#include "gpu/lower/channel.h"
#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;

/// Lowers the operations of its errand, and fills a slot at the end of each trip of a loop that has a ring.
class ProducerWarp {
 public:
  ProducerWarp(Context& context, const Errand& errand) : context_(context), b_(context.b), errand_(errand) {}

  void run(const ir::Block& block) {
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

 private:
  /// Those of `values`, which end with one for each result of `op`, that the errand needs.
  ir::Values needed(const Op& op, const ir::Values& values) const {
    ir::Values picked;
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (errand_.values.contains(op.results[i].id)) picked.push_back(values[values.size() - op.results.size() + i]);
    }
    return picked;
  }

  void run_if(const Op& op) {
    const CarriedValues results(context_, needed(op, op.results));
    const auto side = [&](const ir::Block& block) {
      run(block);
      results.assign(needed(op, block.yielded()));
    };
    b_.branch(
        context_.scalar(op.operands[0]), [&] { side(op.regions[0]); }, [&] { side(op.regions[1]); });
    results.bind(needed(op, op.results));
  }

  void run_for(const Op& op) {
    const ir::Block& body = op.regions[0];
    const CarriedValues carried(context_, needed(op, op.results));
    carried.assign(needed(op, op.operands));
    const Operand start = context_.scalar(op.operands[0]);
    const Operand index = b_.copy(start);
    const RingSchedule* ring = context_.schedule.ring_of(op);
    const Channel* channel = ring != nullptr ? context_.channels[ring->channel].get() : nullptr;
    const Operands state = channel != nullptr ? b_.copies(channel->cursor().both()) : Operands{};
    const Operands variables = concatenated({{index}, carried.variables(), state});
    const auto iterate = [&] {
      define_index(context_, op, index);
      carried.bind(needed(op, body.arguments));
      run(body);
      Operands next_state;
      if (channel != nullptr) {
        channel->fill(*ring, {state[0], state[1]});
        next_state = channel->next({state[0], state[1]}).both();
      }
      b_.set_location(op.location);
      const Operand goes_on = has_next_iteration(context_, op, index);
      b_.assign_all(variables, concatenated({{b_.add(index, context_.scalar(op.operands[2]))},
                                             carried.gather(needed(op, body.yielded())),
                                             next_state}));
      b_.leave_if(goes_on.negated());
    };
    b_.loop(b_.compare(ir::Predicate::Lt, start, context_.scalar(op.operands[1])), variables, iterate, false);
    if (channel != nullptr) b_.assign_all(channel->cursor().both(), state);
    carried.bind(needed(op, op.results));
  }

  Context& context_;
  thread::Builder& b_;
  const Errand& errand_;
};

}  // namespace

void open_channels(Context& context, const ProducerSchedule& schedule) {
  for (const Op* loop : schedule.channel_loops)
    context.channels.push_back(std::make_shared<Channel>(context, *context.schedule.ring_of(*loop)));
  context.b.effect("bar.sync 0");
}

void branch_off_producer(Context& context, const ProducerSchedule& schedule) {
  thread::Builder& b = context.b;
  const auto deal_out = [&](const char* way, int count) {
    if (schedule.registers_at_start != 0) b.effect(fmt::format("setmaxnreg.{}.sync.aligned.u32 {}", way, count));
  };
  const Operand warp = context.warp_id();
  const Operand first = i32(context.schedule.warps.count);
  // Spelled out, since the builder takes a warp's number to be that of one which computes.
  b.branch(b.pure("setp.ge.u32", Width::Pred, {warp, first}), [&] {
    deal_out("dec", ProducerSchedule::kRegisters);
    context.is_producer = true;
    b.branch(b.pure("setp.eq.u32", Width::Pred, {warp, first}),
             [&] { ProducerWarp(context, schedule.loading).run(context.function.body()); });
    context.is_producer = false;
    b.effect("ret");
  });
  deal_out("inc", schedule.registers_of_others);
}

}  // namespace tilec::gpu
