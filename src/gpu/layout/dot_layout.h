#pragma once

#include <optional>

#include "gpu/compile.h"
#include "gpu/layout/layout.h"
#include "gpu/layout/tensor_cores.h"

namespace tilec::gpu {

inline constexpr int kTensorRows = 128;

/// Which multiplier runs one Dot, and how its accumulator and operands are laid out for it.
///
/// Fragments are written in terms of the bits of m, n and k. A bit past the end of an axis is 0, so a tile smaller
/// than an instruction is simply replicated to fill it.
class DotLayout {
 public:
  using Unit = TensorCore::Unit;
  enum Side : uint8_t { A, B };
  static constexpr size_t kScales = 3;  ///< The operand that has A's scales. B's come next.

  /// With `rows_first`, warps split M before N, so that one dot's result can feed the next without leaving its warp.
  DotLayout(const ir::Function& function, const ir::Op& dot, const Options& options, int thread_bits, bool rows_first);

  Unit unit() const { return instruction_ != nullptr ? instruction_->unit : Unit::Fma; }
  /// Whether a dot only starts, and reads B from shared memory.
  bool is_asynchronous() const { return unit() <= Unit::Wgmma; }
  /// Not for Fma.
  const TensorCore& instruction() const { return *instruction_; }
  /// Why a faster unit is not used; empty if there is none.
  const char* limitation() const { return limitation_; }
  const Layout& accumulator() const { return accumulator_; }

  int m() const { return m_; }
  int n() const { return n_; }
  int k() const { return k_; }
  /// How much of K one instruction takes; for Fma, one vector read.
  int k_step() const { return k_step_; }

  /// The registers that an operand needs for the first `k_step()` of K. The leading register bits are one
  /// instruction's, in its order.
  Layout fragment(Side side) const;
  /// The fragment for all of K. For Tcgen05, only A has one.
  Layout operand(Side side) const;

  bool is_scaled() const { return scales_ != 0; }
  /// How many scales of a row one instruction takes.
  int scales_per_step() const { return scales_ * k_step_ / k_; }
  /// Where the instructions need all the scales of A or B. A row's consecutive scales are in the leading registers.
  Layout scales(Side side) const;

  /// A fragment's bits as those of an operand's index, or with no `side` of the accumulator's.
  IndexBits index_bits(std::string_view fragment, std::optional<Side> side = {}) const;

  /// From an accumulator index to the index of its row of A, or its column of B, at k = 0.
  LinearMap operand_map(Side side) const;
  /// The index of element `k` of an operand's first row or column.
  uint32_t k_index(Side side, int k) const { return side == A ? k : k * n_; }

 private:
  uint32_t m_bit(int bit) const { return 1 << bit < m_ ? static_cast<uint32_t>(n_) << bit : 0; }
  uint32_t n_bit(int bit) const { return 1 << bit < n_ ? 1U << bit : 0; }
  void choose_unit(const ir::Op& dot, ir::Scalar element, const Options& options, int thread_bits);
  const char* obstacle_to_tensor_memory(const TensorCore& core, const Options& options, int thread_bits) const;
  /// M rows of `width` elements, as tensor memory holds them: one for each of 128 threads. Further warps take further
  /// rows, or else the ends of the same ones.
  Layout by_rows(int width, int thread_bits) const;
  void lay_out_tensor_cores(int thread_bits, bool rows_first);
  void lay_out_fma(int thread_bits);

  const TensorCore* instruction_ = nullptr;
  const char* limitation_ = "";
  int m_, n_, k_, batch_;
  int scales_ = 0;  ///< For each row.
  int k_step_ = 1;
  Layout accumulator_;
};

}  // namespace tilec::gpu
