#include "frontend/indexing.h"

#include <algorithm>
#include <span>

#include "frontend/error.h"
#include "frontend/linear_form.h"
#include "frontend/objects.h"

namespace tilec::frontend {
namespace {

using ir::OpKind;

/// What an index takes from one axis.
struct Selection {
  int axis;
  int length = 1;
  int first = 0;
  int step = 1;
  std::optional<Tensor> start;  ///< In the place of `first`, if that is known only at run time.
};

bool is_ellipsis(const Value& item) { return is_builtin(item, "builtins.Ellipsis"); }

bool takes_all(const Value& item) {
  const auto* slice = item.as<Slice>();
  return slice != nullptr && slice->start.is_none() && slice->stop.is_none() && slice->step.is_none();
}

/// An index, read against a tile's shape.
class Index {
 public:
  Index(Emitter& emit, const ir::Shape& shape, const Value& index) : emit_(emit), source_(shape) {
    Values items = index.is(Kind::Tuple) ? index.items() : Values{index};
    if (std::ranges::count_if(items, is_ellipsis) > 1) throw error("an index can have only one '...'");
    const auto names_axis = [](const Value& item) { return !item.is_none() && !is_ellipsis(item); };
    // Triton lets `:` stand for axes that a tile does not have.
    const bool is_lenient =
        std::ranges::all_of(items, [](const Value& item) { return item.is_none() || takes_all(item); });
    const ptrdiff_t spare = std::ssize(shape) - std::ranges::count_if(items, names_axis);
    const auto too_many = [&] { return error("there are too many indices for a tile of shape {}", to_string(shape)); };
    if (spare < 0 && !is_lenient) throw too_many();
    auto rest = std::ranges::find_if(items, is_ellipsis);
    if (rest != items.end()) rest = items.erase(rest);
    items.insert(rest, std::max<ptrdiff_t>(spare, 0), make_slice({}, {}, {}));

    int axis = 0;
    for (const Value& item : items) {
      if (item.is_none() && axis > std::ssize(shape) && !shape.empty()) throw too_many();
      if (item.is_none()) {
        add_axis(1, -1);
      } else if (axis++ < std::ssize(shape)) {
        select(axis - 1, item);
      }
    }
  }

  std::vector<Selection> selections;  ///< Leaves out the axes that are taken whole.
  ir::Shape shape;                    ///< Of the result.
  std::vector<int> origins;           ///< For each of its axes, the tile's, or -1.

 private:
  void add_axis(int extent, int origin) {
    shape.push_back(extent);
    origins.push_back(origin);
  }

  void select(int axis, const Value& item) {
    const auto* slice = item.as<Slice>();
    const Selection selection = slice != nullptr ? by_slice(axis, *slice) : by_integer(axis, item);
    if (slice != nullptr) add_axis(selection.length, axis);
    if (selection.length != source_[axis] || selection.step < 0 || selection.start) selections.push_back(selection);
  }

  LinearForm form_of(const Value& value) const {
    const bool is_scalar = value.is_tensor() && !value.tensor().type.is_tile();
    if (!value.is(Kind::Integer) &&
        !(is_scalar && value.tensor().type.is_integer() && !value.tensor().type.is_bool())) {
      throw error("a tile is indexed by integers, slices, '...' and None, not {}", value.describe())
          .with_help("pick elements by a tile with tl.gather, and by a mask with tl.where");
    }
    return {emit_.function(), value};
  }

  /// A run-time position as an int32 that counts from the start. One that is far outside stays outside.
  Tensor from_start(Tensor position, int extent) const {
    if (!position.type.is(DType::Int32)) {
      const Type wide = Type::of(position.type.is(DType::UInt64) ? DType::UInt64 : DType::Int64);
      position = emit_.extremum(false, emit_.cast(position, wide), emit_.constant(INT32_MAX, wide));
      if (wide.is_signed()) position = emit_.extremum(true, position, emit_.constant(INT32_MIN, wide));
      position = emit_.cast(position, DType::Int32);
    }
    const Tensor is_negative = emit_.binary(Operator::Lt, position, Value::integer(0));
    return emit_.binary(Operator::Add, position, emit_.select(is_negative, Value::integer(extent), Value::integer(0)),
                        true);
  }

