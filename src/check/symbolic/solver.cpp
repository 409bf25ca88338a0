#include "check/symbolic/solver.h"

#include <algorithm>
#include <optional>
#include <random>
#include <unordered_map>

namespace tilec::check {
namespace {

using enum TermKind;

/// constant + sum(coefficient * atom), where an atom is any term that is not itself linear.
struct Linear {
  Wide constant = 0;
  std::vector<std::pair<Term, Wide>> parts;  ///< By term, with no zero coefficient.

  Wide coefficient(Term atom) const {
    const auto found = std::ranges::find(parts, atom, &std::pair<Term, Wide>::first);
    return found != parts.end() ? found->second : 0;
  }
};

// Forms within these limits can be summed and scaled once more without overflow.
constexpr Wide kMaxCoefficient = Wide{1} << 48;
constexpr Wide kMaxAtom = Wide{1} << 70;

bool is_small(Wide value, Wide limit) { return value > -limit && value < limit; }

bool is_small(const Linear& form) {
  return is_small(form.constant, kMaxAtom) && form.parts.size() < 64 &&
         std::ranges::all_of(form.parts, [](const auto& part) { return is_small(part.second, kMaxCoefficient); });
}

/// a + b * factor
Linear plus(const Linear& a, const Linear& b, Wide factor = 1) {
  Linear sum{a.constant + b.constant * factor};
  sum.parts.reserve(a.parts.size() + b.parts.size());
  auto left = a.parts.begin();
  for (const auto& [atom, coefficient] : b.parts) {
    while (left != a.parts.end() && left->first < atom) sum.parts.push_back(*left++);
    const Wide total = coefficient * factor + (left != a.parts.end() && left->first == atom ? left++->second : 0);
    if (total != 0) sum.parts.emplace_back(atom, total);
  }
  sum.parts.insert(sum.parts.end(), left, a.parts.end());
  return sum;
}

Linear minus(const Linear& a, const Linear& b, Wide offset = 0) {
  Linear difference = plus(a, b, -1);
  difference.constant += offset;
  return difference;
}

using Box = std::map<Term, Interval>;

/// Tries to show that a condition is false throughout one box of the variables' values.
class Refuter {
 public:
  Refuter(const Terms& terms, const Box& box) : terms_(terms), box_(box) {}

  /// Takes `condition` as true from here on. Returns false if it cannot be.
  bool assume(Term condition) {
    const TermNode& node = terms_[condition];
    const auto [a, b, c] = node.operands;
    if (node.kind == All) return assume(a) && assume(b);
    if (value_of(condition).range.high == 0) return false;
    if (node.kind == Any && value_of(a).range.high == 0) return assume(b);
    if (node.kind == Any && value_of(b).range.high == 0) return assume(a);
    if (node.kind == Less && value_of(a).form && value_of(b).form) {
      return add_fact(minus(*value_of(a).form, *value_of(b).form, 1));
    }
    values_[condition].range.low = 1;
    return true;
  }

 private:
  struct Value {
    std::optional<Linear> form;  ///< None if its numbers are too large.
    Interval range;
  };

  Wide highest(const Linear& form) const {
    Wide sum = form.constant;
    for (const auto& [atom, coefficient] : form.parts) {
      const Interval& range = values_.at(atom).range;
      sum += coefficient * (coefficient > 0 ? range.high : range.low);
    }
    return sum;
  }

  /// Adds multiples of facts to `form` for as long as that lowers its bound.
  Wide upper_bound(Linear form) const {
    constexpr int kRounds = 6;
    Wide bound = highest(form);
    for (int round = 0; round < kRounds && !form.parts.empty(); ++round) {
      std::optional<Linear> best;
      for (const Linear& fact : facts_) {
        for (const auto& [atom, coefficient] : fact.parts) {
          const Wide multiple = form.coefficient(atom) / coefficient;
          if (multiple <= 0) continue;
          Linear candidate = plus(form, fact, -multiple);
          if (!is_small(candidate) || highest(candidate) >= bound) continue;
          bound = highest(candidate);
          best = std::move(candidate);
        }
      }
      if (!best) break;
      form = std::move(*best);
    }
    return bound;
  }

