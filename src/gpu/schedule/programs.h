#pragma once

// Which block runs which program. Triton promises no order among programs, but locks and look-back scans count on the
// usual one, so these apply only where programs are independent.

#include <array>
#include <vector>

#include "gpu/schedule/plan.h"

namespace tilec::gpu {

/// The For loops that hold a dot, at any depth.
std::vector<const ir::Op*> loops_of_dots(const ir::Function& function);

/// Whether no program can tell when, or where, another runs.
bool has_independent_programs(const ir::Function& function);

/// Maps the blocks' numbers to other program ids: the longest programs first, and beside those that share their
/// operands. Returns whether it changed anything.
bool reorder_programs(ir::Function& function, std::vector<Remark>& remarks);

/// Whether a kernel is one loop of dots, of one length in every program, that has a multiprocessor to itself.
bool gains_from_persistence(const Plan& plan, int shared_bytes);

/// Makes `parts` blocks in a row share each program, by columns. Four new parameters give the grid of programs and the
/// number of the first to run. With `as_product`, they are numbered as in a persistent kernel that is reordered.
/// See passes::keep_part_of_columns for when it fails.
bool split_programs(ir::Function& function, int parts, bool as_product);

/// Makes each block run every program whose number, modulo the number of blocks, is its own. Four new parameters give
/// the grid of programs and how many of them to run, which must be fewer than 2^31.
void make_persistent(ir::Function& function);

/// For a grid whose second or third side is more than the hardware takes. Two new parameters give those sides, and the
/// programs are dealt out over the blocks of `folded_grid`.
void fold_grid(ir::Function& function);

inline constexpr int32_t kLongestSide = 65535;

/// The second and third sides must make at most `kLongestSide` squared programs.
std::array<int32_t, 3> folded_grid(const std::array<int32_t, 3>& grid);

}  // namespace tilec::gpu
