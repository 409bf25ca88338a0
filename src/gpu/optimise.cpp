#include "gpu/optimise.h"

#include "gpu/fast_paths.h"
#include "gpu/prefetching.h"
#include "gpu/schedule/programs.h"
#include "ir/verifier.h"
#include "ir/view_access.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;

/// Expands the view accesses that the copy engine cannot take, or would not speed up.
void expand_views(ir::Function& function, const Options& options, std::vector<Remark>& remarks) {
  const analysis::Uses uses(function);
  const analysis::FactTable facts(function);
  const analysis::Aliasing aliasing(function);
  std::vector<bool> keep(function.op_count());
  ir::walk(function.body(), [&](const Op& op) {
    if (!ir::is_view_access(op.kind) || !has_copy_engine(options)) return;
    const bool pays = op.attributes.is_descriptor ||
                      (op.kind == OpKind::ViewLoad && uses.parent(op) != nullptr && feeds_dot(uses, op.result()));
    std::variant<TensorCopy, std::string> outcome = "it is no faster outside a loop of dots";
    if (pays)
      outcome = must_stay_in_order(function, uses, aliasing, op) ? kMustStayInOrder
                                                                 : plan_tensor_copy(function, facts, op, options);
    keep[op.id] = std::holds_alternative<TensorCopy>(outcome);
    if (!keep[op.id])
      remarks.push_back(
          {function.location(op.location).source, "tma", "through pointers: " + std::get<std::string>(outcome)});
  });
  passes::expand_views(function, [&](const Op& op) { return keep[op.id]; });
}

/// Asynchronous copies fill with zeros.
void select_others_of_operands(ir::Function& function) {
  const analysis::Uses uses(function);
  passes::select_others(function, [&](const Op& load) {
    const Op* loop = uses.parent(load);
    return loop != nullptr && loop->kind == OpKind::For && function.type(load.result()).rank() > 1 &&
           !load.attributes.is_volatile && feeds_dot(uses, load.result());
  });
}

void clean_up(ir::Function& function) {
  passes::simplify(function);
  passes::remove_dead_code(function);
}

}  // namespace

ir::Function persistent_form(const ir::Function& optimised, const Options& options) {
  ir::Function function = optimised.clone();
  make_persistent(function);
  clean_up(function);
  passes::hoist_invariants(function);
  if (options.after_pass) options.after_pass(name_of(Optimisation::Persistence), function);
  ir::verify(function);
  return function;
}

void optimise(ir::Function& function, const Options& options, Kernel& kernel) {
  std::vector<Remark>& remarks = kernel.remarks;
  const auto run = [&](std::string_view name, const auto& pass) {
    pass();
    if (options.after_pass) options.after_pass(name, function);
  };
  const auto run_if_on = [&](Optimisation which, const auto& pass) {
    if (options.has(which)) run(name_of(which), pass);
  };
  const int64_t threads = int64_t{32} * options.num_warps;
  bool has_views = false;
  run("drop-hints", [&] {
    passes::drop_ignored_hints(function);
    passes::rewrite_ops(function, [&](ir::Builder&, const Op& op) {
      has_views |= ir::is_view_access(op.kind);
      // They are for the CPU executor.
      return op.kind != OpKind::Assume && op.kind != OpKind::CheckDescriptor && op.kind != OpKind::Inspect;
    });
  });
  run("keep-polls", [&] { passes::keep_polls(function); });
  run("simplify", [&] { clean_up(function); });
  run_if_on(Optimisation::CarryOffsets, [&] { passes::carry_offsets(function, threads); });
  run("unroll", [&] { passes::unroll_loops(function); });
  run_if_on(Optimisation::ShortLoops, [&] {
    if (!function.is_thread_level() && passes::unroll_short_loops(function, 32 * options.num_warps)) clean_up(function);
  });
  run_if_on(Optimisation::Idioms, [&] { passes::shorten_idioms(function); });
  run("expand-dots", [&] { passes::expand_dots(function, options.target.has_fp8); });
  if (has_views) run("expand-views", [&] { expand_views(function, options, remarks); });
  run_if_on(Optimisation::LongRows, [&] {
    if (passes::loop_over_long_rows(function, 32 * options.num_warps)) clean_up(function);
  });
  run_if_on(Optimisation::AsyncLoads, [&] { select_others_of_operands(function); });
  run_if_on(Optimisation::ProgramOrder, [&] { kernel.is_reordered = reorder_programs(function, remarks); });
  run_if_on(Optimisation::HoistInvariants, [&] { passes::hoist_invariants(function); });
  run("simplify", [&] { clean_up(function); });
  run_if_on(Optimisation::MaskEdges, [&] {
    if (!mask_edges(function, options, remarks)) return;
    passes::hoist_invariants(function);
    clean_up(function);
  });
  run_if_on(Optimisation::FastPaths, [&] {
    if (add_fast_paths(function, options, remarks)) clean_up(function);
  });
  run_if_on(Optimisation::PrefetchLoads, [&] {
    if (prefetch_into_registers(function, options, remarks)) clean_up(function);
  });
  run_if_on(Optimisation::AdvanceLoads, [&] { passes::advance_loads(function, 16 * threads, 64 * threads); });
  run_if_on(Optimisation::BatchLoads, [&] { passes::batch_loads(function, 32 * options.num_warps); });
  // The limit is half of the registers.
  run_if_on(Optimisation::FlattenScalings, [&] { passes::flatten_scalings(function, threads * 128 * 4); });
  ir::verify(function);
}

}  // namespace tilec::gpu
