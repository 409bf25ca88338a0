#include "runtime/program_parts.h"

#include <algorithm>
#include <bit>

#include "analysis/aliasing.h"
#include "analysis/uses.h"
#include "gpu/schedule/programs.h"

namespace tilec::runtime {
namespace {

using analysis::Shortcut;
using ir::Op;
using ir::OpKind;

constexpr int kFewestColumns = 32;
constexpr int kMostParts = 8;

/// Whether memory that is written is touched by that one operation alone, and nothing orders it with another.
bool has_lone_writes(const ir::Function& function, const std::vector<const Op*>& writes) {
  const analysis::Aliasing aliasing(function, analysis::Aliasing::Grain::Parameter);
  bool is_lone = !aliasing.has_barrier(function.body());
  ir::walk(function.body(), [&](const Op& op) {
    is_lone &= op.kind != OpKind::Atomic || writes.size() == 1;
    for (const Op* write : writes) {
      if (write != &op && op.is(ir::ReadsGlobal | ir::WritesGlobal))
        is_lone &= (aliasing.roots(op) & aliasing.roots(*write)) == 0;
    }
  });
  return is_lone;
}

}  // namespace

ProgramParts::ProgramParts(const ir::Function& function) {
  int most = kMostParts;
  std::vector<const Op*> writes;
  ir::walk(function.body(), [&](const Op& op) {
    if (op.kind == OpKind::Dot) most = std::min(most, function.type(op.result()).shape.back() / kFewestColumns);
    if (op.is(ir::WritesGlobal)) writes.push_back(&op);
  });
  if (most < 2 || gpu::loops_of_dots(function).empty() || !gpu::has_independent_programs(function) ||
      !has_lone_writes(function, writes))
    return;

  const analysis::Uses uses(function);
  std::vector<Shortcut> conditions;
  for (const Op* write : writes) {
    for (const Op* loop = uses.parent(*write); loop != nullptr; loop = uses.parent(*loop)) {
      if (loop->kind == OpKind::While) return;
      if (loop->kind != OpKind::For) continue;
      // It starts at 0 or later, and stops within its step.
      conditions.push_back({Shortcut::Kind::Unsigned, loop, loop->operands[0], loop->operands[2]});
      conditions.push_back({Shortcut::Kind::Inside, loop, loop->operands[1], loop->operands[2], true});
    }
  }
  single_trips_.emplace(function, conditions);
  ir::Function trial = function.clone();
  if (single_trips_->size() == conditions.size() && gpu::split_programs(trial, most, false)) most_ = most;
}

int ProgramParts::at_most(int64_t wanted, const std::array<int32_t, 3>& grid, std::span<const uint64_t> values) const {
  if (wanted < 2 || !single_trips_ || !single_trips_->all_hold(grid, values)) return 1;
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min<int64_t>(wanted, most_))));
}

}  // namespace tilec::runtime
