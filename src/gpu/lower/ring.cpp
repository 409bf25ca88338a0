#include "gpu/lower/ring.h"

#include <fmt/core.h>

#include <algorithm>

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::Predicate;

ir::Values pick(const ir::Values& values, size_t skipped, const std::vector<size_t>& indices) {
  ir::Values picked;
  for (const size_t index : indices) picked.push_back(values[skipped + index]);
  return picked;
}

int slot_stride(const Context& context, const Op& load) {
  const ir::Type& type = context.type(load.result());
  return static_cast<int>(round_up(type.size() * type.bytes(), context.plan.copy_of(load)->form.alignment()));
}

}  // namespace

Ring::Ring(Context& context, const Op& loop, bool lags)
    : context_(context), b_(context.b), loop_(loop), pipeline_(context.plan.pipelines.at(&loop)), lags_(lags) {
  for (const Op* load : pipeline_.loads) {
    const AsyncCopy& copy = *context.plan.copy_of(*load);
    const ir::Type& type = context.type(load->result());
    rings_.push_back(allocate_shared(context, copy.form.layout(type), pipeline_.slots * slot_stride(context, *load),
                                     copy.form.alignment()));
    tensor_bytes_ += copy.tensor ? static_cast<int>(type.size()) * type.bytes() : 0;
    has_thread_copies_ |= !copy.tensor;
    has_ordinary_reads_ |= copy.tensor && !is_read_only_by_wgmma(context, load->result());
  }
  const Operand start = context.scalar(loop.operands[0]);
  Operands state = {b_.compare(Predicate::Lt, start, context.scalar(loop.operands[1])), start};
  const CarriedValues carried(context, pick(loop.results, 0, pipeline_.producer_state));
  for (const Operand& initial : carried.gather(pick(loop.operands, 3, pipeline_.producer_state)))
    state.push_back(initial);
  for (Operand& one : state) one = b_.copy(one);

  // Loads that run ahead are ordered with nothing in the loop, but must follow what came before it.
  for (const Op* load : pipeline_.loads)
    b_.mark({.space = Access::Space::Global, .roots = context.plan.aliasing.roots(*load)});
  mark_slots(true);
  if (tensor_bytes_ != 0) {
    std::vector<int> arrivals(pipeline_.slots, 1);
    if (!has_thread_copies_) arrivals.resize(2 * arrivals.size(), context.thread_count() / 32);
    barriers_.emplace(context, arrivals);
  }
  b_.count(i32(0), i32(lead()), 1, state,
           [&](Operand slot) { b_.assign_all(state, produce(state, slot, std::nullopt)); });
  if (barriers_) barriers_->publish();

  for (const Operand& one : state) producer_.push_back(b_.copy(one));
  read_ = {b_.copy(i32(0)), b_.copy(i32(0))};
  // The writer waits for the round before its own, which in the first round counts as over.
  write_ = {b_.copy(i32(lead() % pipeline_.slots)), b_.copy(i32(lead() < pipeline_.slots ? 1 : 0))};
}

int Ring::lead() const { return lags_ || has_thread_copies_ ? pipeline_.slots - 1 : pipeline_.slots; }

Operands Ring::variables() const {
  Operands all = producer_;
  all.insert(all.end(), {read_.slot, read_.parity, write_.slot, write_.parity});
  return all;
}

bool Ring::loads(const Op& op) const { return std::ranges::count(pipeline_.loads, &op) != 0; }

Ring::Cursor Ring::next(const Cursor& cursor) const {
  const Operand wraps = b_.compare(Predicate::Eq, cursor.slot, i32(pipeline_.slots - 1));
  return {b_.select(wraps, i32(0), cursor.slot.plus(1)),
          b_.select(wraps, b_.bit_xor(cursor.parity, i32(1)), cursor.parity)};
}

Operand Ring::slot_address(size_t load, Operand slot) const {
  return b_.add(rings_[load].address, b_.mul(slot, slot_stride(context_, *pipeline_.loads[load])));
}

void Ring::mark_slots(bool writes) const {
  for (size_t i = 0; i < rings_.size(); ++i) {
    const bool is_async = writes && context_.plan.copy_of(*pipeline_.loads[i])->tensor;
    b_.mark({.space = is_async ? Access::Space::SharedAsync : Access::Space::Shared,
             .writes = writes,
             .is_completion = !writes,
             .buffer = *rings_[i].buffer});
  }
}

