#include "analysis/facts.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "analysis/index_map.h"
#include "analysis/uses.h"
#include "support/bits.h"

namespace tilec::analysis {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;

int alignment_of(int64_t number) {
  return std::min(std::countr_zero(static_cast<uint64_t>(number)), Facts::kMaxAlignment);
}

template <class Visit>
void for_each_bit(uint32_t mask, const Visit& visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

Facts scaled(Facts facts, int64_t factor) {
  for_each_bit(facts.known, [&](int bit) {
    facts.stride[bit] = static_cast<int64_t>(facts.stride[bit] * static_cast<uint64_t>(factor));
  });
  facts.alignment = std::min(facts.alignment + alignment_of(factor), Facts::kMaxAlignment);
  return facts;
}

Facts sum(const Facts& left, const Facts& right) {
  // Strides that cancel could hide that one side has wrapped.
  uint32_t kept = 0;
  for_each_bit(left.known & right.known, [&](int bit) {
    const auto [least, most] = std::minmax(left.stride[bit], right.stride[bit]);
    kept |= least < 0 && most > 0 ? 0 : 1U << bit;
  });
  Facts result = left.keeping(kept);
  for_each_bit(kept, [&](int bit) {
    result.stride[bit] = static_cast<int64_t>(result.stride[bit] + static_cast<uint64_t>(right.stride[bit]));
  });
  result.alignment = std::min(result.alignment, right.keeping(kept).alignment);
  return result;
}

/// What holds of a value that is one or the other, where the choice does not depend on the bits of `mask`.
Facts either(const Facts& left, const Facts& right, uint32_t mask = ~0U) {
  uint32_t agreed = 0;
  for_each_bit(left.known & right.known & mask,
               [&](int bit) { agreed |= left.stride[bit] == right.stride[bit] ? 1U << bit : 0; });
  Facts result = left.keeping(agreed);
  result.alignment = std::min(result.alignment, right.keeping(agreed).alignment);
  result.range = left.range.joined(right.range);
  return result;
}

/// Keeps the bits that only move the value within one aligned block, of at most 2^limit numbers.
Facts within_block(const Facts& facts, int limit) {
  for (int size = std::min(facts.alignment, limit); size > 0; --size) {
    uint32_t inside = 0;
    int64_t reach = 0;
    for_each_bit(facts.known, [&](int bit) {
      if (facts.stride[bit] < 0 || facts.stride[bit] >= int64_t{1} << size) return;
      inside |= 1U << bit;
      reach += facts.stride[bit];
    });
    Facts result = facts.keeping(inside);
    if (reach >= int64_t{1} << size || result.alignment < size) continue;
    result.alignment = std::min(result.alignment, limit);
    return result;
  }
  Facts result = facts.keeping(facts.constant_bits());
  result.alignment = std::min(result.alignment, limit);
  return result;
}

/// The greatest multiple of 64 still has room for 63 more.
void tighten_range(Facts& facts) {
  const int64_t high = facts.range.high & -(int64_t{1} << std::min(facts.element_alignment(), 30));
  if (high >= facts.range.low) facts.range.high = high;
}

/// The facts of one operation's result, from those of its operands.
class Transfer {
 public:
  Transfer(const ir::Function& function, const FactTable& table, const Op& op, bool trusts_hints)
      : function_(function), table_(table), op_(op), trusts_hints_(trusts_hints) {}

  Facts result(const ir::Type& type) const {
    Facts facts = pattern(type);
    facts.range = type.is_integer() ? range(type) : Range{};
    if (type.is_integer()) tighten_range(facts);
    return facts;
  }

 private:
  Range range(const ir::Type& type) const {
    if (const std::optional<Range> fixed = constant_range(function_, op_)) return *fixed;
    if (op_.kind == OpKind::ProgramId || op_.kind == OpKind::NumPrograms)
      return {op_.kind == OpKind::NumPrograms ? 1 : 0, op_.attributes.axis == 0 ? Range::whole(32).high : 65535};
    if (only_moves_elements(op_.kind) || op_.kind == OpKind::Hint ||
        (op_.kind == OpKind::Bitcast && in_type(0) == type))
      return in(0).range;
    if (op_.kind == OpKind::Select) return in(1).range.joined(in(2).range);
    const std::optional<RangeRule> rule = RangeRule::of(function_, op_);
    return rule ? (*rule)(in(0).range, table_[op_.operands.back()].range) : Range::whole(type.bits());
  }

  Facts pattern(const ir::Type& type) const {
    if (!has_index_bits(type.shape)) return {};
    if (op_.kind == OpKind::Constant) return constant(type);
    if (op_.kind == OpKind::Arange) return arange(type);
    if (only_moves_elements(op_.kind)) return moved();
    if (op_.kind == OpKind::CmpI) return compared();
    if (op_.kind == OpKind::Load && !op_.attributes.is_volatile) return opaque();
    if (!op_.is(ir::Elementwise) || !op_.is(ir::Pure)) return {};
    // Narrow integers wrap too readily for strides to mean anything.
    return !type.is_float() && type.bits() >= 32 ? arithmetic(type) : opaque();
  }

  const Facts& in(size_t index) const { return table_[op_.operands[index]]; }
  const ir::Type& in_type(size_t index) const { return function_.type(op_.operands[index]); }
  std::optional<int64_t> number(size_t index) const { return function_.constant_int(op_.operands[index]); }

  /// Any function of the operands is constant where they all are.
  Facts opaque(int alignment = 0) const {
    uint32_t known = ~0U;
    for (const ir::Value operand : op_.operands) known &= table_[operand].constant_bits();
    return {.known = known, .alignment = std::min(alignment, Facts::kMaxAlignment)};
  }

  Facts constant(const ir::Type& type) const {
    Facts facts{.known = static_cast<uint32_t>(type.size() - 1)};
    if (type.is_float() || type.is_bool()) return facts;
    facts.alignment = alignment_of(sign_extend(op_.attributes.bits, type.bits()));
    return facts;
  }

  static Facts arange(const ir::Type& type) {
    Facts facts{static_cast<uint32_t>(type.size() - 1), {}, Facts::kMaxAlignment};
    for_each_bit(facts.known, [&](int bit) { facts.stride[bit] = int64_t{1} << bit; });
    return facts;
  }

  Facts moved() const {
    Facts facts{.alignment = in(0).alignment};
    const LinearMap source = source_index_map(function_, op_);
    for (size_t bit = 0; bit < source.images.size(); ++bit) {
      const uint32_t from = source.images[bit];
      if ((from & ~in(0).known) != 0) continue;
      facts.known |= 1U << bit;
      if (from != 0) facts.stride[bit] = in(0).stride[std::countr_zero(from)];
    }
    return facts;
  }

  /// `a < b` cannot change while `a` stays within an aligned block that `b` is not strictly inside.
  Facts compared() const {
    const Predicate predicate = op_.attributes.predicate;
    if (predicate == Predicate::Eq || predicate == Predicate::Ne) return opaque();
    const bool swapped = predicate == Predicate::Gt || predicate == Predicate::Le || predicate == Predicate::GtU ||
                         predicate == Predicate::LeU;
    const Facts& bound = in(swapped ? 0 : 1);
    const int limit = std::min(bound.element_alignment(), 30);
    return {.known = within_block(in(swapped ? 1 : 0).keeping(bound.constant_bits()), limit).known};
  }

  Facts product() const {
    if (number(1)) return scaled(in(0), *number(1));
    if (number(0)) return scaled(in(1), *number(0));
    return opaque(in(0).element_alignment() + in(1).element_alignment());
  }

  /// The dividend's bits that cannot carry it past a multiple of the divisor.
  Facts between_multiples(bool is_signed, int divisor_alignment) const {
    // Truncation breaks the run at a negative multiple: -16 % 16 is 0, and -15 % 16 is -15.
    if (is_signed && !in(0).range.is_non_negative())
      return opaque(std::min(in(0).element_alignment(), divisor_alignment));
    return within_block(in(0).keeping(in(1).constant_bits()), std::min(divisor_alignment, 30));
  }

  Facts quotient(bool is_signed) const {
    const int divisor_alignment = in(1).element_alignment();
    const bool exact = number(1) && is_power_of_two(*number(1));
    if (exact && (!is_signed || in(0).range.is_non_negative())) return halved(divisor_alignment);
    const int alignment = exact ? std::max(in(0).element_alignment() - divisor_alignment, 0) : 0;
    return {.known = between_multiples(is_signed, divisor_alignment).known, .alignment = alignment};
  }

  /// The first operand over 2^count, rounded down. So `k // 2`, which indexes packed weights, is a run of pairs.
  Facts halved(int count) const {
    Facts facts{.known = within_block(in(0), std::min(count, 30)).known};
    // Triton finds no run in a quotient, so a false hint must not make one.
    const Facts exact = trusts_hints_ ? Facts{} : within_block(in(0), 30);
    uint32_t moving = 0;
    for_each_bit(exact.known & ~exact.constant_bits(), [&](int bit) {
      if (alignment_of(exact.stride[bit]) < count) return;
      moving |= 1U << bit;
      facts.stride[bit] = exact.stride[bit] >> count;
    });
    facts.known |= moving;
    facts.alignment = std::max(in(0).keeping(moving != 0 ? facts.known : 0).alignment - count, 0);
    return facts;
  }

  Facts masked() const {
    if (number(1) && *number(1) > 0 && (*number(1) & 1) != 0)
      return within_block(in(0), std::min(std::countr_one(static_cast<uint64_t>(*number(1))), 30));
    return opaque(std::max(in(0).element_alignment(), in(1).element_alignment()));
  }

  Facts shifted(int width) const {
    if (!number(1) || *number(1) < 0 || *number(1) >= width - 1) return opaque();
    const auto count = static_cast<int>(*number(1));
    if (op_.kind == OpKind::Shl) return scaled(in(0), int64_t{1} << count);
    return halved(count);
  }

  Facts hinted(const ir::Type& type) const {
    Facts facts = in(0);
    if (op_.attributes.hint == ir::HintKind::Im2col) return facts;
    const std::vector<int>& dims = op_.attributes.dims;
    const int64_t unit = type.pointer ? ir::byte_width(type.scalar) : 1;
    if (op_.attributes.hint == ir::HintKind::MultipleOf) {
      // The promise is about where runs start, so it is the contiguous axis that counts.
      const std::vector<uint32_t> run = facts.contiguous_run(unit);
      for (int axis = 0; axis < static_cast<int>(dims.size()); ++axis) {
        if (dims[axis] <= 0 || (!run.empty() && (axis_mask(type.shape, axis) & run[0]) == 0)) continue;
        facts.alignment = std::max(facts.alignment, alignment_of(dims[axis]));
      }
      return facts;
    }
    for (int axis = 0; axis < type.rank() && axis < static_cast<int>(dims.size()); ++axis) {
      if (dims[axis] <= 0) continue;
      int step = 0;
      for_each_bit(axis_mask(type.shape, axis), [&](int bit) {
        if (step >= alignment_of(dims[axis])) return;
        facts.known |= 1U << bit;
        facts.stride[bit] = op_.attributes.hint == ir::HintKind::MaxContiguous ? unit << step : 0;
        ++step;
      });
    }
    return facts;
  }

  /// The strides that can be followed into more bits. Should the narrow value wrap, a rising run is still exact within
  /// an aligned block; a falling one starts by leaving its block.
  static Facts widened(const Facts& facts) {
    uint32_t rising = 0;
    for_each_bit(facts.known,
                 [&](int bit) { rising |= facts.stride[bit] >= 0 && facts.stride[bit] >> 31 == 0 ? 1U << bit : 0; });
    return facts.keeping(rising);
  }

  Facts resized() const {
    if (in_type(0).bits() < 32 || in_type(0).is_float()) return opaque();
    return op_.kind == OpKind::ExtS || op_.kind == OpKind::ExtU ? widened(in(0)) : in(0);
  }

  Facts arithmetic(const ir::Type& type) const {
    const auto least_alignment = [&] { return std::min(in(0).element_alignment(), in(1).element_alignment()); };
    switch (op_.kind) {
      case OpKind::Add: return sum(in(0), in(1));
      case OpKind::Sub: return sum(in(0), scaled(in(1), -1));
      case OpKind::AddPtr:
        return sum(in(0), scaled(in_type(1).bits() < 64 ? widened(in(1)) : in(1), ir::byte_width(type.scalar)));
      case OpKind::Mul: return product();
      case OpKind::DivS:
      case OpKind::DivU: return quotient(op_.kind == OpKind::DivS);
      case OpKind::RemS:
      case OpKind::RemU: return between_multiples(op_.kind == OpKind::RemS, in(1).element_alignment());
      case OpKind::And: return masked();
      case OpKind::Shl:
      case OpKind::ShrS:
      case OpKind::ShrU: return shifted(type.bits());
      case OpKind::Or:
      case OpKind::Xor:
      case OpKind::MinS:
      case OpKind::MinU:
      case OpKind::MaxS:
      case OpKind::MaxU: return opaque(least_alignment());
      case OpKind::Select: return either(in(1), in(2), in(0).constant_bits());
      case OpKind::Hint: return hinted(type);
      case OpKind::Trunc:
      case OpKind::ExtS:
      case OpKind::ExtU:
      case OpKind::Bitcast: return resized();
      default: return opaque();
    }
  }

  const ir::Function& function_;
  const FactTable& table_;
  const Op& op_;
  bool trusts_hints_;
};

}  // namespace

uint32_t Facts::constant_bits() const {
  uint32_t mask = 0;
  for_each_bit(known, [&](int bit) { mask |= stride[bit] == 0 ? 1U << bit : 0; });
  return mask;
}

Facts Facts::keeping(uint32_t mask) const {
  Facts result = *this;
  for_each_bit(known & ~mask, [&](int bit) {
    result.alignment = std::min(result.alignment, alignment_of(stride[bit]));
    result.stride[bit] = 0;
  });
  result.known &= mask;
  return result;
}

std::vector<uint32_t> Facts::contiguous_run(int64_t unit) const {
  std::vector<uint32_t> run;
  while (true) {
    // Where two axes have the same stride, the longer one is the run; the other is masked, or its elements overlap.
    size_t start = 0;
    size_t longest = 0;
    for (size_t bit = 0; bit < stride.size(); ++bit) {
      size_t length = 0;
      while (bit + length < stride.size() && stride[bit + length] == unit << length) ++length;
      if (length > longest) std::tie(start, longest) = std::pair(bit, length);
    }
    if (longest == 0) return run;
    for (size_t bit = start; bit < start + longest; ++bit) run.push_back(1U << bit);
    unit <<= longest;
  }
}

bool Facts::never_wraps(uint32_t mask, bool as_unsigned) const {
  constexpr int kLargestBlock = 30;
  if ((mask & ~known) != 0) return false;
  int64_t reach = 0;
  for (const uint32_t bit : bits_of(mask)) {
    const int64_t step = stride[std::countr_zero(bit)];
    if (step < 0 || step >> kLargestBlock != 0) return false;
    reach += step;
  }
  if (reach >> std::min(keeping(mask).alignment, kLargestBlock) == 0) return true;
  // Otherwise two elements would have to be further apart than the range allows.
  const uint64_t spread = static_cast<uint64_t>(range.high) - static_cast<uint64_t>(range.low);
  return (!as_unsigned || range.is_non_negative()) && spread >> 32 == 0 && (spread + reach) >> 32 == 0;
}

FactTable::FactTable(const ir::Function& function, bool trusts_hints)
    : function_(function), trusts_hints_(trusts_hints), facts_(function.value_count()), entered_(function.op_count()) {
  for (size_t i = 0; i < function.parameters().size(); ++i) {
    const ir::Parameter& parameter = function.parameters()[i];
    const ir::Value value = function.body().arguments[i];
    Facts& facts = facts_[value.id];
    facts.alignment = alignment_of(parameter.divisibility);
    if (function.type(value).is_integer()) facts.range = Range::whole(function.type(value).bits());
    if (parameter.non_negative) facts.range.low = 0;
    if (function.type(value).is_integer()) tighten_range(facts);
  }
  visit(function.body());
}

const FactTable& FactTable::with_hints() const {
  if (!has_ignored_hints_) return *this;
  if (!with_hints_) with_hints_ = std::make_unique<FactTable>(FactTable(function_, true));
  return *with_hints_;
}

void FactTable::visit(const ir::Block& block) {
  for (const Op* op : block.ops) {
    if (op->kind == OpKind::For || op->kind == OpKind::While) {
      visit_loop(*op);
      continue;
    }
    // What a descriptor needs of its base and strides is a rule, not a promise.
    if (op->kind == OpKind::Hint && !op->attributes.is_descriptor && !trusts_hints_) {
      facts_[op->result().id] = (*this)[op->operands[0]];
      has_ignored_hints_ = true;
      continue;
    }
    for (const ir::Block& region : op->regions) visit(region);
    for (size_t i = 0; i < op->results.size(); ++i) {
      const ir::Value result = op->results[i];
      facts_[result.id] = op->kind == OpKind::If
                              ? either((*this)[op->regions[0].yielded()[i]], (*this)[op->regions[1].yielded()[i]])
                              : Transfer(function_, *this, *op, trusts_hints_).result(function_.type(result));
    }
  }
}

/// Starts from the facts of the initial values and weakens them until the body keeps them. An inner loop resumes
/// from where it settled before, so nesting does not multiply the passes.
void FactTable::visit_loop(const Op& op) {
  if (op.kind == OpKind::For) {
    const Facts& start = (*this)[op.operands[0]];
    const int alignment = std::min(start.alignment, (*this)[op.operands[2]].alignment);
    facts_[op.regions[0].arguments[0].id] = {.alignment = alignment,
                                             .range = index_range(start.range, (*this)[op.operands[1]].range)};
  }
  const auto merge = [&](size_t source, bool fresh) {
    bool changed = false;
    for (size_t i = 0; i < op.results.size(); ++i) {
      const Carried values = carried(op, i);
      const Facts incoming = (*this)[values.sources[source]];
      const Facts& before = (*this)[values.result];
      Facts merged = fresh ? incoming : either(before, incoming);
      // A bound that moves once may go on moving.
      const Range whole = Range::whole(function_.type(values.result).bits());
      if (!fresh && merged.range.low < before.range.low) merged.range.low = std::min(merged.range.low, whole.low);
      if (!fresh && merged.range.high > before.range.high) merged.range.high = std::max(merged.range.high, whole.high);
      changed |= merged != before;
      facts_[values.result.id] = merged;
      for (const ir::Value argument : values.arguments) facts_[argument.id] = merged;
    }
    return changed;
  };
  merge(0, !entered_[op.id]);
  entered_[op.id] = true;
  do {
    for (const ir::Block& region : op.regions) visit(region);
  } while (merge(1, false));
}

}  // namespace tilec::analysis
