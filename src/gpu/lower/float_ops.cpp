#include <algorithm>
#include <bit>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;
using ir::Scalar;

/// With no rounding named, the assembler may fuse a multiply and an add.
std::string mnemonic_of(OpKind kind, bool may_fuse) {
  switch (kind) {
    case OpKind::FAdd: return may_fuse ? "add" : "add.rn";
    case OpKind::FSub: return may_fuse ? "sub" : "sub.rn";
    case OpKind::FMul: return may_fuse ? "mul" : "mul.rn";
    case OpKind::Fma: return "fma.rn";
    case OpKind::FNeg: return "neg";
    case OpKind::FAbs: return "abs";
    case OpKind::FMin: return "min";
    case OpKind::FMax: return "max";
    case OpKind::FMinNan: return "min.NaN";
    case OpKind::FMaxNan: return "max.NaN";
    default: TILEC_UNREACHABLE();
  }
}

/// Whether one instruction at most will read `value`. Fused into one of several, a product is two different numbers,
/// and `s - max(s)` can be positive.
bool has_one_reader(const Context& context, ir::Value value) {
  const analysis::Uses::Use* use = context.plan.uses.only(value);
  if (use == nullptr) return false;
  const OpKind kind = use->op->kind;
  const bool is_free = analysis::only_moves_elements(kind) || kind == OpKind::FNeg || kind == OpKind::Join ||
                       kind == OpKind::Split || kind == OpKind::Bitcast || kind == OpKind::Hint;
  return !is_free ||
         std::ranges::all_of(use->op->results, [&](ir::Value next) { return has_one_reader(context, next); });
}

Operands compare(Context& context, const ir::Op& op, Arguments arguments) {
  Scalar scalar = context.type(op.operands[0]).scalar;
  if (scalar == Scalar::BF16) {
    for (Operands& side : arguments) side = convert_floats(context, side, scalar, Scalar::F32);
    scalar = Scalar::F32;
  }
  const ir::Predicate predicate = op.attributes.predicate;
  const std::string opcode =
      "setp." + std::string(predicate == ir::Predicate::Ne ? "neu" : ir::spelling(predicate)) + "." + ptx_type(scalar);
  Operands results;
  for (size_t i = 0; i < arguments[0].size(); ++i)
    results.push_back(context.b.pure(opcode, Width::Pred, {arguments[0][i], arguments[1][i]}));
  return results;
}

/// Before sm_90, bf16 has no arithmetic but fma. These forms are exact, the sign of zero included.
void express_as_fma(OpKind kind, Arguments& arguments) {
  const auto filled = [&](int64_t bits) { return Operands(arguments[0].size(), constant(Width::B16, bits)); };
  if (kind == OpKind::FAdd) arguments = {arguments[0], filled(0x3F80), arguments[1]};
  if (kind == OpKind::FSub) arguments = {arguments[1], filled(0xBF80), arguments[0]};
  if (kind == OpKind::FMul) arguments = {arguments[0], arguments[1], filled(0x8000)};
}

}  // namespace

Operand f32(float value) { return i32(std::bit_cast<int32_t>(value)); }

Operands lower_float(Context& context, const ir::Op& op, const Arguments& arguments) {
  if (op.kind == OpKind::CmpF) return compare(context, op, arguments);
  thread::Builder& b = context.b;
  const ir::Type& type = context.type(op.result());
  const bool as_fma = type.scalar == Scalar::BF16 && op.kind <= OpKind::FMul && !context.target.has_bf16_arithmetic;
  const bool f64_with_nan = type.scalar == Scalar::F64 && (op.kind == OpKind::FMinNan || op.kind == OpKind::FMaxNan);
  OpKind kind = as_fma ? OpKind::Fma : op.kind;
  if (f64_with_nan) kind = op.kind == OpKind::FMinNan ? OpKind::FMin : OpKind::FMax;

  Arguments registers = arguments;
  if (as_fma) express_as_fma(op.kind, registers);
  const size_t count = arguments[0].size();
  const bool paired = type.bits() == 16 && count > 1;
  if (paired) {
    for (Operands& operand : registers) operand = b.pack(operand, 16);
  }
  const bool may_fuse = context.may_fuse && (kind != OpKind::FMul || has_one_reader(context, op.result()));
  const std::string opcode = mnemonic_of(kind, may_fuse) + "." + ptx_type(type.scalar) + (paired ? "x2" : "");
  Operands results(registers[0].size());
  Operands operands(registers.size());
  for (size_t i = 0; i < results.size(); ++i) {
    for (size_t j = 0; j < operands.size(); ++j) operands[j] = registers[j][i];
    results[i] = b.pure(opcode, operands[0].width, operands);
    if (f64_with_nan)
      results[i] = b.select(b.pure("setp.nan.f64", Width::Pred, operands), i64(0x7FF8000000000000), results[i]);
  }
  return paired ? b.unpack(results, 16, count) : results;
}

}  // namespace tilec::gpu