void Ring::start_copies(Operand slot, std::optional<Operand> empty_parity) {
  const auto is_tensor = [&](size_t i) { return context_.plan.copy_of(*pipeline_.loads[i])->tensor.has_value(); };
  for (size_t i = 0; i < rings_.size(); ++i) {
    b_.set_location(pipeline_.loads[i]->location);
    if (!is_tensor(i)) start_thread_copies(context_, *pipeline_.loads[i], slot_address(i, slot));
  }
  if (!barriers_) return;
  in_copy_thread(context_, [&] {
    std::vector<Operands> coordinates(rings_.size());
    for (size_t i = 0; i < rings_.size(); ++i) {
      if (is_tensor(i)) coordinates[i] = tensor_coordinates(context_, *pipeline_.loads[i]);
    }
    if (empty_parity) barriers_->wait(slot.plus(pipeline_.slots), *empty_parity);
    barriers_->expect_bytes(slot, tensor_bytes_);
    for (size_t i = 0; i < rings_.size(); ++i) {
      b_.set_location(pipeline_.loads[i]->location);
      if (is_tensor(i))
        start_tensor_load(context_, *pipeline_.loads[i], coordinates[i], slot_address(i, slot), barriers_->at(slot));
    }
  });
}

Operands Ring::produce(const Operands& state, Operand slot, std::optional<Operand> empty_parity) {
  const ir::Block& body = loop_.regions[0];
  // Pure scalar work can run past the last iteration, which spares merging its results after a branch.
  const bool harmless =
      std::ranges::all_of(pipeline_.producer, [&](const Op* op) { return op->is(ir::Pure) && op->regions.empty(); });
  Operands updated = state;
  const auto run = [&] {
    const CarriedValues carried(context_, pick(loop_.results, 0, pipeline_.producer_state),
                                Operands(state.begin() + 2, state.end()));
    context_.define_scalar(body.arguments[0], state[1]);
    carried.bind(pick(body.arguments, 1, pipeline_.producer_state));
    for (const Op* op : pipeline_.producer) lower_op(context_, *op);
    harmless ? b_.branch(state[0], [&] { start_copies(slot, empty_parity); }) : start_copies(slot, empty_parity);
    Operands values = {b_.bit_and(state[0], has_next_iteration(context_, loop_, state[1])),
                       b_.add(state[1], context_.scalar(loop_.operands[2]))};
    for (const Operand& value : carried.gather(pick(body.yielded(), 0, pipeline_.producer_state)))
      values.push_back(value);
    harmless ? void(updated = values) : b_.assign_all(updated, values);
  };
  context_.in_other_iteration(loop_, [&] {
    if (harmless) return run();
    for (Operand& one : updated) one = b_.copy(one);
    b_.branch(state[0], run);
  });
  b_.set_location(loop_.location);
  if (has_thread_copies_) b_.effect("cp.async.commit_group");
  return updated;
}

void Ring::begin_iteration() {
  if (has_thread_copies_) {
    b_.effect(fmt::format("cp.async.wait_group {}", lead() - 1));
    if (has_ordinary_reads_) b_.effect("fence.proxy.async.shared::cta");
    b_.barrier();
    // That barrier also shows that everyone has left the previous slot, unless a dot is still reading it.
    if (!lags_) produced_ = produce(producer_, write_.slot, std::nullopt);
  }
  if (barriers_) barriers_->wait(read_.slot, read_.parity);
  for (size_t i = 0; i < rings_.size(); ++i)
    context_.define(pipeline_.loads[i]->result(), SharedTile{slot_address(i, read_.slot), rings_[i].layout});
}

Operands Ring::end_iteration() {
  if (has_ordinary_reads_ && (lags_ || !has_thread_copies_)) b_.effect("fence.proxy.async.shared::cta");
  if (!has_thread_copies_) {
    // The slot just left is the next to be written. A lagging ring has left none in its first iteration.
    const Operand has_left = lags_ ? b_.compare(Predicate::Ne, context_.scalar(loop_.regions[0].arguments[0]),
                                                context_.scalar(loop_.operands[0]))
                                   : kTrue;
    if (has_ordinary_reads_) b_.effect("bar.warp.sync -1");
    barriers_->arrive(write_.slot.plus(pipeline_.slots), b_.bit_and(context_.is_first_of(31), has_left));
    produced_ = produce(producer_, write_.slot, write_.parity);
  } else if (lags_) {
    b_.barrier();
    produced_ = produce(producer_, write_.slot, std::nullopt);
  }
  const Cursor read = next(read_);
  const Cursor write = next(write_);
  Operands values = produced_;
  values.insert(values.end(), {read.slot, read.parity, write.slot, write.parity});
  return values;
}

void Ring::finish() {
  mark_slots(false);
  if (barriers_) barriers_->retire();
}

}  // namespace tilec::gpu
