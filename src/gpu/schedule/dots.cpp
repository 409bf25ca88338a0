#include <algorithm>

#include "gpu/layout/conversion.h"
#include "gpu/schedule/plan.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;
using Side = DotLayout::Side;

/// Whether wgmma can read the operand just where an asynchronous load puts it.
bool is_read_in_place(const Plan& plan, const Op& dot, Side side) {
  const Value value = dot.operands[side];
  std::vector<const Op*> views;
  for (Value at = value; plan.residence[at.id] == Residence::View; at = views.back()->operands[0])
    views.push_back(plan.function.definition(at));
  const Op* load = plan.function.definition(plan.viewed(value));
  const AsyncCopy* copy = load != nullptr ? plan.copy_of(*load) : nullptr;
  if (copy == nullptr) return false;
  SharedLayout layout = copy->form.layout(plan.function.type(load->result()));
  for (auto view = views.rbegin(); view != views.rend(); ++view)
    layout = layout.through(analysis::source_index_map(plan.function, **view));
  return readable_form(plan.function.type(value), side, layout).has_value();
}

/// Whether the operand enters shared memory outside the dot's block. A view that is staged does so where it is taken.
bool is_invariant(const Plan& plan, const Op& dot, Side side) {
  const Value value = dot.operands[side];
  return plan.uses.parent(is_read_in_place(plan, dot, side) ? plan.viewed(value) : value) != plan.uses.parent(dot);
}

/// Whether A comes from registers: it is at hand there, and not already where wgmma can read it.
bool takes_a_from_registers(const Plan& plan, const Op& dot) {
  if (plan.options.is_thrifty) return true;
  const DotLayout& layout = plan.dots.at(&dot);
  // From there it goes to tensor memory, four words of 16-bit elements at least.
  if (layout.unit() == DotLayout::Unit::Tcgen05 &&
      (!layout.instruction().reads_transposed || layout.k() > 256 || (layout.m() * layout.k()) >> plan.thread_bits < 8))
    return false;
  if (is_read_in_place(plan, dot, DotLayout::A) || is_invariant(plan, dot, DotLayout::A)) return false;
  const Value a = dot.operands[DotLayout::A];
  const Op* source = plan.function.definition(plan.viewed(a));
  return plan.residence[a.id] == Residence::Recomputed || (source != nullptr && plan.copy_of(*source) != nullptr) ||
         converts_within_warps(plan.layouts[a.id], plan.dots.at(&dot).operand(DotLayout::A));
}

/// How many elements of K are summed inside the tensor cores before they are added at full precision.
int chunk_length(const Plan& plan, const Op& dot) {
  const int limit = dot.attributes.imprecise_k;
  const bool promotes = plan.dots.at(&dot).unit() == DotLayout::Unit::Wgmma &&
                        ir::is_fp8(plan.function.type(dot.operands[0]).scalar) && limit != 0 &&
                        limit <= plan.dots.at(&dot).k();
  return promotes ? static_cast<int>(std::bit_floor(static_cast<unsigned>(limit))) : 0;
}

/// Whether `value` is computed, element by element, from the result of a wgmma dot in the same block.
bool follows_a_wait(const Plan& plan, Value value, const Op& loop, int depth) {
  const Op* op = plan.function.definition(value);
  if (op == nullptr || depth == 0 || plan.uses.parent(*op) != &loop) return false;
  if (op->kind == OpKind::Dot) return plan.dots.at(op).is_asynchronous();
  if (!op->is(ir::Elementwise) || plan.residence[value.id] != Residence::Stored) return false;
  return std::ranges::any_of(op->operands,
                             [&](Value operand) { return follows_a_wait(plan, operand, loop, depth - 1); });
}

/// Whether nothing but wgmma reads a tile that is loaded into shared memory.
bool is_read_only_by_wgmma(const Plan& plan, Value value) {
  return std::ranges::all_of(plan.uses.of(value), [&](const analysis::Uses::Use& use) {
    const Op& user = *use.op;
    if (user.kind != OpKind::Dot) {
      return user.results.size() == 1 && plan.residence[user.result().id] == Residence::View &&
             is_read_only_by_wgmma(plan, user.result());
    }
    return use.index < 2 && plan.dots.at(&user).is_asynchronous() &&
           is_read_in_place(plan, user, static_cast<Side>(use.index));
  });
}

