#include "analysis/launch_conditions.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "analysis/index_map.h"
#include "analysis/uses.h"
#include "support/bits.h"

namespace tilec::analysis {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// Turns values into steps, of which equal ones are shared.
class LaunchConditions::Compiler {
 public:
  using Place = std::optional<int64_t>;

  Compiler(const ir::Function& function, std::vector<Step>& steps)
      : function_(function), uses_(function), steps_(steps) {}

  /// The step that gives the range of `value`, if a launch decides it.
  Place place_of(Value value, size_t depth = 0) {
    if (const auto found = places_.find(value.id); found != places_.end()) return found->second;
    const ir::Type& type = function_.type(value);
    const Place place =
        type.is_integer() && !type.is_bool() && depth < kMostSteps ? compile(value, depth + 1) : Place();
    return places_[value.id] = place;
  }

 private:
  Place add(const Step& step) {
    if (!numbers_.contains(step) && steps_.size() == kMostSteps) return std::nullopt;
    const auto [entry, is_new] = numbers_.try_emplace(step, steps_.size());
    if (is_new) steps_.push_back(step);
    return entry->second;
  }

  Place compile(Value value, size_t depth) {
    const auto combine = [&](Step::Kind kind, Value left, Value right, RangeRule rule = {}) {
      const Place first = place_of(left, depth);
      const Place second = first ? place_of(right, depth) : Place();
      return second ? add({kind, rule, *first, *second}) : Place();
    };
    const Op* op = function_.definition(value);
    if (op == nullptr) {
      const Op* owner = uses_.parent(value);
      const ir::Values& parameters = function_.body().arguments;
      if (owner == nullptr) {
        return add({Step::Kind::Parameter,
                    {},
                    std::ranges::find(parameters, value) - parameters.begin(),
                    function_.type(value).bits()});
      }
      const bool is_index = owner->kind == OpKind::For && value == owner->regions[0].arguments[0];
      return is_index ? combine(Step::Kind::Index, owner->operands[0], owner->operands[1]) : Place();
    }
    if (const std::optional<Range> fixed = constant_range(function_, *op))
      return add({Step::Kind::Constant, {}, fixed->low, fixed->high});
    if (op->kind == OpKind::ProgramId) return add({Step::Kind::ProgramId, {}, op->attributes.axis});
    if (op->kind == OpKind::NumPrograms) return add({Step::Kind::NumPrograms, {}, op->attributes.axis});
    if (only_moves_elements(op->kind) || op->kind == OpKind::Hint) return place_of(op->operands[0], depth);
    if (op->kind == OpKind::Select) return combine(Step::Kind::Either, op->operands[1], op->operands[2]);
    if (op->kind == OpKind::If) {
      const ir::Values sides = sources_of(function_, uses_, value);
      return combine(Step::Kind::Either, sides[0], sides[1]);
    }
    const std::optional<RangeRule> rule = RangeRule::of(function_, *op);
    return rule ? combine(Step::Kind::Rule, op->operands.front(), op->operands.back(), *rule) : Place();
  }

  const ir::Function& function_;
  Uses uses_;
  std::vector<Step>& steps_;
  std::map<Step, int64_t> numbers_;
  std::unordered_map<uint32_t, Place> places_;
};

LaunchConditions::LaunchConditions(const ir::Function& function, const std::vector<Shortcut>& shortcuts) {
  if (shortcuts.empty()) return;
  Compiler compiler(function, steps_);
  for (const Shortcut& shortcut : shortcuts) {
    const Compiler::Place index = compiler.place_of(shortcut.index);
    const Compiler::Place limit = index ? compiler.place_of(shortcut.limit) : std::nullopt;
    if (!limit) continue;
    const Condition condition{shortcut.kind, *index, *limit, shortcut.inclusive};
    const auto place = static_cast<size_t>(std::ranges::find(conditions_, condition) - conditions_.begin());
    if (place == kMostConditions) continue;
    if (place == conditions_.size()) conditions_.push_back(condition);
    shortcuts_.emplace_back(shortcut, place);
  }
}

uint64_t LaunchConditions::run(const std::array<int32_t, 3>& grid, std::span<const uint64_t> arguments) const {
  // Two plain arrays, since one of ranges would be filled on every launch.
  std::array<int64_t, kMostSteps> lows;
  std::array<int64_t, kMostSteps> highs;
  const auto at = [&](int64_t place) { return Range{lows[place], highs[place]}; };
  const auto range_of = [&](const Step& step) -> Range {
    switch (step.kind) {
      case Step::Kind::Constant: return {step.left, step.right};
      case Step::Kind::Parameter:
        return Range::exactly(sign_extend(arguments[step.left], static_cast<int>(step.right)));
      case Step::Kind::ProgramId: return {0, std::max(grid[step.left], 1) - 1};
      case Step::Kind::NumPrograms: return Range::exactly(grid[step.left]);
      case Step::Kind::Rule: return step.rule(at(step.left), at(step.right));
      case Step::Kind::Either: return at(step.left).joined(at(step.right));
      case Step::Kind::Index: return index_range(at(step.left), at(step.right));
    }
    TILEC_UNREACHABLE();
  };
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Range range = range_of(steps_[i]);
    lows[i] = range.low;
    highs[i] = range.high;
  }
  uint64_t holding = 0;
  for (size_t i = 0; i < conditions_.size(); ++i) {
    const auto& [kind, index, limit, inclusive] = conditions_[i];
    const bool is_inside = inclusive ? highs[index] <= lows[limit] : highs[index] < lows[limit];
    const bool is_short = std::max(highs[index], highs[limit]) <= INT32_MAX;
    const bool holds =
        kind == Shortcut::Kind::Inside ? is_inside : lows[limit] >= 0 && (kind == Shortcut::Kind::Unsigned || is_short);
    if (lows[index] >= 0 && holds) holding |= uint64_t{1} << i;
  }
  return holding;
}

void LaunchConditions::apply(ir::Function& clone, uint64_t holding) const {
  for (const auto& [shortcut, place] : shortcuts_) {
    if ((holding >> place & 1) != 0) shortcut.take(*clone.definition(shortcut.op->result()));
  }
}

}  // namespace tilec::analysis
