#include "gpu/lower/async_copy.h"

#include <fmt/core.h>

#include "ir/view_access.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;

const ir::Type& tile_type(const Context& context, const Op& op) {
  if (!op.is(ir::WritesGlobal)) return context.type(op.result());
  return context.type(op.kind == OpKind::Store ? op.operands[1] : op.operands.back());
}

int bytes_of(const ir::Type& type) { return static_cast<int>(type.size()) * type.bytes(); }

Operand map_address(Context& context, int map) {
  return context.b.pure("cvta.param.u64", Width::B64,
                        {context.b.pure("mov.b64 $0, " + tensor_map_name(map), Width::B64, {})});
}

Operand wide(thread::Builder& b, Operand value) { return value.width == Width::B64 ? value : b.widen(value, true); }

/// How many elements at the end of a folded axis the mask leaves out.
Operand masked_off(Context& context, const TensorCopy::Dimension& dimension, int length) {
  thread::Builder& b = context.b;
  Operand cut = i32(0);
  for (const TensorCopy::Bound& bound : dimension.bounds) {
    const Operand index = context.scalar(bound.index);
    const Operand limit = context.scalar(bound.limit);
    // Once the first element is inside, the distance to the limit is positive, and exact if read as unsigned.
    const Operand distance = b.sub(limit, index).plus(bound.inclusive ? 1 : 0);
    const Operand capped = b.pure(index.width == Width::B64 ? "min.u64" : "min.u32", index.width,
                                  {distance, constant(index.width, length)});
    const Operand any_inside = b.compare(bound.inclusive ? Predicate::Le : Predicate::Lt, index, limit);
    const Operand outside =
        b.sub(i32(length), b.select(any_inside, index.width == Width::B64 ? b.low_word(capped) : capped, i32(0)));
    cut = cut.is(0) ? outside : b.pure("max.u32", Width::B32, {cut, outside});
  }
  return cut;
}

/// The device's own copy of a value that the launcher also computes.
Operand evaluate(Context& context, const LaunchValue& value) {
  using Step = LaunchValue::Step;
  thread::Builder& b = context.b;
  Operands stack;
  for (const auto [step, operand] : value.program) {
    if (step == Step::Constant || step == Step::Parameter) {
      stack.push_back(step == Step::Constant ? i64(operand)
                                             : wide(b, context.scalar(context.function.body().arguments[operand])));
    } else if (step == Step::Wrap32) {
      stack.back() = b.widen(b.low_word(stack.back()), true);
    } else {
      const Operand right = stack.back();
      stack.pop_back();
      if (step == Step::Add) stack.back() = b.add(stack.back(), right);
      if (step == Step::Sub) stack.back() = b.sub(stack.back(), right);
      if (step == Step::Mul) stack.back() = b.mul(stack.back(), right);
      if (step == Step::Div) stack.back() = b.divide(stack.back(), right, true);
    }
  }
  return stack[0];
}

/// Calls `copy(coordinates, byte offset)` for each box that the tile is made of.
void for_each_box(Context& context, const Op& op, const Operands& origin,
                  const std::function<void(const Operands&, uint32_t)>& copy) {
  const TensorCopy& tensor = *context.plan.copy_of(op)->tensor;
  const ir::Type& type = tile_type(context, op);
  const SharedLayout layout = tensor.form.layout(type);
  uint32_t between_boxes = 0;
  for (size_t i = 0; i < tensor.dimensions.size(); ++i) {
    const uint32_t along = analysis::axis_mask(type.shape, tensor.dimensions[i].axis);
    between_boxes |= along & (along * tensor.recipe.box[i]);
  }
  const LinearMap box_index{analysis::bits_of(between_boxes)};
  for (uint32_t box = 0; box < 1U << box_index.images.size(); ++box) {
    Operands coordinates = origin;
    for (size_t i = 0; i < tensor.dimensions.size(); ++i) {
      const uint32_t along = analysis::axis_mask(type.shape, tensor.dimensions[i].axis);
      if (along != 0) coordinates[i] = coordinates[i].plus((box_index(box) & along) >> std::countr_zero(along));
    }
    copy(coordinates, layout.offsets(box_index(box)));
  }
}

