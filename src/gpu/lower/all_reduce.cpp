// The all-reduce of thread-level kernels. Where shuffles serve, the threads' values are a tile whose index is the
// thread's number, and reduce as any tile does. Only the way through shared memory differs: a block may have any size,
// some threads stay out, and the memory may be the user's.

#include "ir/all_reduce.h"

#include <fmt/core.h>

#include <cmath>

#include "gpu/lower/combiner.h"

namespace tilec::gpu {
namespace {

using ir::AllReduceShape;
using ir::OpKind;
using ir::Predicate;
using Strategy = AllReduceShape::Strategy;

constexpr uint32_t kLanes = (1U << kLaneBits) - 1;
/// With more partial results than this, one warp combines them for the rest: a second barrier then costs less than
/// the work that every warp would repeat.
constexpr int kMostCombinedByAll = 4;
/// Through scratch alone, longer runs are combined in two rounds.
constexpr int kLongestRun = 16;

bool touches_shared_arrays(const Context& context) {
  bool found = false;
  ir::walk(context.function.body(), [&](const ir::Op& op) {
    found |= op.is(ir::ReadsGlobal | ir::WritesGlobal) && context.space_of(op) != ".global";
  });
  return found;
}

/// Elements in shared memory, which may be narrower there than in registers.
class Scratch {
 public:
  Scratch(Context& context, const ir::Op& op, int offset)
      : context_(context), b_(context.b), held_(context.type(op.result()).scalar), stored_(held_) {
    if (const ir::Value given = op.operand_or_none(1)) {
      stored_ = context.type(given).scalar;
      address_ = shared_address(context, context.scalar(given)).plus(int64_t{offset} * bytes());
      alignment_ = 1 << std::countr_zero(static_cast<unsigned>(offset * bytes() | 16));
      return;
    }
    // A thread that writes a half again has passed the barrier of the call between, so all have read it.
    const Context::ReductionScratch& halves = context.reduction_scratch;
    const Operand half = b_.copy(halves.next_offset);
    b_.assign(halves.next_offset, b_.bit_xor(half, i32(halves.half_bytes)));
    address_ = b_.add(halves.address, half);
  }

  /// The most elements that one load can take, from an index that is a multiple of their count.
  int widest() const { return alignment_ / bytes(); }

  void store(Operand index, Operand value, Operand guard = kTrue) const {
    if (stored_ != held_) value = convert_floats(context_, {value}, held_, stored_)[0];
    b_.effect("st.shared" + memory_suffix(bytes(), value.width), {}, {at(index), value}, guard);
  }

  Operands load(Operand index, int count = 1) const {
    const int bits = ir::bit_width(stored_);
    const Operands words = load_registers(context_, count * bytes(), bits);
    b_.read(fmt::format("ld.shared{} {}, ${}", memory_suffix(count * bytes(), words[0].width),
                        thread::placeholders(0, words.size()), words.size()),
            words, {at(index)});
    const Operands elements = b_.unpack(words, bits, count);
    return stored_ == held_ ? elements : convert_floats(context_, elements, stored_, held_);
  }

 private:
  int bytes() const { return ir::byte_width(stored_); }
  Operand at(Operand index) const { return b_.address(b_.add(address_, b_.mul(index, bytes()))); }

  Context& context_;
  thread::Builder& b_;
  ir::Scalar held_;
  ir::Scalar stored_;
  Operand address_;
  int alignment_ = 16;
};

class AllReduce {
 public:
  AllReduce(Context& context, const ir::Op& op)
      : context_(context),
        b_(context.b),
        op_(op),
        shape_(AllReduceShape::from_dims(op.attributes.dims)),
        combiner_(context, op),
        value_(context.scalar(op.operands[0])),
        mask_(shape_.threads - shape_.scale),
        slots_(LinearMap::without(mask_ & kLanes, context.plan.thread_bits)) {
    const int count = shape_.taking_part(context.thread_count());
    const Operand relative = context.thread_id().plus(-shape_.thread_offset);
    takes_part_ = count == context.thread_count() ? kTrue : b_.compare(Predicate::LtU, relative, i32(count));
    // The others go through the motions as members of the first group, but write nothing.
    const Operand stand_in =
        shape_.strategy() == Strategy::ThroughScratch ? i32(0) : b_.bit_and(context.thread_id(), kLanes);
    number_ = b_.with_possible_bits(b_.select(takes_part_, relative, stand_in), low_bits(context.plan.thread_bits));
  }

  Operand lower() {
    constexpr const char* kRemarks[] = {"within a warp", "across warps", "through scratch"};
    const Strategy strategy = shape_.strategy();
    context_.remark("all-reduce", kRemarks[static_cast<int>(strategy)]);
    if (strategy == Strategy::WithinWarp) return b_.select(takes_part_, partial().registers[0], value_);

    // The user's scratch may have been in use before the call, and is free for any use after it.
    const bool is_given = op_.operands.size() > 1;
    if (is_given && touches_shared_arrays(context_)) b_.barrier();
    const Scratch scratch(context_, op_, shape_.scratch_offset);
    const Operand result = strategy == Strategy::AcrossWarps ? across_warps(scratch) : through_scratch(scratch);
    if (is_given) b_.barrier();
    return b_.select(takes_part_, result, value_);
  }

 private:
  Tile reduced(const Tile& tile) const { return reduce_within_warps(context_, combiner_, {tile}, mask_)[0]; }

