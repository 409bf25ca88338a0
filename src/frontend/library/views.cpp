// Block pointers and tensor descriptors.

#include "frontend/library/views.h"

#include <algorithm>
#include <numeric>

#include "frontend/evaluator.h"
#include "frontend/library/registry.h"

namespace tilec::frontend {
namespace {

using ir::AtomicKind;
using ir::OpKind;

constexpr int kMaxDescriptorRank = 5;
constexpr int kAlignment = 16;

/// A scalar integer as int64 if it is `wide` or needs to be, and otherwise as int32.
Tensor index_of(Call& call, std::string_view parameter, const Value& value, bool wide) {
  const bool is_scalar = value.is_tensor() && value.tensor().type.is_integer() && value.tensor().type.size() == 1;
  if (!is_scalar && !value.is_integer()) throw call.bad_argument(parameter, "scalar integers", value);
  const Type type = natural_type(value);
  const bool fits = !wide && (type.bits() < 32 || type.is(DType::Int32));
  return call.emit.convert(is_scalar ? call.emit.reshape(value.tensor(), {}) : value,
                           Type::of(fits ? DType::Int32 : DType::Int64));
}

Values list_of_rank(Call& call, std::string_view parameter, int rank) {
  Values items = call.list(parameter);
  if (std::ssize(items) != rank)
    throw call.bad_argument(parameter, fmt::format("{} values, one for each axis of the block,", rank));
  return items;
}

ir::Padding padding_of(Call& call) {
  return call.choice("padding_option", {"zero", "nan"}) == 1 ? ir::Padding::Nan : ir::Padding::Zero;
}

void check_padding(const Type& block, ir::Padding padding) {
  if (padding == ir::Padding::Nan && !block.is_float())
    throw error("NaN padding needs floats, but the block is {}", block.to_string());
}

/// A view of the call's `base`, `shape`, `strides` and `block_shape`.
std::shared_ptr<View> make_view(Call& call) {
  const Value& base = call["base"];
  if (!base.is_tensor() || base.tensor().type.indirections != 1 || base.tensor().type.size() != 1) {
    throw call.bad_argument("base", "one pointer to numbers");
  }
  Tensor pointer = call.emit.reshape(base.tensor(), {});
  if (pointer.type.dtype == DType::Int1)
    pointer = call.emit.cast(pointer, Type::pointer_to(DType::Int8, pointer.type.is_const));
  auto view = std::make_shared<View>();
  view->block = Type::of(pointer.type.dtype, call.shape("block_shape"));
  if (!view->block.is_tile()) throw call.bad_argument("block_shape", "at least one extent");
  view->members.emplace_back(pointer);
  for (const char* parameter : {"shape", "strides"}) {
    for (const Value& item : list_of_rank(call, parameter, view->block.rank())) {
      view->members.push_back(item.is_integer() ? Value::integer(item.integer())
                                                : index_of(call, parameter, item, true));
    }
  }
  return view;
}

ir::Values operands_of(Emitter& emit, const View& view) {
  ir::Values ids{view.base().id};
  for (const auto list : {view.extents(), view.strides()}) {
    for (const Value& member : list) ids.push_back(emit.convert(member, Type::of(DType::Int64)).id);
  }
  return ids;
}

void check_writable(const View& view) {
  if (view.base().type.is_const) throw error("cannot store to a constant pointer");
}

// ---- Block pointers

Value make_block_pointer(Call& call) {
  const std::shared_ptr<View> view = make_view(call);
  const int rank = view->block.rank();
  for (const Value& offset : list_of_rank(call, "offsets", rank))
    view->members.emplace_back(index_of(call, "offsets", offset, false));
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(call.integers("order"), axes))
    throw call.bad_argument("order", fmt::format("each axis from 0 to {} once", rank - 1));
  return view;
}

Value advance(Call& call) {
  const auto* original = call["base"].as<View>();
  if (original == nullptr || original->is_descriptor) throw call.bad_argument("base", "a block pointer");
  auto view = std::make_shared<View>(*original);
  const Values steps = list_of_rank(call, "offsets", view->block.rank());
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (steps[axis].is_integer() && steps[axis].integer() == 0) continue;
    Value& offset = view->members[view->members.size() - steps.size() + axis];
    offset = call.emit.binary(Operator::Add, offset, index_of(call, "offsets", steps[axis], false), true);
  }
  return view;
}

