// Matrix products. tl.dot_scaled is in standard.py.

#include <algorithm>
#include <cctype>

#include "frontend/library/call.h"
#include "frontend/library/registry.h"

namespace tilec::frontend {
namespace {

/// One tensor-core instruction sums this many fp8 products.
constexpr int kFp8InstructionDepth = 32;

ir::Precision precision_of(Call& call) {
  if (call.has("input_precision")) {
    if (call.has("allow_tf32")) throw error("tl.dot takes input_precision or allow_tf32, not both");
    std::string name(call.text("input_precision"));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    const auto names = ir::spellings(ir::Precision{});
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      throw call.bad_argument("input_precision", "one of 'tf32', 'tf32x3', 'ieee', 'bf16x3', 'bf16x6'");
    return static_cast<ir::Precision>(found - names.begin());
  }
  return call.emit.options().default_dot_precision.value_or(call.flag("allow_tf32", true) ? ir::Precision::Tf32
                                                                                          : ir::Precision::Ieee);
}

ir::Shape product_shape(const ir::Shape& left, const ir::Shape& right) {
  if (left.size() < 2 || left.size() != right.size() || !std::equal(left.begin(), left.end() - 2, right.begin())) {
    throw error("tl.dot needs two matrices, after any equal batch axes, got {} and {}", to_string(left),
                to_string(right));
  }
  if (left.back() != right[right.size() - 2]) {
    throw error("tl.dot cannot multiply {} by {}: the inner extents {} and {} differ", to_string(left),
                to_string(right), left.back(), right[right.size() - 2]);
  }
  ir::Shape shape = left;
  shape.back() = right.back();
  check_shape(shape);
  return shape;
}

DType result_dtype(Call& call, const Type& operand) {
  if (operand.is_integer()) return DType::Int32;
  DType wanted = DType::Fp32;
  if (call.has("out_dtype")) {
    wanted = call.type("out_dtype").dtype;
    if (wanted == DType::Bf16)
      throw call.bad_argument("out_dtype", "tl.float32 or tl.float16")
          .with_help("cast the result with .to(tl.bfloat16)");
  } else if (call["acc"].is_tensor()) {
    wanted = call["acc"].tensor().type.dtype;
  }
  if (operand.is(DType::Fp64)) return DType::Fp64;
  return wanted == DType::Fp16 && (operand.is_fp8() || operand.is(DType::Fp16)) ? DType::Fp16 : DType::Fp32;
}

Value dot(Call& call) {
  Emitter& emit = call.emit;
  Tensor a = call.tile("input");
  Tensor b = call.tile("other");
  if (a.type.element() != b.type.element() && !(a.type.is_fp8() && b.type.is_fp8())) {
    throw error("tl.dot needs operands of one type, got {} and {}", a.type.to_string(), b.type.to_string())
        .with_help("cast one of them with .to(...)");
  }
  if (!a.type.is_float() && !a.type.is(DType::Int8)) throw call.bad_argument("input", "floats or int8");
  if (a.type.is(DType::Fp8E4B15) || b.type.is(DType::Fp8E4B15)) {
    a = emit.cast(a, DType::Fp16);
    b = emit.cast(b, DType::Fp16);
  }
  const Type type = Type::of(result_dtype(call, a.type), product_shape(a.type.shape, b.type.shape));
  const Tensor accumulator = call.has("acc") ? call.tile("acc") : emit.constant(0, type);
  if (accumulator.type != type)
    throw call.bad_argument("acc", fmt::format("a {}, the type of this product,", type.to_string()));

  ir::Attributes attributes;
  const ir::Precision precision = precision_of(call);
  if (a.type.is(DType::Fp32)) attributes.precision = precision;
  if (a.type.is_fp8() && call.has("max_num_imprecise_acc")) {
    const int depth = call.integer("max_num_imprecise_acc");
    if (depth > a.type.shape.back())
      throw error("max_num_imprecise_acc ({}) must be <= K ({})", depth, a.type.shape.back());
    attributes.imprecise_k = std::max(depth, kFp8InstructionDepth);
  }
  return emit.make(ir::OpKind::Dot, {a.id, b.id, accumulator.id}, type, attributes);
}

/// Tells the Dot that made `product` what its operands were widened from.
Value hint_scales(Call& call) {
  ir::Op& op = *call.emit.function().definition(call.tile("product").id);
  for (const char* name : {"a", "b", "a_scales", "b_scales"}) op.operands.push_back(call.tile(name).id);
  return call["product"];
}

constexpr BuiltinSpec kBuiltins[] = {
    {"_hint_scales", "product a b a_scales b_scales", hint_scales},
    {"dot", "input other acc? input_precision? allow_tf32? max_num_imprecise_acc? out_dtype?", dot},
};

}  // namespace

BuiltinTable dot_builtins() { return kBuiltins; }

}  // namespace tilec::frontend
