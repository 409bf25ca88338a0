#include "sim/machine/global_races.h"

#include <fmt/core.h>

#include <algorithm>

#include "sim/machine/block.h"

namespace tilec::sim {
namespace {

using Mode = GlobalRaces::Mode;

bool conflict(Mode first, Mode second) {
  const auto [low, high] = std::minmax(first, second);
  return high == Mode::Write || (low == Mode::Read && high == Mode::Atomic);
}

const char* verb_of(Mode mode) { return mode == Mode::Write ? "write" : mode == Mode::Atomic ? "atomic" : "read"; }

}  // namespace

void GlobalRaces::record(Warp& warp, const Instruction& instruction, int lane, uint64_t address, uint32_t size,
                         Mode mode, bool changes) {
  const auto holds = [&](const MemoryRange& range) { return address - range.address < range.size; };
  if (std::ranges::any_of(never_written_, holds)) return;
  const uint64_t block = warp.block().number();
  BlockState& state = blocks_[block];
  if (state.now == 0) state.now = order_.after(0);
  const bool is_fenced = has_fence_ && mode != Mode::Read && mode != Mode::Write;
  if (const auto found = released_.find(address); found != released_.end() && (instruction.acquires || is_fenced)) {
    state.now = order_.after(state.now, found->second);
    state.settled = state.released;
  }
  for (uint64_t word = address / kWord * kWord; word < address + size; word += kWord) {
    const auto bytes = static_cast<uint8_t>(((1U << std::min(size, kWord)) - 1) << address % kWord);
    const auto thread = static_cast<uint16_t>(warp.thread(lane));
    visit_word(warp, {block, state.now, warp.time(), warp.pc(), thread, bytes, mode}, word, changes, state);
  }
  if (instruction.releases || (is_fenced && mode == Mode::Atomic)) {
    released_[address] = order_.after(state.now, released_[address]);
    state.released = state.now;
    state.now = order_.after(state.now);
  }
}

bool GlobalRaces::is_ordered(const Access& earlier, const Access& later, Warp& warp, const BlockState& state) {
  if (earlier.block != later.block) {
    if (std::exchange(searching_block_, later.block) != later.block) order_.restart_search();
    return order_.precedes(earlier.moment, later.moment);
  }
  const VectorClock& clock = warp.knowledge().ordered;
  const int other = earlier.thread / kLanes;
  return earlier.thread == later.thread || earlier.moment <= state.settled ||
         std::max(clock[warp_agent(other, WarpAgent::AllLanes)], clock[thread_agent(other, earlier.thread % kLanes)]) >=
             earlier.time;
}

void GlobalRaces::visit_word(Warp& warp, const Access& access, uint64_t word, bool changes, const BlockState& state) {
  Grid& grid = warp.block().grid();
  std::vector<Access>& known = words_[word];
  for (Access& earlier : known) {
    if ((earlier.bytes & access.bytes) == 0 || !changes) continue;
    if (conflict(earlier.mode, access.mode) && !is_ordered(earlier, access, warp, state)) {
      grid.report_race(earlier.pc, access.pc, [&] {
        const bool is_near = earlier.block == access.block;
        Fault race = warp.fault(
            FaultKind::GlobalRace,
            fmt::format("this {} by thread {} races with an earlier {} by thread {} of {}, with no {} between them; {}",
                        verb_of(access.mode), access.thread, verb_of(earlier.mode), earlier.thread,
                        is_near ? "the same block" : fmt::format("block {}", earlier.block),
                        is_near ? "barrier" : "release and acquire", grid.memory.describe(word)),
            access.thread % kLanes);
        race.earlier_access = grid.program.locate(grid.program.provenance[earlier.pc]);
        return race;
      });
    }
    if (access.mode == Mode::Write) earlier.bytes &= ~access.bytes;
  }
  std::erase_if(known, [](const Access& earlier) { return earlier.bytes == 0; });
  // Of many alike, the first and the latest are kept, so that one of them is not by the thread that comes next.
  const auto is_alike = [&](const Access& other) { return other.mode == access.mode && other.bytes == access.bytes; };
  if (std::ranges::count_if(known, is_alike) < 2) return known.push_back(access);
  *std::find_if(known.rbegin(), known.rend(), is_alike) = access;
}

}  // namespace tilec::sim
