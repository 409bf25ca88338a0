// See ProducerSchedule.

#include <fmt/core.h>

#include "gpu/lower/channel.h"
#include "gpu/lower/errand_runner.h"

namespace tilec::gpu {
namespace {

using ir::Op;

class ProducerWarp : public ErrandRunner {
 public:
  explicit ProducerWarp(Context& context, const ProducerSchedule& schedule) : ErrandRunner(context, schedule.loading) {}

 private:
  const Channel* channel_of(const Op& loop) const {
    const RingSchedule* ring = context_.schedule.ring_of(loop);
    return ring != nullptr ? context_.channels[ring->channel].get() : nullptr;
  }

  Operands enter(const Op& loop) override {
    return channel_of(loop) != nullptr ? channel_of(loop)->cursor().both() : Operands{};
  }

  Next end_trip(const Op& loop, const Operands& state) override {
    if (state.empty()) return {};
    channel_of(loop)->fill(*context_.schedule.ring_of(loop), {state[0], state[1]});
    return {channel_of(loop)->next({state[0], state[1]}).both()};
  }

  void leave(const Op& loop, const Operands& state) override {
    if (!state.empty()) b_.assign_all(channel_of(loop)->cursor().both(), state);
  }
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
    b.branch(b.pure("setp.eq.u32", Width::Pred, {warp, first}), [&] { ProducerWarp(context, schedule).run(); });
    context.is_producer = false;
    b.effect("ret");
  });
  deal_out("inc", schedule.registers_of_others);
}

}  // namespace tilec::gpu
