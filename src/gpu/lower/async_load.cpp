#include "gpu/lower/async_load.h"

#include <fmt/core.h>

#include "gpu/lower/ops.h"
#include "gpu/lower/tensor_transfer.h"

namespace tilec::gpu {
namespace {

using ir::Op;

/// For each vector that starts at an element of `starts`, how many of its bytes `mask` lets through. The mask is
/// constant over the bits of `vector`, or else a prefix (see GlobalAccess::with_partial_vectors).
Operands unmasked_bytes(Context& context, ir::Value mask, const Layout& starts, uint32_t vector, int length,
                        int element_bytes) {
  thread::Builder& b = context.b;
  if ((vector & ~context.plan.facts[mask].constant_bits()) == 0) {
    Operands bytes = context.get(mask, starts).registers;
    for (Operand& one : bytes) one = b.select(one, i32(length * element_bytes), i32(0));
    return bytes;
  }
  const Op& op = *context.function.definition(mask);
  if (analysis::only_moves_elements(op.kind)) {
    const LinearMap source = analysis::source_index_map(context.function, op);
    return unmasked_bytes(context, op.operands[0], starts.mapped(source), source(vector), length, element_bytes);
  }
  const bool is_bound = op.kind == ir::OpKind::CmpI;
  const auto side = [&](size_t i) {
    return is_bound ? context.get(op.operands[i], starts).registers
                    : unmasked_bytes(context, op.operands[i], starts, vector, length, element_bytes);
  };
  Operands left = side(0);
  const Operands right = side(1);
  const auto least = [&](Operand x, Operand y) { return b.pure("min.u32", Width::B32, {x, y}); };
  for (size_t i = 0; i < left.size(); ++i) {
    left[i] = is_bound ? b.select(b.compare(op.attributes.predicate, left[i], right[i]),
                                  b.mul(least(b.sub(right[i], left[i]), i32(length)), element_bytes), i32(0))
                       : least(left[i], right[i]);
  }
  return left;
}

}  // namespace

void start_thread_copies(Context& context, const Op& load, Operand destination) {
  thread::Builder& b = context.b;
  const VectorAccess access(context, load);
  const Layout offsets =
      access.layout.mapped(context.plan.copy_of(load)->form.layout(context.type(load.result())).offsets);
  const bool bypasses_l1 = access.bytes == 16 && load.attributes.cache != ir::CacheModifier::Ca;
  const std::string opcode =
      fmt::format("cp.async.{}.shared.global $0, $1, {}", bypasses_l1 ? "cg" : "ca", access.bytes);
  const ir::Value mask = GlobalAccess::mask_of(load);
  const auto length = static_cast<int>(access.length);
  const Operands sizes = mask ? unmasked_bytes(context, mask, access.starts, access.layout.registers(length - 1),
                                               length, access.bytes / length)
                              : Operands{};
  for (size_t i = 0; i < access.count(); ++i) {
    const Operand offset = b.bit_xor(context.thread_offset(offsets.threads), i32(offsets.registers(i * access.length)));
    Operands operands = {b.address(b.add(destination, offset)), b.address(access.pointers[i])};
    // What is not read is filled with zeros.
    if (mask && !sizes[i].is(access.bytes)) operands.push_back(sizes[i]);
    b.effect(operands.size() > 2 ? opcode + ", $2" : opcode, {}, operands,
             context.is_first_of(access.layout.replica_bits()));
  }
}

void start_tensor_loads(Context& context, const std::vector<TensorLoad>& loads, const Mbarriers& barriers,
                        Operand index, const std::function<void()>& before) {
  int bytes = 0;
  std::vector<TensorLoad> whole;
  std::vector<TensorLoad> by_rows;
  for (const TensorLoad& one : loads) {
    bytes += bytes_of(context.type(one.load->result()));
    (TensorTransfer::is_issued_by_lanes(*context.plan.copy_of(*one.load)) ? by_rows : whole).push_back(one);
  }
  const auto start = [&](const std::vector<TensorLoad>& group, const std::function<void()>& prepare) {
    std::vector<TensorTransfer> transfers;
    for (const TensorLoad& one : group) transfers.emplace_back(context, *one.load);
    prepare();
    for (size_t i = 0; i < group.size(); ++i) {
      context.b.set_location(group[i].load->location);
      transfers[i].start_load(group[i].destination, barriers.at(index));
    }
  };
  in_copy_thread(context, [&] {
    start(whole, [&] {
      if (before) before();
      barriers.expect_bytes(index, bytes);
    });
  });
  if (!by_rows.empty()) in_first_warp(context, [&] { start(by_rows, [&] { context.b.effect("bar.warp.sync -1"); }); });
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
  mark_shared(context, tile, true, Access::Space::SharedAsync);
  const Mbarriers barrier(context, {1});
  start_tensor_loads(context, {{&load, tile.address}}, barrier, i32(0));
  context.define(load.result(), tile, [barrier] {
    barrier.publish();
    barrier.wait(i32(0), i32(0));
    barrier.retire();
  });
}

}  // namespace tilec::gpu
