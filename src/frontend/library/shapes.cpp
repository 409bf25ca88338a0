// Making tiles and changing their shapes.

#include <algorithm>
#include <numeric>

#include "frontend/indexing.h"
#include "frontend/library/call.h"
#include "frontend/library/registry.h"
#include "support/bits.h"

namespace tilec::frontend {
namespace {

using ir::OpKind;

std::vector<int> identity_order(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Tensor permuted(Emitter& emit, const Tensor& tensor, std::vector<int> order) {
  const ir::Value id = emit.builder().trans(tensor.id, std::move(order));
  return {id, tensor.type.with_shape(emit.builder().type(id).shape)};
}

Value arange(Call& call) {
  const int start = call.integer("start");
  const int64_t length = int64_t{call.integer("end")} - start;
  if (length <= 0) throw error("tl.arange needs an end above its start, got {} to {}", start, call.integer("end"));
  if (length > ir::kMaxTileElements)
    throw error("a tile holds at most {} elements, but tl.arange was asked for {}", ir::kMaxTileElements, length);
  const Tensor indices = call.emit.make(OpKind::Arange, {}, Type::of(DType::Int32, {static_cast<int>(length)}));
  return start == 0 ? indices : call.emit.binary(Operator::Add, indices, Value::integer(start), true);
}

Value full(Call& call) {
  const Type type = call.type("dtype").with_shape(call.shape("shape"));
  const Value& value = call.operand("value");
  if (!value.is_tensor()) return call.emit.constant(value, type);
  if (value.tensor().type.size() != 1) throw call.bad_argument("value", "a scalar");
  return call.emit.convert(call.emit.reshape(value.tensor(), {}), type);
}

Value zeros(Call& call) { return call.emit.constant(0, call.type("dtype").with_shape(call.shape("shape"))); }
Value zeros_like(Call& call) { return call.emit.constant(0, natural_type(call.operand("input"))); }
Value to_tensor(Call& call) { return call.tensor("x"); }

Value broadcast(Call& call) {
  const Tensor input = call.tensor("input");
  const Tensor other = call.tensor("other");
  const ir::Shape shape = broadcast_shape(input.type.shape, other.type.shape);
  return Value::tuple({call.emit.broadcast(input, shape), call.emit.broadcast(other, shape)});
}

Value broadcast_to(Call& call) { return call.emit.broadcast(call.tensor("input"), call.shape("shape")); }
Value reshape(Call& call) { return call.emit.reshape(call.tensor("input"), call.shape("shape")); }
Value item(Call& call) { return call.emit.reshape(call.tensor("input"), {}); }

Value ravel(Call& call) {
  const Tensor x = call.tensor("x");
  return call.emit.reshape(x, {static_cast<int>(x.type.size())});
}

Value expand_dims(Call& call) {
  const Tensor input = call.tensor("input");
  std::vector<int> axes = call.integers("axis");
  for (int& axis : axes) axis = call.wrap_axis(axis, input.type.rank() + static_cast<int>(axes.size()));
  std::sort(axes.begin(), axes.end());
  if (std::adjacent_find(axes.begin(), axes.end()) != axes.end())
    throw error("{} was given duplicate axes: {}", call.name(), to_string(axes));
  ir::Shape shape = input.type.shape;
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return call.emit.reshape(input, shape);
}

Value squeeze(Call& call) {
  const Tensor x = call.tile("x");
  ir::Shape shape = x.type.shape;
  const int axis = call.wrap_axis(call.integer("dim"), x.type.rank());
  if (shape[axis] != 1)
    throw error("tl.squeeze removes an axis of extent 1, but axis {} of {} is not one", axis, to_string(shape));
  shape.erase(shape.begin() + axis);
  return call.emit.reshape(x, shape);
}

Value unsqueeze(Call& call) {
  const Tensor x = call.tensor("x");
  ir::Shape shape = x.type.shape;
  shape.insert(shape.begin() + call.wrap_axis(call.integer("dim"), x.type.rank() + 1), 1);
  return call.emit.reshape(x, shape);
}

Value permute(Call& call) {
  const Tensor input = call.tile("input");
  const int rank = input.type.rank();
  std::vector<int> order = call.integers("dims");
  if (order.empty()) {
    if (rank < 2) throw call.bad_argument("input", "a tile of rank 2 or more");
    order = identity_order(rank);
    std::swap(order[rank - 2], order[rank - 1]);
  }
  for (int& axis : order) axis = call.wrap_axis(axis, rank);
  if (!std::ranges::is_permutation(order, identity_order(rank))) {
    throw error("{} needs each axis from 0 to {} once, got {}", call.name(), rank - 1, to_string(order));
  }
  return permuted(call.emit, input, std::move(order));
}

Tensor joined(Call& call, const Tensor& a, const Tensor& b) {
  if (a.type.element() != b.type.element())
    throw error("{} needs operands of one type, got {} and {}", call.name(), a.type.to_string(), b.type.to_string());
  ir::Shape shape = broadcast_shape(a.type.shape, b.type.shape);
  ir::Values halves{call.emit.broadcast(a, shape).id, call.emit.broadcast(b, shape).id};
  shape.push_back(2);
  check_shape(shape);
  return call.emit.make(OpKind::Join, std::move(halves), a.type.with_shape(shape));
}

Value join(Call& call) {
  const Tensor a = call.tensor("a");
  return joined(call, a, call.tensor("b"));
}

Value interleave(Call& call) {
  const Tensor pairs = join(call).tensor();
  ir::Shape shape = pairs.type.shape;
  if (shape.size() == 1) return pairs;
  shape.pop_back();
  shape.back() *= 2;
  return call.emit.reshape(pairs, shape);
}

Value concatenate(Call& call) {
  const Tensor input = call.tile("input");
  const Tensor other = call.tile("other");
  const int axis = call.wrap_axis(call.integer("dim", 0), input.type.rank());
  if (input.type.shape != other.type.shape || !is_power_of_two(input.type.size())) {
    Type expected = input.type;
    if (other.type.rank() == expected.rank()) expected.shape[axis] = other.type.shape[axis];
    if (other.type != expected) {
      throw error("tl.cat needs tiles of one type that differ only on axis {}, got {} and {}", axis,
                  input.type.to_string(), other.type.to_string());
    }
    return concatenate_tiles(call.emit, {input, other}, axis);
  }
  std::vector<int> order = identity_order(input.type.rank());
  order.insert(order.begin() + axis, input.type.rank());
  ir::Shape shape = input.type.shape;
  shape[axis] *= 2;
  return call.emit.reshape(permuted(call.emit, joined(call, input, other), std::move(order)), shape);
}

Value split(Call& call) {
  const Tensor a = call.tile("a");
  if (a.type.shape.back() != 2) throw call.bad_argument("a", "a tile whose last extent is 2");
  Type half = a.type;
  half.shape.pop_back();
  const ir::Op* op = call.emit.builder().op(OpKind::Split, {a.id}, {half.lowered(), half.lowered()});
  return Value::tuple({Tensor{op->results[0], half}, Tensor{op->results[1], half}});
}

Value gather(Call& call) {
  const Tensor source = call.tile("src");
  const Tensor index = call.tile("index");
  const int axis = call.wrap_axis(call.integer("axis"), source.type.rank());
  if (!index.type.is_integer()) throw call.bad_argument("index", "integers");
  ir::Shape shape = source.type.shape;
  if (index.type.rank() == source.type.rank()) shape[axis] = index.type.shape[axis];
  if (shape != index.type.shape) {
    throw error("tl.gather needs a source and an index that differ only on axis {}, got {} and {}", axis,
                to_string(source.type.shape), to_string(index.type.shape));
  }
  return call.emit.make(OpKind::Gather, {source.id, call.emit.cast(index, DType::Int32).id},
                        source.type.with_shape(shape), {.axis = axis});
}

Value flip(Call& call) {
  const Tensor x = call.tile("x");
  const int axis = call.wrap_axis(call.integer("dim", -1), x.type.rank());
  const int extent = x.type.shape[axis];
  if (extent == 1) return x;
  if (!is_power_of_two(extent)) return slice_tile(call.emit, x, axis, extent - 1, extent, -1);
  ir::Builder& builder = call.emit.builder();
  const ir::Value forward = builder.arange(extent);
  const ir::Value backward = builder.binary(OpKind::Xor, forward, builder.integer(builder.type(forward), extent - 1));
  return call.emit.make(OpKind::Gather, {x.id, builder.along_axis(backward, axis, x.type.shape)}, x.type,
                        {.axis = axis});
}

constexpr BuiltinSpec kBuiltins[] = {
    {"arange", "start end", arange},
    {"broadcast", "input other", broadcast},
    {"broadcast_to", "input *shape", broadcast_to},
    {"cat", "input other can_reorder? dim?", concatenate},
    {"expand_dims", "input axis", expand_dims},
    {"flip", "x dim?", flip},
    {"full", "shape value dtype", full},
    {"gather", "src index axis", gather},
    {"interleave", "a b", interleave},
    {"item", "input", item},
    {"join", "a b", join},
    {"permute", "input *dims", permute},
    {"ravel", "x can_reorder?", ravel},
    {"reshape", "input *shape can_reorder?", reshape},
    {"split", "a", split},
    {"squeeze", "x dim", squeeze},
    {"to_tensor", "x", to_tensor},
    {"trans", "input *dims", permute},
    {"unsqueeze", "x dim", unsqueeze},
    {"view", "input *shape", reshape},
    {"zeros", "shape dtype", zeros},
    {"zeros_like", "input", zeros_like},
};

}  // namespace

BuiltinTable shape_builtins() { return kBuiltins; }

}  // namespace tilec::frontend
