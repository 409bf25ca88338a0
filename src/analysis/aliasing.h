#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "ir/function.h"

namespace tilec::analysis {

/// Whether `op` is a loop that may be waiting for another program: it has no dot, and reads memory past the L1 cache.
/// Such a wait works under Triton with no acquire, since that moves no load across it.
bool may_poll(const ir::Op& op);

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
  /// program cannot tell whose release it saw. A scalar one may be meant as a fence, if the program has some other way
  /// to see what others do.
  bool acquires(const ir::Op& atomic) const;
  static bool releases(const ir::Op& op);

  /// Whether an atomic, a volatile access or a poll under `block` might order `access` with what other programs do.
  bool synchronises_within(const ir::Op& access, const ir::Block& block) const;
  /// Whether `block` has a barrier, or something that later loads must wait for, before the end of its operation
  /// `last`.
  bool synchronises_up_to(const ir::Op& last, const ir::Block& block) const;
  Roots written_within(const ir::Block& block) const { return summarise(block).written; }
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

  bool orders_all(const ir::Op& op) const;
  const Summary& summarise(const ir::Block& block) const;

  mutable std::unordered_map<const ir::Block*, Summary> summaries_;
  std::vector<Roots> roots_;
  std::vector<bool> is_watched_;
};

}  // namespace tilec::analysis
