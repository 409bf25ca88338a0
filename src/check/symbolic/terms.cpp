#include "check/symbolic/terms.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "support/error.h"

namespace tilec::check {
namespace {

using enum TermKind;

constexpr Wide kHuge = Wide{1} << 126;

Wide magnitude(Interval a) { return std::max(-a.low, a.high); }

Wide bounded_product(Wide a, Wide b) {
  Wide product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? kHuge : -kHuge;
  return std::clamp(product, -kHuge, kHuge);
}

Wide bounded_sum(Wide a, Wide b) {
  Wide sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? -kHuge : kHuge;
  return std::clamp(sum, -kHuge, kHuge);
}

/// For a function that is monotonic in each operand.
template <class Function>
Interval over_corners(Interval a, Interval b, const Function& function) {
  const auto [low, high] =
      std::minmax({function(a.low, b.low), function(a.low, b.high), function(a.high, b.low), function(a.high, b.high)});
  return {low, high};
}

Interval quotient_range(Interval a, Interval b) {
  if (b == Interval{0, 0}) return {-1, -1};
  if (b.low <= 0 && b.high >= 0) return {-std::max<Wide>(magnitude(a), 1), magnitude(a)};
  return over_corners(a, b, [](Wide x, Wide y) { return x / y; });
}

Interval remainder_range(Interval a, Interval b) {
  if (b == Interval{0, 0}) return a;
  const Interval quotient = quotient_range(a, b);
  if (b.is_point() && quotient.is_point()) return {a.low - quotient.low * b.low, a.high - quotient.low * b.low};
  if (quotient == Interval{0, 0}) return a;
  const Wide limit = b.low <= 0 && b.high >= 0 ? kHuge : magnitude(b) - 1;
  return {std::clamp<Wide>(a.low, -limit, 0), std::clamp<Wide>(a.high, 0, limit)};
}

Interval bitwise_range(TermKind kind, Interval a, Interval b) {
  if (a.is_point() && b.is_point()) {
    const Wide value = kind == BitAnd ? a.low & b.low : (kind == BitOr ? a.low | b.low : a.low ^ b.low);
    return {value, value};
  }
  if (kind == BitAnd && (a.low >= 0 || b.low >= 0)) {
    return {0, std::min(a.low >= 0 ? a.high : kHuge, b.low >= 0 ? b.high : kHuge)};
  }
  Wide limit = 1;
  while (limit <= std::max({a.high, b.high, -a.low - 1, -b.low - 1})) limit *= 2;
  if (a.low < 0 || b.low < 0) return {-limit, limit - 1};
  return {kind == BitOr ? std::max(a.low, b.low) : 0, std::min(limit - 1, a.high + b.high)};
}

Interval wrapped_range(Interval a, Interval bounds) {
  const Wide size = bounds.high - bounds.low + 1;
  const Wide turns = floor_div(a.low - bounds.low, size);
  if (turns != floor_div(a.high - bounds.low, size)) return bounds;
  return {a.low - turns * size, a.high - turns * size};
}

std::string smt_number(Wide value) { return value < 0 ? fmt::format("(- {})", -value) : fmt::format("{}", value); }

std::string smt_expression(const TermNode& node) {
  const auto name = [&](int index) { return fmt::format("t{}", node.operands[index]); };
  const auto fill = [&](std::string_view pattern) {
    return fmt::format(fmt::runtime(pattern), name(0), name(1), name(2));
  };
  const auto bitwise = [&](std::string_view function) {
    return fmt::format("(signed64 (bv2nat ({} ((_ int2bv 64) {}) ((_ int2bv 64) {}))))", function, name(0), name(1));
  };
  switch (node.kind) {
    case Constant: return smt_number(node.range.low);
    case Add: return fill("(+ {0} {1})");
    case Mul: return fill("(* {0} {1})");
    case Div: return fill("(ite (= {1} 0) (- 1) (quotient {0} {1}))");
    case Rem: return fill("(ite (= {1} 0) {0} (- {0} (* {1} (quotient {0} {1}))))");
    case FloorDiv: return fill("(div {0} {1})");
    case Min:
    case All: return fill("(ite (< {0} {1}) {0} {1})");
    case Max:
    case Any: return fill("(ite (< {0} {1}) {1} {0})");
    case BitAnd: return bitwise("bvand");
    case BitOr: return bitwise("bvor");
    case BitXor: return bitwise("bvxor");
    case Pow2: return fill("(bv2nat (bvshl (_ bv1 65) ((_ int2bv 65) {0})))");
    case Wrap:
      return fmt::format("(+ {0} (mod (- {1} {0}) {2}))", smt_number(node.bounds.low), name(0),
                         node.bounds.high - node.bounds.low + 1);
    case Select: return fill("(ite (= {0} 0) {2} {1})");
    case Less: return fill("(ite (< {0} {1}) 1 0)");
    case Variable:
    case Data:
    case Unknown: break;
  }
  TILEC_UNREACHABLE();
}

}  // namespace

Wide floor_div(Wide value, Wide divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }

int TermNode::arity() const {
  if (kind <= Unknown) return 0;
  if (kind == Pow2 || kind == Wrap) return 1;
  return kind == Select ? 3 : 2;
}

Interval range_of(const TermNode& node, const std::array<Interval, 3>& operands) {
  const auto [a, b, c] = operands;
  switch (node.kind) {
    case Add: return {bounded_sum(a.low, b.low), bounded_sum(a.high, b.high)};
    case Mul: return over_corners(a, b, bounded_product);
    case Div: return quotient_range(a, b);
    case Rem: return remainder_range(a, b);
    case FloorDiv: return over_corners(a, {std::max<Wide>(b.low, 1), std::max<Wide>(b.high, 1)}, floor_div);
    case Min:
    case All: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Max:
    case Any: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case BitAnd:
    case BitOr:
    case BitXor: return bitwise_range(node.kind, a, b);
    case Pow2: return {Wide{1} << std::clamp<Wide>(a.low, 0, 64), Wide{1} << std::clamp<Wide>(a.high, 0, 64)};
    case Wrap: return wrapped_range(a, node.bounds);
    case Select:
      if (a.is_point()) return a.low != 0 ? b : c;
      return {std::min(b.low, c.low), std::max(b.high, c.high)};
    case Less: return {a.high < b.low ? 1 : 0, a.low < b.high ? 1 : 0};
    case Constant:
    case Variable:
    case Data:
    case Unknown: break;
  }
  TILEC_UNREACHABLE();
}

Terms::Terms() {
  constant(0);
  constant(1);
}

Term Terms::constant(Wide value) {
  const auto [found, is_new] = numbers_.try_emplace({Constant, {}, Interval{value, value}}, size());
  if (is_new) nodes_.push_back({.range = {value, value}});
  return found->second;
}

Term Terms::leaf(TermKind kind, Interval range) {
  if (range.is_point()) return constant(range.low);
  nodes_.push_back({.kind = kind, .range = range, .has_data = kind == Data, .has_unknown = kind == Unknown});
  return size() - 1;
}

const Term* Terms::simplified(const TermNode& node) const {
  const Term& a = node.operands[0];
  const Term& b = node.operands[1];
  const Term& c = node.operands[2];
  const auto without = [&](Term identity) { return a == identity ? &b : (b == identity ? &a : nullptr); };
  switch (node.kind) {
    case Add:
    case BitOr:
    case BitXor: return without(kFalse);
    case Mul: return without(kTrue);
    case Div:
    case FloorDiv: return b == kTrue ? &a : nullptr;
    case Rem: return range(a).low >= 0 && range(a).high < range(b).low ? &a : nullptr;
    case Min:
    case All: return a == b || range(a).high <= range(b).low ? &a : (range(b).high <= range(a).low ? &b : nullptr);
    case Max:
    case Any: return a == b || range(a).low >= range(b).high ? &a : (range(b).low >= range(a).high ? &b : nullptr);
    case Wrap: return range(a).within(node.bounds) ? &a : nullptr;
    case Select: return a == kTrue || b == c ? &b : (a == kFalse ? &c : nullptr);
    default: return nullptr;
  }
}

Term Terms::intern(TermNode node) {
  if (const Term* same = simplified(node)) return *same;
  const auto [a, b, c] = node.operands;
  node.range = range_of(node, {range(a), range(b), range(c)});
  if (node.range.is_point()) return constant(node.range.low);
  for (const Term operand : node.operands) {
    node.depth = std::max(node.depth, nodes_[operand].depth + 1);
    node.has_data |= nodes_[operand].has_data;
    node.has_unknown |= nodes_[operand].has_unknown;
  }
  // What walks terms does so recursively.
  constexpr int kMaxDepth = 1000;
  if (node.depth > kMaxDepth) return leaf(node.has_data ? Data : Unknown, node.range);
  const auto [found, is_new] = numbers_.try_emplace({node.kind, node.operands, node.bounds}, size());
  if (is_new) nodes_.push_back(node);
  return found->second;
}

Term Terms::make(TermKind kind, Term a, Term b, Term c) {
  if (kind == Any) {
    if (const auto found = negations_.find(a); found != negations_.end() && found->second == b) return kTrue;
    // Taking out what both sides share lets a condition meet its opposite.
    const TermNode left = nodes_[a];
    const TermNode right = nodes_[b];
    for (int i = 0; i < 2 && left.kind == All && right.kind == All; ++i) {
      if (left.operands[i] == right.operands[i])
        return all(left.operands[i], any(left.operands[1 - i], right.operands[1 - i]));
    }
  }
  if (kind == BitAnd) {
    if (range(a).is_point()) std::swap(a, b);
    const Wide mask = range(b).low;
    if (range(b).is_point() && mask > 0 && (mask & (mask + 1)) == 0) return wrap(a, {0, mask});
    // Clearing the low bits rounds down to a multiple.
    if (range(b).is_point() && mask < 0 && (~mask & -mask) == 0)
      return scale(make(FloorDiv, a, constant(-mask)), -mask);
  }
  return intern({.kind = kind, .operands = {a, b, c}});
}

Term Terms::wrap(Term a, Interval bounds) { return intern({.kind = Wrap, .operands = {a}, .bounds = bounds}); }

Term Terms::negate(Term condition) {
  if (const auto found = negations_.find(condition); found != negations_.end()) return found->second;
  const TermNode node = nodes_[condition];
  Term negation = 0;
  if (node.kind == Less) {
    negation = at_most(node.operands[1], node.operands[0]);
  } else if (node.kind == All || node.kind == Any) {
    negation = make(node.kind == All ? Any : All, negate(node.operands[0]), negate(node.operands[1]));
  } else {
    negation = less(condition, kTrue);
  }
  negations_[negation] = condition;
  return negations_[condition] = negation;
}

Term Terms::substitute(Term root, Term variable, Term replacement) {
  std::map<Term, Term> copies;
  for (const Term term : slice(root)) {
    const TermNode node = nodes_[term];
    if (node.kind == Data || node.kind == Unknown) {
      // It may stand for something that depends on the variable.
      copies[term] = term > variable ? leaf(node.kind, node.range) : term;
    } else if (node.arity() == 0) {
      copies[term] = term == variable ? replacement : term;
    } else {
      const auto [a, b, c] = node.operands;
      copies[term] = intern({.kind = node.kind, .operands = {copies[a], copies[b], copies[c]}, .bounds = node.bounds});
    }
  }
  return copies[root];
}

std::vector<Term> Terms::slice(Term root) const {
  std::set<Term, std::greater<>> found = {root};
  for (const Term term : found) found.insert(nodes_[term].operands.begin(), nodes_[term].operands.end());
  return {found.rbegin(), found.rend()};
}

std::string to_smt(const Terms& terms, Term condition) {
  std::string script =
      "(define-fun quotient ((a Int) (b Int)) Int (ite (< a 0) (- (div (- a) b)) (div a b)))\n"
      "(define-fun signed64 ((a Int)) Int (ite (< a 9223372036854775808) a (- a 18446744073709551616)))\n";
  for (const Term term : terms.slice(condition)) {
    const TermNode& node = terms[term];
    if (node.kind == Constant || node.arity() > 0) {
      script += fmt::format("(define-fun t{} () Int {})\n", term, smt_expression(node));
    } else {
      script += fmt::format("(declare-const t{0} Int)\n(assert (<= {1} t{0} {2}))\n", term, smt_number(node.range.low),
                            smt_number(node.range.high));
    }
  }
  return script + fmt::format("(assert (= t{} 1))\n", condition);
}

}  // namespace tilec::check
