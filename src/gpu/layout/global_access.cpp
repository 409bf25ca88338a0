#include "gpu/layout/global_access.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "analysis/likely_step.h"
#include "support/bits.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;

int widest_bytes(const ir::Op& op, ir::Scalar element, const Target& target) {
  if (op.kind == OpKind::Load || op.kind == OpKind::Store) return 16;
  if (op.kind != OpKind::Atomic || op.attributes.atomic != ir::AtomicKind::FAdd || element == ir::Scalar::F64)
    return ir::byte_width(element);
  if (target.has_wide_atomics) return 16;
  return element == ir::Scalar::BF16 ? 2 : 4;
}

/// Whether `mask` is true up to some element of each vector and false from there on. lower/vector_access.cpp follows
/// the same cases to count the elements.
bool is_prefix(const ir::Function& function, const analysis::FactTable& facts, ir::Value mask, IndexBits vector,
               int depth) {
  if ((gpu::mask_of(vector) & ~facts[mask].constant_bits()) == 0) return true;
  const ir::Op* op = function.definition(mask);
  if (op == nullptr || depth == 0) return false;
  if (op->kind == OpKind::CmpI) {
    const ir::Predicate predicate = op->attributes.predicate;
    const analysis::Facts& index = facts[op->operands[0]];
    IndexBits run = index.contiguous_run(1);
    run.resize(std::min(run.size(), vector.size()));
    return (predicate == ir::Predicate::Lt || predicate == ir::Predicate::LtU) && run == vector &&
           index.never_wraps(gpu::mask_of(vector), predicate == ir::Predicate::LtU) &&
           function.type(op->operands[0]).bits() >= 32 &&
           (gpu::mask_of(vector) & ~facts[op->operands[1]].constant_bits()) == 0;
  }
  if (analysis::only_moves_elements(op->kind)) {
    std::ranges::transform(vector, vector.begin(), analysis::source_index_map(function, *op));
  } else if (op->kind != OpKind::And) {
    return false;
  }
  return std::ranges::all_of(op->operands,
                             [&](ir::Value part) { return is_prefix(function, facts, part, vector, depth - 1); });
}

}  // namespace

GlobalAccess::GlobalAccess(const ir::Function& function, const analysis::FactTable& facts, const ir::Op& op,
                           const Target& target)
    : function_(function),
      facts_(facts),
      op_(op),
      type_(function.type(op.operands[0])),
      target_(target),
      element_bytes_(ir::byte_width(type_.scalar)),
      widest_bytes_(widest_bytes(op, type_.scalar, target)),
      pointers_(facts[op.operands[0]]),
      run_(pointers_.contiguous_run(element_bytes_)) {
  if (const ir::Value mask = mask_of(op)) mask_constant_ = facts[mask].constant_bits();
}

ir::Value GlobalAccess::mask_of(const ir::Op& op) {
  return op.kind == OpKind::AtomicCas ? ir::Value{} : op.operand_or_none(op.kind == OpKind::Load ? 1 : 2);
}

GlobalAccess GlobalAccess::best(const ir::Function& function, const analysis::FactTable& facts, const ir::Op& op,
                                const Options& options) {
  GlobalAccess proven(function, facts, op, options.target);
  if (!options.has(Optimisation::Vectors)) {
    proven.widest_bytes_ = proven.element_bytes_;
    return proven;
  }
  if ((op.kind == OpKind::Load || op.kind == OpKind::Store) && !op.attributes.is_volatile)
    proven.allow_partial_vectors();
  if (&facts.with_hints() == &facts) return proven;
  GlobalAccess hinted(function, facts.with_hints(), op, options.target);
  hinted.limit_as_triton_does(32 * options.num_warps);
  const auto merit = [](const GlobalAccess& access) {
    return std::pair(access.vector_bits().size(), access.is_contiguous());
  };
  return merit(hinted) > merit(proven) ? hinted : proven;
}

void GlobalAccess::allow_partial_vectors() {
  if (!mask_of(op_)) return;
  const uint32_t constant = std::exchange(mask_constant_, ~0U);
  if (!is_prefix(function_, facts_, mask_of(op_), vector_bits(), 10)) mask_constant_ = constant;
}

void GlobalAccess::limit_as_triton_does(int threads) {
  if (!is_contiguous()) return;
  const int64_t elements = std::min<int64_t>(type_.shape[inner_axis()], std::max<int64_t>(type_.size() / threads, 1));
  widest_bytes_ = static_cast<int>(std::min<int64_t>(widest_bytes_, elements * element_bytes_));
}

IndexBits GlobalAccess::vector_bits(uint32_t available) const {
  IndexBits bits;
  uint32_t taken = 0;
  for (const uint32_t bit : run_) {
    const int bytes = element_bytes_ << (bits.size() + 1);
    taken |= bit;
    if (bytes > widest_bytes_ || (bit & available & mask_constant_) == 0) break;
    if (pointers_.keeping(taken).alignment < log2_of(bytes)) break;
    bits.push_back(bit);
  }
  return bits;
}