  Interval bounds(const Linear& form) const { return {-upper_bound(plus({}, form, -1)), upper_bound(form)}; }

  /// Records that `form` is at most 0, and narrows its atoms to fit. Returns false if it cannot be.
  bool add_fact(Linear form) {
    if (!is_small(form) || highest(form) <= 0) return true;
    const Wide slack = highest(plus({}, form, -1));
    if (slack < 0) return false;
    for (const auto& [atom, coefficient] : form.parts) {
      Interval& range = values_.at(atom).range;
      if (coefficient > 0) range.high = std::min(range.high, range.low + slack / coefficient);
      if (coefficient < 0) range.low = std::max(range.low, range.high + slack / coefficient);
    }
    facts_.push_back(std::move(form));
    return true;
  }

  /// The range of a term, with all that has been assumed since it was first worked out.
  Interval current_range(Term term) {
    const Value& value = value_of(term);
    if (!value.form) return value.range;
    const Interval tight = bounds(*value.form);
    const Interval both{std::max(tight.low, value.range.low), std::min(tight.high, value.range.high)};
    // An empty range means that the assumptions contradict each other, and then any answer is sound.
    return both.low <= both.high ? both : value.range;
  }

  const Value& value_of(Term term) {
    if (const auto found = values_.find(term); found != values_.end()) return found->second;
    const TermNode& node = terms_[term];
    std::array<Interval, 3> ranges;
    for (int i = 0; i < node.arity(); ++i) {
      ranges[i] = node.kind == Add ? value_of(node.operands[i]).range : current_range(node.operands[i]);
    }
    Value value{.range =
                    node.arity() > 0 ? range_of(node, ranges) : (node.kind == Variable ? box_.at(term) : node.range)};
    if (node.kind == Less) narrow_comparison(node, value.range);
    value.form = value.range.is_point() ? Linear{value.range.low} : linear_form(node, ranges);
    if (value.form && !is_small(*value.form)) value.form.reset();
    const bool is_atom = !value.form && value.range.within({-kMaxAtom, kMaxAtom});
    if (is_atom) value.form = Linear{0, {{term, 1}}};
    const Value& stored = values_[term] = std::move(value);
    if (is_atom) add_definition(node, *stored.form, ranges);
    return stored;
  }

  const Linear* operand_form(const TermNode& node, int index) const {
    if (index >= node.arity()) return nullptr;
    const std::optional<Linear>& form = values_.at(node.operands[index]).form;
    return form ? &*form : nullptr;
  }

  void narrow_comparison(const TermNode& node, Interval& truth) const {
    const Linear* a = operand_form(node, 0);
    const Linear* b = operand_form(node, 1);
    if (truth.is_point() || a == nullptr || b == nullptr) return;
    const Interval difference = bounds(minus(*a, *b));
    if (difference.low >= 0) {
      truth = {0, 0};
    } else if (difference.high < 0) {
      truth = {1, 1};
    }
  }

  /// The floor of `form / divisor`, if it is linear: the part that the divisor does not divide has one quotient.
  std::optional<Linear> exact_quotient(const Linear& form, Interval range, Wide divisor) const {
    if (floor_div(range.low, divisor) == floor_div(range.high, divisor)) return Linear{floor_div(range.low, divisor)};
    Linear quotient;
    Linear rest{form.constant};
    for (const auto& [atom, coefficient] : form.parts) {
      if (coefficient % divisor == 0) {
        quotient.parts.emplace_back(atom, coefficient / divisor);
      } else {
        rest.parts.emplace_back(atom, coefficient);
      }
    }
    const Interval rest_range = bounds(rest);
    quotient.constant = floor_div(rest_range.low, divisor);
    if (quotient.constant != floor_div(rest_range.high, divisor)) return std::nullopt;
    return quotient;
  }

