#include "gpu/layout/shared_layout.h"

#include <algorithm>
#include <span>

#include "support/bits.h"

namespace tilec::gpu {
namespace {

using analysis::bits_of;

constexpr int kBankRowBytes = 128;

int rank_of(IndexBits vectors) {
  int rank = 0;
  for (size_t i = 0; i < vectors.size(); ++i) {
    if (vectors[i] == 0) continue;
    ++rank;
    for (size_t j = i + 1; j < vectors.size(); ++j) vectors[j] = std::min(vectors[j], vectors[j] ^ vectors[i]);
  }
  return rank;
}

/// How many of a warp's addresses are served together when each moves `bytes`, as a count of lane bits.
int phase_bits(int bytes) { return log2_of(kBankRowBytes / std::max(bytes, 4)); }

void estimate_cost(const Layout& layout, SharedAccess& access, int bytes_at_address, int address_bits) {
  const int phase = phase_bits(bytes_at_address);
  IndexBits words;
  IndexBits banks;
  for (const uint32_t offset : std::span(access.addresses.images).first(phase)) {
    words.push_back(offset / 4);
    banks.push_back(offset % kBankRowBytes / 4);
  }
  access.conflicts = 1 << (rank_of(words) - rank_of(banks));
  access.cost = (layout.register_count() >> access.moved.size()) * (2 + (access.conflicts << (address_bits - phase)));
}

/// Whether only `bits` move an element within aligned runs of `bytes`.
bool owns_low_offsets(const SharedLayout& shared, uint32_t bits, int bytes) {
  for (size_t bit = 0; bit < shared.offsets.images.size(); ++bit) {
    if ((bits >> bit & 1) == 0 && shared.offsets.images[bit] % bytes != 0) return false;
  }
  return true;
}

/// The register bits that step through consecutive elements, up to `limit` bytes.
IndexBits vector_bits(const Layout& layout, const SharedLayout& shared, int limit) {
  IndexBits bits;
  for (int bytes = shared.element_bytes; bytes < limit; bytes *= 2) {
    const uint32_t bit = shared.bit_at(bytes);
    if ((bit & layout.register_mask()) == 0 || !owns_low_offsets(shared, mask_of(bits) | bit, 2 * bytes)) break;
    bits.push_back(bit);
  }
  return bits;
}

/// ldmatrix and stmatrix move up to four matrices of 8 rows by 16 bytes. Lanes 8i to 8i+7 address the rows of matrix i.
SharedAccess matrix_access(SharedAccess::Kind kind, const Layout& layout, const SharedLayout& shared, IndexBits moved,
                           IndexBits rows) {
  const uint32_t in_word = mask_of(moved);
  for (const uint32_t bit : layout.registers.images) {
    if ((bit & in_word) != 0 || rows.size() == kLaneBits) continue;
    moved.push_back(bit);
    rows.push_back(bit);
  }
  const int address_bits = static_cast<int>(rows.size());
  rows.resize(kLaneBits);
  Layout addressing = layout;
  std::ranges::copy(rows, addressing.threads.images.begin());
  SharedAccess access{kind, std::move(moved), addressing.mapped(shared.offsets).threads};
  estimate_cost(layout, access, 16, address_bits);
  return access;
}

std::optional<SharedAccess> try_matrix(const Layout& layout, const SharedLayout& shared) {
  const IndexBits& lanes = layout.threads.images;
  const IndexBits word = vector_bits(layout, shared, 4);
  if (shared.element_bytes << word.size() != 4 || shared.offsets(lanes[0]) != 4 || shared.offsets(lanes[1]) != 8)
    return std::nullopt;
  if (!owns_low_offsets(shared, mask_of(word) | lanes[0] | lanes[1], 16)) return std::nullopt;
  return matrix_access(SharedAccess::Kind::Matrix, layout, shared, word, {lanes[2], lanes[3], lanes[4]});
}

std::optional<SharedAccess> try_transposed_matrix(const Layout& layout, const SharedLayout& shared) {
  const IndexBits& lanes = layout.threads.images;
  if (shared.element_bytes != 2 || layout.registers.images.empty()) return std::nullopt;
  if (shared.offsets(lanes[2]) != 2 || shared.offsets(lanes[3]) != 4 || shared.offsets(lanes[4]) != 8)
    return std::nullopt;
  if (!owns_low_offsets(shared, lanes[2] | lanes[3] | lanes[4], 16)) return std::nullopt;
  const uint32_t pair = layout.registers.images[0];
  return matrix_access(SharedAccess::Kind::TransposedMatrix, layout, shared, {pair}, {pair, lanes[0], lanes[1]});
}

/// Builds one candidate for choose_exchange_layout: `low` takes the lowest offsets, and the rest is swizzled.
class ExchangeBuilder {
 public:
  ExchangeBuilder(uint32_t mask, int element_bytes, const IndexBits& low)
      : shared_{{IndexBits(std::bit_width(mask))}, element_bytes}, unplaced_(mask), next_offset_(element_bytes) {
    for (const uint32_t bit : low) place(bit);
  }

