#pragma once

#include <functional>

#include "analysis/facts.h"
#include "analysis/shortcut.h"
#include "ir/function.h"

/// Rewrites of the tile IR that hold on any target. Each leaves a function that verifies.
namespace tilec::passes {

/// Folds constants and identities, computes on scalars what is the same for a whole tile, inlines branches that are
/// decided and loops that run at most once, and merges equal pure operations. A hint on a scalar comes to apply to its
/// later uses too. Leaves what it made unused for remove_dead_code.
void simplify(ir::Function& function);

/// Turns the longer spellings of a minimum, a maximum, an equality and a small power into the operation, folds the
/// comparisons that ranges decide, and compares in 32 bits what was only widened to be compared. Expects simplified
/// input, and leaves what it made unused.
void shorten_idioms(ir::Function& function);

/// Whether the function has an extent that is not a power of two, a Slice or a Concat.
bool needs_splitting(const ir::Function& function);

/// Rewrites those in terms of tiles whose extents are powers of two. Expects the function as the front end left it.
void split_tiles(ir::Function& function);

/// Removes operations and carried values that no effect depends on, cycles through loops included.
void remove_dead_code(ir::Function& function);

/// Moves pure operations out of the loops in which their operands do not change. Loads stay.
void hoist_invariants(ir::Function& function);

/// Rewrites `if c: x *= y` as `x *= c ? y : 1` where such tiles take `least_bytes` or more, and the If does only
/// elementwise work. Where two paths meet the assembler may want a second copy of them, and spills if that does not
/// fit.
void flatten_scalings(ir::Function& function, int64_t least_bytes);

/// Moves loads of up to `most_bytes` to the start of their block, if a dot there can then hide their latency, until
/// they come to `total_bytes`. The assembler cannot: it moves no load across a barrier or a store.
void advance_loads(ir::Function& function, int64_t most_bytes, int64_t total_bytes);

/// Puts a run of independent loads before all that uses them, and gives the last {ends_batch}. To save registers the
/// assembler would start some only once others have arrived. Kernels with dots are left alone.
void batch_loads(ir::Function& function, int threads);

/// Starts each load of a For loop that `wants` one iteration early, and carries its value. A load is offered, in
/// order, if nothing in the loop must stay in order with it and its operands for the next iteration are cheap to
/// compute.
void prefetch_loads(ir::Function& function, const std::function<bool(const ir::Op& loop, const ir::Op& load)>& wants);

/// Rewrites a load that `wants` it, and whose `other` is not zero, as a load of zeros and a select.
void select_others(ir::Function& function, const std::function<bool(const ir::Op&)>& wants);

/// Repeats the body of each For that has {unroll}, a constant step and no dot, and adds a loop for the trips left over.
void unroll_loops(ir::Function& function);

/// Writes out every trip of each For that has few of them, and little work in each for one of `threads`. Its masks can
/// then fold, and its loads start together. Expects simplified input, and returns whether it changed it.
bool unroll_short_loops(ir::Function& function, int threads);

/// Where each of `threads` would hold hundreds of elements of a row, turns its stores and reductions into loops over
/// parts of it. Leaves the whole rows for remove_dead_code, and returns whether it changed anything.
bool loop_over_long_rows(ir::Function& function, int threads);

/// Rewrites a carried tile of pointers or integers that only ever advances by scalars as its initial value plus one
/// carried scalar. The tile can then be recomputed in any layout, and for any iteration.
/// Up to `few_elements` pointers stay as they are where neither is needed.
/// Expects simplified input, in which a tile with one value is a Constant or a scalar's Broadcast.
void carry_offsets(ir::Function& function, int64_t few_elements);

/// Turns each view access that `keep` declines into a tile of pointers, a mask and an ordinary access.
void expand_views(ir::Function& function, const std::function<bool(const ir::Op&)>& keep);

/// Gives each Dot that has both forms either its scales or its widened operands. Returns whether any has scales.
bool choose_scaled_form(ir::Function& function, bool keeps_scales);

/// Folds `c + dot(a, b, 0)` into the dot, and spells out what multipliers do not do in one step: the split
/// precisions, f16 accumulators and, unless `has_fp8`, fp8 operands.
void expand_dots(ir::Function& function, bool has_fp8);

/// Does in 64 bits the signed 32-bit arithmetic behind addresses, masks, loop bounds and branches, for a launch on a
/// tensor of 2^31 elements or more. Unsigned arithmetic, explicit narrowing and hashes keep their width.
/// Expects the function as the front end left it. With `has_any_grid`, every axis may be as long as the first.
void widen_indices(ir::Function& function, bool has_any_grid = false);

/// The text of the assertions that guard_shared_arrays adds.
inline constexpr std::string_view kOutsideSharedArray = "this access is outside the shared array that it came from";

/// Asserts before each access to a thread-level kernel's shared arrays that it stays in the one that its pointer came
/// from. They lie side by side, so the simulator cannot tell. Expects the function as the front end left it.
void guard_shared_arrays(ir::Function& function);

/// Removes the hints that Triton has no place for, so that programs run with false ones. It keeps a hint on the
/// operation that computed the value, in the same function: none on an argument, a loop's variable or what a call
/// returns. One on a value that a loop carries passes to its initial value. Expects the function as the front end left
/// it.
void drop_ignored_hints(ir::Function& function);

/// Makes volatile the loads with which a loop may wait for another program: `.cv` ones, and `.cg` ones of a scalar.
/// Otherwise the loop would be dead code, or the assembler might load only once.
void keep_polls(ir::Function& function);

/// Where `edge` wraps or clamps indices whose results are stored only if they were inside, takes that shortcut and
/// masks the loads instead. Expects simplified input, and returns whether it changed it.
bool mask_instead_of_edge(ir::Function& function, const analysis::Shortcut& edge);

/// Leaves each program one of `parts` of the columns of its dots and stores, which the i32 `part` picks. Parts write
/// and sum just as the whole would, if no two of them meet in memory. The whole tiles are left for remove_dead_code.
/// Returns false, and leaves a function that is of no use, if anything mixes those columns.
bool keep_part_of_columns(ir::Function& function, ir::Value part, int parts);

/// Turns `block`, from the first of `shortcuts` on, into a branch between a copy that takes them and itself. They are
/// operations of the block, in order. Those whose conditions cannot be computed at that point are left out, and `pays`
/// is asked about the others. Returns whether it changed the block.
bool branch_on_shortcuts(ir::Function& function, const analysis::FactTable& facts, ir::Block& block,
                         const std::vector<analysis::Shortcut>& shortcuts,
                         const std::function<bool(const std::vector<analysis::Shortcut>&)>& pays);

}  // namespace tilec::passes
