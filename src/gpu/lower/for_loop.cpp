#include <algorithm>

#include "gpu/lower/ops.h"
#include "gpu/lower/ring.h"
#include "gpu/lower/turns.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;

class ForLoop {
 public:
  ForLoop(Context& context, const Op& op)
      : context_(context),
        b_(context.b),
        op_(op),
        body_(op.regions[0]),
        schedule_(context.schedule.loops.at(&op)),
        running_(schedule_.running),
        carried_(context, op.results) {}

  /// The loop around this one may have a ring for it, which is filled as far as `state`.
  void lower(Ring* filled = nullptr, const Operands& state = {}) {
    if (const RingSchedule* ring = context_.schedule.ring_of(op_)) {
      if (ring->refill == RingSchedule::Refill::ByProducer) {
        ring_ = &reader_.emplace(context_, op_, *ring);
      } else {
        Ring& own = filled != nullptr ? *filled : own_ring_.emplace(context_, op_, *ring);
        own.enter(filled != nullptr ? state : own.fill());
        ring_ = &own;
      }
    }

    carried_.assign({op_.operands.begin() + 3, op_.operands.end()});
    const Operand start = context_.scalar(op_.operands[0]);
    const Operand enter =
        kept_possible(context_, op_, b_.compare(Predicate::Lt, start, context_.scalar(op_.operands[1])));
    const Operand index = b_.copy(start);
    if (b_.is_non_negative(start)) b_.with_possible_bits(index, low_bits(thread::bit_count(index.width) - 1));
    const bool may_unroll = !ring_ && !holds(op_, OpKind::Dot);
    if (may_unroll) count_trips(start);
    if (schedule_.inner != nullptr) {
      own_ring_.emplace(context_, *schedule_.inner, *context_.schedule.ring_of(*schedule_.inner));
      inner_state_ = b_.copies(fill_inner_ring(start, enter));
    }
    const Operands variables =
        concatenated({{index}, carried_.variables(), ring_ ? ring_->variables() : inner_state_, trip_});
    if (schedule_.takes_turns) turns_.emplace(context_, !running_.empty());
    const auto iterate = [&] { lower_iteration(index, variables); };
    if (running_.empty() && !turns_) {
      b_.loop(enter, variables, iterate, may_unroll);
    } else {
      // Where the assembler sees that a loop is never entered, a wait that outlives it loses the accumulator.
      b_.branch(enter, [&] {
        for (const auto& [dot, i, ending] : running_) place_accumulator(context_, *dot, carried_.tile(i));
        b_.loop(kTrue, variables, iterate, may_unroll);
        if (turns_) turns_->finish();
        if (!running_.empty()) await_dot(context_, running_.back().dot);
        for (const auto& [dot, i, ending] : running_) fetch_accumulator(context_, *dot, carried_.tile(i));
        if (ring_) ring_->leave();
      });
    }
    if (own_ring_) own_ring_->finish();
    if (reader_) reader_->finish();
    if (schedule_.has_lingering_store) await_lingering_store(context_);
    carried_.bind(op_.results);
  }

 private:
  /// The assembler unrolls only a loop that compares a stepped counter with a fixed limit. The index is no such
  /// counter, since stepping it may wrap.
  void count_trips(Operand start) {
    const Operand step = context_.scalar(op_.operands[2]);
    if (!step.is_constant() || step.offset <= 1) return;
    trips_ = b_.divide(b_.sub(context_.scalar(op_.operands[1]), start).plus(-1), step, false).plus(1);
    trip_ = {b_.copy(constant(step.width, 0))};
  }

  /// For the iteration with this index, if there `is_one`.
  Operands fill_inner_ring(Operand index, Operand is_one) {
    Operands state;
    context_.in_other_iteration(op_, [&] {
      define_index(context_, op_, index);
      for (const Op* op : context_.schedule.ring_of(*schedule_.inner)->opening) lower_op(context_, *op);
      state = own_ring_->fill(is_one);
    });
    return state;
  }

  /// Returns the state of its ring for this loop's next iteration.
  Operands lower_inner_loop(Operand index) {
    b_.set_location(schedule_.inner->location);
    settle_before(context_, *schedule_.inner);
    ForLoop(context_, *schedule_.inner).lower(&*own_ring_, inner_state_);
    const Operand goes_on = has_next_iteration(context_, op_, index);
    return fill_inner_ring(b_.select(goes_on, b_.add(index, context_.scalar(op_.operands[2])), index), goes_on);
  }

  bool runs_ahead(const Op* load) const {
    return ring_ && std::ranges::count(context_.schedule.ring_of(op_)->loads, load) != 0;
  }

  bool lags() const { return !running_.empty() || (ring_ && context_.schedule.ring_of(op_)->lags); }

  /// While the iteration's first dot runs there is nothing else to do, so that is when the ring moves on.
  void after_first_dot() {
    if (!lags()) return;
    const size_t left_running = schedule_.left_running;
    if (context_.running_dots.size() > left_running)
      await_oldest_dots(context_, context_.running_dots.size() - left_running);
    if (ring_) ring_->release();
  }