  /// `writers` and `readers` are the index bits that tell apart the addresses served together. Each set gets
  /// independent bank bits: the writers' own ones outright, and the readers' by a swizzle onto those they leave free.
  SharedLayout finish(IndexBits writers, IndexBits readers, const IndexBits& spare) {
    for (IndexBits* side : {&writers, &readers}) {
      std::erase_if(*side, [&](uint32_t bit) { return (bit & unplaced_) == 0; });
      side->resize(std::min<size_t>(side->size(), phase_bits(static_cast<int>(next_offset_))));
    }
    IndexBits free_banks;
    for (const IndexBits& bits : {writers, readers, spare}) {
      for (const uint32_t bit : bits) {
        if ((bit & unplaced_) == 0) continue;
        const bool is_read = (bit & mask_of(readers)) != 0;
        if (next_offset_ < kBankRowBytes && !is_read) free_banks.push_back(next_offset_);
        const bool swizzles = next_offset_ >= kBankRowBytes && is_read && !free_banks.empty();
        uint32_t& offset = place(bit);
        if (!swizzles) continue;
        offset ^= free_banks.back();
        free_banks.pop_back();
      }
    }
    return shared_;
  }

 private:
  uint32_t& place(uint32_t bit) {
    unplaced_ &= ~bit;
    next_offset_ *= 2;
    return shared_.offsets.images[std::countr_zero(bit)] = next_offset_ / 2;
  }

