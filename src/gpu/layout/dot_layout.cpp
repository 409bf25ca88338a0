#include "gpu/layout/dot_layout.h"

#include <algorithm>

#include "support/bits.h"

namespace tilec::gpu {

using analysis::bits_of;

DotLayout::DotLayout(const ir::Function& function, const ir::Op& dot, int capability, int thread_bits,
                     bool rows_first) {
  const ir::Type& a = function.type(dot.operands[A]);
  k_ = a.shape.back();
  m_ = a.shape[a.rank() - 2];
  n_ = function.type(dot.result()).shape.back();
  batch_ = static_cast<int>(a.size() / m_ / k_);
  element_bytes_ = a.bytes();
  choose_unit(dot, a.scalar, capability, thread_bits);
  if (unit_ == Unit::Fma) {
    lay_out_fma(thread_bits);
  } else {
    lay_out_tensor_cores(thread_bits, rows_first || unit_ == Unit::Wgmma);
  }
  accumulator_ = accumulator_.compact().covering(batch_ * m_ * n_ - 1);
}

void DotLayout::choose_unit(const ir::Op& dot, ir::Scalar element, int capability, int thread_bits) {
  const bool full_precision = element == ir::Scalar::F32 && dot.attributes.precision == ir::Precision::Ieee;
  k_step_ = 32 / element_bytes_;
  if (full_precision || k_ < k_step_) {
    limitation_ = full_precision ? "tensor cores have no full fp32 precision" : "tensor cores need 32 bytes of K";
    k_step_ = std::min(k_, 4);
    return;
  }
  unit_ = Unit::Mma;
  if (capability != 90 || element == ir::Scalar::F64) return;
  const int promotion = dot.attributes.imprecise_k;
  if (batch_ > 1 || m_ < 64 || n_ < 8 || thread_bits < kLaneBits + 2) {
    limitation_ = "wgmma needs 4 warps, no batch, M of 64 and N of 8";
  } else if (ir::is_fp8(element) && promotion != 0 && promotion < k_step_) {
    limitation_ = "wgmma sums 32 fp8 products at low precision";
  } else {
    unit_ = Unit::Wgmma;
  }
}

void DotLayout::lay_out_tensor_cores(int thread_bits, bool rows_first) {
  accumulator_ = {{{n_bit(0)}}, {{n_bit(1), n_bit(2), m_bit(0), m_bit(1), m_bit(2)}}};
  accumulator_.registers.images.push_back(m_bit(3));
  IndexBits batches = bits_of((batch_ - 1) * m_ * n_);
  int next_m = 4;
  int rows = std::max(m_, 16);  // what is left to each warp
  int columns = n_;
  while (accumulator_.thread_bits() < thread_bits) {
    uint32_t bit = 0;
    if (!batches.empty()) {
      bit = batches.back();
      batches.pop_back();
    } else if (rows > 16 && (rows_first || rows >= columns || columns <= 8)) {
      bit = m_bit(next_m++);
      rows /= 2;
    } else if (columns > 8) {
      bit = columns /= 2;
    }
    accumulator_.threads.images.push_back(bit);
  }
}

/// Each thread gets a block of rows and columns, so that a value read from shared memory serves several products.
void DotLayout::lay_out_fma(int thread_bits) {
  const int spare = std::max(log2_of(int64_t{batch_} * m_ * n_) - thread_bits, 0);
  const int row_bits = std::min(log2_of(m_), std::max(spare / 2, spare - log2_of(n_)));
  const int column_bits = std::min(log2_of(n_), spare - row_bits);
  const int vector_bits = std::min(column_bits, 2);
  const IndexBits columns = bits_of(n_ - 1);
  const IndexBits rows = bits_of((m_ - 1) * n_);
  const auto thread_columns = columns.end() - (column_bits - vector_bits);
  const auto lane_columns =
      std::min(columns.begin() + std::min<ptrdiff_t>(vector_bits + 3, std::ssize(columns)), thread_columns);

  IndexBits order(columns.begin(), lane_columns);
  order.insert(order.end(), rows.begin(), rows.end() - row_bits);
  order.insert(order.end(), lane_columns, thread_columns);
  for (const uint32_t bit : bits_of((batch_ - 1) * m_ * n_)) order.push_back(bit);
  accumulator_ = Layout::blocked(order, vector_bits, thread_bits);
}

LinearMap DotLayout::operand_map(Side side) const {
  LinearMap map;
  for (const uint32_t bit : bits_of(n_ - 1)) map.images.push_back(side == A ? 0 : bit);
  for (const uint32_t bit : bits_of(m_ - 1)) map.images.push_back(side == A ? bit * k_ : 0);
  for (const uint32_t bit : bits_of(batch_ - 1)) map.images.push_back(bit * k_ * (side == A ? m_ : n_));
  return map;
}

Layout DotLayout::fragment(Side side) const {
  const LinearMap map = operand_map(side);
  Layout layout = accumulator_.mapped(map).compact();
  IndexBits k_bits = bits_of(k_index(side, k_step_ - 1));
  if (unit_ == Unit::Fma) return layout.with_leading_registers(k_bits);

  // A register holds neighbours along K, four lanes continue along K, and eight such groups cover rows or columns.
  const int in_register = element_bytes_ < 4 ? log2_of(4 / element_bytes_) : 0;
  IndexBits& threads = layout.threads.images;
  for (int i = 0; i < 2; ++i) threads[i] = k_bits[in_register + i];
  for (int i = 0; i < 3; ++i) threads[2 + i] = map(side == A ? m_bit(i) : n_bit(i));
  k_bits.erase(k_bits.begin() + in_register, k_bits.begin() + in_register + 2);
  if (side == A && m_bit(3) != 0) k_bits.insert(k_bits.begin() + in_register, map(m_bit(3)));
  std::erase(layout.registers.images, threads[2]);
  return layout.with_leading_registers(k_bits);
}

Layout DotLayout::operand(Side side) const { return fragment(side).covering(k_index(side, k_ - 1)); }

}  // namespace tilec::gpu
