// The program's place in the grid, its target, and debugging.

#include "frontend/library/call.h"
#include "frontend/library/registry.h"
#include "support/bits.h"

namespace tilec::frontend {
namespace {

using ir::OpKind;

constexpr int kWarpSize = 32;

Value grid_query(Call& call) {
  const int axis = call.integer("axis");
  if (axis < 0 || axis > 2) throw error("{} axis must be 0, 1, or 2 but got {}", call.name(), axis);
  return call.emit.make(call.detail<OpKind>(), {}, Type::of(DType::Int32), {.axis = axis});
}

Value barrier(Call& call) {
  call.emit.builder().op(OpKind::Barrier, {});
  return {};
}

Value assume(Call& call) {
  if (call.operand("cond").is_tensor())
    call.emit.builder().op(OpKind::Assume, {call.emit.cast(call.tensor("cond"), DType::Int1).id});
  return {};
}

Value static_assert_holds(Call& call) {
  if (!call["cond"].is_constant())
    throw call.bad_argument("cond", "a compile-time condition").with_help("tl.device_assert checks at run time");
  if (truth(call.host, call["cond"])) return {};
  const std::string message = call.has("msg") ? call["msg"].str() : "";
  throw StaticAssertError({}, "static assertion failed" + (message.empty() ? "" : ": " + message));
}

Value static_print(Call& call) {
  std::string text;
  for (const Value& value : call["values"].items()) {
    if (&value != call["values"].items().data()) text += call.has("sep") ? call.text("sep") : " ";
    text += value.str();
  }
  call.host.print(text.append(call.has("end") ? call.text("end") : "\n"));
  return {};
}

Value device_assert(Call& call) {
  Emitter& emit = call.emit;
  const Value& condition = call["cond"];
  if (!emit.options().debug || (!condition.is_tensor() && truth(call.host, condition))) return {};
  Tensor holds = emit.cast(emit.to_tensor(condition.is_tensor() ? condition : Value::boolean(false)), DType::Int1);
  if (call.has("mask")) holds = emit.binary(Operator::Or, holds, emit.unary(Operator::Not, call.tensor("mask")));
  emit.builder().op(OpKind::Assert, {holds.id}, {}, {.text = call.has("msg") ? call["msg"].str() : ""});
  return {};
}

Value device_print(Call& call) {
  ir::Attributes attributes{.hex = call.flag("hex"), .text = std::string(call.text("prefix"))};
  ir::Values operands;
  for (const Value& value : call.list("args")) {
    Tensor tensor = call.emit.to_tensor(value);
    if (tensor.type.is(DType::Fp8E4B15) && !attributes.hex) tensor = call.emit.cast(tensor, DType::Fp16);
    operands.push_back(tensor.id);
    attributes.dims.push_back(tensor.type.is_signed() ? 1 : 0);
  }
  call.emit.builder().op(OpKind::Print, std::move(operands), {}, std::move(attributes));
  return {};
}

/// For a name that only the evaluator gives a meaning.
Value only_in_kernels(Call& call) { throw error("{} cannot be called here", call.name()); }

Value fixed_answer(Call& call) { return Value::boolean(call.detail<bool>()); }

Value capability_at_least(Call& call) {
  return Value::boolean(call.emit.options().capability >=
                        int64_t{call.integer("major")} * 10 + call.integer("minor", 0));
}

/// The size of a block, in units of so many threads.
Value block_size(Call& call) {
  const Options& options = call.emit.options();
  return Value::integer(
      ceil_div(options.num_threads != 0 ? options.num_threads : kWarpSize * options.num_warps, call.detail<int>()));
}

Value read_register(Call& call) {
  const bool is_clock = call.detail<bool>();
  return call.emit.make(OpKind::InlineAsm, {}, Type::of(is_clock ? DType::Int64 : DType::Int32),
                        {.is_volatile = is_clock,
                         .pack = 1,
                         .text = is_clock ? "mov.u64 $0, %globaltimer;" : "mov.u32 $0, %smid;",
                         .constraints = is_clock ? "=l" : "=r"});
}

Value order_launches(Call& call) {
  call.emit.builder().op(call.detail<OpKind>(), {});
  return {};
}

constexpr BuiltinSpec kBuiltins[] = {
    {"assume", "cond", assume},
    {"builtins.Ellipsis", "", only_in_kernels},
    {"builtins.breakpoint", "", only_in_kernels},
    {"builtins.print", "prefix *args hex?", device_print},
    {"debug_barrier", "", barrier},
    {"device_assert", "cond msg? mask?", device_assert},
    {"device_print", "prefix *args hex?", device_print},
    {"extra.cuda.gdc_launch_dependents", "", order_launches, detail(OpKind::ReleaseLaunch)},
    {"extra.cuda.gdc_wait", "", order_launches, detail(OpKind::AwaitLaunch)},
    {"extra.cuda.globaltimer", "", read_register, 1},
    {"extra.cuda.num_threads", "", block_size, 1},
    {"extra.cuda.num_warps", "", block_size, kWarpSize},
    {"extra.cuda.smid", "", read_register, 0},
    {"num_programs", "axis", grid_query, detail(OpKind::NumPrograms)},
    {"program_id", "axis", grid_query, detail(OpKind::ProgramId)},
    {"simt.num_threads", "", block_size, 1},
    {"static_assert", "cond msg?", static_assert_holds},
    {"static_print", "*values sep? end? file? flush?", static_print},
    {"target_info.cuda_capability_geq", "major minor?", capability_at_least},
    {"target_info.is_cuda", "", fixed_answer, 1},
    {"target_info.is_hip", "", fixed_answer, 0},
    {"target_info.is_hip_cdna3", "", fixed_answer, 0},
    {"target_info.is_hip_cdna4", "", fixed_answer, 0},
    {"target_info.is_hip_gfx1250", "", fixed_answer, 0},
};

}  // namespace

BuiltinTable program_builtins() { return kBuiltins; }

}  // namespace tilec::frontend
