#include "runtime/launch_facts.h"

#include <algorithm>
#include <numeric>

#include "analysis/aliasing.h"
#include "gpu/schedule/programs.h"
#include "gpu/target.h"
#include "passes/passes.h"
#include "support/bits.h"

namespace tilec::runtime {
namespace {

using analysis::Aliasing;
using analysis::Shortcut;

/// Staying inside an edge is worth a compilation only where a copy engine gains from it.
std::vector<Shortcut> useful_shortcuts(const ir::Function& function, int capability) {
  std::vector<Shortcut> shortcuts = analysis::find_shortcuts(function);
  if (!gpu::target_of(capability).has_copy_engine)
    std::erase_if(shortcuts, [](const Shortcut& one) { return one.kind == Shortcut::Kind::Inside; });
  for (Shortcut one : std::vector(shortcuts)) {
    const bool is_long = one.kind == Shortcut::Kind::Unsigned && function.type(one.index).bits() == 64;
    one.kind = Shortcut::Kind::Short;
    if (is_long && !is_power_of_two(function.constant_int(one.limit).value_or(0))) shortcuts.push_back(one);
  }
  return shortcuts;
}

std::optional<ir::Function> pieces_of(const ir::Function& function) {
  if (!passes::needs_splitting(function)) return std::nullopt;
  ir::Function pieces = function.clone();
  passes::split_tiles(pieces);
  return pieces;
}

}  // namespace

LaunchAnalysis::LaunchAnalysis(const ir::Function& function, int capability)
    : source_(function),
      pieces_(pieces_of(function)),
      function_(pieces_ ? *pieces_ : function),
      conditions_(function_, useful_shortcuts(function_, capability)),
      parts_(function_),
      may_deepen_rings_(!gpu::loops_of_dots(function_).empty() && gpu::has_independent_programs(function_)) {
  const ir::Values& parameters = function.body().arguments;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const ir::Type& type = function.type(parameters[i]);
    if (type.pointer) pointers_.push_back({i, type.scalar, false, ir::byte_width(type.scalar)});
  }
  const Aliasing aliasing(function, Aliasing::Grain::Parameter);
  ir::walk(function.body(), [&](const ir::Op& op) {
    const bool writes = op.regions.empty() && (ir::effects_of(op) & ir::WritesGlobal) != 0;
    if (!writes && op.kind != ir::OpKind::AddPtr) return;
    const Aliasing::Roots roots = aliasing.roots(op);
    for (Pointer& pointer : pointers_) {
      if ((roots & aliasing.roots_of(parameters[pointer.parameter])) == 0) continue;
      pointer.is_written |= writes;
      if (!writes)
        pointer.least_bytes = std::min(pointer.least_bytes, ir::byte_width(function.type(op.result()).scalar));
    }
  });
}

std::vector<size_t> LaunchAnalysis::written_parameters() const {
  std::vector<size_t> written;
  for (const Pointer& pointer : pointers_) {
    if (pointer.is_written) written.push_back(pointer.parameter);
  }
  return written;
}

bool LaunchAnalysis::is_large(Footprints footprints) const {
  TILEC_ASSERT(footprints.size() <= pointers_.size());
  for (size_t i = 0; i < footprints.size(); ++i) {
    if (footprints[i].span >= Footprint::kLeastLargeSpan * pointers_[i].least_bytes) return true;
  }
  return false;
}

LaunchFacts LaunchAnalysis::facts_of(const std::array<int32_t, 3>& grid, std::span<const uint64_t> values,
                                     Footprints footprints) const {
  LaunchFacts facts{.is_large = is_large(footprints), .conditions = conditions_.evaluate(grid, values)};
  find_overlaps(values, footprints, facts);
  return facts;
}

LaunchFacts LaunchAnalysis::facts_of(Footprints footprints) const {
  LaunchFacts facts{.is_large = is_large(footprints)};
  std::vector<uint64_t> distinct(function_.parameters().size());
  std::iota(distinct.begin(), distinct.end(), 1);
  find_overlaps(distinct, footprints, facts);
  return facts;
}

LaunchFacts LaunchAnalysis::likeliest_facts() const {
  return {.knows_memory = !pointers_.empty() && !function_.is_thread_level()};
}

void LaunchAnalysis::find_overlaps(std::span<const uint64_t> values, Footprints footprints, LaunchFacts& facts) const {
  if (footprints.empty() || function_.is_thread_level()) return;  // A thread-level kernel orders its own accesses.
  facts.knows_memory = true;
  for (size_t i = 1; i < footprints.size(); ++i) {
    const uint64_t address = values[pointers_[i].parameter];
    for (size_t j = 0; j < i && address != 0; ++j) {
      const bool meet = footprints[i].begin < footprints[j].end && footprints[j].begin < footprints[i].end;
      const uint64_t other = values[pointers_[j].parameter];
      if (!meet || other == 0 || !(pointers_[i].is_written || pointers_[j].is_written)) continue;
      facts.overlaps.push_back({static_cast<uint16_t>(i), static_cast<uint16_t>(j),
                                address == other && pointers_[i].element == pointers_[j].element});
    }
  }
}

ir::Function LaunchAnalysis::specialise(const LaunchFacts& facts) const {
  // Indices are widened before tiles are split, so that the same ones are as on the CPU.
  const bool starts_afresh = facts.is_large && pieces_;
  ir::Function function = (starts_afresh ? source_ : function_).clone();
  if (!starts_afresh) conditions_.apply(function, facts.conditions);
  if (facts.is_large) passes::widen_indices(function);
  if (starts_afresh) passes::split_tiles(function);
  const bool has_its_parts = facts.parts == 1 || gpu::split_programs(function, facts.parts, facts.is_product);
  TILEC_ASSERT(has_its_parts);
  if (!facts.knows_memory) return function;

  const auto memory = [&](size_t pointer) -> int& { return function.parameter(pointers_[pointer].parameter).memory; };
  for (size_t i = 0; i < pointers_.size(); ++i) memory(i) = static_cast<int>(i) + 1;
  for (const auto& [pointer, earlier, is_same] : facts.overlaps) {
    const int merged = memory(pointer);
    const int kept = memory(earlier);
    for (size_t i = 0; i < pointers_.size(); ++i) {
      if (memory(i) == merged) memory(i) = kept;
    }
    if (!is_same) continue;
    // With one name for both, an update element for element is seen to stay within each thread.
    const ir::Value from = function.body().arguments[pointers_[pointer].parameter];
    const ir::Value to = function.body().arguments[pointers_[earlier].parameter];
    ir::walk(function.body(), [&](ir::Op& op) { std::ranges::replace(op.operands, from, to); });
  }
  return function;
}

}  // namespace tilec::runtime