  void lower_iteration(Operand index, const Operands& variables) {
    define_index(context_, op_, index);
    carried_.bind({body_.arguments.begin() + 1, body_.arguments.end()});
    for (const auto& [dot, i, ending] : running_) {
      context_.running_dots.push_back({dot});
      context_.carried_accumulators[dot] = carried_.tile(i);
      context_.define(body_.arguments[i + 1], carried_.tile(i),
                      [this, dot = dot, i = i] { fetch_accumulator(context_, *dot, carried_.tile(i)); });
    }
    if (ring_) ring_->begin_iteration();
    if (turns_) turns_->begin_iteration(is_first_iteration(context_, op_));
    Operands inner_next;
    for (const Op* inner : body_.ops) {
      if (inner == schedule_.inner) inner_next = lower_inner_loop(index);
      if (inner->kind == OpKind::Yield || runs_ahead(inner) || inner == schedule_.inner) continue;
      if (turns_ && !running_.empty() && inner == running_.front().dot)
        context_.before_next_wgmma = [this, index] { turns_->take(has_next_iteration(context_, op_, index)); };
      if (!running_.empty() && inner == running_.front().ending) {
        lower_ending(running_.front());
        continue;
      }
      lower_op(context_, *inner);
      if (turns_ && inner == schedule_.end_of_chain) turns_->pass();
      if (inner == schedule_.moves_ring) after_first_dot();
    }
    b_.set_location(op_.location);
    finish_earlier_dots();
    context_.disown_moving_pointers(op_);

    const Operands next =
        concatenated({{b_.add(index, context_.scalar(op_.operands[2]))}, carried_.gather(body_.yielded())});
    if (ring_ && !lags()) ring_->release();
    const Operands ring_next = ring_ ? ring_->advance() : inner_next;
    const Operands next_trip = trip_.empty() ? Operands{} : Operands{trip_[0].plus(1)};
    const Operand goes_on =
        trip_.empty() ? has_next_iteration(context_, op_, index) : b_.compare(Predicate::LtU, next_trip[0], trips_);
    b_.assign_all(variables, concatenated({next, ring_next, next_trip}));
    b_.leave_if(goes_on.negated());
  }

  /// Only the side that takes the sum waits for it.
  void lower_ending(const LoopSchedule::Running& running) {
    const Op& branch = *running.ending;
    const ir::Value passed = body_.yielded()[running.carried];
    const auto place = std::ranges::find(branch.results, passed) - branch.results.begin();
    const auto others = [&](ir::Values values) {
      values.erase(values.begin() + place);
      return values;
    };
    const Tile sum = carried_.tile(running.carried);
    const CarriedValues results(context_, others(branch.results));
    const auto taking = [&] {
      const ir::Block& side = branch.regions[0];
      b_.effect("wgmma.wait_group.sync.aligned 0");
      context_.define(running.dot->result(), sum);
      lower_block(context_, side);
      b_.assign_all(concatenated({results.variables(), sum.registers}),
                    concatenated({results.gather(others(side.yielded())),
                                  context_.get(side.yielded()[place], sum.layout).registers}));
    };
    b_.set_location(branch.location);
    b_.branch(context_.scalar(branch.operands[0]), taking, [&] {
      lower_block(context_, branch.regions[1]);
      results.assign(others(branch.regions[1].yielded()));
    });
    results.bind(others(branch.results));
    context_.define(passed, sum);
  }

  /// Leaves running only the dots that this iteration started and the next one expects, and yields them as they are.
  void finish_earlier_dots() {
    std::deque<Context::RunningDot>& dots = context_.running_dots;
    if (running_.empty()) return;
    size_t count = dots.size();
    while (count > 0 && schedule_.is_running(dots[count - 1].dot)) --count;
    if (count > 0) await_oldest_dots(context_, count);
    for (const auto& [dot, i, ending] : running_) {
      context_.define(dot->result(), carried_.tile(i));
      context_.define(body_.arguments[i + 1], carried_.tile(i));
    }
  }

  Context& context_;
  thread::Builder& b_;
  const Op& op_;
  const ir::Block& body_;
  const LoopSchedule& schedule_;
  const std::vector<LoopSchedule::Running>& running_;
  CarriedValues carried_;
  std::optional<Ring> own_ring_;  ///< For this loop, or for the one inside it.
  std::optional<ChannelReader> reader_;
  Feed* ring_ = nullptr;  ///< The one that this loop reads.
  Operands inner_state_;
  Operands trip_;  ///< The iteration's number, if the loop is counted.
  Operand trips_;
  std::optional<Turns> turns_;
};

}  // namespace

Operands concatenated(std::initializer_list<Operands> lists) {
  Operands all;
  for (const Operands& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

void define_index(Context& context, const Op& loop, Operand index) {
  thread::Builder& b = context.b;
  // Its low zero bits let a constant that is added to it pass through widening, and become an address offset.
  const uint64_t either =
      b.possible_bits(context.scalar(loop.operands[0])) | b.possible_bits(context.scalar(loop.operands[2]));
  if (!index.is_constant()) b.with_possible_bits(index, ~low_bits(std::countr_zero(either)));
  context.define_scalar(loop.regions[0].arguments[0], index);
}

Operand is_first_iteration(Context& context, const Op& loop) {
  return context.b.compare(Predicate::Eq, context.scalar(loop.regions[0].arguments[0]),
                           context.scalar(loop.operands[0]));
}

Operand has_next_iteration(Context& context, const Op& loop, Operand index) {
  thread::Builder& b = context.b;
  const Operand step = context.scalar(loop.operands[2]);
  const Operand stop = context.scalar(loop.operands[1]);
  if (step.is(1)) return b.compare(Predicate::Lt, index.plus(1), stop);
  return b.compare(Predicate::LtU, step, b.sub(stop, index));
}

void lower_for(Context& context, const Op& op) {
  settle_before(context, op);
  ForLoop(context, op).lower();
}

}  // namespace tilec::gpu