  Selection by_integer(int axis, const Value& item) const {
    const int extent = source_[axis];
    const std::optional<Integer> number = form_of(item).constant();
    if (!number) return {.axis = axis, .start = from_start(item.tensor(), extent)};
    if (*number < -extent || *number >= extent)
      throw error("the index {} is out of range for axis {} of a tile of shape {}", *number, axis, to_string(source_));
    return {.axis = axis, .first = static_cast<int>(*number < 0 ? *number + extent : *number)};
  }

  Selection by_slice(int axis, const Slice& slice) const {
    const Integer extent = source_[axis];
    const std::optional<Integer> given_step = slice.step.is_none() ? 1 : form_of(slice.step).constant();
    if (given_step.value_or(0) == 0) throw error("a slice's step must be a constant, and not 0");
    const Integer step = std::clamp(*given_step, -extent, extent);
    const Integer low = step < 0 ? -1 : 0;
    const auto bound = [&](const Value& value, bool is_low) -> std::optional<Integer> {
      if (value.is_none()) return is_low ? low : low + extent;
      const std::optional<Integer> number = form_of(value).constant();
      if (!number) return std::nullopt;
      return std::clamp(*number < 0 ? *number + extent : *number, low, low + extent);
    };
    const std::optional<Integer> first = bound(slice.start, step > 0);
    const std::optional<Integer> stop = bound(slice.stop, step < 0);
    if (!first || !stop) return by_run_time_slice(axis, slice, static_cast<int>(step));
    const Integer length = std::max<Integer>((*stop - *first + step - (step > 0 ? 1 : -1)) / step, 0);
    return {axis, static_cast<int>(length), static_cast<int>(*first), static_cast<int>(step)};
  }

  Selection by_run_time_slice(int axis, const Slice& slice, int step) const {
    std::optional<Integer> span;
    if (!slice.start.is_none() && !slice.stop.is_none())
      span = form_of(slice.stop).add(form_of(slice.start), -1).constant();
    if (!span || step < 0) {
      throw error("a slice with a run-time bound must have a constant length and a positive step")
          .with_help("write it as x[i:i + 16]");
    }
    const Integer length = std::max<Integer>((*span + step - 1) / step, 0);
    if ((length - 1) * step >= source_[axis])
      throw error("a slice of {} elements does not fit axis {} of a tile of shape {}", *span, axis, to_string(source_));
    return {axis, static_cast<int>(length), 0, step, from_start(slice.start.tensor(), source_[axis])};
  }

