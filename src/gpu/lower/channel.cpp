#include "gpu/lower/channel.h"

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::Predicate;

int slot_stride(const Context& context, const Op& load) {
  return static_cast<int>(
      round_up(bytes_of(context.type(load.result())), context.plan.copy_of(load)->form.alignment()));
}

std::vector<int> arrivals(const Context& context, int slots) {
  std::vector<int> counts(slots, 1);
  counts.resize(2 * counts.size(), context.schedule.warps.count);
  return counts;
}

}  // namespace

Cursor Cursor::next(thread::Builder& b, int slots) const {
  const Operand wraps = b.compare(Predicate::Eq, slot, i32(slots - 1));
  return {b.select(wraps, i32(0), slot.plus(1)), b.select(wraps, b.bit_xor(parity, i32(1)), parity)};
}

Slots::Slots(Context& context, const RingSchedule& ring) : context_(context), ring_(ring) {
  const ir::LocationId location = context.b.location();
  for (const Op* load : ring.loads) {
    const PanelForm& form = context.plan.copy_of(*load)->form;
    context.b.set_location(load->location);
    rows_.push_back(allocate_shared(context, form.layout(context.type(load->result())),
                                    ring.slots * slot_stride(context, *load), form.alignment()));
  }
  context.b.set_location(location);
}

Operand Slots::address(size_t load, Operand slot) const {
  return context_.b.add(rows_[load].address, context_.b.mul(slot, slot_stride(context_, *ring_.loads[load])));
}

void Slots::define_loads(const RingSchedule& ring, Operand slot) const {
  for (size_t i = 0; i < rows_.size(); ++i) {
    const Op& load = *ring.loads[i];
    context_.define(load.result(), SharedTile{address(i, slot),
                                              context_.plan.copy_of(load)->form.layout(context_.type(load.result()))});
  }
}

void Slots::mark(bool writes) const {
  for (size_t i = 0; i < rows_.size(); ++i) {
    const bool is_async = writes && context_.plan.copy_of(*ring_.loads[i])->tensor;
    context_.b.mark({.space = is_async ? Access::Space::SharedAsync : Access::Space::Shared,
                     .writes = writes,
                     .is_completion = !writes,
                     .buffer = *rows_[i].buffer});
  }
}

Channel::Channel(Context& context, const RingSchedule& ring)
    : context_(context),
      count_(ring.slots),
      slots_(context, ring),
      barriers_(context, arrivals(context, ring.slots), true),
      cursor_{context.b.copy(i32(0)), context.b.copy(i32(0))} {
  slots_.mark(true);
}

void Channel::fill(const RingSchedule& ring, const Cursor& at) const {
  std::vector<TensorLoad> loads;
  for (size_t i = 0; i < ring.loads.size(); ++i) loads.push_back({ring.loads[i], slots_.address(i, at.slot)});
  // It waits for the round before its own, which in the first round counts as over.
  start_tensor_loads(context_, loads, barriers_, at.slot,
                     [&] { barriers_.wait(at.slot.plus(count_), context_.b.bit_xor(at.parity, i32(1))); });
}

Operand Channel::before(const Cursor& cursor) const {
  thread::Builder& b = context_.b;
  return b.select(b.compare(Predicate::Eq, cursor.slot, i32(0)), i32(count_ - 1), cursor.slot.plus(-1));
}

void Channel::leave(Operand slot, Operand guard) const {
  barriers_.arrive(slot.plus(count_), context_.b.bit_and(context_.is_first_of(31), guard));
}

ChannelReader::ChannelReader(Context& context, const Op& loop, const RingSchedule& ring)
    : context_(context),
      loop_(loop),
      ring_(ring),
      channel_(*context.channels[ring.channel]),
      at_{context.b.copy(channel_.cursor().slot), context.b.copy(channel_.cursor().parity)} {}

void ChannelReader::begin_iteration() {
  channel_.await(at_);
  channel_.slots().define_loads(ring_, at_.slot);
}

void ChannelReader::leave(Operand slot, Operand guard) const {
  if (ring_.has_ordinary_reads) {
    context_.b.effect("fence.proxy.async.shared::cta");
    context_.b.effect("bar.warp.sync -1");
  }
  channel_.leave(slot, guard);
}

void ChannelReader::release() {
  if (!ring_.lags) return leave(at_.slot, kTrue);
  leave(channel_.before(at_), is_first_iteration(context_, loop_).negated());
}

void ChannelReader::leave() {
  if (ring_.lags) leave(channel_.before(at_), kTrue);
}

void ChannelReader::finish() const {
  context_.b.assign_all(channel_.cursor().both(), at_.both());
  channel_.slots().mark(false);
}

}  // namespace tilec::gpu