/// The dot whose sum is `yielded`: itself, or as a result of an If that hands it on untouched on one side.
const Op* dot_behind(const Plan& plan, Value yielded) {
  const analysis::Uses& uses = plan.uses;
  const Op* op = plan.function.definition(yielded);
  if (op == nullptr || uses.only(yielded) == nullptr) return nullptr;
  if (op->kind == OpKind::Dot) return op;
  if (op->kind != OpKind::If || !plan.options.target.has_wgmma || holds(*op, OpKind::Dot) || holds(*op, OpKind::Exit))
    return nullptr;
  const size_t index = std::ranges::find(op->results, yielded) - op->results.begin();
  const Op* dot = plan.function.defined_by(op->regions[1].yielded()[index], OpKind::Dot);
  if (dot == nullptr) return nullptr;
  size_t taken = 0;
  ir::walk(op->regions[0], [&](const Op& user) { taken += std::ranges::count(user.operands, dot->result()); });
  return uses.of(dot->result()).size() == taken + 1 ? dot : nullptr;
}

/// The wgmma dot that yields carried value `index` of `loop`, if it can keep running into the next iteration.
const Op* dot_running_across(const Plan& plan, const Op& loop, size_t index) {
  const analysis::Uses& uses = plan.uses;
  const analysis::Carried values = analysis::carried(loop, index);
  const Op* dot = dot_behind(plan, values.sources[1]);
  if (dot == nullptr || uses.parent(*dot) != &loop) return nullptr;
  const DotLayout& layout = plan.dots.at(dot);
  if (!layout.is_asynchronous() || chunk_length(plan, *dot) != 0 ||
      layout.accumulator() != plan.layouts[values.result.id])
    return nullptr;

  // The dot overwrites the carried registers, so their old value may lead nowhere but into it.
  for (Value value = values.arguments[0]; value != dot->operands[2];) {
    const analysis::Uses::Use* use = uses.only(value);
    if (use == nullptr || uses.parent(*use->op) != &loop || use->op->results.size() != 1) return nullptr;
    if (!use->op->is(ir::Elementwise) && (use->op->kind != OpKind::Dot || use->index != 2)) return nullptr;
    value = use->op->result();
  }
  if (uses.only(dot->operands[2]) == nullptr) return nullptr;
  // An ending reads those registers in the same iteration, and would find what was computed from their old value.
  if (dot->result() != values.sources[1] && dot->operands[2] != values.arguments[0]) return nullptr;

  // The next iteration must not touch its operands while it runs. They stay put, in a ring or outside the loop; or they
  // are staged for this dot alone, which waits first; or they are computed after another dot's wait.
  const RingSchedule* ring = plan.schedule.ring_of(loop);
  if (ring != nullptr && ring->slots == 1) return nullptr;
  const auto is_safe_in_shared = [&](Side side) {
    if (is_invariant(plan, *dot, side)) return true;
    if (!is_read_in_place(plan, *dot, side))
      return uses.only(dot->operands[side]) != nullptr && uses.parent(dot->operands[side]) == &loop;
    const Op* load = plan.function.definition(plan.viewed(dot->operands[side]));
    return ring != nullptr && std::ranges::count(ring->loads, load) != 0;
  };
  const bool a_is_safe =
      plan.schedule.dots.at(dot).takes_a_from_registers
          ? layout.unit() == DotLayout::Unit::Tcgen05 || follows_a_wait(plan, dot->operands[DotLayout::A], loop, 12)
          : is_safe_in_shared(DotLayout::A);
  return a_is_safe && is_safe_in_shared(DotLayout::B) ? dot : nullptr;
}

DotSchedule schedule_dot(const Plan& plan, const Op& dot) {
  return {{is_read_in_place(plan, dot, DotLayout::A), is_read_in_place(plan, dot, DotLayout::B)},
          {is_invariant(plan, dot, DotLayout::A), is_invariant(plan, dot, DotLayout::B)},
          takes_a_from_registers(plan, dot),
          chunk_length(plan, dot)};
}

/// Every sum has room. The A operands get it too, if all of them fit.
void schedule_tensor_memory(Plan& plan) {
  Schedule& schedule = plan.schedule;
  schedule.tensor_places = place_dots(plan.function, plan.uses, plan.dots,
                                      [&](const Op& dot) { return schedule.dots.at(&dot).takes_a_from_registers; });
  if (schedule.tensor_places.size() != schedule.dots.size()) {
    schedule.tensor_places = place_dots(plan.function, plan.uses, plan.dots);
    for (auto& [op, dot] : schedule.dots) dot.takes_a_from_registers = false;
  }
  schedule.tensor_columns = columns_for(schedule.tensor_places);
}

void schedule_refills(const Plan& plan, RingSchedule& ring, bool lags) {
  using enum RingSchedule::Refill;
  for (const Op* load : ring.loads) {
    const bool by_engine = plan.copy_of(*load)->tensor.has_value();
    (by_engine ? ring.has_tensor_copies : ring.has_thread_copies) = true;
    ring.has_ordinary_reads |= by_engine && !is_read_only_by_wgmma(plan, load->result());
  }
  ring.lags = lags;
  if (ring.refill == ByProducer) return;
  ring.refill = !ring.has_thread_copies ? WhenLeft : lags || ring.is_tight ? AfterBarrier : AtTop;
  ring.lead = lags || ring.refill == AtTop ? ring.slots - 1 : ring.slots;
}

