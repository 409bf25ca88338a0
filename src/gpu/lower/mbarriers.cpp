#include "gpu/lower/mbarriers.h"

#include <fmt/core.h>

namespace tilec::gpu {

Mbarriers::Mbarriers(Context& context, const std::vector<int>& arrivals, bool is_permanent)
    : context_(context),
      buffer_(context.b.new_buffer(8 * static_cast<int>(arrivals.size()), 8, is_permanent)),
      arrivals_(arrivals) {
  if (!is_permanent) context.b.mark({.writes = true, .buffer = buffer_});
  initialise();
}

void Mbarriers::initialise() const {
  in_copy_thread(context_, [&] {
    for (int i = 0; i < std::ssize(arrivals_); ++i)
      context_.b.effect("mbarrier.init.shared::cta.b64", {at(i32(i)), i32(arrivals_[i])});
    context_.b.effect("fence.proxy.async.shared::cta");
  });
}

void Mbarriers::reset() const {
  retire();
  initialise();
}

void Mbarriers::publish() const { context_.b.mark({.buffer = buffer_}); }

void Mbarriers::retire() const {
  context_.b.mark({.is_completion = true, .buffer = buffer_});
  context_.b.mark({.writes = true, .buffer = buffer_});
  in_copy_thread(context_, [&] {
    for (int i = 0; i < std::ssize(arrivals_); ++i) context_.b.effect("mbarrier.inval.shared::cta.b64", {at(i32(i))});
  });
}

Operand Mbarriers::at(Operand index) const {
  return context_.b.address(context_.b.add(context_.b.buffer_address(buffer_), context_.b.mul(index, 8)));
}

void Mbarriers::expect_bytes(Operand index, int bytes) const {
  context_.b.effect(fmt::format("mbarrier.arrive.expect_tx.shared::cta.b64 _, $0, {}", bytes), {at(index)});
}

void Mbarriers::arrive(Operand index, Operand guard) const {
  context_.b.effect("mbarrier.arrive.shared::cta.b64 _, $0", {}, {at(index)}, guard);
}

void Mbarriers::wait(Operand index, Operand parity) const {
  context_.b.effect(
      "{\n\t.reg .pred done;\nagain:\n\tmbarrier.try_wait.parity.shared::cta.b64 done, $0, $1;\n\t@!done bra "
      "again;\n\t}",
      {at(index), parity});
}

void in_first_warp(Context& context, const std::function<void()>& body) {
  if (context.is_producer) return body();
  context.b.branch(context.b.compare(ir::Predicate::Eq, context.warp_id(), i32(0)), body);
}

void in_copy_thread(Context& context, const std::function<void()>& body) {
  // Spelled this way, the assembler keeps the copies' operands in uniform registers.
  in_first_warp(context, [&] { context.b.branch(context.b.read("elect.sync _|$0, -1", Width::Pred, {}), body); });
}

}  // namespace tilec::gpu
