// Elementwise functions.

#include <algorithm>
#include <sstream>

#include "frontend/evaluator.h"
#include "frontend/library/call.h"
#include "frontend/library/registry.h"
#include "frontend/library/vectorize.h"
#include "support/bits.h"

namespace tilec::frontend {
namespace {

using ir::OpKind;
using Promotion = Emitter::Promotion;

Value cast(Call& call) {
  const Type type = call.type("dtype");
  if (call.flag("bitcast")) return call.emit.bitcast(call.tensor("input"), type);
  const int mode = call.choice("fp_downcast_rounding", {"rtne", "rtz"});
  return call.emit.cast(call.tensor("input"), type,
                        mode < 0 ? std::nullopt : std::optional(static_cast<Rounding>(mode)));
}

Value arithmetic(Call& call) {
  return call.emit.binary(call.detail<Operator>(), call.operand("x"), call.operand("y"),
                          !call.flag("sanitize_overflow", true));
}

Value logical(Call& call) {
  const Tensor input = call.emit.cast(call.tensor("input"), DType::Int1);
  return call.emit.binary(call.detail<Operator>(), input, call.emit.cast(call.tensor("other"), DType::Int1));
}

Value where(Call& call) { return call.emit.select(call.operand("condition"), call.operand("x"), call.operand("y")); }

Value extremum(Call& call) {
  return call.emit.extremum(call.detail<bool>(), call.operand("x"), call.operand("y"), call.flag("propagate_nan"));
}

Value clamp(Call& call) {
  const bool propagates_nan = call.flag("propagate_nan");
  const Tensor raised = call.emit.extremum(true, call.operand("x"), call.operand("min"), propagates_nan);
  return call.emit.extremum(false, raised, call.operand("max"), propagates_nan);
}

Value absolute(Call& call) { return call.emit.absolute(call.tensor("x")); }

Tensor wide_float(Call& call, std::string_view parameter) {
  const Value& x = call.operand(parameter);
  if (x.is_integer()) return call.emit.constant(x, Type::of(DType::Fp32));
  const Type type = natural_type(x);
  if (!type.is_float() || type.bits() < 32)
    throw call.bad_argument(parameter, "fp32 or fp64").with_help("cast it first, with .to(tl.float32)");
  return call.emit.to_tensor(x);
}

Value function_of_one(Call& call) { return call.emit.float_op(call.detail<OpKind>(), {wide_float(call, "x")}); }

Value sigmoid(Call& call) {
  Emitter& emit = call.emit;
  const Tensor decay = emit.float_op(OpKind::Exp, {emit.unary(Operator::Minus, wide_float(call, "x"))});
  return emit.binary(Operator::Div, Value::integer(1), emit.binary(Operator::Add, Value::integer(1), decay));
}

Value divide(Call& call) {
  const auto [x, y] = call.emit.promote(call.name(), call.operand("x"), call.operand("y"), Promotion::Strong);
  if (!x.type.is_float()) throw call.bad_argument("x", "floats");
  return call.emit.float_op(call.detail<bool>() || call.flag("ieee_rounding") ? OpKind::FDivRn : OpKind::FDiv, {x, y});
}

Value fma(Call& call) {
  Emitter& emit = call.emit;
  const auto [x, y] = emit.promote(call.name(), call.operand("x"), call.operand("y"), Promotion::Strong);
  const auto [z, wide_x] = emit.promote(call.name(), call.operand("z"), x, Promotion::Strong);
  const Tensor wide_y = emit.convert(y, z.type);
  if (z.type.is_integer()) return emit.binary(Operator::Add, emit.binary(Operator::Mul, wide_x, wide_y), z);
  return emit.float_op(OpKind::Fma, {wide_x, wide_y, z});
}

Value multiply_high(Call& call) {
  const auto [x, y] = call.emit.promote(call.name(), call.operand("x"), call.operand("y"), Promotion::Strong);
  if (!x.type.is_integer() || x.type.bits() < 32) throw call.bad_argument("x", "integers of 32 or 64 bits");
  return call.emit.make(OpKind::MulHiU, {x.id, y.id}, x.type);
}

Value hint(Call& call) {
  const Value& input = call.operand("input");
  std::vector<int> values = call.integers("values");
  if (!input.is_tensor()) return input;
  const Tensor& tensor = input.tensor();
  if (std::ssize(values) != std::max(tensor.type.rank(), 1)) {
    throw error("{} needs one value for each axis of {}, got {}", call.name(), tensor.type.to_string(), values.size());
  }
  for (int& value : values) value = std::max(value, 1);
  Value hinted = call.emit.make(OpKind::Hint, {tensor.id}, tensor.type,
                                {.dims = std::move(values), .hint = call.detail<ir::HintKind>()});
  call.evaluator.attach_hint(input, hinted);
  return hinted;
}

/// The arguments in their common shape, each with its own type.
std::vector<Tensor> broadcast_all(Call& call, std::string_view parameter) {
  std::vector<Tensor> tensors;
  ir::Shape shape;
  for (const Value& value : call.list(parameter)) {
    tensors.push_back(call.emit.to_tensor(value));
    shape = broadcast_shape(shape, tensors.back().type.shape);
  }
  for (Tensor& tensor : tensors) tensor = call.emit.broadcast(tensor, shape);
  return tensors;
}

/// Replaces `$N` and `${N}`.
void replace_operand(std::string& text, size_t number, int64_t value) {
  const std::string braced = fmt::format("${{{}}}", number);
  const std::string plain = fmt::format("${}", number);
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at + 1)) {
    const std::string_view rest = std::string_view(text).substr(at);
    if (rest.starts_with(braced)) text.replace(at, braced.size(), std::to_string(value));
    if (rest.starts_with(plain) && std::isdigit(static_cast<unsigned char>(text[at + plain.size()])) == 0)
      text.replace(at, plain.size(), std::to_string(value));
  }
}

