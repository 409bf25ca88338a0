#include "check/nans.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cpu/memory_operands.h"
#include "support/bits.h"

namespace tilec::check {
namespace {

double number_at(const cpu::Program& program, ir::Value value, int lane) {
  const ir::Type& type = *program.type(value).full;
  return ir::float_value(type.scalar, program.element(value, lane) & low_bits(type.bits()));
}

std::string how_it_was_made(const ir::Op& op) {
  if (op.is(ir::ReadsGlobal)) return "a NaN that was already in memory is loaded here";
  if (op.kind == ir::OpKind::Constant) return "this constant is NaN";
  const std::string_view name = op.kind == ir::OpKind::Libdevice ? op.attributes.text : ir::info(op.kind).spelling;
  return fmt::format("a NaN is first made here, by `{}`", name.substr(0, name.find('.')));
}

}  // namespace

uint32_t NanTracker::first_index(const cpu::Program& program, const ir::Op& op, ir::Value result) {
  const uint32_t end = origins_.empty() ? 1U << kLabelIndexBits : origins_.begin()->first;
  const uint32_t count = program.type(result).count;
  if (!first_indices_.contains(result) && end <= count)
    throw program.function().error_at(op, "too many tiles of this kernel make NaNs to tell them apart");
  const auto [entry, is_new] = first_indices_.try_emplace(result, end - count);
  if (is_new) origins_.emplace(entry->second, Origin{&op, result});
  return entry->second;
}

void NanTracker::label_results(cpu::Program& program, const ir::Op& op) {
  for (const ir::Value result : op.results) {
    const cpu::TileType& type = program.type(result);
    const cpu::Tile& tile = program[result];
    if (!type.full->is_float() && !tile.labels && mark_of(tile.label) != Mark::Nan) continue;
    cpu::Buffer labels = copy_labels(program, result);
    for (int lane = 0; lane < type.count; ++lane) {
      Label& label = labels.data<Label>()[lane];
      const bool is_nan = type.full->is_float() && std::isnan(number_at(program, result, lane));
      if (!is_nan && mark_of(label) == Mark::Nan) label = 0;
      if (is_nan && mark_of(label) < Mark::Nan) label = make_label(Mark::Nan, first_index(program, op, result) + lane);
    }
    set_labels(program, result, std::move(labels));
  }
}

void NanTracker::check_write(cpu::Program& program, const ir::Op& op, const cpu::Access& access) {
  const ir::Value values = cpu::MemoryOperands(op).values;
  std::vector<const ir::Op*> seen;
  for (const cpu::Run& run : access.runs()) {
    for (int i = 0; i < run.count; ++i) {
      const Label label = label_at(program[values], access.lane_at(run, i));
      if (mark_of(label) != Mark::Nan) continue;
      const auto& [first, origin] = *std::prev(origins_.upper_bound(index_of(label)));
      if (std::ranges::count(seen, origin.op) != 0) continue;
      seen.push_back(origin.op);
      Finding* finding =
          reporter_.report(program, Kind::Nan, *origin.op, origin.result, static_cast<int>(index_of(label) - first));
      if (finding == nullptr) continue;
      finding->message = fmt::format("{}, and reaches a {}", how_it_was_made(*origin.op), cpu::access_noun(op));
      finding->related = Related{"it is written here", op.location};
    }
  }
}

}  // namespace tilec::check
