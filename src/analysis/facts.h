#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "ir/function.h"

namespace tilec::analysis {

enum class Sign : uint8_t {
  Unknown,
  /// Not negative unless something non-negative was divided by a negative number. Whoever relies on it must check.
  Presumed,
  /// Not negative, given that sums and products of non-negative indices do not overflow.
  NonNegative,
};

/// Contiguity, constancy and divisibility of one value, stated for each bit of the element index:
///
///     element[i] = base[i & ~known] + the sum of stride[b] over the bits b of (i & known)
///
/// where every base is a multiple of 2^alignment. A stride of 0 is constancy; strides of 1, 2, 4 are a contiguous run.
/// Pointers count in bytes. Floats and booleans only ever have strides of 0.
struct Facts {
  static constexpr int kMaxAlignment = 40;

  uint32_t known = 0;
  std::array<int64_t, 20> stride{};
  int alignment = 0;
  Sign sign = Sign::Unknown;

  /// The index bits on which the value does not depend.
  uint32_t constant_bits() const;
  /// The same facts with no claim about the bits outside `mask`.
  Facts keeping(uint32_t mask) const;
  /// log2 of what divides every element.
  int element_alignment() const { return keeping(0).alignment; }
  /// The index bits whose strides are unit, 2 * unit, 4 * unit and so on, as far as they go.
  std::vector<uint32_t> contiguous_run(int64_t unit) const;

  bool operator==(const Facts&) const = default;
};

/// The facts of every value of a function. A snapshot: values added later have none.
class FactTable {
 public:
  explicit FactTable(const ir::Function& function, bool trusts_promises = true);

  const Facts& operator[](ir::Value value) const { return facts_[value.id]; }

  /// What holds without `tl.multiple_of` and its kin. Programs get away with false promises wherever Triton has no use
  /// for them, so whatever only tilec does must rest on this.
  const FactTable& proven() const;

  /// Whether the facts of this DivS or RemS hold only if its dividend's Presumed sign does.
  bool rests_on_presumption(const ir::Op& op) const;

 private:
  void visit(const ir::Block& block);
  void visit_loop(const ir::Op& op);

  const ir::Function& function_;
  bool trusts_promises_;
  bool rests_on_promises_ = false;
  mutable std::unique_ptr<FactTable> proven_;
  std::vector<Facts> facts_;
  std::vector<bool> entered_;  ///< By operation: loops whose arguments already have facts.
};

}  // namespace tilec::analysis
