#pragma once

#include <array>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/uses.h"
#include "check/kernel_facts.h"
#include "check/symbolic/terms.h"

namespace tilec::check {

/// One element of an integer or pointer tile, in every program at once.
struct Element {
  /// A signed integer, a truth value, or a pointer's distance in bytes from its parameter.
  Term value = 0;
  /// Whether a wrap at 32 bits shows in it.
  Term wrap = 0;
  /// For a pointer, 1 more than the index of its parameter, or 0 if it was made from an integer.
  Term root = 0;
};

/// The position of an element on each axis.
using Index = std::vector<Term>;

/// A launch as terms: what each element of each value is, given the program ids and the loops' iteration numbers.
class LaunchModel {
 public:
  LaunchModel(const ir::Function& function, const KernelFacts& facts, std::array<int32_t, 3> grid,
              std::span<const uint64_t> arguments);

  Terms& terms() { return terms_; }
  const std::array<Term, 3>& program_id() const { return program_id_; }

  /// Variables that range over a shape.
  Index lanes(const ir::Shape& shape);
  /// The loops around the value's definition must have been entered.
  Element element(ir::Value value, const Index& index = {});

  /// Gives meaning to the values of a For or While. Returns the condition under which an iteration takes place; for a
  /// While, an iteration of its second region.
  Term enter_loop(const ir::Op& loop);
  /// The condition under which a While evaluates its first region.
  Term tests_while(const ir::Op& loop);
  /// Each watched operation met so far, with the condition under which it wraps.
  const std::map<Term, const ir::Op*>& wraps() const { return wraps_; }
  /// A condition of which nothing is known but whether `value` depends on memory.
  Term opaque_condition(ir::Value value);

 private:
  struct Loop {
    Term iteration = 0;
    Term trips = 0;  ///< For a For.
  };

  /// What one iteration adds to a carried value.
  struct Steps {
    Term total = 0;
    Term wrap = 0;
    const ir::Op* addition = nullptr;  ///< Any one of them.
  };

  Element compute(ir::Value value, const Index& index);
  Element opaque(ir::Value value);
  Element of_argument(ir::Value value, const Index& index);
  /// A carried value after `iterations`, if each adds the same to it.
  Element of_induction(const ir::Op& loop, size_t position, Term iterations, const Index& index);
  /// Adds up the steps from `argument` to `value`. Returns false if they are not all invariant additions.
  bool sum_steps(const ir::Op& loop, ir::Value argument, ir::Value value, const Index& index, Steps& sum);
  /// The same for all the iterations of a For within `loop`.
  bool sum_inner_loop(const ir::Op& loop, const ir::Op& inner, size_t position, const Index& index, Steps& sum);
  bool is_invariant(ir::Value value, const ir::Op& loop) const;
  Element of_rearrangement(const ir::Op& op, ir::Value result, const Index& index);
  Element of_arithmetic(const ir::Op& op, const Index& index);
  Element choose(Term condition, const Element& a, const Element& b);
  /// The result of an operation on integers, before it wraps.
  Term exact_result(const ir::Op& op, Term a, Term b);
  Term comparison(const ir::Op& op, Term a, Term b);
  /// Folds an exact result into the type of `op`'s, noting a wrap if `op` is watched.
  Element fit(const ir::Op& op, Term exact, Element operands);
  Term as_unsigned(Term value, int bits) { return terms_.wrap(value, Interval::of_unsigned(bits)); }
  bool is_convex(Term condition, Term variable);

  const ir::Function& function_;
  const KernelFacts& facts_;
  analysis::Uses uses_;
  std::array<int32_t, 3> grid_;
  std::span<const uint64_t> arguments_;
  Terms terms_;
  std::array<Term, 3> program_id_{};
  std::vector<bool> depends_on_memory_;
  std::map<ir::Shape, Index> lanes_;
  std::unordered_map<const ir::Op*, Loop> loops_;
  std::map<std::pair<uint32_t, Index>, Element> elements_;
  std::map<Term, const ir::Op*> wraps_;
  int depth_ = 0;
};

}  // namespace tilec::check
