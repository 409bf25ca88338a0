#include "gpu/lower/tensor_memory.h"

#include <fmt/core.h>

#include "gpu/lower/mbarriers.h"
#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using thread::placeholders;

/// Groups of dots signal this many mbarriers in turn. The word after them has the address of the tensor memory.
constexpr int kSignals = 4;
constexpr int kWidestTransfer = 64;

constexpr std::string_view kBeforeBarrier = "tcgen05.fence::before_thread_sync";
constexpr std::string_view kAfterBarrier = "tcgen05.fence::after_thread_sync";

void mark(Context& context, uint64_t columns, bool writes, uint32_t owner, bool is_completion = false) {
  context.b.mark({.space = Access::Space::Tensor,
                  .writes = writes,
                  .is_completion = is_completion,
                  .roots = columns,
                  .owner = owner});
}

/// A warp reaches only its own quarter of the rows.
Operand own_rows(Context& context, int column) {
  return context.b.add(column_address(context, column),
                       context.b.mul(context.b.bit_and(context.warp_id(), 3), 32 << 16));
}

void transfer_words(Context& context, Operand address, OperandList words, bool is_store) {
  thread::Builder& b = context.b;
  for (size_t first = 0; first < words.size(); first += kWidestTransfer) {
    const OperandList part = words.subspan(first, std::min<size_t>(kWidestTransfer, words.size() - first));
    const std::string name = fmt::format("tcgen05.{}.sync.aligned.32x32b.x{}.b32", is_store ? "st" : "ld", part.size());
    Operands operands{b.address(address.plus(static_cast<int64_t>(first)))};
    if (is_store) {
      for (const Operand& word : part) operands.push_back(b.in_register(word));
      b.effect(fmt::format("{} $0, {}", name, placeholders(1, part.size(), true)), operands);
    } else {
      b.effect(fmt::format("{} {}, ${}", name, placeholders(0, part.size(), true), part.size()), part, operands);
    }
  }
}

void finish_transfers(Context& context, bool is_store) {
  context.b.effect(is_store ? "tcgen05.wait::st.sync.aligned" : "tcgen05.wait::ld.sync.aligned");
  context.b.effect(kBeforeBarrier);
}

void transfer_rows(Context& context, const Tile& tile, int width, int column, bool is_store) {
  const int per_word = 32 / tile.bits;
  const auto column_of = [&](uint32_t index) {
    return (index / width / kTensorRows * width + index % width) / per_word;
  };
  LinearMap warps{{tile.layout.threads.images.begin() + kLaneBits, tile.layout.threads.images.end()}};
  for (uint32_t& image : warps.images) image = column_of(image);
  const uint32_t all = tile.layout.register_mask() | mask_of(tile.layout.threads.images);
  // Two layouts that start at one column and give the warps the same steps give each cell to the same thread.
  const uint32_t owner = 1 + column + kTensorColumns * (warps(4) + kTensorColumns * warps(8));
  mark(context, column_mask(column, static_cast<int>(column_of(all)) + 1), is_store,
       warps.images.size() <= 4 ? owner : 0);
  const Operand address = context.b.add(own_rows(context, column), context.apply(warps, context.warp_id()));
  const size_t run = (tile.layout.register_mask() & (width - 1)) + 1;
  context.b.effect(kAfterBarrier);
  for (size_t first = 0; first < tile.registers.size(); first += run) {
    transfer_words(context, address.plus(column_of(tile.layout.registers(first))),
                   context.b.pack(std::span(tile.registers).subspan(first, run), tile.bits), is_store);
  }
  finish_transfers(context, is_store);
}

/// An instruction template in which `at` and `parity` are those of the group that is `age` older than the next.
std::string about_group(size_t age, std::string_view statements) {
  return fmt::format(
      "{{\n\t.reg .b32 group, at, parity;\n\t.reg .pred done;\n\tsub.s32 group, $0, {};\n\tand.b32 at, group, {};\n\t"
      "mad.lo.s32 at, at, 8, $1;\n\tbfe.u32 parity, group, {}, 1;\n{};\n\t}}",
      age, kSignals - 1, log2_of(kSignals), statements);
}

}  // namespace