  Emitter& emit_;
  const ir::Shape& source_;
};

Tensor selected(Emitter& emit, const Tensor& tile, const Selection& selection) {
  Type type = tile.type;
  type.shape[selection.axis] = selection.length;
  ir::Values operands{tile.id};
  if (selection.start) operands.push_back(selection.start->id);
  return emit.make(OpKind::Slice, operands, type, {.axis = selection.axis, .dims = {selection.first, selection.step}});
}

/// `value` has the tile's rank.
Tensor replaced(Emitter& emit, const Tensor& tile, std::span<const Selection> selections, const Tensor& value) {
  if (selections.empty()) return emit.broadcast(value, tile.type.shape);
  const Selection& selection = selections[0];
  const int axis = selection.axis;
  const int extent = tile.type.shape[axis];
  const bool repeats = value.type.shape[axis] == 1;
  // The sanitizer judges a run-time start by the slice, even if nothing uses that.
  const Tensor old = repeats && !selection.start ? tile : selected(emit, tile, selection);
  Tensor part = replaced(emit, repeats ? tile : old, selections.subspan(1), value);
  if (!repeats && !selection.start && selection.step == 1) {
    std::vector<Tensor> parts;
    const int end = selection.first + selection.length;
    if (selection.first > 0) parts.push_back(slice_tile(emit, tile, axis, 0, selection.first));
    parts.push_back(part);
    if (end < extent) parts.push_back(slice_tile(emit, tile, axis, end, extent - end));
    return concatenate_tiles(emit, parts, axis);
  }

  ir::Builder& b = emit.builder();
  const ir::Value places = b.arange(extent);
  const auto number = [&](int constant) { return b.integer(b.type(places), constant); };
  const ir::Value first = selection.start ? b.broadcast(selection.start->id, {extent}) : number(selection.first);
  const ir::Value distance =
      selection.step > 0 ? b.binary(OpKind::Sub, places, first) : b.binary(OpKind::Sub, first, places);
  const int step = std::abs(selection.step);
  const ir::Value position = b.binary(OpKind::DivU, distance, number(step));
  const ir::Value is_named =
      b.binary(OpKind::And, b.compare(ir::Predicate::LtU, position, number(selection.length)),
               b.compare(ir::Predicate::Eq, b.binary(OpKind::RemU, distance, number(step)), number(0)));
  const ir::Shape& shape = tile.type.shape;
  if (!repeats)
    part = emit.make(OpKind::Gather, {part.id, b.along_axis(position, axis, shape)}, tile.type, {.axis = axis});
  return {b.select(b.along_axis(is_named, axis, shape), part.id, tile.id), tile.type};
}

}  // namespace

Tensor slice_tile(Emitter& emit, const Tensor& tile, int axis, int first, int length, int step) {
  return selected(emit, tile, {axis, length, first, step});
}

Tensor concatenate_tiles(Emitter& emit, const std::vector<Tensor>& tiles, int axis) {
  Type type = tiles[0].type;
  type.shape[axis] = 0;
  ir::Values operands;
  for (const Tensor& tile : tiles) {
    type.shape[axis] += tile.type.shape[axis];
    operands.push_back(tile.id);
  }
  check_shape(type.shape);
  return emit.make(OpKind::Concat, operands, type, {.axis = axis});
}

Tensor index_tile(Emitter& emit, const Tensor& tile, const Value& index) {
  const Index parsed(emit, tile.type.shape, index);
  Tensor result = tile;
  for (const Selection& selection : parsed.selections) {
    if (selection.length == 0)
      throw error("this slice takes nothing from axis {} of a tile of shape {}, and a tile cannot be empty",
                  selection.axis, to_string(tile.type.shape));
    result = selected(emit, result, selection);
  }
  return emit.reshape(result, parsed.shape);
}

Tensor replace_in_tile(Emitter& emit, const Tensor& tile, const Value& index, const Value& value) {
  const Index parsed(emit, tile.type.shape, index);
  ir::Shape given = natural_type(value).shape;
  const Tensor cast = emit.convert(value, tile.type.with_shape(given));
  while (given.size() > parsed.shape.size() && given[0] == 1) given.erase(given.begin());
  if (given.size() < parsed.shape.size()) given.insert(given.begin(), parsed.shape.size() - given.size(), 1);
  if (!std::ranges::equal(given, parsed.shape, [](int from, int to) { return from == to || from == 1; }))
    throw error("{} cannot be assigned to a slice of shape {}", value.describe(), to_string(parsed.shape));
  if (ir::element_count(parsed.shape) == 0) return tile;
  ir::Shape aligned(tile.type.shape.size(), 1);
  for (size_t axis = 0; axis < given.size(); ++axis) {
    if (parsed.origins[axis] >= 0) aligned[parsed.origins[axis]] = given[axis];
  }
  return replaced(emit, tile, parsed.selections, emit.reshape(cast, aligned));
}

}  // namespace tilec::frontend
