// The runs through the kernel of the warps that only copy. See ProducerSchedule.

#include <fmt/core.h>

#include "gpu/lower/channel.h"
#include "gpu/lower/ops.h"
#include "gpu/lower/outbox.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;

class CopyingWarp {
 public:
  CopyingWarp(Context& context, const Errand& errand)
      : context_(context), b_(context.b), schedule_(*context.schedule.producer), errand_(errand), loads_(&errand == &schedule_.loading) {}

  void run() {
    run(context_.function.body());
    // The partner's warps arrive here, so this block must outlast them.
    for (const auto& channel : context_.channels) {
      if (loads_ && schedule_.is_paired) channel->drain();
    }
  }

 private:
  void run(const ir::Block& block) {
    for (const Op* op : block.ops) {
      if (!loads_ && op == schedule_.store) {
        b_.set_location(op->location);
        context_.outbox->send();
      }
      if (!errand_.ops.contains(op)) continue;
      b_.set_location(op->location);
      if (op->kind == OpKind::If) {
        run_if(*op);
      } else if (op->kind == OpKind::For) {
        run_for(*op);
      } else {
        lower_op(context_, *op);
      }
      if (loads_ && schedule_.is_paired && op->kind == OpKind::ProgramId && op->attributes.axis == 0)
        context_.define_scalar(op->result(), b_.bit_xor(context_.scalar(op->result()), b_.bit_and(context_.thread_id(), 1)));
    }
  }

  /// Those of `values`, which end with one for each result of `op`, that it needs.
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
    const RingSchedule* ring = context_.schedule.ring_of(op);
    const Channel* channel = loads_ && ring != nullptr ? context_.channels[ring->channel].get() : nullptr;
    const CarriedValues carried(context_, needed(op, op.results));
    carried.assign(needed(op, op.operands));
    const Operand start = context_.scalar(op.operands[0]);
    const Operand index = b_.copy(start);
    const Operands place = channel != nullptr ? b_.copies(channel->cursor().both()) : Operands{};
    const Operands variables = concatenated({{index}, carried.variables(), place});
    const auto iterate = [&] {
      context_.define_scalar(body.arguments[0], index);
      carried.bind(needed(op, body.arguments));
      run(body);
      if (channel != nullptr) channel->fill(*ring, {place[0], place[1]});
      b_.set_location(op.location);
      const Operand goes_on = has_next_iteration(context_, op, index);
      b_.assign_all(variables, concatenated({{b_.add(index, context_.scalar(op.operands[2]))},
                                             carried.gather(needed(op, body.yielded())),
                                             channel != nullptr ? channel->next({place[0], place[1]}).both() : place}));
      b_.leave_if(goes_on.negated());
    };
    b_.loop(b_.compare(Predicate::Lt, start, context_.scalar(op.operands[1])), variables, iterate, false);
    if (channel != nullptr) b_.assign_all(channel->cursor().both(), place);
    carried.bind(needed(op, op.results));
  }

  Context& context_;
  thread::Builder& b_;
  const ProducerSchedule& schedule_;
  const Errand& errand_;
  bool loads_;  ///< It is the producer, and not the warp that stores.
};

}  // namespace

void open_channels(Context& context) {
  const ProducerSchedule& schedule = *context.schedule.producer;
  for (const Op* loop : schedule.channel_loops)
    context.channels.push_back(std::make_shared<Channel>(context, *context.schedule.ring_of(*loop)));
  if (schedule.store != nullptr) context.outbox = std::make_shared<Outbox>(context, *schedule.store);
  if (!schedule.is_paired) return context.b.effect("bar.sync 0");
  context.b.effect("fence.mbarrier_init.release.cluster");
  context.b.effect("barrier.cluster.arrive.aligned");
  context.b.effect("barrier.cluster.wait.aligned");
}

void branch_off_producer(Context& context) {
  thread::Builder& b = context.b;
  const ProducerSchedule& schedule = *context.schedule.producer;
  const auto deal_out = [&](const char* way, int count) {
    if (schedule.registers_at_start != 0) b.effect(fmt::format("setmaxnreg.{}.sync.aligned.u32 {}", way, count));
  };
  const Operand warp = context.warp_id();
  const Operand first = i32(context.schedule.warps.count);
  // Spelled out, since the builder takes a warp's number to be that of one which computes.
  b.branch(b.pure("setp.ge.u32", Width::Pred, {warp, first}), [&] {
    deal_out("dec", ProducerSchedule::kRegisters);
    context.is_producer = true;
    b.branch(b.pure("setp.eq.u32", Width::Pred, {warp, first}), [&] { CopyingWarp(context, schedule.loading).run(); });
    if (schedule.store != nullptr)
      b.branch(b.pure("setp.eq.u32", Width::Pred, {warp, first.plus(1)}), [&] { CopyingWarp(context, schedule.storing).run(); });
    context.is_producer = false;
    b.effect("ret");
  });
  deal_out("inc", schedule.registers_of_others);
}

}  // namespace tilec::gpu
