// Reductions and scans.

#include <algorithm>
#include <functional>

#include "frontend/evaluator.h"
#include "frontend/library/call.h"
#include "frontend/library/registry.h"
#include "frontend/library/vectorize.h"
#include "support/bits.h"

namespace tilec::frontend {
namespace {

using ir::OpKind;
using Tensors = std::vector<Tensor>;

/// Takes the left side's scalars and then the right side's, and gives the combined ones.
using Combiner = std::function<Values(const Values&)>;

/// The region of a Reduce or a Scan. Branches in it become selects, so that every back end sees straight-line code.
ir::Block make_region(Call& call, const Tensors& inputs, const Combiner& combiner) {
  Emitter& emit = call.emit;
  ir::Block region;
  Values scalars;
  for (size_t index = 0; index < 2 * inputs.size(); ++index) {
    const Type type = inputs[index % inputs.size()].type.element();
    scalars.emplace_back(Tensor{emit.function().add_argument(region, type.lowered()), type});
  }
  call.evaluator.in_region(region, [&] {
    const Values results = combiner(scalars);
    if (results.size() != inputs.size())
      throw error("the function that combines {} tiles must return as many values, not {}", inputs.size(),
                  results.size());
    ir::Values ids;
    for (size_t index = 0; index < results.size(); ++index) {
      const Type type = inputs[index].type.element();
      if (results[index].is_tensor() && results[index].tensor().type.lowered() != type.lowered()) {
        throw error("the function that combines must return the type it is given, {}, not {}", type.to_string(),
                    results[index].tensor().type.to_string())
            .with_help("cast its result, or cast the tile to the wider type first");
      }
      ids.push_back(emit.convert(results[index], type).id);
    }
    emit.builder().yield(std::move(ids));
  });
  if (std::ranges::none_of(region.ops, [](const ir::Op* op) { return op->kind == OpKind::If; })) return region;
  ir::Block flat{region.arguments, {}};
  call.evaluator.in_region(flat,
                           [&] { emit.builder().yield(vectorize(emit.builder(), region, region.arguments, {})); });
  return flat;
}

Tensors combine(Call& call, OpKind kind, const Tensors& inputs, const ir::Attributes& attributes,
                const Combiner& combiner) {
  ir::Shape shape = inputs[0].type.shape;
  if (kind == OpKind::Reduce) shape.erase(shape.begin() + attributes.axis);
  ir::Values ids;
  std::vector<ir::Type> types;
  for (const Tensor& input : inputs) {
    ids.push_back(input.id);
    types.push_back(input.type.with_shape(shape).lowered());
  }
  const ir::Op* op =
      call.emit.builder().op(kind, std::move(ids), types, attributes, {make_region(call, inputs, combiner)});
  Tensors results;
  for (size_t index = 0; index < inputs.size(); ++index)
    results.push_back({op->results[index], inputs[index].type.with_shape(shape)});
  return results;
}

/// Reduces along the call's `axis`, or over everything, and follows its `keep_dims`.
Tensors reduce(Call& call, Tensors inputs, const Combiner& combiner) {
  ir::Shape kept = inputs[0].type.shape;
  int axis = 0;
  if (call.has("axis")) {
    axis = call.wrap_axis(call.integer("axis"), inputs[0].type.rank());
    kept[axis] = 1;
  } else {
    std::ranges::fill(kept, 1);
    // Flattening other extents would move elements between threads.
    while (inputs[0].type.rank() > 1 && !is_power_of_two(inputs[0].type.size()))
      inputs = combine(call, OpKind::Reduce, inputs, {.axis = inputs[0].type.rank() - 1}, combiner);
    for (Tensor& input : inputs) input = call.emit.reshape(input, {static_cast<int>(input.type.size())});
  }
  Tensors results = combine(call, OpKind::Reduce, inputs, {.axis = axis}, combiner);
  if (call.flag("keep_dims")) {
    for (Tensor& result : results) result = call.emit.reshape(result, kept);
  }
  return results;
}

Tensors scan(Call& call, const Tensors& inputs, const Combiner& combiner) {
  const int axis = call.wrap_axis(call.integer("axis", 0), inputs[0].type.rank());
  return combine(call, OpKind::Scan, inputs, {.axis = axis, .reverse = call.flag("reverse")}, combiner);
}

Value custom(Call& call) {
  Tensors inputs;
  for (const Value& item : call.list("input")) {
    if (!item.is_tensor()) throw call.bad_argument("input", "a tile, or a tuple of tiles");
    inputs.push_back(item.tensor());
    if (inputs.back().type.shape != inputs[0].type.shape) throw call.bad_argument("input", "tiles of one shape");
  }
  if (inputs.empty()) throw call.bad_argument("input", "at least one tile");
  const auto combiner = [&](const Values& scalars) {
    const Value result = call.evaluator.call(call["combine_fn"], {scalars});
    return result.is(Kind::Tuple) ? result.items() : Values{result};
  };
  const Tensors results =
      call.detail<OpKind>() == OpKind::Reduce ? reduce(call, inputs, combiner) : scan(call, inputs, combiner);
  return call["input"].is(Kind::Tuple) ? Value::tuple({results.begin(), results.end()}) : results[0];
}

Combiner by_operator(Call& call, Operator op) {
  return [&call, op](const Values& pair) { return Values{call.emit.binary(op, pair[0], pair[1])}; };
}

Tensor numbers(Call& call) {
  if (natural_type(call.operand("input")).is_pointer()) throw call.bad_argument("input", "numbers");
  return call.tensor("input");
}

Tensor without_bf16(Call& call, const Tensor& input) {
  return input.type.is(DType::Bf16) ? call.emit.cast(input, DType::Fp32) : input;
}

Tensor in_sum_type(Call& call, const Tensor& input) {
  if (call.has("dtype")) return call.emit.cast(input, call.type("dtype"));
  if (!input.type.is_integer() || input.type.bits() >= 32) return input;
  return call.emit.cast(input, input.type.is_signed() ? DType::Int32 : DType::UInt32);
}

Value sum(Call& call) { return reduce(call, {in_sum_type(call, numbers(call))}, by_operator(call, Operator::Add))[0]; }

Value bitwise(Call& call) {
  const Tensor input = numbers(call);
  if (!input.type.is_integer()) throw call.bad_argument("input", "integers");
  return reduce(call, {input}, by_operator(call, call.detail<Operator>()))[0];
}

Value cumulative_sum(Call& call) {
  return scan(call, {in_sum_type(call, without_bf16(call, numbers(call)))}, by_operator(call, Operator::Add))[0];
}

Value cumulative_product(Call& call) {
  const Tensor input = without_bf16(call, numbers(call));
  return scan(call, {call.has("dtype") ? in_sum_type(call, input) : input}, by_operator(call, Operator::Mul))[0];
}

/// The extreme values and their positions. A tie always goes to the lowest position, so results do not depend on order.
Tensors locate_extremum(Call& call) {
  Emitter& emit = call.emit;
  const Tensor input = without_bf16(call, numbers(call));
  const ir::Shape& shape = input.type.shape;
  ir::Value positions;
  if (call.has("axis")) {
    const int axis = call.wrap_axis(call.integer("axis"), input.type.rank());
    positions = emit.builder().along_axis(emit.builder().arange(shape[axis]), axis, shape);
  } else {
    positions = emit.builder().reshape(emit.builder().arange(static_cast<int>(input.type.size())), shape);
  }
  return reduce(call, {input, {positions, Type::of(DType::Int32, shape)}}, [&](const Values& s) {
    const Tensor equal = emit.binary(Operator::Eq, s[0], s[2]);
    const Tensor wins_tie = emit.binary(Operator::And, equal, emit.binary(Operator::Lt, s[1], s[3]));
    const Tensor wins =
        emit.binary(Operator::Or, emit.binary(call.detail<bool>() ? Operator::Gt : Operator::Lt, s[0], s[2]), wins_tie);
    return Values{emit.select(wins, s[0], s[2]), emit.select(wins, s[1], s[3])};
  });
}

Value extremum(Call& call) {
  if (call.flag("return_indices")) {
    const Tensors found = locate_extremum(call);
    return Value::tuple({found[0], found[1]});
  }
  Tensor input = numbers(call);
  if (input.type.bits() < 32) input = call.emit.cast(input, input.type.is_float() ? DType::Fp32 : DType::Int32);
  return reduce(call, {input}, [&](const Values& pair) {
    return Values{call.emit.extremum(call.detail<bool>(), pair[0], pair[1])};
  })[0];
}

Value extremum_position(Call& call) { return locate_extremum(call)[1]; }

Value histogram(Call& call) {
  Emitter& emit = call.emit;
  Tensor input = call.tile("input");
  if (!input.type.is_integer()) throw call.bad_argument("input", "integers");
  const ir::Shape bins{call.integer("num_bins")};
  check_shape(bins);
  if (input.type.bits() == 64) input = emit.extremum(false, emit.cast(input, DType::UInt64), Value::integer(bins[0]));
  const ir::Shape flat =
      is_power_of_two(input.type.size()) ? ir::Shape{static_cast<int>(input.type.size())} : input.type.shape;
  ir::Values operands{emit.reshape(emit.cast(input, DType::Int32), flat).id};
  if (call.has("mask")) operands.push_back(emit.reshape(emit.mask(call["mask"], input.type.shape), flat).id);
  return emit.make(OpKind::Histogram, std::move(operands), Type::of(DType::Int32, bins));
}

constexpr std::string_view kExtremumSignature = "input axis? return_indices? return_indices_tie_break_left? keep_dims?";

constexpr BuiltinSpec kBuiltins[] = {
    {"argmax", "input axis? tie_break_left? keep_dims?", extremum_position, 1},
    {"argmin", "input axis? tie_break_left? keep_dims?", extremum_position, 0},
    {"associative_scan", "input axis combine_fn reverse?", custom, detail(OpKind::Scan)},
    {"cumprod", "input axis? reverse? dtype?", cumulative_product},
    {"cumsum", "input axis? reverse? dtype?", cumulative_sum},
    {"histogram", "input num_bins mask?", histogram},
    {"max", kExtremumSignature, extremum, 1},
    {"min", kExtremumSignature, extremum, 0},
    {"reduce", "input axis combine_fn keep_dims?", custom, detail(OpKind::Reduce)},
    {"reduce_or", "input axis? keep_dims?", bitwise, detail(Operator::Or)},
    {"sum", "input axis? keep_dims? dtype?", sum},
    {"xor_sum", "input axis? keep_dims?", bitwise, detail(Operator::Xor)},
};

}  // namespace

BuiltinTable reduction_builtins() { return kBuiltins; }

}  // namespace tilec::frontend
