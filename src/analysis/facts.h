#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "analysis/range.h"
#include "ir/function.h"

namespace tilec::analysis {

/// Contiguity, constancy and divisibility of one value, stated for each bit of the element index:
///
///     element[i] = base[i & ~known] + the sum of stride[b] over the bits b of (i & known)
///
/// where every base is a multiple of 2^alignment. A stride of 0 is constancy; strides of 1, 2, 4 are a contiguous run.
/// Pointers count in bytes. Floats and booleans only ever have strides of 0.
///
/// Integers wrap, so in general the sum holds only modulo 2^32. It is exact for constancy, within an aligned block, and
/// wherever `never_wraps` says so.
struct Facts {
  static constexpr int kMaxAlignment = 40;

  uint32_t known = 0;
  std::array<int64_t, 20> stride{};
  int alignment = 0;
  Range range;

  /// The index bits on which the value does not depend.
  uint32_t constant_bits() const;
  /// The same facts with no claim about the bits outside `mask`.
  Facts keeping(uint32_t mask) const;
  /// log2 of what divides every element.
  int element_alignment() const { return keeping(0).alignment; }
  /// The index bits whose strides are unit, 2 * unit, 4 * unit and so on, as far as they go.
  std::vector<uint32_t> contiguous_run(int64_t unit) const;
  /// Whether the value only rises along the index bits of `mask`, by exactly their strides. With `as_unsigned` it is
  /// read that way.
  bool never_wraps(uint32_t mask, bool as_unsigned = false) const;

  bool operator==(const Facts&) const = default;
};

/// What is proven of every value of a function. A snapshot: values added later have no facts.
class FactTable {
 public:
  explicit FactTable(const ir::Function& function) : FactTable(function, false) {}

  const Facts& operator[](ir::Value value) const { return facts_[value.id]; }

  /// What would hold if `tl.multiple_of` and its kin were true. Programs get away with false hints wherever Triton has
  /// no use for them, so this may decide only what it decides there: the width of an ordinary access.
  const FactTable& with_hints() const;

 private:
  FactTable(const ir::Function& function, bool trusts_hints);

  void visit(const ir::Block& block);
  void visit_loop(const ir::Op& op);

  const ir::Function& function_;
  bool trusts_hints_;
  bool has_ignored_hints_ = false;
  mutable std::unique_ptr<FactTable> with_hints_;
  std::vector<Facts> facts_;
  std::vector<bool> entered_;  ///< By operation: loops whose arguments already have facts.
};

}  // namespace tilec::analysis
