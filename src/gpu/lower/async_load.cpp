#include "gpu/lower/async_load.h"

#include <fmt/core.h>

#include "gpu/lower/ops.h"
#include "gpu/lower/tensor_transfer.h"
#include "gpu/lower/vector_access.h"

namespace tilec::gpu {

using ir::Op;

void mark_copy(Context& context, const Op& op, bool is_completion) {
  const AsyncCopy& copy = *context.plan.copy_of(op);
  const bool is_from_one_thread = copy.tensor && !TensorTransfer::is_issued_by_lanes(copy);
  context.b.mark({.space = copy.tensor ? Access::Space::GlobalAsync : Access::Space::Global,
                  .writes = op.is(ir::WritesGlobal),
                  .is_completion = is_completion,
                  .roots = context.plan.aliasing.roots(op),
                  .owner = is_from_one_thread ? Access::kCopyThread : 0});
}

void start_thread_copies(Context& context, const Op& load, Operand destination) {
  thread::Builder& b = context.b;
  const VectorAccess access(context, load);
  const Layout offsets =
      access.layout.mapped(context.plan.copy_of(load)->form.layout(context.type(load.result())).offsets);
  const bool bypasses_l1 = access.bytes == 16 && load.attributes.cache != ir::CacheModifier::Ca;
  const std::string opcode =
      fmt::format("cp.async.{}.shared.global $0, $1, {}", bypasses_l1 ? "cg" : "ca", access.bytes);
  const Operands sizes = access.unmasked_bytes();
  for (size_t i = 0; i < access.count(); ++i) {
    const Operand offset = b.bit_xor(context.thread_offset(offsets.threads), i32(offsets.registers(i * access.length)));
    Operands operands = {b.address(b.add(destination, offset)), b.address(access.pointers[i])};
    // What is not read is filled with zeros.
    if (!sizes[i].is(access.bytes)) operands.push_back(sizes[i]);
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
  mark_copy(context, load);
  if (!copy.tensor) {
    mark_shared(context, tile, true);
    start_thread_copies(context, load, tile.address);
    context.b.effect("cp.async.commit_group");
    return context.define(load.result(), tile, [&context, &load, tile] {
      context.b.effect("cp.async.wait_group 0");
      mark_copy(context, load, true);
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
