#include <fmt/core.h>

#include "analysis/divergence.h"
#include "gpu/lower/async_load.h"
#include "gpu/lower/ops.h"
#include "gpu/lower/tensor_memory.h"
#include "gpu/lower/tensor_transfer.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;

void lower_grid_query(Context& context, const Op& op) {
  const char* name = op.kind == OpKind::ProgramId ? "ctaid" : "nctaid";
  const Operand value =
      context.b.pure(fmt::format("mov.u32 $0, %{}.{}", name, "xyz"[op.attributes.axis]), Width::B32, {});
  context.define_scalar(op.result(),
                        context.b.with_possible_bits(value, op.attributes.axis == 0 ? 0x7FFFFFFF : 0xFFFF));
}

/// On a GPU without these, launches never overlap.
void order_launches(Context& context, std::string_view action) {
  if (context.target.has_dependent_launch) context.b.effect(fmt::format("griddepcontrol.{}", action));
}

void lower_dot(Context& context, const Op& op) {
  switch (context.plan.dots.at(&op).unit()) {
    case DotLayout::Unit::Tcgen05: return lower_tcgen05(context, op);
    case DotLayout::Unit::Wgmma: return lower_wgmma(context, op);
    case DotLayout::Unit::Mma: return lower_mma(context, op);
    case DotLayout::Unit::Fma: return lower_fma_dot(context, op);
  }
}

/// Gives every warp what the first one saw, so that they all reach the barriers in the code that the results steer.
void settle_races(Context& context, const Op& op) {
  if (context.b.is_divergent() || context.is_producer || context.looks_ahead) return;
  for (const ir::Value result : op.results) {
    if (!context.racy_controls.contains(result.id)) continue;
    const Tile seen = context.unawaited(result);
    if (seen.layout.replica_bits() >> kLaneBits != 0) context.define(result, exchange(context, {seen}, seen.layout)[0]);
  }
}

void lower_control(Context& context, const Op& op, void (*lower)(Context&, const Op&)) {
  if (!context.has_own_scalars || !analysis::may_diverge(context.function, context.plan.uses, op))
    return lower(context, op);
  context.await_all();
  context.b.divergent([&] { lower(context, op); });
  settle_races(context, op);
}

template <class Lower>
Operands each_element(const Arguments& arguments, const Lower& lower) {
  Operands results(arguments[0].size());
  Operands operands(arguments.size());
  for (size_t i = 0; i < results.size(); ++i) {
    for (size_t j = 0; j < operands.size(); ++j) operands[j] = arguments[j][i];
    results[i] = lower(operands);
  }
  return results;
}

}  // namespace

Operands lower_elementwise(Context& context, const Op& op, const Arguments& arguments) {
  thread::Builder& b = context.b;
  // ops.def lists each family together.
  const auto within = [&](OpKind first, OpKind last) { return op.kind >= first && op.kind <= last; };
  if (op.kind == OpKind::CmpI && context.type(op.operands[0]).bits() == 64)
    return lower_wide_comparison(context, op, arguments[0], arguments[1]);
  if (ir::is_division(op.kind) && context.type(op.result()).bits() >= 32)
    return lower_division(context, op, arguments[0], arguments[1]);
  if (within(OpKind::Add, OpKind::CmpI)) {
    return each_element(arguments, [&](const Operands& x) { return lower_integer(context, op, x.front(), x.back()); });
  }
  if (within(OpKind::FAdd, OpKind::CmpF)) return lower_float(context, op, arguments);
  if (within(OpKind::FDiv, OpKind::Ceil))
    return each_element(arguments, [&](const Operands& x) { return lower_math(context, op, x); });
  if (within(OpKind::Trunc, OpKind::Bitcast)) return lower_cast(context, op, arguments[0]);
  if (op.kind == OpKind::Libdevice) {
    return each_element(arguments,
                        [&](const Operands& x) { return call_libdevice(context, op, op.attributes.text, x); });
  }
  TILEC_ASSERT(op.kind == OpKind::Select);
  return each_element(arguments, [&](const Operands& x) { return b.select(x[0], x[1], x[2]); });
}

