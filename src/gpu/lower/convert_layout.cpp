#include <fmt/core.h>

#include <algorithm>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

/// Larger tiles go through shared memory in rounds, so that the scratch does not limit how many programs are resident.
constexpr int kScratchBytes = 16384;

/// From the number of a thread of `to`, to that of the lane of `from` which holds its elements. Along lanes that hold
/// copies, a thread reads its own.
LinearMap source_lanes(const Layout& from, const Layout& to) {
  LinearMap lanes{IndexBits(to.thread_bits())};
  for (int bit = 0; bit < to.thread_bits(); ++bit) {
    if ((to.threads.images[bit] & from.lane_mask()) != 0)
      lanes.images[bit] = 1U << from.thread_bit_of(to.threads.images[bit]);
    if (bit < kLaneBits && from.threads.images[bit] == 0) lanes.images[bit] ^= 1U << bit;
  }
  return lanes;
}

/// The lane bit that alone differs between the layouts, if it changes places with a register bit.
std::optional<int> swapped_lane(const Layout& from, const Layout& to) {
  for (int lane = 0; lane < kLaneBits; ++lane) {
    LinearMap threads = from.threads;
    threads.images[lane] = to.threads.images[lane];
    if (threads == to.threads && (threads.images[lane] & from.register_mask()) != 0 &&
        (from.threads.images[lane] & to.register_mask()) != 0)
      return lane;
  }
  return std::nullopt;
}

/// Pairs of lanes exchange half of their registers.
Tile swap_with_lane(Context& context, const Tile& tile, const Layout& to, int lane) {
  thread::Builder& b = context.b;
  const uint32_t kept = to.threads.images[lane];
  const uint32_t gained = tile.layout.threads.images[lane];
  const Layout half = to.without_registers(gained);
  const Operands lows = b.pack(tile.arranged(half).registers, tile.bits);
  const Operands highs = b.pack(tile.arranged(half, kept).registers, tile.bits);
  const Operand is_high = context.thread_bit(lane);
  Operands sides[2];
  for (size_t i = 0; i < lows.size(); ++i) {
    const Operand given = b.select(is_high, lows[i], highs[i]);
    const Operand taken = shuffle(context, given, thread::bit_count(given.width), "bfly", i32(1 << lane));
    sides[0].push_back(b.select(is_high, taken, lows[i]));
    sides[1].push_back(b.select(is_high, highs[i], taken));
  }
  Tile result{half.covering(gained), {}, tile.bits};
  for (const Operands& words : sides)
    std::ranges::copy(b.unpack(words, tile.bits, half.register_count()), std::back_inserter(result.registers));
  return result.arranged(to);
}

/// Each thread fetches all the registers of each lane that it needs something from, and picks among them.
/// Whatever it does not pick is dead code.
Tile convert_within_warps(Context& context, const Tile& tile, const Layout& to) {
  thread::Builder& b = context.b;
  const Layout& from = tile.layout;
  if (const std::optional<int> lane = swapped_lane(from, to)) return swap_with_lane(context, tile, to, *lane);
  const std::vector<int> choosing = choosing_bits(from, to);
  std::map<uint32_t, Tile> fetched;  // by the index bits that move the source lane
  const auto source_of = [&](uint32_t index) -> const Tile& {
    if (stays_in_lane(from, to)) return tile;
    const auto [entry, is_new] = fetched.try_emplace(index & from.lane_mask(), tile);
    if (!is_new) return entry->second;
    uint32_t lane = 0;
    for (const uint32_t bit : analysis::bits_of(entry->first)) lane |= 1U << from.thread_bit_of(bit);
    Operands words = b.pack(tile.registers, tile.bits);
    const Operand source = b.bit_xor(context.thread_offset(source_lanes(from, to)), i32(lane));
    for (Operand& word : words) word = shuffle(context, word, thread::bit_count(word.width), "idx", source);
    entry->second.registers = b.unpack(words, tile.bits, tile.registers.size());
    return entry->second;
  };

  Tile result{to, {}, tile.bits};
  for (int r = 0; r < to.register_count(); ++r) {
    const Tile& source = source_of(to.registers(r));
    Operands candidates;
    for (uint32_t choice = 0; choice < 1U << choosing.size(); ++choice) {
      uint32_t index = to.registers(r);
      for (size_t i = 0; i < choosing.size(); ++i) index ^= (choice >> i & 1) * to.threads.images[choosing[i]];
      candidates.push_back(source.at(index));
    }
    for (const int bit : choosing) {
      for (size_t i = 0; i < candidates.size() / 2; ++i)
        candidates[i] = b.select(context.thread_bit(bit), candidates[2 * i + 1], candidates[2 * i]);
      candidates.resize(candidates.size() / 2);
    }
    result.registers.push_back(candidates[0]);
  }
  return result;
}

}  // namespace