  std::optional<Linear> linear_form(const TermNode& node, const std::array<Interval, 3>& ranges) const {
    if (node.kind == Select && ranges[0].is_point()) return values_.at(node.operands[ranges[0].low != 0 ? 1 : 2]).form;
    const Linear* a = operand_form(node, 0);
    const Linear* b = operand_form(node, 1);
    if (a == nullptr || (b == nullptr && node.kind != Wrap)) return std::nullopt;
    const auto is_factor = [&](int index) {
      return ranges[index].is_point() && is_small(ranges[index].low, kMaxCoefficient);
    };
    switch (node.kind) {
      case Add: return plus(*a, *b);
      case Mul:
        if (is_factor(0) || is_factor(1))
          return is_factor(1) ? plus({}, *a, ranges[1].low) : plus({}, *b, ranges[0].low);
        break;
      case Min:
      case Max: {
        const Interval difference = bounds(minus(*a, *b));
        if (difference.high <= 0 || difference.low >= 0) return (difference.high <= 0) == (node.kind == Min) ? *a : *b;
        break;
      }
      case Div:
      case Rem:
      case FloorDiv: {
        if (!is_factor(1) || ranges[1].low <= 0 || (node.kind != FloorDiv && ranges[0].low < 0)) break;
        const std::optional<Linear> quotient = exact_quotient(*a, ranges[0], ranges[1].low);
        return quotient && node.kind == Rem ? plus(*a, *quotient, -ranges[1].low) : quotient;
      }
      case Wrap: {
        const Wide size = node.bounds.high - node.bounds.low + 1;
        const Interval shifted{ranges[0].low - node.bounds.low, ranges[0].high - node.bounds.low};
        const std::optional<Linear> turns = exact_quotient(minus(*a, {node.bounds.low}), shifted, size);
        if (turns) return plus(*a, *turns, -size);
        break;
      }
      default: break;
    }
    return std::nullopt;
  }

  /// Records the inequalities that tie a new atom to its operands.
  void add_definition(const TermNode& node, const Linear& self, const std::array<Interval, 3>& ranges) {
    const Linear* a = operand_form(node, 0);
    const Linear* b = operand_form(node, 1);
    if (a == nullptr || b == nullptr) return;
    const bool divides_naturals = ranges[1].low > 0 && (ranges[0].low >= 0 || node.kind == FloorDiv);
    if (node.kind == Min || node.kind == Max) {
      for (const Linear* operand : {a, b}) add_fact(node.kind == Min ? minus(self, *operand) : minus(*operand, self));
    } else if (node.kind == Rem && divides_naturals) {
      add_fact(minus(self, *a));
      add_fact(minus(self, *b, 1));
    } else if ((node.kind == Div || node.kind == FloorDiv) && divides_naturals && ranges[1].is_point()) {
      const Linear multiple = plus({}, self, ranges[1].low);
      add_fact(minus(multiple, *a));
      add_fact(minus(*a, multiple, 1 - ranges[1].low));
    }
  }

  const Terms& terms_;
  const Box& box_;
  std::unordered_map<Term, Value> values_;
  std::vector<Linear> facts_;
};

Interval evaluate_slice(const Terms& terms, const std::vector<Term>& slice, const Assignment& assignment) {
  std::vector<Interval> ranges(slice.size());
  const auto range = [&](Term term) { return ranges[std::ranges::lower_bound(slice, term) - slice.begin()]; };
  for (size_t i = 0; i < slice.size(); ++i) {
    const TermNode& node = terms[slice[i]];
    const auto [a, b, c] = node.operands;
    ranges[i] = node.arity() > 0 ? range_of(node, {range(a), range(b), range(c)}) : node.range;
    if (node.kind != Variable) continue;
    const auto found = assignment.find(slice[i]);
    ranges[i].low = ranges[i].high = found != assignment.end() ? found->second : node.range.low;
  }
  return ranges.back();
}

class Search {
 public:
  Search(const Terms& terms, Term condition, int budget)
      : terms_(terms), condition_(condition), slice_(terms.slice(condition)), budget_(budget) {}