ir::Values block_operands(Call& call, const View& view, ir::Attributes& attributes) {
  if (view.is_descriptor)
    throw call.bad_argument("pointer", "pointers").with_help("call the descriptor's own .load or .store");
  if (call.has("mask"))
    throw error("a block pointer takes no mask").with_help("name the axes to check in boundary_check");
  attributes.dims = call.integers("boundary_check");
  for (int& axis : attributes.dims) axis = call.wrap_axis(axis, view.block.rank());
  std::ranges::sort(attributes.dims);
  if (std::ranges::adjacent_find(attributes.dims) != attributes.dims.end())
    throw call.bad_argument("boundary_check", "distinct axes");
  ir::Values ids = operands_of(call.emit, view);
  for (const Value& offset : view.offsets()) ids.push_back(offset.tensor().id);
  return ids;
}

/// The call's `value` as a tile of type `block`.
ir::Value written_block(Call& call, const Type& block) {
  const Type type = natural_type(call.operand("value"));
  if (type.is_tile() && type.shape != block.shape)
    throw call.bad_argument("value", "a tile of shape " + to_string(block.shape));
  return call.emit.convert(call["value"], block).id;
}

// ---- Tensor descriptors

/// The base's address modulo 16, where it is a kernel's aligned parameter plus constants.
std::optional<int64_t> known_misalignment(const ir::Function& function, ir::Value pointer) {
  if (const ir::Op* sum = function.defined_by(pointer, OpKind::AddPtr)) {
    const std::optional<int64_t> start = known_misalignment(function, sum->operands[0]);
    const std::optional<int64_t> offset = function.constant_int(sum->operands[1]);
    if (!start || !offset) return std::nullopt;
    return (*start + *offset % kAlignment * ir::byte_width(function.type(pointer).scalar)) & (kAlignment - 1);
  }
  const ir::Values& parameters = function.body().arguments;
  const auto found = std::ranges::find(parameters, pointer);
  if (found == parameters.end() || function.parameters()[found - parameters.begin()].divisibility < kAlignment)
    return std::nullopt;
  return 0;
}

/// Refuses what is known to be wrong by now. The rest is checked where the kernel runs.
void check_descriptor(Call& call, const View& view) {
  check_descriptor_block(view.block, view.padding);
  const Value& last = view.strides().back();
  const bool is_one = last.is_tensor() ? call.emit.function().constant_int(call.list("strides").back().tensor().id) == 1
                                       : last.integer() == 1;
  if (!is_one) throw error("a tensor descriptor's last stride must be the constant 1, got {}", last.describe());
  const int bytes = view.block.bits() / 8;
  for (size_t axis = 0; axis + 1 < view.strides().size(); ++axis) {
    const Value& stride = view.strides()[axis];
    if (!stride.is_integer() || (stride.integer() >= 0 && stride.integer() * bytes % kAlignment == 0)) continue;
    throw error(
        "a tensor descriptor's strides must be non-negative multiples of {} bytes, but stride {} is {} elements of {} "
        "bytes",
        kAlignment, axis, stride.integer(), bytes);
  }
  const int64_t excess = known_misalignment(call.emit.function(), view.base().id).value_or(0);
  if (excess != 0)
    throw error("a tensor descriptor's base must be a multiple of {} bytes, but this one is {} past one", kAlignment,
                excess);
}

Value make_descriptor(Call& call) {
  const std::shared_ptr<View> view = make_view(call);
  view->is_descriptor = true;
  view->padding = padding_of(call);
  check_descriptor(call, *view);
  view->members.back() = Value::integer(1);
  call.emit.builder().op(OpKind::CheckDescriptor, operands_of(call.emit, *view), {}, {.dims = view->block.shape});
  return view;
}

