#include "check/reporter.h"

#include <fmt/core.h>

namespace tilec::check {

Reporter::Reporter(const ir::Function& function) : ops_(function.op_count()) {
  ir::walk(function.body(), [&](const ir::Op& op) { ops_[op.id] = &op; });
}

Finding* Reporter::report(const cpu::Program& program, Kind kind, const ir::Op& op, ir::Value tile, int lane,
                          uint32_t cause) {
  const auto [position, is_first] = positions_.try_emplace({kind, op.id, cause}, findings_.size());
  if (!is_first) {
    ++findings_[position->second].count;
    return nullptr;
  }
  Finding& finding = findings_.emplace_back(Finding{.kind = kind, .location = op.location, .program_id = program.id()});
  if (tile) finding.lane = cpu::lane_coordinates(program.type(tile).full->shape, lane);
  return &finding;
}

void Reporter::report_use(const cpu::Program& program, const ir::Op& op, ir::Value tile, int lane, Label label,
                          std::string_view use) {
  const ir::Op& cause = cause_of(label);
  if (mark_of(label) == Mark::ZeroDivisor) {
    const bool has_same_lanes = program.type(tile).full->shape == program.type(cause.result()).full->shape;
    if (Finding* finding = report(program, Kind::DivisionByZero, cause, has_same_lanes ? tile : ir::Value(), lane)) {
      finding->message = fmt::format("an integer is divided by zero, and the result reaches {}", use);
      finding->related = Related{"the result is used here", op.location};
    }
    return;
  }
  Finding* finding = report(program, Kind::Uninitialized, op, tile, lane, label);
  if (finding == nullptr) return;
  if (mark_of(label) == Mark::MaskedLane) {
    finding->origin = "masked-lane";
    finding->message = fmt::format("a masked-off lane that was given no value reaches {}", use);
    finding->related = Related{cause.kind == ir::OpKind::Load ? "this load has a mask but no `other`"
                                                              : "this atomic returns nothing where it is masked off",
                               cause.location};
    return;
  }
  finding->origin = "empty-memory";
  finding->parameter = unwritten_parameters_[cause.id];
  finding->message = fmt::format("an element of {} that was never written reaches {}",
                                 program.function().parameters()[*finding->parameter].name, use);
  if (&cause != &op) finding->related = Related{"it is loaded here", cause.location};
}

bool Reporter::has(Kind kind) const {
  return std::ranges::any_of(findings_, [&](const Finding& finding) { return finding.kind == kind; });
}

}  // namespace tilec::check