/// Whether the copy engine can write this block of a view. It faults on a negative coordinate, and at the ragged end
/// of a row it would write the rest of the 16 bytes.
Operand engine_can_store(Context& context, const Op& op) {
  thread::Builder& b = context.b;
  const ir::ViewAccess view(op);
  Operand can = kTrue;
  for (const ir::Value offset : view.offsets) {
    if (context.plan.facts[offset].sign != analysis::Sign::NonNegative)
      can = b.bit_and(can, b.compare(Predicate::Ge, wide(b, context.scalar(offset)), i64(0)));
  }
  const int inner = context.plan.copy_of(op)->form.inner_axis;
  const ir::Type& type = tile_type(context, op);
  if (context.plan.facts[view.extents[inner]].alignment + log2_of(type.bytes()) >= 4) return can;
  const Operand extent = context.scalar(view.extents[inner]);
  const Operand whole_pieces = b.compare(Predicate::Eq, b.bit_and(extent, 16 / type.bytes() - 1), i64(0));
  const Operand before_end =
      b.compare(Predicate::Le, wide(b, context.scalar(view.offsets[inner])).plus(type.shape[inner]), extent);
  return b.bit_and(can, b.bit_or(whole_pieces, before_end));
}

/// Writes a block of a view from shared memory, an element at a time. It is rare, so it is kept short.
void store_by_elements(Context& context, const Op& op, const SharedTile& source) {
  thread::Builder& b = context.b;
  const ir::ViewAccess view(op);
  const ir::Type& type = tile_type(context, op);
  b.count(context.thread_id(), i32(type.size()), context.thread_count(), {}, [&](Operand index) {
    Operand pointer = context.scalar(view.base);
    Operand inside = kTrue;
    for (int axis = 0; axis < view.rank(); ++axis) {
      const uint32_t along = analysis::axis_mask(type.shape, axis);
      const Operand step = along == 0 ? i32(0) : b.shift_right(b.bit_and(index, along), std::countr_zero(along));
      const Operand position = b.add(wide(b, context.scalar(view.offsets[axis])), wide(b, step));
      inside = b.bit_and(inside, b.compare(Predicate::LtU, position, context.scalar(view.extents[axis])));
      pointer = b.offset_pointer(pointer, b.mul(position, context.scalar(view.strides[axis])), type.bytes());
    }
    b.branch(inside, [&] {
      const Operand from = b.add(source.address, context.apply(source.layout.offsets, index));
      const Operand value =
          b.read(fmt::format("ld.shared.b{}", type.bits()), thread::width_for(type.bits()), {b.address(from)});
      if (op.kind == OpKind::ViewAtomic) return emit_reduction(context, op, pointer, value);
      b.effect(fmt::format("st.global.b{}", type.bits()), {b.address(pointer), value});
    });
  });
}

std::string tensor_store_opcode(const Op& op, size_t rank) {
  constexpr const char* kReductions[] = {"add", "add", "min", "min", "max", "max",
                                         "and", "or",  "xor", "",    "min", "max"};
  const std::string operands = fmt::format("[$0, {}], $1", thread::placeholders(2, rank, true));
  if (op.kind != OpKind::ViewAtomic)
    return fmt::format("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group {}", rank, operands);
  return fmt::format("cp.reduce.async.bulk.tensor.{}d.global.shared::cta.{}.bulk_group {}", rank,
                     kReductions[static_cast<int>(op.attributes.atomic)], operands);
}

}  // namespace

Mbarriers::Mbarriers(Context& context, const std::vector<int>& arrivals)
    : context_(context),
      buffer_(context.b.new_buffer(8 * static_cast<int>(arrivals.size()), 8)),
      count_(static_cast<int>(arrivals.size())) {
  context.b.mark({.writes = true, .buffer = buffer_});
  in_copy_thread(context, [&] {
    for (int i = 0; i < count_; ++i) context.b.effect("mbarrier.init.shared::cta.b64", {at(i32(i)), i32(arrivals[i])});
    context.b.effect("fence.proxy.async.shared::cta");
  });
}