/// One access through the call's descriptor.
struct DescriptorAccess {
  explicit DescriptorAccess(Call& call)
      : call(call), view(descriptor_of(call)), block(view.block), ids(operands_of(call.emit, view)) {
    attributes.is_descriptor = true;
    attributes.dims.resize(block.rank());
    std::iota(attributes.dims.begin(), attributes.dims.end(), 0);
  }

  static const View& descriptor_of(Call& call) {
    const auto* view = call["desc"].as<View>();
    if (view == nullptr || !view->is_descriptor) throw call.bad_argument("desc", "a tensor descriptor");
    return *view;
  }

  DescriptorAccess& at_offsets() {
    for (const Value& offset : list_of_rank(call, "offsets", block.rank()))
      ids.push_back(index_of(call, "offsets", offset, false).id);
    return *this;
  }

  DescriptorAccess& at_rows() {
    if (block.rank() != 2 || block.shape[0] != 1) {
      throw error("gathering or scattering rows needs a descriptor whose block is one row, [1, n], not {}",
                  to_string(block.shape));
    }
    const Tensor rows = call.tile("x_offsets");
    if (rows.type.rank() != 1 || !rows.type.is_integer())
      throw call.bad_argument("x_offsets", "a tile of integers of rank 1");
    block.shape[0] = rows.type.shape[0];
    check_shape(block.shape);
    ids.push_back(call.emit.cast(rows, DType::Int32).id);
    ids.push_back(index_of(call, "y_offset", call["y_offset"], false).id);
    return *this;
  }

  Value load() {
    attributes.padding = view.padding;
    const Value loaded = call.emit.make(OpKind::ViewLoad, ids, block, attributes);
    return view.rounds_to_tf32 ? call.evaluator.call(*library_member("_round_to_tf32"), {{loaded}}) : loaded;
  }

  Value write(OpKind kind) {
    check_writable(view);
    ids.push_back(written_block(call, block));
    call.emit.builder().op(kind, ids, {}, attributes);
    return {};
  }

  Call& call;
  const View& view;
  Type block;
  ir::Values ids;
  ir::Attributes attributes;
};

Value descriptor_load(Call& call) { return DescriptorAccess(call).at_offsets().load(); }
Value descriptor_store(Call& call) { return DescriptorAccess(call).at_offsets().write(OpKind::ViewStore); }
Value descriptor_gather(Call& call) { return DescriptorAccess(call).at_rows().load(); }
Value descriptor_scatter(Call& call) { return DescriptorAccess(call).at_rows().write(OpKind::ViewStore); }

/// The types are those that the hardware's bulk reductions take.
Value descriptor_atomic(Call& call) {
  DescriptorAccess access(call);
  const Type& type = access.block;
  const bool is_word = type.is_integer() && type.bits() >= 32;
  auto kind = call.detail<AtomicKind>();
  std::string_view allowed = "integers of 32 or 64 bits";
  bool is_allowed = is_word;
  if (kind == AtomicKind::Add) {
    allowed = "int32, uint32, uint64, fp16, bf16 and fp32";
    is_allowed = (is_word && !type.is(DType::Int64)) || (type.is_float() && (type.bits() == 16 || type.bits() == 32));
    if (type.is_float()) kind = AtomicKind::FAdd;
  } else if (kind == AtomicKind::MinS || kind == AtomicKind::MaxS) {
    const bool is_max = kind == AtomicKind::MaxS;
    allowed = "integers of 32 or 64 bits, fp16 and bf16";
    is_allowed = is_word || (type.is_float() && type.bits() == 16);
    if (!type.is_signed()) kind = is_max ? AtomicKind::MaxU : AtomicKind::MinU;
    if (type.is_float()) kind = is_max ? AtomicKind::FMax : AtomicKind::FMin;
  }
  if (!is_allowed) throw error("{} does not support {}; it takes {}", call.name(), name_of(type.dtype), allowed);
  access.attributes.atomic = kind;
  return access.at_offsets().write(OpKind::ViewAtomic);
}