/// Writes the operands whose constraint is `n` into the text. They stay, as registers that nothing reads.
void write_immediates(const ir::Function& function, const ir::Values& operands, ir::Attributes& assembly) {
  ir::Values inputs;  // One for each register.
  for (const ir::Value operand : operands) {
    const int bytes = function.type(operand).is_bool() ? 4 : std::min(function.type(operand).bytes(), 4);
    inputs.insert(inputs.end(), (bytes * assembly.pack + 3) / 4, operand);
  }
  std::istringstream list(std::exchange(assembly.constraints, {}));
  size_t number = 0;
  size_t input = 0;
  for (std::string constraint; std::getline(list >> std::ws, constraint, ','); ++number) {
    const bool is_input = constraint.find_first_of("=~") == std::string::npos;
    if (is_input && input++ < inputs.size() && (constraint.starts_with('n') || constraint.starts_with('i'))) {
      ir::Value value = inputs[input - 1];
      while (const ir::Op* op = function.defined_by(value, OpKind::Broadcast)) value = op->operands[0];
      const std::optional<int64_t> constant = function.constant_int(value);
      if (!constant)
        throw error("operand ${} of the assembly has the constraint 'n', so it must be a constant integer", number);
      replace_operand(assembly.text, number, function.type(value).is_bool() ? -*constant : *constant);
      constraint = function.type(value).bits() == 64 ? "l" : "r";
    }
    assembly.constraints += (number == 0 ? "" : ",") + constraint;
  }
}

Value inline_asm(Call& call) {
  const std::vector<Tensor> operands = broadcast_all(call, "args");
  const ir::Shape shape = operands.empty() ? ir::Shape{} : operands[0].type.shape;
  const int pack = call.integer("pack");
  if (pack < 1) throw call.bad_argument("pack", "a positive integer");
  std::vector<Type> types;
  std::vector<ir::Type> lowered;
  for (const Value& type : call.list("dtype")) {
    if (!type.is(Kind::Type)) throw call.bad_argument("dtype", "a type, or a tuple of types");
    call.emit.check_supported(type.type());
    types.push_back(type.type().with_shape(shape));
    lowered.push_back(types.back().lowered());
  }
  if (types.empty()) throw call.bad_argument("dtype", "at least one type");
  ir::Values ids;
  for (const Tensor& operand : operands) ids.push_back(operand.id);
  ir::Attributes assembly{.is_volatile = !call.flag("is_pure"),
                          .pack = pack,
                          .text = std::string(call.text("asm")),
                          .constraints = std::string(call.text("constraints"))};
  if (!shape.empty()) assembly.dims = {32 * call.emit.options().num_warps};
  write_immediates(call.emit.function(), ids, assembly);
  const ir::Op* op = call.emit.builder().op(OpKind::InlineAsm, std::move(ids), lowered, assembly);
  Values results;
  for (size_t index = 0; index < types.size(); ++index) results.emplace_back(Tensor{op->results[index], types[index]});
  return call["dtype"].is(Kind::Tuple) ? Value::tuple(std::move(results)) : results[0];
}

/// Deals the elements of a tile of rank 1 in turn to `count` tiles, a power of two.
std::vector<ir::Value> unzip(ir::Builder& builder, ir::Value tile, int count) {
  if (count == 1) return {tile};
  ir::Type half = builder.type(tile);
  half.shape = {half.shape[0] / 2};
  const ir::Op* halves = builder.op(OpKind::Split, {builder.reshape(tile, {half.shape[0], 2})}, {half, half});
  const ir::Values even = unzip(builder, halves->results[0], count / 2);
  const ir::Values odd = unzip(builder, halves->results[1], count / 2);
  ir::Values all;
  for (int index = 0; index < count; ++index) all.push_back((index % 2 == 0 ? even : odd)[index / 2]);
  return all;
}

/// The inverse of `unzip`.
ir::Value zip(ir::Builder& builder, const ir::Values& tiles) {
  if (tiles.size() == 1) return tiles[0];
  ir::Values halves[2];
  for (size_t index = 0; index < tiles.size(); ++index) halves[index % 2].push_back(tiles[index]);
  const ir::Value even = zip(builder, halves[0]);
  const ir::Type& type = builder.type(even);
  return builder.reshape(
      builder.value(OpKind::Join, {even, zip(builder, halves[1])}, type.with_shape({type.shape[0], 2})),
      {2 * type.shape[0]});
}