void lower_op(Context& context, const Op& op) {
  context.b.set_location(op.location);
  if (op.results.size() == 1 && context.plan.residence[op.result().id] != Residence::Stored)
    return context.declare(op.result());
  if (analysis::Aliasing::releases(op)) context.await_copies();
  if (op.regions.empty() && (ir::effects_of(op) & ir::WritesGlobal) != 0)
    context.await_copies(context.plan.aliasing.roots(op));
  if (context.plan.copy_of(op) != nullptr)
    return op.is(ir::WritesGlobal) ? lower_tensor_store(context, op) : lower_async_load(context, op);
  if (op.is(ir::ThreadLevel)) return lower_thread_level(context, op);
  switch (op.kind) {
    case OpKind::ProgramId:
    case OpKind::NumPrograms: return lower_grid_query(context, op);
    case OpKind::InlineAsm: lower_inline_asm(context, op); return settle_races(context, op);
    case OpKind::Join: return lower_join(context, op);
    case OpKind::Split: return lower_split(context, op);
    case OpKind::Gather: return lower_gather(context, op);
    case OpKind::Histogram: return lower_histogram(context, op);
    case OpKind::Reduce: return lower_reduce(context, op);
    case OpKind::Scan: return lower_scan(context, op);
    case OpKind::Dot: return lower_dot(context, op);
    case OpKind::Load: lower_load(context, op); return settle_races(context, op);
    case OpKind::Store: return lower_store(context, op);
    case OpKind::Atomic:
    case OpKind::AtomicCas: return lower_atomic(context, op);
    case OpKind::Barrier: context.await_copies(); return context.b.barrier();
    case OpKind::AwaitLaunch: return order_launches(context, "wait");
    case OpKind::ReleaseLaunch: return order_launches(context, "launch_dependents");
    case OpKind::Exit: free_tensor_memory(context); return context.b.effect("ret");
    case OpKind::Assert: return lower_assert(context, op);
    case OpKind::Print: return lower_print(context, op);
    case OpKind::If: return lower_control(context, op, lower_if);
    case OpKind::For: return lower_control(context, op, lower_for);
    case OpKind::While: return lower_control(context, op, lower_while);
    default:
      TILEC_ASSERT(op.is(ir::Pure));
      return context.define(op.result(), context.evaluate(op, context.layout_of(op.result())));
  }
}

void lower_block(Context& context, const ir::Block& block) {
  for (const Op* op : block.ops) {
    if (op->kind != OpKind::Yield) lower_op(context, *op);
  }
}

void lower_kernel(Context& context) {
  const ir::Function& function = context.function;
  thread::Builder& b = context.b;
  if (!function.body().ops.empty()) b.set_location(function.body().ops[0]->location);
  for (size_t i = 0; i < function.parameters().size(); ++i) {
    const ir::Value value = function.body().arguments[i];
    const ir::Type& type = function.type(value);
    const std::string load = fmt::format("ld.param.b{} $0, [{}]", 8 * type.bytes(), parameter_name(i));
    const Operand loaded = b.pure(load, thread::width_for(8 * type.bytes()), {});
    if (!type.is_float() && type.bits() >= 32) {
      const ir::Parameter& parameter = function.parameters()[i];
      b.with_possible_bits(
          loaded, low_bits(type.bits() - (parameter.non_negative || type.pointer ? 1 : 0)) & -parameter.divisibility);
    }
    context.define_scalar(value, b.unpack({loaded}, type.bits(), 1)[0]);
  }
  prefetch_tensor_maps(context);
  const std::optional<ProducerSchedule>& producer = context.schedule.producer;
  if (producer) open_channels(context, *producer);
  if (context.schedule.awaits_launch) order_launches(context, "wait");
  if (producer) branch_off_producer(context, *producer);
  if (function.is_thread_level()) allocate_reduction_scratch(context);
  allocate_tensor_memory(context);
  lower_block(context, function.body());
  free_tensor_memory(context);
}

}  // namespace tilec::gpu
