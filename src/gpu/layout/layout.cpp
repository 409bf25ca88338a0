#include "gpu/layout/layout.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

namespace tilec::gpu {
namespace {

uint32_t union_of(std::span<const uint32_t> bits) {
  return std::accumulate(bits.begin(), bits.end(), 0U, std::bit_or());
}

std::string name_bits(std::span<const uint32_t> bits, const ir::Shape& shape) {
  std::string text;
  for (const uint32_t bit : bits) {
    if (!text.empty()) text += ' ';
    if (bit == 0) text += '-';
    for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
      const uint32_t mask = analysis::axis_mask(shape, axis);
      if ((bit & mask) != 0) text += std::to_string(axis) + '.' + std::to_string(std::popcount(mask & (bit - 1)));
    }
  }
  return text;
}

}  // namespace

uint32_t mask_of(const IndexBits& bits) { return union_of(bits); }

Layout Layout::blocked(const IndexBits& order, int vector_bits, int thread_bits) {
  Layout layout = uniform(thread_bits);
  for (int i = 0; i < static_cast<int>(order.size()); ++i) {
    if (i >= vector_bits && i < vector_bits + thread_bits) {
      layout.threads.images[i - vector_bits] = order[i];
    } else {
      layout.registers.images.push_back(order[i]);
    }
  }
  return layout;
}

uint32_t Layout::register_mask() const { return union_of(registers.images); }
uint32_t Layout::lane_mask() const { return union_of(std::span(threads.images).first(kLaneBits)); }
uint32_t Layout::warp_mask() const { return union_of(std::span(threads.images).subspan(kLaneBits)); }

uint32_t Layout::replica_bits() const {
  uint32_t bits = 0;
  for (int bit = 0; bit < thread_bits(); ++bit) bits |= threads.images[bit] == 0 ? 1U << bit : 0;
  return bits;
}

int Layout::register_of(uint32_t index) const {
  int number = 0;
  for (size_t bit = 0; bit < registers.images.size(); ++bit)
    number |= (index & registers.images[bit]) != 0 ? 1 << bit : 0;
  return number;
}

int Layout::thread_bit_of(uint32_t index_bit) const {
  const auto found = std::ranges::find(threads.images, index_bit);
  return found == threads.images.end() ? -1 : static_cast<int>(found - threads.images.begin());
}

Layout Layout::mapped(const LinearMap& map) const {
  Layout result = *this;
  for (uint32_t& bit : result.registers.images) bit = map(bit);
  for (uint32_t& bit : result.threads.images) bit = map(bit);
  return result;
}

Layout Layout::compact() const {
  Layout result = *this;
  std::erase(result.registers.images, 0U);
  return result;
}

Layout Layout::without_registers(uint32_t mask) const {
  Layout result = *this;
  std::erase_if(result.registers.images, [&](uint32_t bit) { return (bit & mask) != 0; });
  return result;
}

Layout Layout::with_leading_registers(const IndexBits& bits) const {
  Layout result{{bits}, threads};
  const uint32_t leading = mask_of(bits);
  for (const uint32_t bit : registers.images) {
    if ((bit & leading) == 0) result.registers.images.push_back(bit);
  }
  return result;
}

Layout Layout::covering(uint32_t mask) const {
  Layout result = *this;
  for (const uint32_t bit : analysis::bits_of(mask & ~(register_mask() | union_of(threads.images))))
    result.registers.images.push_back(bit);
  return result;
}

Layout Layout::scattered(uint32_t mask) const {
  Layout result = *this;
  IndexBits spare = analysis::bits_of(register_mask() & ~mask);
  for (int lane = kLaneBits - 1; lane >= 0 && !spare.empty(); --lane) {
    if ((threads.images[lane] & mask) == 0) continue;
    result.threads.images[lane] = spare.back();
    std::erase(result.registers.images, spare.back());
    spare.pop_back();
  }
  return result;
}

Layout Layout::with_registers(uint32_t mask) const {
  Layout result = *this;
  IndexBits& held = result.registers.images;
  for (uint32_t& bit : result.threads.images) {
    const auto spare = std::find_if(held.rbegin(), held.rend(), [&](uint32_t each) { return (each & mask) == 0; });
    if ((bit & mask) != 0 && spare != held.rend()) std::swap(bit, *spare);
  }
  return result;
}

std::string Layout::to_string(const ir::Shape& shape) const {
  const std::span<const uint32_t> all = threads.images;
  return "regs[" + name_bits(registers.images, shape) + "] lanes[" + name_bits(all.first(kLaneBits), shape) +
         "] warps[" + name_bits(all.subspan(kLaneBits), shape) + "]";
}

}  // namespace tilec::gpu