  /// The result within each warp.
  Tile partial() const {
    const Layout by_thread{{}, {analysis::bits_of(low_bits(context_.plan.thread_bits))}};
    return reduced({by_thread, {value_}, context_.type(op_.result()).bits()});
  }

  /// Whether this thread takes part, and has all these bits of its number clear.
  Operand is_first_along(uint32_t bits) const {
    return b_.bit_and(takes_part_, b_.compare(Predicate::Eq, b_.bit_and(number_, bits), i32(0)));
  }

  Operand across_warps(const Scratch& scratch) const {
    const Tile own = partial();
    const Operand slot = context_.apply(slots_, number_);
    scratch.store(slot, own.registers[0], is_first_along(mask_ & kLanes));
    b_.barrier();
    const uint32_t warps = mask_ & ~kLanes;
    if (1 << std::popcount(warps) <= kMostCombinedByAll) return reduced(gather(scratch, own, 4)).registers[0];
    // One instruction is little work to repeat.
    if (shape_.scale == 1 && has_warp_instruction(combiner_, own.bits))
      return reduced(gather(scratch, own, std::popcount(warps) <= 3 ? 4 : 1)).registers[0];

    b_.branch(is_first_along(warps), [&] {
      const Operand total = reduced(gather(scratch, own, 4)).registers[0];
      b_.effect("bar.warp.sync", {i32(-1)});
      scratch.store(slot, total, is_first_along(mask_));
    });
    b_.barrier();
    return scratch.load(context_.apply(slots_, b_.bit_and(number_, ~mask_)))[0];
  }

  /// The partial results of each thread's group: up to `widest` neighbours in one vector, and the rest spread over idle
  /// lanes.
  Tile gather(const Scratch& scratch, const Tile& own, int widest) const {
    Layout layout = own.layout;
    int vector = 1;
    for (const uint32_t bit : analysis::bits_of(mask_ & ~kLanes)) {
      if (slots_(bit) != static_cast<uint32_t>(vector) || 2 * vector > std::min(scratch.widest(), widest)) break;
      layout.threads.images[layout.thread_bit_of(bit)] = 0;
      layout.registers.images.push_back(bit);
      vector *= 2;
    }
    Tile tile{Combiner::gathered_from_warps(layout, mask_), {}, own.bits};
    const Layout in_slots = tile.layout.mapped(slots_);
    const Operand first = context_.apply(in_slots.threads, number_);
    for (int r = 0; r < tile.layout.register_count(); r += vector) {
      for (const Operand& one : scratch.load(first.plus(in_slots.registers(r)), vector)) tile.registers.push_back(one);
    }
    return tile;
  }

  Operand combine(Operand left, Operand right) const { return combiner_.combine({left}, {right})[0]; }

  /// Every thread combines its values in the same order.
  Operand through_scratch(const Scratch& scratch) const {
    scratch.store(number_, value_, takes_part_);
    b_.barrier();
    const Operand row = b_.divide(b_.remainder(number_, i32(shape_.threads), false), i32(shape_.scale), false);
    int rows = shape_.threads / shape_.scale;
    if (rows > kLongestRun) {
      const int kept = static_cast<int>(std::ceil(std::sqrt(rows)));
      b_.branch(b_.bit_and(takes_part_, b_.compare(Predicate::Lt, row, i32(kept))), [&] {
        Operand total = value_;
        for (int step = kept; step < rows; step += kept) {
          const Operand exists = step + kept <= rows ? kTrue : b_.compare(Predicate::Lt, row, i32(rows - step));
          const Operand index = b_.select(exists, number_.plus(int64_t{step} * shape_.scale), number_);
          total = b_.select(exists, combine(total, scratch.load(index)[0]), total);
        }
        scratch.store(number_, total);
      });
      b_.barrier();
      rows = kept;
    }
    const Operand first = b_.sub(number_, b_.mul(row, shape_.scale));
    Operand total = scratch.load(first)[0];
    for (int64_t i = 1; i < rows; ++i) total = combine(total, scratch.load(first.plus(i * shape_.scale))[0]);
    return total;
  }

  Context& context_;
  thread::Builder& b_;
  const ir::Op& op_;
  AllReduceShape shape_;
  Combiner combiner_;
  Operand value_;
  uint32_t mask_;    ///< For powers of two, the bits of `number_` along which values combine.
  LinearMap slots_;  ///< From a number to the place of its warp's partial result.
  Operand takes_part_;
  Operand number_;  ///< Counted from the first thread of the first group.
};

}  // namespace

void allocate_reduction_scratch(Context& context) {
  int bytes = 0;
  ir::walk(context.function.body(), [&](const ir::Op& op) {
    if (op.kind != OpKind::AllReduce || op.operands.size() > 1) return;
    const int elements = AllReduceShape::from_dims(op.attributes.dims).scratch_elements(context.thread_count());
    bytes = std::max(bytes, elements * context.type(op.result()).bytes());
  });
  if (bytes == 0) return;
  thread::Builder& b = context.b;
  bytes = static_cast<int>(round_up(bytes, 16));
  context.reduction_scratch = {b.buffer_address(b.new_buffer(2 * bytes, 16, true)), b.copy(i32(0)), bytes};
}

void lower_all_reduce(Context& context, const ir::Op& op) {
  context.define_scalar(op.result(), AllReduce(context, op).lower());
}

}  // namespace tilec::gpu