  SharedLayout shared_;
  uint32_t unplaced_;
  uint32_t next_offset_;
};

/// The index bits behind the addresses of one phase, given that `low` holds the lowest offsets.
IndexBits phase_lanes(const Layout& layout, const IndexBits& low, int element_bytes) {
  const IndexBits& lanes = layout.threads.images;
  const bool fills_chunk = element_bytes << low.size() == 16 && low.size() >= 2;
  if (fills_chunk && low.back() == lanes[1] && low[low.size() - 2] == lanes[0]) return {lanes[2], lanes[3], lanes[4]};
  if (low == IndexBits{lanes[2], lanes[3], lanes[4]} && !layout.registers.images.empty()) {
    return {layout.registers.images[0], lanes[0], lanes[1]};
  }
  return {lanes.begin(), lanes.begin() + kLaneBits};
}

}  // namespace

SharedLayout SharedLayout::plain(const ir::Type& type) {
  SharedLayout shared{{bits_of(static_cast<uint32_t>(type.size() - 1))}, type.bytes()};
  for (uint32_t& offset : shared.offsets.images) offset *= type.bytes();
  return shared;
}

uint32_t SharedLayout::bit_at(uint32_t offset) const {
  const auto found = std::ranges::find(offsets.images, offset);
  return found == offsets.images.end() ? 0 : 1U << (found - offsets.images.begin());
}

SharedLayout SharedLayout::through(const LinearMap& source) const {
  SharedLayout result{source, element_bytes};
  for (uint32_t& offset : result.offsets.images) offset = offsets(offset);
  return result;
}

PanelForm PanelForm::of(const ir::Type& type, int inner_axis) {
  const int inner_bytes = type.shape[inner_axis] * type.bytes();
  const bool swizzled = type.size() / type.shape[inner_axis] >= 8 && inner_bytes >= 32;
  // A side of the copy engine's box has at most 256 elements.
  return {inner_axis, std::min(inner_bytes, swizzled ? kBankRowBytes : 256 * type.bytes()), swizzled};
}

SharedLayout PanelForm::layout(const ir::Type& type) const {
  const uint32_t inner = analysis::axis_mask(type.shape, inner_axis);
  IndexBits order = bits_of(inner);
  const IndexBits rows = bits_of(static_cast<uint32_t>(type.size() - 1) & ~inner);
  order.insert(order.begin() + log2_of(row_bytes / type.bytes()), rows.begin(), rows.end());
  SharedLayout shared{{IndexBits(order.size())}, type.bytes()};
  for (size_t i = 0; i < order.size(); ++i) {
    const uint32_t offset = type.bytes() << i;
    shared.offsets.images[std::countr_zero(order[i])] = offset ^ (swizzled ? offset >> 3 & (row_bytes - 16) : 0);
  }
  return shared;
}

SharedAccess plan_shared_access(const Layout& layout, const SharedLayout& shared, bool has_matrix_instruction) {
  SharedAccess best{SharedAccess::Kind::Vector, vector_bits(layout, shared, 16), layout.mapped(shared.offsets).threads};
  estimate_cost(layout, best, shared.element_bytes << best.moved.size(), kLaneBits);
  if (!has_matrix_instruction) return best;
  for (const std::optional<SharedAccess>& other : {try_matrix(layout, shared), try_transposed_matrix(layout, shared)}) {
    if (other && other->cost < best.cost) best = *other;
  }
  return best;
}

SharedLayout choose_exchange_layout(const Layout& from, const Layout& to, uint32_t mask, int element_bytes,
                                    bool has_stmatrix) {
  const size_t chunk_bits = log2_of(16 / element_bytes);
  const size_t word_bits = element_bytes < 4 ? log2_of(4 / element_bytes) : 0;
  std::vector<IndexBits> candidates;
  const auto offer = [&](IndexBits low, size_t length) {
    std::erase_if(low, [&](uint32_t bit) { return (bit & mask) == 0; });
    low.resize(std::min(low.size(), length));
    if (std::ranges::find(candidates, low) == candidates.end()) candidates.push_back(std::move(low));
  };
  for (const auto& [side, other] : {std::pair(&from, &to), std::pair(&to, &from)}) {
    // Registers that both sides have come first, since they widen both accesses.
    IndexBits registers = side->registers.images;
    std::stable_partition(registers.begin(), registers.end(),
                          [mask = other->register_mask()](uint32_t bit) { return (bit & mask) != 0; });
    for (size_t length = word_bits; length <= chunk_bits; ++length) offer(registers, length);
    const IndexBits& lanes = side->threads.images;
    registers.resize(std::min(registers.size(), word_bits));
    registers.insert(registers.end(), {lanes[0], lanes[1]});
    offer(registers, chunk_bits);
    if (element_bytes == 2) offer({lanes[2], lanes[3], lanes[4]}, chunk_bits);
  }

  SharedLayout best;
  int best_cost = 0;
  for (const IndexBits& low : candidates) {
    SharedLayout shared =
        ExchangeBuilder(mask, element_bytes, low)
            .finish(phase_lanes(from, low, element_bytes), phase_lanes(to, low, element_bytes), bits_of(mask));
    const int cost = plan_shared_access(from, shared, has_stmatrix).cost + plan_shared_access(to, shared, true).cost;
    if (best_cost != 0 && cost >= best_cost) continue;
    best = std::move(shared);
    best_cost = cost;
  }
  return best;
}

}  // namespace tilec::gpu
