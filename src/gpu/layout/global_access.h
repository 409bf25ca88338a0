#pragma once

#include <optional>
#include <string>

#include "analysis/facts.h"
#include "gpu/compile.h"
#include "gpu/layout/layout.h"

namespace tilec::gpu {

/// What is known about the addresses of one Load, Store, Atomic or AtomicCas, and which layouts suit them.
class GlobalAccess {
 public:
  GlobalAccess(const ir::Function& function, const analysis::FactTable& facts, const ir::Op& op, const Target& target);

  /// The access with the widest vectors: by what is proven, or else by hints, as far as Triton relies on those.
  static GlobalAccess best(const ir::Function& function, const analysis::FactTable& facts, const ir::Op& op,
                           const Options& options);

  /// The operation's mask, or none.
  static ir::Value mask_of(const ir::Op& op);

  /// What its vectors rest on.
  const analysis::FactTable& facts() const { return facts_; }

  /// The index bits of the widest vector that is contiguous, aligned and masked as one, among `available` bits.
  IndexBits vector_bits(uint32_t available = ~0U) const;
  bool is_contiguous() const { return !run_.empty(); }
  /// The axis along which addresses are contiguous, or else likely to be closest.
  int inner_axis() const;

  /// Neighbouring lanes touch neighbouring vectors.
  /// A small tile gets shorter vectors, so that more threads share it, but no shorter than `least_bytes`.
  Layout coalesced(int thread_bits, int least_bytes = 1) const;
  /// `held`, where the data is or is wanted, unless converting to or from the coalesced layout pays.
  Layout choose(const Layout& held) const;

  /// For a remark: the width used in `layout` and what prevents a wider one.
  std::string explain(const Layout& layout) const;

 private:
  /// The assembler makes a loop of compare-and-swap of an atomic on one 16-bit float, which contention slows
  /// twentyfold.
  bool needs_pairs() const;
  /// Lets a vector be masked off from some element to its end, if the mask is of that kind.
  void allow_partial_vectors();
  /// Keeps a vector within one row, and within what each thread has if the tile is shared out evenly.
  void limit_as_triton_does(int threads);

  /// In bytes, between neighbours that have different addresses.
  double likely_step(int axis) const;
  int cost(const Layout& layout) const;

  const ir::Function& function_;
  const analysis::FactTable& facts_;
  const ir::Op& op_;
  const ir::Type& type_;  ///< Of the pointers.
  const Target& target_;
  int element_bytes_;
  int widest_bytes_;
  const analysis::Facts& pointers_;
  uint32_t mask_constant_ = ~0U;  ///< The index bits that the mask does not keep out of a vector.
  IndexBits run_;
};

}  // namespace tilec::gpu
