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
  if (factor < 0) facts.sign = Sign::Unknown;
  return facts;
}

Facts sum(const Facts& left, const Facts& right) {
  Facts result = left.keeping(right.known);
  for_each_bit(result.known, [&](int bit) {
    result.stride[bit] = static_cast<int64_t>(result.stride[bit] + static_cast<uint64_t>(right.stride[bit]));
  });
  result.alignment = std::min(result.alignment, right.keeping(left.known).alignment);
  result.sign = std::min(left.sign, right.sign);
  return result;
}

/// What holds of a value that is one or the other, where the choice does not depend on the bits of `mask`.
Facts either(const Facts& left, const Facts& right, uint32_t mask = ~0U) {
  uint32_t agreed = 0;
  for_each_bit(left.known & right.known & mask,
               [&](int bit) { agreed |= left.stride[bit] == right.stride[bit] ? 1U << bit : 0; });
  Facts result = left.keeping(agreed);
  result.alignment = std::min(result.alignment, right.keeping(agreed).alignment);
  result.sign = std::min(left.sign, right.sign);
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

/// The facts of one operation's result, from those of its operands.
class Transfer {
 public:
  Transfer(const ir::Function& function, const FactTable& table, const Op& op)
      : function_(function), table_(table), op_(op) {}

  Facts result(const ir::Type& type) const {
    if (!has_index_bits(type.shape)) return {};
    if (op_.kind == OpKind::Constant) return constant(type);
    if (op_.kind == OpKind::Arange) return arange(type);
    if (op_.kind == OpKind::ProgramId || op_.kind == OpKind::NumPrograms) return {.sign = Sign::NonNegative};
    if (only_moves_elements(op_.kind)) return moved();
    if (op_.kind == OpKind::CmpI) return compared();
    if (op_.kind == OpKind::Load && !op_.attributes.is_volatile) return opaque();
    if (!op_.is(ir::Elementwise) || !op_.is(ir::Pure)) return {};
    // Narrow integers wrap too readily for strides to mean anything.
    return !type.is_float() && type.bits() >= 32 ? arithmetic(type) : opaque();
  }

 private:
  const Facts& in(size_t index) const { return table_[op_.operands[index]]; }
  const ir::Type& in_type(size_t index) const { return function_.type(op_.operands[index]); }
  std::optional<int64_t> number(size_t index) const { return function_.constant_int(op_.operands[index]); }

  /// Any function of the operands is constant where they all are.
  Facts opaque(int alignment = 0, Sign sign = Sign::Unknown) const {
    uint32_t known = ~0U;
    for (const ir::Value operand : op_.operands) known &= table_[operand].constant_bits();
    return {.known = known, .alignment = std::min(alignment, Facts::kMaxAlignment), .sign = sign};
  }

  Facts constant(const ir::Type& type) const {
    Facts facts{.known = static_cast<uint32_t>(type.size() - 1)};
    if (type.is_float() || type.is_bool()) return facts;
    const int64_t value = sign_extend(op_.attributes.bits, type.bits());
    facts.alignment = alignment_of(value);
    facts.sign = value >= 0 ? Sign::NonNegative : Sign::Unknown;
    return facts;
  }

  static Facts arange(const ir::Type& type) {
    Facts facts{static_cast<uint32_t>(type.size() - 1), {}, Facts::kMaxAlignment, Sign::NonNegative};
    for_each_bit(facts.known, [&](int bit) { facts.stride[bit] = int64_t{1} << bit; });
    return facts;
  }

  Facts moved() const {
    Facts facts{.alignment = in(0).alignment, .sign = in(0).sign};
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
    return opaque(in(0).element_alignment() + in(1).element_alignment(), std::min(in(0).sign, in(1).sign));
  }

  /// The dividend's bits that cannot carry it past a multiple of the divisor.
  Facts between_multiples(bool is_signed, int divisor_alignment) const {
    // Truncation breaks the run at a negative multiple: -16 % 16 is 0, and -15 % 16 is -15.
    if (is_signed && in(0).sign == Sign::Unknown) return opaque(std::min(in(0).element_alignment(), divisor_alignment));
    return within_block(in(0).keeping(in(1).constant_bits()), std::min(divisor_alignment, 30));
  }

  Facts quotient(bool is_signed) const {
    const int divisor_alignment = in(1).element_alignment();
    const bool exact = number(1) && is_power_of_two(*number(1));
    const int alignment = exact ? std::max(in(0).element_alignment() - divisor_alignment, 0) : 0;
    const Sign sign = std::min(in(0).sign, std::max(in(1).sign, Sign::Presumed));
    return {.known = between_multiples(is_signed, divisor_alignment).known, .alignment = alignment, .sign = sign};
  }

  Facts remainder(bool is_signed) const {
    Facts facts = between_multiples(is_signed, in(1).element_alignment());
    facts.sign = in(0).sign;
    return facts;
  }

  Facts masked() const {
    const bool non_negative = in(0).sign == Sign::NonNegative || in(1).sign == Sign::NonNegative;
    Facts facts = opaque(std::max(in(0).element_alignment(), in(1).element_alignment()));
    if (number(1) && *number(1) > 0 && (*number(1) & 1) != 0) {
      facts = within_block(in(0), std::min(std::countr_one(static_cast<uint64_t>(*number(1))), 30));
    }
    facts.sign = non_negative ? Sign::NonNegative : Sign::Unknown;
    return facts;
  }

  Facts shifted(int width) const {
    if (!number(1) || *number(1) < 0 || *number(1) >= width - 1) return opaque();
    const auto count = static_cast<int>(*number(1));
    if (op_.kind == OpKind::Shl) return scaled(in(0), int64_t{1} << count);
    return {.known = within_block(in(0), std::min(count, 30)).known,
            .alignment = std::max(in(0).element_alignment() - count, 0),
            .sign = in(0).sign};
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

  Facts resized() const {
    if (in_type(0).bits() < 32 || in_type(0).is_float()) {
      return opaque(0, op_.kind == OpKind::ExtU ? Sign::NonNegative : Sign::Unknown);
    }
    if (op_.kind == OpKind::Bitcast || in(0).sign == Sign::NonNegative) return in(0);
    // A run that crosses the narrower type's wrap-around would come apart. For a signed index that takes an overflow.
    Facts facts = op_.kind == OpKind::ExtU ? within_block(in(0), 30) : in(0);
    if (op_.kind == OpKind::ExtU) facts.sign = Sign::NonNegative;
    return facts;
  }

  Facts arithmetic(const ir::Type& type) const {
    const auto least_alignment = [&] { return std::min(in(0).element_alignment(), in(1).element_alignment()); };
    switch (op_.kind) {
      case OpKind::Add: return sum(in(0), in(1));
      case OpKind::Sub: return sum(in(0), scaled(in(1), -1));
      case OpKind::AddPtr: return sum(in(0), scaled(in(1), ir::byte_width(type.scalar)));
      case OpKind::Mul: return product();
      case OpKind::DivS:
      case OpKind::DivU: return quotient(op_.kind == OpKind::DivS);
      case OpKind::RemS:
      case OpKind::RemU: return remainder(op_.kind == OpKind::RemS);
      case OpKind::And: return masked();
      case OpKind::Shl:
      case OpKind::ShrS:
      case OpKind::ShrU: return shifted(type.bits());
      case OpKind::Or:
      case OpKind::Xor:
      case OpKind::MinS:
      case OpKind::MinU:
      case OpKind::MaxU: return opaque(least_alignment(), std::min(in(0).sign, in(1).sign));
      case OpKind::MaxS: return opaque(least_alignment(), std::max(in(0).sign, in(1).sign));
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

FactTable::FactTable(const ir::Function& function, bool trusts_promises)
    : function_(function),
      trusts_promises_(trusts_promises),
      facts_(function.value_count()),
      entered_(function.op_count()) {
  for (size_t i = 0; i < function.parameters().size(); ++i) {
    const ir::Parameter& parameter = function.parameters()[i];
    Facts& facts = facts_[function.body().arguments[i].id];
    facts.alignment = alignment_of(parameter.divisibility);
    if (parameter.non_negative) facts.sign = Sign::NonNegative;
  }
  visit(function.body());
}

const FactTable& FactTable::proven() const {
  if (!rests_on_promises_) return *this;
  if (!proven_) proven_ = std::make_unique<FactTable>(function_, false);
  return *proven_;
}

bool FactTable::rests_on_presumption(const Op& op) const {
  if (op.kind != OpKind::DivS && op.kind != OpKind::RemS) return false;
  const Facts& dividend = (*this)[op.operands[0]];
  return dividend.sign == Sign::Presumed && ((*this)[op.result()].known & ~dividend.constant_bits()) != 0;
}

void FactTable::visit(const ir::Block& block) {
  for (const Op* op : block.ops) {
    if (op->kind == OpKind::For || op->kind == OpKind::While) {
      visit_loop(*op);
      continue;
    }
    // What a descriptor needs of its base and strides is a rule, not a promise.
    if (op->kind == OpKind::Hint && !op->attributes.is_descriptor) {
      if (!trusts_promises_) {
        facts_[op->result().id] = (*this)[op->operands[0]];
        continue;
      }
      rests_on_promises_ = true;
    }
    for (const ir::Block& region : op->regions) visit(region);
    for (size_t i = 0; i < op->results.size(); ++i) {
      const ir::Value result = op->results[i];
      facts_[result.id] = op->kind == OpKind::If
                              ? either((*this)[op->regions[0].yielded()[i]], (*this)[op->regions[1].yielded()[i]])
                              : Transfer(function_, *this, *op).result(function_.type(result));
    }
  }
}

/// Starts from the facts of the initial values and weakens them until the body keeps them. An inner loop resumes
/// from where it settled before, so nesting does not multiply the passes.
void FactTable::visit_loop(const Op& op) {
  if (op.kind == OpKind::For) {
    const Facts& start = (*this)[op.operands[0]];
    const int alignment = std::min(start.alignment, (*this)[op.operands[2]].alignment);
    facts_[op.regions[0].arguments[0].id] = {.alignment = alignment, .sign = start.sign};
  }
  const auto merge = [&](size_t source, bool fresh) {
    bool changed = false;
    for (size_t i = 0; i < op.results.size(); ++i) {
      const Carried values = carried(op, i);
      const Facts incoming = (*this)[values.sources[source]];
      const Facts merged = fresh ? incoming : either((*this)[values.result], incoming);
      changed |= merged != (*this)[values.result];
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