void Mbarriers::publish() const { context_.b.mark({.buffer = buffer_}); }

void Mbarriers::retire() const {
  context_.b.mark({.writes = true, .buffer = buffer_});
  in_copy_thread(context_, [&] {
    for (int i = 0; i < count_; ++i) context_.b.effect("mbarrier.inval.shared::cta.b64", {at(i32(i))});
  });
}

Operand Mbarriers::at(Operand index) const {
  return context_.b.address(context_.b.add(context_.b.buffer_address(buffer_), context_.b.mul(index, 8)));
}

void Mbarriers::expect_bytes(Operand index, int bytes) const {
  context_.b.effect(fmt::format("mbarrier.arrive.expect_tx.shared::cta.b64 _, $0, {}", bytes), {at(index)});
}

void Mbarriers::arrive(Operand index, Operand guard) const {
  context_.b.effect("mbarrier.arrive.shared::cta.b64 _, $0", {}, {at(index)}, guard);
}

void Mbarriers::wait(Operand index, Operand parity) const {
  context_.b.effect(
      "{\n\t.reg .pred done;\nagain:\n\tmbarrier.try_wait.parity.shared::cta.b64 done, $0, $1;\n\t@!done bra "
      "again;\n\t}",
      {at(index), parity});
}

void in_copy_thread(Context& context, const std::function<void()>& body) {
  thread::Builder& b = context.b;
  // Spelled this way, the assembler keeps the copies' operands in uniform registers.
  b.branch(b.compare(Predicate::Eq, context.warp_id(), i32(0)),
           [&] { b.branch(b.read("elect.sync _|$0, -1", Width::Pred, {}), body); });
}

void prefetch_tensor_maps(Context& context) {
  if (context.plan.tensor_maps.empty()) return;
  in_copy_thread(context, [&] {
    for (int map = 0; map < std::ssize(context.plan.tensor_maps); ++map)
      context.b.effect("prefetch.tensormap", {context.b.address(map_address(context, map))});
  });
}

Operands tensor_coordinates(Context& context, const Op& op) {
  thread::Builder& b = context.b;
  const TensorCopy& tensor = *context.plan.copy_of(op)->tensor;
  const ir::Type& type = tile_type(context, op);
  Operand address = tensor.floating ? context.scalar(op.operands[0]) : Operand{};
  Operands coordinates;
  for (size_t i = 0; i < tensor.dimensions.size(); ++i) {
    const TensorCopy::Dimension& dimension = tensor.dimensions[i];
    const Operand offset =
        ir::is_view_access(op.kind) ? context.scalar(ir::ViewAccess(op).offsets[dimension.axis]) : i32(0);
    coordinates.push_back(dimension.folded ? masked_off(context, dimension, type.shape[dimension.axis]) : offset);
    if (!dimension.folded) continue;
    const Operand stride = i == 0 ? i64(type.bytes()) : evaluate(context, tensor.recipe.byte_strides[i - 1]);
    address = b.add(address, b.mul(b.sub(wide(b, offset), b.widen(coordinates.back(), false)), stride));
  }
  // A coordinate past the end leaves the whole tile out.
  for (const ir::Value condition : tensor.conditions) {
    coordinates[0] = b.select(context.scalar(condition), coordinates[0], i32(type.shape[tensor.dimensions[0].axis]));
  }
  if (!tensor.floating) return coordinates;
  const Operand low = b.pure("mov.b64 {$0, $1}, $2", Width::B32, 2, {address});
  coordinates.push_back(b.shift_right(low, log2_of(TensorCopy::kLowStride)));
  coordinates.push_back({low.reg + 1, Width::B32});
  return coordinates;
}

