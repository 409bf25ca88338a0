#include "gpu/layout/dot_layout.h"

#include <algorithm>
#include <iterator>

#include "support/bits.h"

namespace tilec::gpu {

using analysis::bits_of;

DotLayout::DotLayout(const ir::Function& function, const ir::Op& dot, const Options& options, int thread_bits,
                     bool rows_first) {
  const ir::Type& a = function.type(dot.operands[A]);
  k_ = a.shape.back();
  m_ = a.shape[a.rank() - 2];
  n_ = function.type(dot.result()).shape.back();
  batch_ = static_cast<int>(a.size() / m_ / k_);
  if (dot.operands.size() > kScales) scales_ = static_cast<int>(function.type(dot.operands[kScales]).shape.back());
  choose_unit(dot, a.scalar, options, thread_bits);
  if (unit() == Unit::Fma) {
    lay_out_fma(thread_bits);
  } else if (unit() == Unit::Tcgen05) {
    accumulator_ = by_rows(n_, thread_bits);
  } else {
    lay_out_tensor_cores(thread_bits, rows_first || unit() == Unit::Wgmma);
  }
  accumulator_ = accumulator_.compact().covering(batch_ * m_ * n_ - 1);
}

void DotLayout::choose_unit(const ir::Op& dot, ir::Scalar element, const Options& options, int thread_bits) {
  k_step_ = std::min(k_, 4);
  if (element == ir::Scalar::F32 && dot.attributes.precision == ir::Precision::Ieee) {
    limitation_ = "tensor cores have no full fp32 precision";
    return;
  }
  const int promotion = dot.attributes.imprecise_k;
  for (const TensorCore& core : tensor_cores()) {
    if (core.operand != element || core.is_scaled != is_scaled() ||
        (core.needs != nullptr && !(options.target.*core.needs)))
      continue;
    const char* obstacle = obstacle_to_tensor_memory(core, options, thread_bits);
    const bool is_wgmma = core.unit == Unit::Wgmma;
    if (k_ < core.k) {
      limitation_ = "tensor cores need 32 bytes of K";
    } else if (obstacle != nullptr) {
      limitation_ = obstacle;
    } else if (is_wgmma && !options.has(Optimisation::Wgmma)) {
      limitation_ = "wgmma is turned off";
    } else if (is_wgmma && (batch_ > 1 || m_ < core.m || n_ < 8 || 1 << (thread_bits - kLaneBits) < core.warps())) {
      limitation_ = "wgmma needs 4 warps, no batch, M of 64 and N of 8";
    } else if (is_wgmma && ir::is_fp8(element) && promotion != 0 && promotion < core.k) {
      limitation_ = "wgmma sums 32 fp8 products at low precision";
    } else {
      instruction_ = &core;
      k_step_ = core.k;
      return;
    }
  }
}

const char* DotLayout::obstacle_to_tensor_memory(const TensorCore& core, const Options& options,
                                                 int thread_bits) const {
  if (core.unit != Unit::Tcgen05) return nullptr;
  if (!options.has(Optimisation::TensorMemory) || options.is_thrifty) return "tensor memory is turned off, or full";
  if (batch_ > 1 || m_ < core.m || n_ < 16 || 1 << thread_bits < kTensorRows || (m_ * n_) >> thread_bits < 8)
    return "tcgen05 needs 4 warps, no batch, M of 128, N of 16 and 8 sums for each thread";
  if (core.operand == ir::Scalar::F32 && k_ < 16) return "tcgen05 needs K of 16 for tf32";
  return is_scaled() && (n_ < 128 || scales_ < 4 || k_ < 64) ? "block scales need N and K of 128" : nullptr;
}

Layout DotLayout::by_rows(int width, int thread_bits) const {
  Layout layout{{}, {bits_of((m_ - 1) * width)}};
  for (uint32_t bit = width / 2; layout.thread_bits() < thread_bits; bit /= 2) layout.threads.images.push_back(bit);
  layout.threads.images.resize(thread_bits);
  layout.registers.images = bits_of((m_ * width - 1) & ~mask_of(layout.threads.images));
  return layout;
}

Layout DotLayout::scales(Side side) const {
  const auto line = [&](int bit) -> uint32_t { return 1 << bit < (side == A ? m_ : n_) ? scales_ << bit : 0; };
  const uint32_t lines = ((side == A ? m_ : n_) - 1) * scales_;
  if (unit() == Unit::Tcgen05) {
    // Each warp has them all: four in a word, and 32 lines in a column.
    Layout layout{{{1, 2}}, {{line(0), line(1), line(2), line(3), line(4)}}};
    layout.threads.images.resize(accumulator_.thread_bits());
    for (const uint32_t mask : {lines & ~mask_of(layout.threads.images), (scales_ - 1) & ~3U})
      std::ranges::copy(bits_of(mask), std::back_inserter(layout.registers.images));
    return layout;
  }
  LinearMap map = operand_map(side);
  for (uint32_t& image : map.images) image = (side == A ? image / k_ : image) * scales_;
  Layout layout = accumulator_.mapped(map).compact();
  const IndexBits lanes = {side == A ? line(3) : 0, 0, line(0), line(1), line(2)};
  std::ranges::copy(lanes, layout.threads.images.begin());
  return layout.without_registers(mask_of(lanes)).with_leading_registers(bits_of(scales_ - 1));
}

IndexBits DotLayout::index_bits(std::string_view fragment, std::optional<Side> side) const {
  IndexBits bits;
  for (size_t at = 0; at < fragment.size(); at += 3) {
    const int bit = fragment[at + 1] - '0';
    const uint32_t of_sum = fragment[at] == 'm' ? m_bit(bit) : n_bit(bit);
    bits.push_back(!side ? of_sum : fragment[at] == 'k' ? k_index(*side, 1 << bit) : operand_map(*side)(of_sum));
  }
  return bits;
}

void DotLayout::lay_out_tensor_cores(int thread_bits, bool rows_first) {
  accumulator_ = {{index_bits(instruction_->sum.registers)}, {index_bits(instruction_->sum.lanes)}};
  if (instruction_->m < 16) accumulator_.registers.images.push_back(m_bit(3));  // A warp takes 16 rows at least.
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
  if (unit() == Unit::Fma) return layout.with_leading_registers(bits_of(k_index(side, k_step_ - 1)));

  const TensorCore::Fragment& own = side == A ? instruction_->a : instruction_->b;
  const IndexBits lanes = index_bits(own.lanes, side);
  std::ranges::copy(lanes, layout.threads.images.begin());
  std::erase_if(layout.registers.images, [&](uint32_t bit) { return (bit & mask_of(lanes)) != 0; });
  IndexBits registers = index_bits(own.registers, side);
  std::erase(registers, 0U);
  return layout.with_leading_registers(registers);
}

Layout DotLayout::operand(Side side) const {
  if (unit() == Unit::Tcgen05) return by_rows(k_, accumulator_.thread_bits());
  return fragment(side).covering(k_index(side, k_ - 1));
}

}  // namespace tilec::gpu