void allocate_tensor_memory(Context& context) {
  const int columns = context.schedule.tensor_columns;
  if (columns == 0) return;
  thread::Builder& b = context.b;
  Context::TensorMemory& memory = context.tensor_memory;
  memory.signals = b.buffer_address(b.new_buffer(8 * kSignals + 8, 8, true));
  const Operand slot = b.address(memory.signals.plus(int64_t{8} * kSignals));
  in_first_warp(context, [&] {
    b.effect(fmt::format("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 $0, {}", columns), {slot});
    b.effect("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned");
  });
  in_copy_thread(context, [&] {
    for (int64_t i = 0; i < kSignals; ++i)
      b.effect("mbarrier.init.shared::cta.b64", {b.address(memory.signals.plus(8 * i)), i32(1)});
    b.effect("fence.proxy.async.shared::cta");
  });
  b.effect(kBeforeBarrier);
  b.barrier();
  b.effect(kAfterBarrier);
  memory.address = b.read("ld.shared.b32", Width::B32, {slot});
  memory.groups = b.copy(i32(0));
}

void free_tensor_memory(Context& context) {
  const int columns = context.schedule.tensor_columns;
  if (columns == 0) return;
  context.await_all();
  mark(context, column_mask(0, columns), true, 0);
  in_first_warp(context, [&] {
    context.b.effect(kAfterBarrier);
    context.b.effect(fmt::format("tcgen05.dealloc.cta_group::1.sync.aligned.b32 $0, {}", columns),
                     {context.tensor_memory.address});
  });
}

void store_rows(Context& context, const Tile& tile, int width, int column) {
  transfer_rows(context, tile, width, column, true);
}

void load_rows(Context& context, const Tile& variables, int width, int column) {
  transfer_rows(context, variables, width, column, false);
}

void store_scales(Context& context, const ir::Op& dot) {
  const Tiles scales = scales_of(context, dot);
  const auto& columns = context.schedule.tensor_places.at(&dot).scales;
  const Operand rows = own_rows(context, 0);
  std::vector<Operands> words;
  for (const DotLayout::Side side : {DotLayout::A, DotLayout::B}) {
    words.push_back(context.b.pack(scales[side].registers, scales[side].bits));
    mark(context, column_mask(columns[side], static_cast<int>(words[side].size())), true, 0);
  }
  context.b.branch(context.b.compare(ir::Predicate::Lt, context.warp_id(), i32(4)), [&] {
    context.b.effect(kAfterBarrier);
    for (const DotLayout::Side side : {DotLayout::A, DotLayout::B})
      transfer_words(context, rows.plus(columns[side]), words[side], true);
    finish_transfers(context, true);
  });
}

Operand column_address(Context& context, int column) { return context.tensor_memory.address.plus(column); }

void start_group(Context& context, const ir::Op& dot, const std::function<void()>& issue) {
  const Context::TensorMemory& memory = context.tensor_memory;
  if (context.running_dots.size() >= kSignals) await_oldest_dots(context, context.running_dots.size() - kSignals + 1);
  mark(context, context.schedule.tensor_places.at(&dot).mask, true, Access::kCopyThread);
  in_copy_thread(context, [&] {
    context.b.effect(kAfterBarrier);
    issue();
    context.b.effect(about_group(0, "\ttcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [at]"),
                     {memory.groups, memory.signals});
  });
  context.b.effect("add.s32 $0, $0, 1", {memory.groups}, {});
}

void await_oldest_group(Context& context) {
  const size_t age = context.running_dots.size();
  // An older one was awaited before its mbarrier was used again. Before the first group, parity 1 counts as complete.
  if (age <= kSignals) {
    in_first_warp(context, [&] {
      context.b.effect(
          about_group(age,
                      "again:\n\tmbarrier.try_wait.parity.shared::cta.b64 done, [at], parity;\n\t@!done bra again"),
          {context.tensor_memory.groups, context.tensor_memory.signals});
      context.b.effect(kBeforeBarrier);
    });
  }
  mark(context, context.schedule.tensor_places.at(context.running_dots.front().dot).mask, true, Access::kCopyThread,
       true);
}

}  // namespace tilec::gpu