/// Refilling a slot at the end of its own iteration makes one warp group wait there for the other, and then both do
/// their arithmetic at once while the tensor cores stand still.
bool lets_groups_drift(const Plan& plan, const LoopSchedule& loop, const RingSchedule& ring) {
  return ring.refill == RingSchedule::Refill::WhenLeft && !ring.has_ordinary_reads && ring.slots >= 3 &&
         plan.schedule.warps.count >= 8 && loop.dots.size() == 1;
}

bool gains_from_turns(const Plan& plan, const LoopSchedule& loop, const RingSchedule& ring) {
  // With a smaller ring two programs share the multiprocessor, and overlap by themselves.
  if (!plan.options.target.has_wgmma || plan.schedule.ring_bytes.largest < 96 * 1024 || ring.has_thread_copies ||
      plan.schedule.warps.count != 8 || loop.dots.empty())
    return false;
  // Arithmetic on a product, such as block scaling, would otherwise keep both groups from their dots at once.
  if (loop.running.empty())
    return ring.refill == RingSchedule::Refill::ByProducer && loop.end_of_chain == loop.dots.back() &&
           plan.schedule.dots.at(loop.dots.back()).chunk == 0;
  return loop.is_running(loop.dots.back()) && !loop.is_running(loop.end_of_chain) &&
         feeds_dot(plan.uses, loop.end_of_chain->result());
}

void schedule_loop(Plan& plan, const Op& op) {
  LoopSchedule& loop = plan.schedule.loops[&op];
  const ir::Block& body = op.regions[0];
  std::vector<const Op*> running_dots;
  for (size_t i = 0; plan.options.has(Optimisation::RunningDots) && i < op.results.size(); ++i)
    running_dots.push_back(dot_running_across(plan, op, i));
  for (const Op* inner : body.ops) {
    if (!plan.schedule.dots.contains(inner)) continue;
    if (loop.dots.empty() ||
        (loop.end_of_chain == loop.dots.back() && inner->operands[2] == loop.dots.back()->result()))
      loop.end_of_chain = inner;
    loop.dots.push_back(inner);
    for (size_t i = 0; i < running_dots.size(); ++i) {
      if (running_dots[i] == inner)
        loop.running.push_back({inner, i, plan.function.defined_by(body.yielded()[i], OpKind::If)});
    }
  }
  if (loop.dots.size() > 1) std::erase_if(loop.running, [](const auto& running) { return running.ending != nullptr; });
  // The assembler serialises every wgmma if an accumulator is read after a wait that leaves another dot running.
  const auto is_read = [&](const LoopSchedule::Running& running) {
    return plan.uses.only(body.arguments[running.carried + 1])->op->kind != OpKind::Dot;
  };
  loop.left_running =
      plan.options.target.has_wgmma && std::ranges::any_of(loop.running, is_read) && !loop.is_running(loop.dots.front())
          ? 0
          : 1;
  // A wait for every dot would part those of a chain.
  if (!loop.dots.empty())
    loop.moves_ring =
        loop.left_running == 0 && !loop.is_running(loop.end_of_chain) ? loop.end_of_chain : loop.dots.front();
  if (const auto ring = plan.schedule.rings.find(&op); ring != plan.schedule.rings.end()) {
    schedule_refills(plan, ring->second, !loop.running.empty());
    if (lets_groups_drift(plan, loop, ring->second)) schedule_refills(plan, ring->second, true);
    loop.takes_turns = plan.options.has(Optimisation::Turns) && gains_from_turns(plan, loop, ring->second);
  }
}

}  // namespace

std::optional<PanelForm> readable_form(const ir::Type& type, Side side, const SharedLayout& shared) {
  const int k_axis = type.rank() - (side == DotLayout::A ? 1 : 2);
  for (const int axis : {type.rank() - 1, type.rank() - 2}) {
    const PanelForm form = PanelForm::of(type, axis);
    if ((axis == k_axis || type.bits() == 16) && form.swizzled && form.layout(type) == shared) return form;
  }
  return std::nullopt;
}

void schedule_dots(Plan& plan) {
  for (const auto& [dot, layout] : plan.dots) {
    if (layout.is_asynchronous()) plan.schedule.dots.emplace(dot, schedule_dot(plan, *dot));
  }
  if (plan.options.target.has_tensor_memory) schedule_tensor_memory(plan);
  ir::walk(plan.function.body(), [&](const Op& op) {
    if (op.kind == OpKind::For) schedule_loop(plan, op);
  });
}

}  // namespace tilec::gpu