Operand shuffle(Context& context, Operand value, int bits, std::string_view mode, Operand lane, int width,
                Operand members) {
  thread::Builder& b = context.b;
  if (value.is_constant()) return value;
  if (bits == 64) {
    const auto [low, high] = b.halves(value);
    return b.pure("mov.b64 $0, {$1, $2}", Width::B64,
                  {shuffle(context, low, 32, mode, lane, width, members),
                   shuffle(context, high, 32, mode, lane, width, members)});
  }
  const Operand control = i32((32 - width) << 8 | (mode == "up" ? 0 : 31));
  return b.narrow(
      b.read(fmt::format("shfl.sync.{}.b32", mode), Width::B32, {b.extend(value, bits, false), lane, control, members}),
      bits);
}

Tiles convert(Context& context, const Tiles& tiles, const Layout& to) {
  if (!converts_within_warps(tiles[0].layout, to)) return exchange(context, tiles, to);
  Tiles results;
  for (const Tile& tile : tiles) results.push_back(convert_within_warps(context, tile, to));
  return results;
}

Tiles exchange(Context& context, const Tiles& tiles, const Layout& to) {
  const Layout& from = tiles[0].layout;
  const uint32_t all = from.register_mask() | from.lane_mask() | from.warp_mask();
  int element_bytes = 0;
  for (const Tile& tile : tiles) element_bytes += tile.element_bytes();
  uint32_t rounds = 0;
  const auto elements = [&] { return 1 << std::popcount(all & ~rounds); };
  for (uint32_t common = from.register_mask() & to.register_mask(); common != 0; common &= ~rounds) {
    if (elements() * element_bytes <= std::max(kScratchBytes, context.schedule.ring_bytes.largest / 2)) break;
    rounds |= std::bit_floor(common);
  }
  if (elements() > 256) {
    context.remark("layout-conversion",
                   fmt::format("{} bytes pass through shared memory", element_bytes << std::popcount(all)));
  }

  const Layout from_part = from.without_registers(rounds);
  const Layout to_part = to.without_registers(rounds);
  std::vector<SharedTile> scratch;
  Tiles results;
  for (const Tile& tile : tiles) {
    const SharedLayout layout =
        choose_exchange_layout(from_part, to_part, all & ~rounds, tile.element_bytes(), context.target.has_stmatrix);
    scratch.push_back(allocate_shared(context, layout, elements() * tile.element_bytes()));
    results.push_back({to_part.covering(rounds), {}, tile.bits});
  }
  const LinearMap round_index{analysis::bits_of(rounds)};
  for (uint32_t round = 0; round < 1U << round_index.images.size(); ++round) {
    for (const SharedTile& shared : scratch) mark_shared(context, shared, true);
    for (size_t i = 0; i < tiles.size(); ++i)
      write_shared(context, tiles[i].arranged(from_part, round_index(round)), scratch[i]);
    // A barrier that a later tile's mark needed has cleared the marks of the tiles before it.
    for (const SharedTile& shared : scratch)
      context.b.mark({.writes = true, .is_completion = true, .buffer = *shared.buffer});
    for (size_t i = 0; i < tiles.size(); ++i) {
      for (const Operand& element : read_shared(context, scratch[i], to_part, tiles[i].bits).registers)
        results[i].registers.push_back(element);
    }
  }
  for (Tile& result : results) result = result.arranged(to);
  return results;
}

}  // namespace tilec::gpu
