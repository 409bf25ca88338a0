#include "gpu/lower/ring.h"

#include <fmt/core.h>

namespace tilec::gpu {
namespace {

using ir::Op;
using Refill = RingSchedule::Refill;

}  // namespace

Ring::Ring(Context& context, const Op& loop, const RingSchedule& schedule)
    : context_(context),
      b_(context.b),
      loop_(loop),
      schedule_(schedule),
      producer_(context, loop, schedule),
      slots_(context, schedule) {
  b_.set_location(loop.location);
}

Operands Ring::fill(Operand is_one) {
  const Operands state = b_.copies(producer_.initial_state(is_one));
  if (barriers_) {
    slots_.mark(false);
    barriers_->reset();
  }
  slots_.mark(true);
  if (schedule_.has_tensor_copies && !barriers_) {
    std::vector<int> arrivals(schedule_.slots, 1);
    if (!schedule_.has_thread_copies) arrivals.resize(2 * arrivals.size(), context_.thread_count() / 32);
    barriers_.emplace(context_, arrivals);
  }
  b_.count(i32(0), i32(schedule_.lead), 1, state,
           [&](Operand slot) { b_.assign_all(state, produce(state, slot, std::nullopt)); });
  return state;
}

void Ring::enter(const Operands& state) {
  if (barriers_) barriers_->publish();
  state_ = b_.copies(state);
  read_ = {b_.copy(i32(0)), b_.copy(i32(0))};
  // The writer waits for the round before its own, which in the first round counts as over.
  write_ = {b_.copy(i32(schedule_.lead % schedule_.slots)), b_.copy(i32(schedule_.lead < schedule_.slots ? 1 : 0))};
}

Operands Ring::variables() const {
  Operands all = state_;
  all.insert(all.end(), {read_.slot, read_.parity, write_.slot, write_.parity});
  return all;
}

Operands Ring::produce(const Operands& state, Operand slot, std::optional<Operand> empty_parity) {
  Operands next_state = producer_.step(state, [&] {
    std::vector<TensorLoad> tensor_loads;
    for (size_t i = 0; i < schedule_.loads.size(); ++i) {
      const Op& load = *schedule_.loads[i];
      b_.set_location(load.location);
      if (context_.plan.copy_of(load)->tensor) {
        tensor_loads.push_back({&load, slots_.address(i, slot)});
      } else {
        start_thread_copies(context_, load, slots_.address(i, slot));
      }
    }
    if (!barriers_) return;
    start_tensor_loads(context_, tensor_loads, *barriers_, slot, [&] {
      if (empty_parity) barriers_->wait(slot.plus(schedule_.slots), *empty_parity);
    });
  });
  if (schedule_.has_thread_copies) b_.effect("cp.async.commit_group");
  return next_state;
}

void Ring::begin_iteration() {
  if (schedule_.has_thread_copies) {
    b_.effect(fmt::format("cp.async.wait_group {}", schedule_.lead - 1));
    if (schedule_.has_ordinary_reads) b_.effect("fence.proxy.async.shared::cta");
    b_.barrier();
    // That barrier also shows that everyone has left the previous slot, unless a dot is still reading it.
    if (schedule_.refill == Refill::AtTop) produced_ = produce(state_, write_.slot, std::nullopt);
  }
  if (barriers_) barriers_->wait(read_.slot, read_.parity);
  slots_.define_loads(schedule_, read_.slot);
}

void Ring::release() {
  if (schedule_.has_ordinary_reads && schedule_.refill != Refill::AtTop) b_.effect("fence.proxy.async.shared::cta");
  if (schedule_.refill == Refill::WhenLeft) {
    // The slot just left is the next to be written. A lagging ring has left none in its first iteration.
    const Operand has_left = schedule_.lags ? is_first_iteration(context_, loop_).negated() : kTrue;
    if (schedule_.has_ordinary_reads) b_.effect("bar.warp.sync -1");
    barriers_->arrive(write_.slot.plus(schedule_.slots), b_.bit_and(context_.is_first_of(31), has_left));
    produced_ = produce(state_, write_.slot, write_.parity);
  } else if (schedule_.refill == Refill::AfterBarrier) {
    b_.barrier();
    produced_ = produce(state_, write_.slot, std::nullopt);
  }
}

Operands Ring::advance() const {
  const Cursor read = read_.next(b_, schedule_.slots);
  const Cursor write = write_.next(b_, schedule_.slots);
  Operands values = produced_;
  values.insert(values.end(), {read.slot, read.parity, write.slot, write.parity});
  return values;
}

void Ring::finish() {
  slots_.mark(false);
  if (barriers_) barriers_->retire();
}

}  // namespace tilec::gpu