  Solution run() {
    Box whole;
    for (const Term term : slice_) {
      if (terms_[term].kind == Variable) whole[term] = terms_.range(term);
    }
    if (!is_refuted(whole)) pending_.push_back(std::move(whole));
    bool is_open = false;
    while (!pending_.empty()) {
      if (budget_ <= 0) return {};
      const Box box = std::move(pending_.back());
      pending_.pop_back();
      bool may_hold = false;
      for (int probe = 0; probe < kProbes; ++probe) {
        Assignment point = pick_point(box, probe);
        const Interval truth = evaluate_slice(terms_, slice_, point);
        if (truth.low == 1) return {Solution::Outcome::Found, std::move(point)};
        may_hold = truth.high == 1;
      }
      is_open = (!split(box) && may_hold) || is_open;
    }
    return {is_open ? Solution::Outcome::Open : Solution::Outcome::Impossible};
  }

 private:
  static constexpr int kProbes = 12;

  /// The lowest corner, then the highest, and then points that have each variable at an end or anywhere between.
  Assignment pick_point(const Box& box, int probe) {
    Assignment point;
    for (const auto& [variable, range] : box) {
      const uint64_t choice = probe < 2 ? probe : random_() % 4;
      const Wide between = range.low + static_cast<Wide>(random_()) % (range.high - range.low + 1);
      point[variable] = choice == 0 ? range.low : (choice == 1 ? range.high : between);
    }
    return point;
  }

  bool is_refuted(const Box& box) {
    --budget_;
    return !Refuter(terms_, box).assume(condition_);
  }

  /// Those of `parts` for which the box, with `variable` limited to the part, is not refuted.
  std::vector<Box> survivors(const Box& box, Term variable, std::initializer_list<Interval> parts) {
    std::vector<Box> boxes;
    for (const Interval part : parts) {
      Box smaller = box;
      smaller[variable] = part;
      if (!is_refuted(smaller)) boxes.push_back(std::move(smaller));
    }
    return boxes;
  }

  /// Halves a variable for which that refutes something. Failing that, it takes one whose single values are refuted,
  /// since the others may be halved forever to no effect. Returns false if the box is a point.
  bool split(const Box& box) {
    std::vector<std::pair<Term, std::vector<Box>>> options;
    for (const auto& [variable, range] : box) {
      if (range.is_point()) continue;
      const Wide middle = floor_div(range.low + range.high, 2);
      // Faults tend to be at the far end, which is put last so as to be searched first.
      options.emplace_back(variable, survivors(box, variable, {{range.low, middle}, {middle + 1, range.high}}));
      if (options.back().second.size() < 2) break;
    }
    if (options.empty()) return false;
    std::vector<Box>* best = &options.back().second;
    std::pair<bool, Wide> best_merit{false, 0};
    for (auto& [variable, halves] : options) {
      if (options.size() == 1 || options.back().second.size() < 2) break;
      const auto [low, high] = box.at(variable);
      const std::pair merit{survivors(box, variable, {{low, low}, {high, high}}).empty(), high - low};
      if (merit > best_merit) std::tie(best, best_merit) = std::pair(&halves, merit);
    }
    std::ranges::move(*best, std::back_inserter(pending_));
    return true;
  }

  const Terms& terms_;
  Term condition_;
  std::vector<Term> slice_;
  int budget_;
  std::vector<Box> pending_;
  std::minstd_rand random_;  ///< Always seeded alike, so that a verdict can be repeated.
};

}  // namespace

Interval evaluate(const Terms& terms, Term term, const Assignment& assignment) {
  return evaluate_slice(terms, terms.slice(term), assignment);
}

Solution solve(const Terms& terms, Term condition, int budget) {
  if (condition == Terms::kFalse) return {Solution::Outcome::Impossible};
  return Search(terms, condition, budget).run();
}

}  // namespace tilec::check
