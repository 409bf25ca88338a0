#include "check/coverage.h"

#include <algorithm>

#include "cpu/probes.h"
#include "ir/builder.h"

namespace tilec::check {
namespace {

using ir::OpKind;

bool is_mark(const ir::Op& op) {
  return op.kind == OpKind::Assume && (op.attributes.text == "reached" || op.attributes.text == "skipped");
}

bool combines(const ir::Op& op) { return op.kind == OpKind::Reduce || op.kind == OpKind::Scan; }

/// Takes the Assume operations for which `is_wanted` holds out of `block`, with the constants that they were given.
template <class Wanted>
std::vector<ir::Op*> take_out(const ir::Function& function, ir::Block& block, const Wanted& is_wanted) {
  std::vector<ir::Op*> taken;
  std::vector<ir::Op*> kept;
  for (ir::Op* op : block.ops) {
    if (!is_wanted(*op)) {
      kept.push_back(op);
      continue;
    }
    TILEC_ASSERT(!kept.empty() && kept.back() == function.definition(op->operands[0]));
    taken.insert(taken.end(), {kept.back(), op});
    kept.pop_back();
  }
  block.ops = std::move(kept);
  return taken;
}

/// Moves ahead of each Reduce and Scan what `is_wanted` in its region, and if `deeply` in the regions within that.
template <class Wanted>
void lift_from_combiners(const ir::Function& function, ir::Block& block, bool deeply, const Wanted& is_wanted) {
  std::vector<ir::Op*> ops;
  for (ir::Op* op : block.ops) {
    const auto lift = [&](ir::Block& region) {
      std::ranges::copy(take_out(function, region, is_wanted), back_inserter(ops));
    };
    for (ir::Block& region : op->regions) lift_from_combiners(function, region, deeply, is_wanted);
    if (combines(*op)) lift(op->regions[0]);
    if (combines(*op) && deeply) {
      ir::walk(op->regions[0], [&](ir::Op& inner) { std::ranges::for_each(inner.regions, lift); });
    }
    ops.push_back(op);
  }
  block.ops = std::move(ops);
}

class ProbePlacer {
 public:
  explicit ProbePlacer(ir::Function& function) : function_(function) {}

  /// Returns whether a program may end in `block`.
  bool visit(ir::Block& block) {
    std::optional<uint32_t> probe;
    bool may_end = false;
    for (ir::Op* op : block.ops) {
      if (is_mark(*op)) {
        const bool is_first = !probe;
        if (is_first) probe = probes_++;
        events.push_back({*probe, op->location, op->attributes.text == "skipped"});
        if (is_first) op->attributes = cpu::probe_attributes(*probe);
      }
      bool ends = op->kind == OpKind::Exit || op->kind == OpKind::Assert;
      for (ir::Block& region : op->regions) ends = visit(region) || ends;
      if (ends) probe.reset();
      may_end = may_end || ends;
    }
    take_out(function_, block, is_mark);
    return may_end;
  }

  std::vector<CoverageEvent> events;

 private:
  ir::Function& function_;
  uint32_t probes_ = 0;
};

bool is_probe(const ir::Op& op) { return cpu::probe_number(op).has_value(); }

void store_for_probes(ir::Function& function, ir::Block& block, ir::Value flags) {
  ir::Builder builder(function, block);
  for (ir::Op* op : std::exchange(block.ops, {})) {
    for (ir::Block& region : op->regions) store_for_probes(function, region, flags);
    if (!is_probe(*op)) {
      block.ops.push_back(op);
      continue;
    }
    builder.set_location(op->location);
    const ir::Value flag = builder.binary(OpKind::AddPtr, flags, builder.i64(*cpu::probe_number(*op)));
    builder.op(OpKind::Store, {flag, builder.integer(ir::Type::of(ir::Scalar::I8), 1)});
  }
}

}  // namespace

std::vector<CoverageEvent> place_probes(ir::Function& function) {
  // A combiner that is only arithmetic runs on whole tiles.
  lift_from_combiners(function, function.body(), false, is_mark);
  ProbePlacer placer(function);
  placer.visit(function.body());
  std::ranges::stable_sort(placer.events, {}, &CoverageEvent::probe);
  return std::move(placer.events);
}

ir::Function with_probes_as_stores(const ir::Function& function) {
  ir::Function copy = function.clone();
  // On a GPU a combiner must have no effects, so all its branches count as taken.
  lift_from_combiners(copy, copy.body(), true, is_probe);
  store_for_probes(copy, copy.body(), copy.add_parameter({"coverage"}, ir::Type::pointer_to(ir::Scalar::I8)));
  return copy;
}

ir::Function without_probes(const ir::Function& function) {
  ir::Function copy = function.clone();
  take_out(copy, copy.body(), is_probe);
  ir::walk(copy.body(), [&](ir::Op& op) {
    for (ir::Block& region : op.regions) take_out(copy, region, is_probe);
  });
  return copy;
}

}  // namespace tilec::check
