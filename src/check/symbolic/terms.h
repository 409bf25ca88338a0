#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tilec::check {

/// Wide enough for the product of two 64-bit numbers.
using Wide = __int128_t;

struct Interval {
  Wide low = 0;
  Wide high = 0;

  bool is_point() const { return low == high; }
  bool within(const Interval& other) const { return low >= other.low && high <= other.high; }
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the generated comparison with 0 for a pointer.
  auto operator<=>(const Interval&) const = default;

  /// The values of a signed or unsigned integer type.
  static Interval of_signed(int bits) { return {-(Wide{1} << (bits - 1)), (Wide{1} << (bits - 1)) - 1}; }
  static Interval of_unsigned(int bits) { return {0, (Wide{1} << bits) - 1}; }
};

/// Rounds down. The divisor is positive.
Wide floor_div(Wide value, Wide divisor);

/// An index into Terms. Operands have lower numbers than their users.
using Term = uint32_t;

/// Operations on unbounded integers. Truth values are 0 and 1.
enum class TermKind : uint8_t {
  Constant,
  Variable,  ///< Takes every value of its range: a program id, a lane, or the number of a loop's iteration.
  Data,      ///< Some value of its range, which depends on memory.
  Unknown,   ///< Some value of its range, which the analysis cannot express.
  Add,
  Mul,
  Div,  ///< Toward zero. By zero, these two give what the executor gives.
  Rem,
  FloorDiv,  ///< By a positive number.
  Min,
  Max,
  BitAnd,  ///< These three on 64-bit signed numbers.
  BitOr,
  BitXor,
  Pow2,  ///< Of 0 to 64.
  Wrap,  ///< Into `bounds`, whose size is a power of two.
  Select,
  Less,
  All,
  Any,
};

struct TermNode {
  TermKind kind = TermKind::Constant;
  std::array<Term, 3> operands{};
  Interval bounds;  ///< For a Wrap.

  // The rest follows from those, except in a leaf.
  Interval range;
  int depth = 0;
  bool has_data = false;
  bool has_unknown = false;

  int arity() const;
};

/// The range of a node that is not a leaf, given those of its operands. It is exact when they are points.
Interval range_of(const TermNode& node, const std::array<Interval, 3>& operands);

/// A graph of integer expressions, which shares equal ones and simplifies as it builds.
class Terms {
 public:
  static constexpr Term kFalse = 0;
  static constexpr Term kTrue = 1;

  Terms();

  const TermNode& operator[](Term term) const { return nodes_[term]; }
  const Interval& range(Term term) const { return nodes_[term].range; }
  Term size() const { return static_cast<Term>(nodes_.size()); }

  Term constant(Wide value);
  /// A new leaf of kind Variable, Data or Unknown.
  Term leaf(TermKind kind, Interval range);
  Term make(TermKind kind, Term a, Term b = 0, Term c = 0);

  Term add(Term a, Term b) { return make(TermKind::Add, a, b); }
  Term sub(Term a, Term b) { return add(a, scale(b, -1)); }
  Term mul(Term a, Term b) { return make(TermKind::Mul, a, b); }
  Term scale(Term a, Wide factor) { return mul(a, constant(factor)); }
  Term wrap(Term a, Interval bounds);
  Term select(Term condition, Term a, Term b) { return make(TermKind::Select, condition, a, b); }
  Term less(Term a, Term b) { return make(TermKind::Less, a, b); }
  Term at_most(Term a, Term b) { return less(a, add(b, kTrue)); }
  Term equal(Term a, Term b) { return all(at_most(a, b), at_most(b, a)); }
  Term outside(Term a, Interval bounds) { return any(less(a, constant(bounds.low)), less(constant(bounds.high), a)); }
  Term all(Term a, Term b) { return make(TermKind::All, a, b); }
  Term any(Term a, Term b) { return make(TermKind::Any, a, b); }
  Term negate(Term condition);
  /// `root` with `replacement` in the place of the leaf `variable`.
  Term substitute(Term root, Term variable, Term replacement);

  /// Everything that `root` is built from, and itself, in order.
  std::vector<Term> slice(Term root) const;

 private:
  /// An existing term that is equal to `node`, if a rule knows one.
  const Term* simplified(const TermNode& node) const;
  Term intern(TermNode node);

  std::vector<TermNode> nodes_;
  std::map<std::tuple<TermKind, std::array<Term, 3>, Interval>, Term> numbers_;
  std::map<Term, Term> negations_;
};

/// An SMT-LIB script that asserts `condition`. Each leaf is the integer constant "t" followed by its number.
std::string to_smt(const Terms& terms, Term condition);

}  // namespace tilec::check