bool GlobalAccess::needs_pairs() const {
  return op_.kind == OpKind::Atomic && element_bytes_ == 2 && !vector_bits().empty();
}

double GlobalAccess::likely_step(int axis) const {
  const uint32_t moving = analysis::axis_mask(type_.shape, axis) & ~pointers_.constant_bits();
  if (moving == 0) return std::numeric_limits<double>::infinity();
  return analysis::likely_step(function_, facts_, op_.operands[0], moving & -moving);
}

int GlobalAccess::inner_axis() const {
  int axis = type_.rank() - 1;
  if (is_contiguous()) {
    while ((analysis::axis_mask(type_.shape, axis) & run_[0]) == 0) --axis;
    return axis;
  }
  // Steps that leave the cache line are all as bad, and the last axis suits most other tiles.
  double least = axis > 0 ? std::min(likely_step(axis), 128.0) : 0;
  for (int other = axis - 1; other >= 0; --other) {
    if (const double step = likely_step(other); step < least) std::tie(axis, least) = std::pair(other, step);
  }
  return axis;
}

Layout GlobalAccess::coalesced(int thread_bits, int least_bytes) const {
  const auto all = static_cast<uint32_t>(type_.size() - 1);
  if (all == 0) return Layout::uniform(thread_bits);
  // With no run, an axis on which the address does not change is the worst one to spread over lanes.
  const uint32_t repeated = pointers_.constant_bits();
  IndexBits order = run_;
  for (const uint32_t mask : {analysis::axis_mask(type_.shape, inner_axis()) & ~repeated, all & ~repeated, all}) {
    for (const uint32_t bit : analysis::bits_of(mask & ~gpu::mask_of(order))) order.push_back(bit);
  }
  if (needs_pairs()) least_bytes = std::max(least_bytes, 4);
  const int per_thread =
      std::max(static_cast<int>(order.size()) - thread_bits, log2_of(ceil_div(least_bytes, element_bytes_)));
  return Layout::blocked(order, std::min(static_cast<int>(vector_bits().size()), per_thread), thread_bits);
}

/// Instructions and 32-byte sectors for each warp. The cache absorbs much of what loads waste. Atomics pay in full, and
/// so do stores that fill a sector in several goes. A store also pays for each line of 128 bytes that it touches.
int GlobalAccess::cost(const Layout& layout) const {
  const IndexBits vector = vector_bits(layout.register_mask());
  const auto within = [&](int bytes) {
    uint32_t bits = 0;
    for (size_t i = 0; i < run_.size() && element_bytes_ << i < bytes; ++i) bits |= run_[i];
    return bits;
  };
  const auto touched = [&](int bytes) {
    return 1 << std::popcount(layout.lane_mask() & ~(within(bytes) | pointers_.constant_bits()));
  };
  const bool fills_sectors = (within(32) & ~(gpu::mask_of(vector) | layout.lane_mask())) == 0;
  int each = 8 * touched(32);
  if (op_.kind == OpKind::Load) each = touched(32);
  if (op_.kind == OpKind::Store) each = (fills_sectors ? 2 : 8) * touched(32) + 6 * touched(128);
  return (layout.register_count() >> vector.size()) * (4 + each);
}

Layout GlobalAccess::choose(const Layout& held) const {
  if (!is_contiguous()) return held;
  Layout best = coalesced(held.thread_bits());
  const bool parts_pairs = needs_pairs() && vector_bits(held.register_mask()).empty();
  const bool full_width = element_bytes_ << vector_bits(held.register_mask()).size() == 16;
  if (full_width && held.register_count() <= best.register_count() && op_.kind != OpKind::Atomic &&
      op_.kind != OpKind::Store)
    return held;
  // A conversion passes through shared memory in one round for each register that the layouts have in common.
  constexpr int64_t kMostScratchBytes = 64 * 1024;
  const int round_bits = std::popcount(held.register_mask() & best.register_mask());
  if ((type_.size() * element_bytes_) >> round_bits > kMostScratchBytes) return held;
  const int conversion = 96 + held.register_count() * element_bytes_;
  return !parts_pairs && cost(held) <= cost(best) + conversion ? held : best;
}

std::string GlobalAccess::explain(const Layout& layout) const {
  const IndexBits used = vector_bits(layout.register_mask());
  const int bytes = element_bytes_ << used.size();
  const std::string width = fmt::format("{}-bit accesses", 8 * bytes);
  if (bytes >= widest_bytes(op_, type_.scalar, target_)) return width;
  if (run_.size() == used.size())
    return fmt::format("{}: no more than {} elements are known to be contiguous", width, 1 << used.size());
  if ((run_[used.size()] & mask_constant_) == 0)
    return fmt::format("{}: the mask may change within {} elements", width, 2 << used.size());
  if (vector_bits().size() == used.size() && bytes < widest_bytes_)
    return fmt::format("{}: the address is not known to be a multiple of {}", width, 2 * bytes);
  return width + ": each thread holds no more neighbouring elements";
}

}  // namespace tilec::gpu
