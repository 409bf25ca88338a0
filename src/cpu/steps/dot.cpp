#include "cpu/elements/loop_builder.h"
#include "cpu/elements/multiply.h"
#include "cpu/elements/rearrange.h"
#include "cpu/program.h"
#include "cpu/steps.h"

namespace tilec::cpu {
namespace {

using ir::Scalar;

/// Up to this depth, sums of products of i8 stay within 2^24, so f32 holds them exactly.
constexpr int kExactFloatDepth = 1024;

/// Operand `index` in the working type T.
template <class T>
Buffer working_operand(Program& program, const Step& step, int index) {
  const ir::Value value = step.op->operands[index];
  Buffer source = program.dense(value);
  const ElementLoop convert = step.detail->conversions[index];
  if (convert == nullptr) return source;
  const int count = program.type(value).count;
  Buffer converted = program.allocate(count, sizeof(T));
  const void* operands[] = {source.data()};
  convert(converted.data(), operands, count);
  return converted;
}

template <class T>
void run_dot(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const TileType& type = program.type(op.result());
  const ir::Shape& extents = type.full->shape;
  const ProductShape shape{extents[type.rank - 2], extents.back(), program.type(op.operands[0]).full->shape.back()};
  const Buffer a = working_operand<T>(program, step, 0);
  const Buffer b = working_operand<T>(program, step, 1);
  Buffer sums = program.allocate(type.count, sizeof(T));
  // An integer accumulator may not fit the working type, so it is added at the end.
  const Buffer addend = type.full->is_integer() ? sums : working_operand<T>(program, step, 2);
  if (type.full->is_integer()) fill_elements(sums.data(), 0, sizeof(T), type.count);

  const ptrdiff_t plane = ptrdiff_t{shape.m} * shape.n;
  for (ptrdiff_t batch = 0; batch < type.count / plane; ++batch) {
    multiply(sums.data<T>() + batch * plane, a.data<T>() + batch * shape.m * shape.k,
             b.data<T>() + batch * shape.k * shape.n, addend.data<T>() + batch * plane, shape);
  }

  if (const ElementLoop convert = step.detail->conversions[3]) {
    const Buffer accumulator = program.dense(op.operands[2]);
    const void* operands[] = {sums.data(), accumulator.data()};
    Buffer result = program.allocate(type);
    convert(result.data(), operands, type.count);
    sums = std::move(result);
  }
  program.set_dense(op.result(), std::move(sums));
}

template <class T>
void plan_integer_dot(Step& step) {
  using Whole = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  ElementLoop* conversions = step.detail->conversions;
  step.action = run_dot<T>;
  conversions[0] = conversions[1] = loop_of<sizeof(T) == 4>([](int8_t a) { return static_cast<T>(a); });
  conversions[3] = loop_of<sizeof(T) == 4>(
      [](T sum, uint32_t accumulator) { return static_cast<uint32_t>(static_cast<Whole>(sum)) + accumulator; });
}

ElementLoop operand_conversion(Scalar scalar, ir::Precision precision) {
  if (scalar != Scalar::F32) return float_conversion(scalar, Scalar::F32);
  if (precision != ir::Precision::Tf32) return nullptr;
  return loop_of([](uint32_t bits) { return bits & ~uint32_t{0x1FFF}; });
}

}  // namespace

void plan_dot(Step& step, const ir::Function& function) {
  const ir::Op& op = *step.op;
  const ir::Type& result = function.type(op.result());
  const int depth = function.type(op.operands[0]).shape.back();
  step.detail = std::make_unique<StepDetail>();
  step.cost += static_cast<int>(result.size() * depth / 64);
  if (result.is_integer())
    return depth <= kExactFloatDepth ? plan_integer_dot<float>(step) : plan_integer_dot<double>(step);
  step.action = result.scalar == Scalar::F64 ? run_dot<double> : run_dot<float>;
  if (result.scalar == Scalar::F64) return;
  ElementLoop* conversions = step.detail->conversions;
  for (const int i : {0, 1}) {
    conversions[i] = operand_conversion(function.type(op.operands[i]).scalar, op.attributes.precision);
  }
  if (result.scalar == Scalar::F16) {
    conversions[2] = float_conversion(Scalar::F16, Scalar::F32);
    conversions[3] = float_conversion(Scalar::F32, Scalar::F16);
  }
}

}  // namespace tilec::cpu
