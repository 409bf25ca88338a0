#include "gpu/lower/combiner.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;

/// A work-efficient scan, one bit of the axis at a time: combine neighbouring pairs, scan the pairs' totals, and hand
/// each pair's prefix back down. Whether the bit is a register's, a lane's or a warp's only changes how a pair meets.
class Scanner {
 public:
  Scanner(Context& context, const ir::Op& op)
      : context_(context), op_(op), combiner_(context, op), count_(op.operands.size()) {}

  void lower() {
    const Tiles tiles = combiner_.operands();
    const Tiles before = prefixes(tiles, analysis::axis_mask(context_.type(op_.result()).shape, op_.attributes.axis));
    Tiles results = Combiner::build(tiles, tiles[0].layout, [&](uint32_t index) {
      return after(Combiner::element(before, index), Combiner::element(tiles, index));
    });
    for (size_t i = 0; i < count_; ++i) context_.define(op_.results[i], std::move(results[i]));
  }

 private:
  /// With an identity, an empty prefix needs no flag.
  std::optional<Operand> identity() const {
    const ir::Type& type = context_.type(op_.result());
    const Width width = thread::width_for(type.bits());
    if (combiner_.simple() == OpKind::Add) return constant(width, 0);
    if (combiner_.simple() == OpKind::FAdd)
      return constant(width, static_cast<int64_t>(ir::float_bits(type.scalar, -0.0)));
    return std::nullopt;
  }

  /// `element` combined behind `prefix`, whose last register says whether it holds anything. So does the result's.
  Operands after(Operands prefix, const Operands& element) const {
    const Operand present = prefix.back();
    prefix.pop_back();
    Operands result =
        present == kFalse ? element : combiner_.select(present, combiner_.combine(prefix, element), element);
    result.push_back(kTrue);
    return result;
  }

  /// For each element, the combination of those before it along the bits of `mask`.
  Tiles prefixes(const Tiles& tiles, uint32_t mask) const {
    const Layout& layout = tiles[0].layout;
    Tiles model = tiles;
    model.push_back({.bits = 1});
    if (mask == 0) {
      return Combiner::build(model, layout, [&](uint32_t index) {
        Operands empty = identity() ? Operands{*identity()} : Combiner::element(tiles, index);
        empty.push_back(identity() ? kTrue : kFalse);
        return empty;
      });
    }
    const uint32_t bit = mask & -mask;
    if ((bit & layout.warp_mask()) != 0) return prefixes_across_warps(tiles, mask);

    const int lane_bit = layout.thread_bit_of(bit);
    if (const int count = lane_run(layout, mask); count > 1 && !combiner_.simple())
      return prefixes_across_lanes(tiles, mask, count);
    const uint32_t first = op_.attributes.reverse ? bit : 0;
    const auto is_second = [&](uint32_t index) {
      return (lane_bit >= 0 ? context_.thread_bit(lane_bit) : constant(Width::Pred, (index & bit) != 0 ? 1 : 0))
          .plus(first != 0 ? 1 : 0);
    };
    const Tiles partners = Combiner::build(tiles, layout, [&](uint32_t index) {
      return lane_bit >= 0 ? combiner_.neighbour(tiles, Combiner::element(tiles, index), lane_bit)
                           : Combiner::element(tiles, index ^ bit);
    });
    Layout paired = layout;
    std::erase(paired.registers.images, bit);
    if (lane_bit >= 0) paired.threads.images[lane_bit] = 0;
    const Tiles totals = Combiner::build(tiles, paired, [&](uint32_t index) {
      return combiner_.combine_pair(Combiner::element(tiles, index), Combiner::element(partners, index),
                                    is_second(index));
    });
    const Tiles outer = prefixes(totals, mask ^ bit);
    return Combiner::build(model, layout, [&](uint32_t index) {
      Operands prefix = Combiner::element(outer, index);
      if (is_second(index) == kFalse) return prefix;
      return combiner_.select(is_second(index), after(prefix, Combiner::element(partners, index)), prefix);
    });
  }

