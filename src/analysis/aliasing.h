#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "ir/function.h"

namespace tilec::analysis {

/// Which pointer parameters each pointer may derive from. Different parameters are taken not to overlap in a way
/// that orders one program's accesses, as in Triton; a pointer made from an integer may point anywhere.
class Aliasing {
 public:
  /// One bit for each pointer parameter; past 63 they share bits.
  using Roots = uint64_t;
  /// The root of every SharedArray.
  static constexpr Roots kShared = Roots{1} << 63;

  explicit Aliasing(const ir::Function& function);

  /// For a memory operation. Inline assembly with effects may touch anything.
  Roots roots(const ir::Op& access) const;

  /// Whether later accesses must wait for an atomic. A tile of atomics whose results are ignored only accumulates: the
  /// program cannot tell whose release it saw. A scalar one may be meant as a fence.
  bool acquires(const ir::Op& atomic) const;
  static bool releases(const ir::Op& atomic);

  /// Whether anything else under `block`, which holds `access`, might have to stay in order with it: a conflicting
  /// access to the same memory, or one that synchronises with other programs.
  bool conflicts_within(const ir::Op& access, const ir::Block& block) const;
  /// The same, or a barrier.
  bool is_ordered_within(const ir::Op& access, const ir::Block& block) const;

 private:
  struct Summary {
    Roots written = 0;
    Roots accessed = 0;
    Roots accessed_twice = 0;  ///< By two operations or more.
    bool has_barrier = false;
    bool orders_all = false;
    bool orders_writes = false;
  };

  const Summary& summarise(const ir::Block& block) const;

  mutable std::unordered_map<const ir::Block*, Summary> summaries_;
  std::vector<Roots> roots_;
  std::vector<bool> is_watched_;
};

}  // namespace tilec::analysis
