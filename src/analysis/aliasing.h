#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "ir/function.h"

namespace tilec::analysis {

/// Which memory each pointer may reach. A pointer made from an integer may point anywhere.
class Aliasing {
 public:
  /// One bit for each piece of memory; past 63 they share bits.
  using Roots = uint64_t;
  /// The root of every SharedArray.
  static constexpr Roots kShared = Roots{1} << 63;

  /// What a root is: the parameters that may overlap (see ir::Parameter), or a single one, or a single SharedArray.
  /// In the last case kShared is the root of every parameter instead.
  enum class Grain : uint8_t { Memory, Parameter, SharedArray };

  explicit Aliasing(const ir::Function& function, Grain grain = Grain::Memory);

  Roots roots_of(ir::Value pointer) const { return roots_[pointer.id]; }
  /// For a memory operation. Inline assembly with effects may touch anything.
  Roots roots(const ir::Op& access) const;

  /// Whether later accesses must wait for an atomic. A tile of atomics whose results are ignored only accumulates: the
  /// program cannot tell whose release it saw. A scalar one may be meant as a fence.
  bool acquires(const ir::Op& atomic) const;
  static bool releases(const ir::Op& atomic);

  /// Whether an atomic or a volatile access under `block` might order `access` with what other programs do.
  bool synchronises_within(const ir::Op& access, const ir::Block& block) const;
  bool has_barrier(const ir::Block& block) const { return summarise(block).has_barrier; }
  /// Whether anything else under `block`, which holds `access`, might have to stay in order with it: a conflicting
  /// access to the same memory, or one that synchronises with other programs.
  bool conflicts_within(const ir::Op& access, const ir::Block& block) const;
  /// The same, or a barrier, or a wait for the launch before.
  bool is_ordered_within(const ir::Op& access, const ir::Block& block) const;

 private:
  struct Summary {
    Roots written = 0;
    Roots accessed = 0;
    Roots accessed_twice = 0;  ///< By two operations or more.
    bool has_barrier = false;
    bool awaits_launch = false;
    bool orders_all = false;
    bool orders_writes = false;
  };

  const Summary& summarise(const ir::Block& block) const;

  mutable std::unordered_map<const ir::Block*, Summary> summaries_;
  std::vector<Roots> roots_;
  std::vector<bool> is_watched_;
};

}  // namespace tilec::analysis