/// Says that `pointers` are a window of a convolution's input. See ir/im2col.h, and `_load_im2col` in standard.py.
Value hint_im2col(Call& call) {
  const Tensor pointers = call.tile("pointers");
  const std::vector<int> geometry = call.integers("geometry");
  const int spatial = static_cast<int>(geometry.size()) / 4;
  ir::Values ids{pointers.id, call.tensor("base").id};
  for (const char* parameter : {"shape", "strides"}) {
    for (const Value& item : list_of_rank(call, parameter, spatial + 2))
      ids.push_back(index_of(call, parameter, item, true).id);
  }
  for (const Value& item : list_of_rank(call, "coordinates", spatial + 2)) {
    ids.push_back(call.emit.cast(index_of(call, "coordinates", item, false), DType::Int32).id);
  }
  return call.emit.make(OpKind::Hint, std::move(ids), pointers.type, {.dims = geometry, .hint = ir::HintKind::Im2col});
}

constexpr BuiltinSpec kBuiltins[] = {
    {"_hint_im2col", "pointers base shape strides coordinates geometry", hint_im2col},
    {"advance", "base offsets", advance},
    {"load_tensor_descriptor", "desc offsets", descriptor_load},
    {"make_block_ptr", "base shape strides offsets block_shape order", make_block_pointer},
    {"make_tensor_descriptor", "base shape strides block_shape padding_option?", make_descriptor},
    {"store_tensor_descriptor", "desc offsets value", descriptor_store},
    {"tensor_descriptor.atomic_add", "desc offsets value", descriptor_atomic, detail(AtomicKind::Add)},
    {"tensor_descriptor.atomic_and", "desc offsets value", descriptor_atomic, detail(AtomicKind::And)},
    {"tensor_descriptor.atomic_max", "desc offsets value", descriptor_atomic, detail(AtomicKind::MaxS)},
    {"tensor_descriptor.atomic_min", "desc offsets value", descriptor_atomic, detail(AtomicKind::MinS)},
    {"tensor_descriptor.atomic_or", "desc offsets value", descriptor_atomic, detail(AtomicKind::Or)},
    {"tensor_descriptor.atomic_xor", "desc offsets value", descriptor_atomic, detail(AtomicKind::Xor)},
    {"tensor_descriptor.gather", "desc x_offsets y_offset", descriptor_gather},
    {"tensor_descriptor.load", "desc offsets", descriptor_load},
    {"tensor_descriptor.scatter", "desc value x_offsets y_offset", descriptor_scatter},
    {"tensor_descriptor.store", "desc offsets value", descriptor_store},
};

}  // namespace

BuiltinTable view_builtins() { return kBuiltins; }

void check_descriptor_block(const Type& block, ir::Padding padding) {
  if (block.rank() < 1 || block.rank() > kMaxDescriptorRank) {
    throw error("a tensor descriptor has 1 to {} axes, not {}", kMaxDescriptorRank, block.rank());
  }
  if (block.bits() < 8)
    throw error("a tensor descriptor cannot hold {}", name_of(block.dtype)).with_help("view the tensor as uint8");
  check_shape(block.shape);
  check_padding(block, padding);
  if (const int bytes = block.bits() / 8; block.shape.back() * bytes < kAlignment) {
    throw error("a tensor descriptor's block needs at least {} bytes along its last axis, got {} elements of {} bytes",
                kAlignment, block.shape.back(), bytes);
  }
}

Value load_block(Call& call, const View& view, ir::Attributes attributes) {
  if (call.has("other"))
    throw error("a block pointer takes no 'other'").with_help("choose 'zero' or 'nan' with padding_option");
  attributes.padding = padding_of(call);
  check_padding(view.block, attributes.padding);
  ir::Values ids = block_operands(call, view, attributes);
  return call.emit.make(OpKind::ViewLoad, std::move(ids), view.block, std::move(attributes));
}

void store_block(Call& call, const View& view, ir::Attributes attributes) {
  check_writable(view);
  ir::Values ids = block_operands(call, view, attributes);
  ids.push_back(written_block(call, view.block));
  call.emit.builder().op(OpKind::ViewStore, std::move(ids), {}, std::move(attributes));
}

}  // namespace tilec::frontend