  /// How many of the lowest bits of `mask` are consecutive lane bits.
  static int lane_run(const Layout& layout, uint32_t mask) {
    const IndexBits bits = analysis::bits_of(mask);
    const int first = layout.thread_bit_of(bits[0]);
    int count = 0;
    while (first >= 0 && first + count < kLaneBits && count < std::ssize(bits) &&
           layout.threads.images[first + count] == bits[count])
      ++count;
    return count;
  }

  /// Lanes cost the same whether they work or not, so they take `count` bits with one combination for each, by reaching
  /// back 1, 2, 4 lanes and so on. Pairing would take two.
  Tiles prefixes_across_lanes(const Tiles& tiles, uint32_t mask, int count) const {
    thread::Builder& b = context_.b;
    const Layout& layout = tiles[0].layout;
    const bool reverse = op_.attributes.reverse;
    const int lowest = 1 << layout.thread_bit_of(mask & -mask);
    const int lanes = lowest * ((1 << count) - 1);
    const Operand position = b.bit_and(b.bit_xor(context_.thread_id(), i32(reverse ? lanes : 0)), lanes);
    const auto shuffled = [&](Operands element, std::string_view mode, Operand lane) {
      for (size_t i = 0; i < count_; ++i) element[i] = shuffle(context_, element[i], tiles[i].bits, mode, lane);
      return element;
    };
    const auto earlier = [&](const Operands& element, int distance) {
      Operands prefix = shuffled(element, reverse ? "down" : "up", i32(distance));
      prefix.push_back(b.compare(ir::Predicate::Ge, position, i32(distance)));
      return prefix;
    };
    const Tiles running = Combiner::build(tiles, layout, [&](uint32_t index) {
      Operands element = Combiner::element(tiles, index);
      for (int distance = lowest; distance < lanes; distance *= 2) {
        element = after(earlier(element, distance), element);
        element.pop_back();
      }
      return element;
    });

    Layout merged = layout;
    for (const uint32_t lane : analysis::bits_of(lanes)) merged.threads.images[std::countr_zero(lane)] = 0;
    const Operand last_lane = b.bit_and(context_.thread_id(), 31 & ~lanes).plus(reverse ? 0 : lanes);
    const Tiles totals = Combiner::build(
        tiles, merged, [&](uint32_t index) { return shuffled(Combiner::element(running, index), "idx", last_lane); });
    const Tiles outer = prefixes(totals, mask & ~layout.threads(lanes));
    return Combiner::build(outer, layout, [&](uint32_t index) {
      const Operands prefix = Combiner::element(outer, index);
      Operands inner = earlier(Combiner::element(running, index), lowest);
      const Operand present = inner.back();
      inner.pop_back();
      return combiner_.select(present, after(prefix, inner), prefix);
    });
  }

  /// `layout` with the bits of `mask` in the lanes that hold copies, as far as those go.
  static Layout spread_over_lanes(Layout layout, uint32_t mask) {
    for (const uint32_t bit : analysis::bits_of(mask & ~layout.lane_mask())) {
      if (const int warp_bit = layout.thread_bit_of(bit); warp_bit >= 0) layout.threads.images[warp_bit] = 0;
      const int idle = layout.thread_bit_of(0);
      if (idle < 0 || idle >= kLaneBits) continue;
      layout = layout.without_registers(bit);
      layout.threads.images[idle] = bit;
    }
    return layout.covering(mask);
  }

  /// Every warp scans all the warps' totals, and keeps its own prefix.
  Tiles prefixes_across_warps(const Tiles& tiles, uint32_t mask) const {
    const Layout& layout = tiles[0].layout;
    const Layout all =
        combiner_.simple() ? Combiner::gathered_from_warps(layout, mask) : spread_over_lanes(layout, mask);
    Tiles gathered = prefixes(convert(context_, tiles, all), mask);
    if (!identity()) return convert(context_, gathered, layout);
    gathered.pop_back();
    Tiles own = convert(context_, gathered, layout);
    own.push_back({layout, Operands(layout.register_count(), kTrue), 1});
    return own;
  }

  Context& context_;
  const ir::Op& op_;
  Combiner combiner_;
  size_t count_;
};

}  // namespace

void lower_scan(Context& context, const ir::Op& op) { Scanner(context, op).lower(); }

}  // namespace tilec::gpu