Value map_elementwise(Call& call) {
  const std::vector<Tensor> inputs = broadcast_all(call, "args");
  if (inputs.empty()) throw call.bad_argument("args", "at least one tensor");
  const ir::Shape& shape = inputs[0].type.shape;
  const auto size = static_cast<int>(inputs[0].type.size());
  const int pack = call.integer("pack", 1);
  if (!is_power_of_two(pack) || size % pack != 0)
    throw call.bad_argument("pack", "a power of two that divides the number of elements");

  ir::Builder& builder = call.emit.builder();
  ir::Block body;
  CallArguments scalars;
  ir::Values tiles;
  for (const Tensor& input : inputs) {
    for (const ir::Value part : unzip(builder, pack == 1 ? input.id : builder.reshape(input.id, {size}), pack)) {
      tiles.push_back(part);
      scalars.positional.emplace_back(
          Tensor{call.emit.function().add_argument(body, input.type.element().lowered()), input.type.element()});
    }
  }
  Value returned;
  std::vector<Type> types;
  call.evaluator.in_region(body, [&] {
    returned = call.evaluator.call(call["scalar_fn"], std::move(scalars));
    ir::Values ids;
    for (const Value& result : returned.is(Kind::Tuple) ? returned.items() : Values{returned}) {
      const Tensor tensor = call.emit.to_tensor(result);
      ids.push_back(tensor.id);
      types.push_back(tensor.type);
    }
    builder.yield(std::move(ids));
  });
  const ir::Values mapped = vectorize(builder, body, tiles, builder.type(tiles[0]).shape);

  Values results;
  for (auto first = 0; first < std::ssize(types); first += pack) {
    if (first + pack > std::ssize(types) ||
        std::count(types.begin() + first, types.begin() + first + pack, types[first]) != pack) {
      throw error("with pack={}, the function must return each result {} times over, in one type", pack, pack);
    }
    const ir::Value whole = zip(builder, {mapped.begin() + first, mapped.begin() + first + pack});
    results.emplace_back(Tensor{builder.reshape(whole, shape), types[first].with_shape(shape)});
  }
  return returned.is(Kind::Tuple) ? Value::tuple(std::move(results)) : results[0];
}

constexpr BuiltinSpec kBuiltins[] = {
    {"abs", "x", absolute},
    {"add", "x y sanitize_overflow?", arithmetic, detail(Operator::Add)},
    {"cast", "input dtype fp_downcast_rounding? bitcast?", cast},
    {"ceil", "x", function_of_one, detail(OpKind::Ceil)},
    {"clamp", "x min max propagate_nan?", clamp},
    {"cos", "x", function_of_one, detail(OpKind::Cos)},
    {"div_rn", "x y", divide, 1},
    {"erf", "x", function_of_one, detail(OpKind::Erf)},
    {"exp", "x", function_of_one, detail(OpKind::Exp)},
    {"exp2", "x", function_of_one, detail(OpKind::Exp2)},
    {"fdiv", "x y ieee_rounding? approx?", divide},
    {"floor", "x", function_of_one, detail(OpKind::Floor)},
    {"fma", "x y z", fma},
    {"inline_asm_elementwise", "asm constraints args dtype is_pure pack", inline_asm},
    {"log", "x", function_of_one, detail(OpKind::Log)},
    {"log2", "x", function_of_one, detail(OpKind::Log2)},
    {"logical_and", "input other", logical, detail(Operator::And)},
    {"logical_or", "input other", logical, detail(Operator::Or)},
    {"map_elementwise", "scalar_fn *args pack?", map_elementwise},
    {"max_constancy", "input values", hint, detail(ir::HintKind::MaxConstancy)},
    {"max_contiguous", "input values", hint, detail(ir::HintKind::MaxContiguous)},
    {"maximum", "x y propagate_nan?", extremum, 1},
    {"minimum", "x y propagate_nan?", extremum, 0},
    {"mul", "x y sanitize_overflow?", arithmetic, detail(Operator::Mul)},
    {"multiple_of", "input values", hint, detail(ir::HintKind::MultipleOf)},
    {"rsqrt", "x", function_of_one, detail(OpKind::Rsqrt)},
    {"sigmoid", "x", sigmoid},
    {"sin", "x", function_of_one, detail(OpKind::Sin)},
    {"sqrt", "x", function_of_one, detail(OpKind::Sqrt)},
    {"sqrt_rn", "x", function_of_one, detail(OpKind::SqrtRn)},
    {"sub", "x y sanitize_overflow?", arithmetic, detail(Operator::Sub)},
    {"umulhi", "x y", multiply_high},
    {"where", "condition x y", where},
};

}  // namespace

BuiltinTable math_builtins() { return kBuiltins; }

}  // namespace tilec::frontend