void start_tensor_load(Context& context, const Op& load, const Operands& coordinates, Operand destination,
                       Operand barrier) {
  const std::string opcode =
      fmt::format("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes $0, [$1, {}], $2",
                  coordinates.size(), thread::placeholders(3, coordinates.size(), true));
  for_each_box(context, load, coordinates, [&](Operands operands, uint32_t offset) {
    operands.insert(operands.begin(), {context.b.address(destination.plus(offset)),
                                       map_address(context, context.plan.copy_of(load)->map), barrier});
    context.b.effect(opcode, operands);
  });
}

void start_thread_copies(Context& context, const Op& load, Operand destination) {
  thread::Builder& b = context.b;
  const VectorAccess access(context, load);
  const Layout offsets =
      access.layout.mapped(context.plan.copy_of(load)->form.layout(context.type(load.result())).offsets);
  const bool bypasses_l1 = access.bytes == 16 && load.attributes.cache != ir::CacheModifier::Ca;
  const std::string opcode =
      fmt::format("cp.async.{}.shared.global $0, $1, {}", bypasses_l1 ? "cg" : "ca", access.bytes);
  for (size_t i = 0; i < access.count(); ++i) {
    const Operand offset = b.bit_xor(context.thread_offset(offsets.threads), i32(offsets.registers(i * access.length)));
    Operands operands = {b.address(b.add(destination, offset)), b.address(access.pointers[i])};
    // What is not read is filled with zeros.
    if (access.masks[i] != kTrue) operands.push_back(b.select(access.masks[i], i32(access.bytes), i32(0)));
    b.effect(operands.size() > 2 ? opcode + ", $2" : opcode, {}, operands,
             context.is_first_of(access.layout.replica_bits()));
  }
}

void lower_async_load(Context& context, const Op& load) {
  const AsyncCopy& copy = *context.plan.copy_of(load);
  const ir::Type& type = context.type(load.result());
  const SharedTile tile = allocate_shared(context, copy.form.layout(type), bytes_of(type), copy.form.alignment());
  if (!copy.tensor) {
    mark_shared(context, tile, true);
    start_thread_copies(context, load, tile.address);
    context.b.effect("cp.async.commit_group");
    return context.define(load.result(), tile, [&context, tile] {
      context.b.effect("cp.async.wait_group 0");
      context.b.mark(
          {.space = Access::Space::SharedAsync, .writes = true, .is_completion = true, .buffer = *tile.buffer});
    });
  }
  const Operands coordinates = tensor_coordinates(context, load);
  mark_shared(context, tile, true, Access::Space::SharedAsync);
  const Mbarriers barrier(context, {1});
  in_copy_thread(context, [&] {
    barrier.expect_bytes(i32(0), bytes_of(type));
    start_tensor_load(context, load, coordinates, tile.address, barrier.at(i32(0)));
  });
  context.define(load.result(), tile, [barrier] {
    barrier.publish();
    barrier.wait(i32(0), i32(0));
    barrier.retire();
  });
}

void lower_tensor_store(Context& context, const Op& op) {
  thread::Builder& b = context.b;
  const AsyncCopy& copy = *context.plan.copy_of(op);
  const ir::Value values = op.kind == OpKind::Store ? op.operands[1] : op.operands.back();
  const SharedTile source = context.staged(values, copy.form);
  const Operands coordinates = tensor_coordinates(context, op);
  const auto by_engine = [&] {
    in_copy_thread(context, [&] {
      for_each_box(context, op, coordinates, [&](Operands operands, uint32_t offset) {
        operands.insert(operands.begin(), {map_address(context, copy.map), b.address(source.address.plus(offset))});
        b.effect(tensor_store_opcode(op, coordinates.size()), operands);
      });
      b.effect("cp.async.bulk.commit_group");
      b.effect("cp.async.bulk.wait_group.read 0");
    });
  };
  const Operand can = op.kind == OpKind::Store ? kTrue : engine_can_store(context, op);
  mark_shared(context, source, false, Access::Space::SharedAsync);
  if (can == kTrue) return by_engine();
  mark_shared(context, source, false);
  b.branch(can, by_engine, [&] { store_by_elements(context, op, source); });
}

}  // namespace tilec::gpu
