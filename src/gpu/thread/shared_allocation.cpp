#include <algorithm>
#include <numeric>
#include <utility>

#include "gpu/thread/program.h"

namespace tilec::gpu::thread {
namespace {

using Kind = Instruction::Kind;

/// Small scratch areas get bytes of their own up to this total, since reusing bytes costs a barrier.
constexpr int kPrivateBudget = 2048;
constexpr int kSmallBuffer = 512;

struct Interval {
  int first = -1;
  int last = -1;
};

class LiveRanges {
 public:
  explicit LiveRanges(const Program& program) : program_(program), ranges_(program.buffers.size()) { visit(0); }

  std::vector<Interval> take() { return std::move(ranges_); }

 private:
  void visit(BlockId block) {
    for (const uint32_t index : program_.blocks[block]) {
      const Instruction& instruction = program_.instructions[index];
      if (instruction.kind == Kind::Access) touch(program_.accesses[instruction.index]);
      if (instruction.kind == Kind::If) {
        visit(instruction.index);
        visit(instruction.index + 1);
      }
      if (instruction.kind != Kind::Loop) continue;
      const int start = ++now_;
      const int outer_start = std::exchange(loop_start_, start);
      visit(instruction.index);
      loop_start_ = outer_start;
      ++now_;
      // What enters a loop and is used in it is needed again by the next iteration.
      for (Interval& range : ranges_) {
        if (range.first < start && range.last > start) range.last = now_;
      }
    }
  }

  void touch(const Access& access) {
    if (!access.is_shared()) return;
    Interval& range = ranges_[access.buffer];
    range.last = ++now_;
    if (range.first < 0) range.first = now_;
    if (access.outlasts_iteration) range.first = std::min(range.first, loop_start_ - 1);
  }

  const Program& program_;
  std::vector<Interval> ranges_;
  int now_ = 0;
  int loop_start_ = 1;
};

}  // namespace

int allocate_shared_memory(Program& program) {
  std::vector<Buffer>& buffers = program.buffers;
  std::vector<Interval> ranges = LiveRanges(program).take();
  int private_bytes = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const bool is_private =
        ranges[i].first >= 0 && buffers[i].bytes <= kSmallBuffer && private_bytes + buffers[i].bytes <= kPrivateBudget;
    if (is_private) private_bytes += buffers[i].bytes;
    if (is_private || buffers[i].is_permanent) ranges[i] = {0, static_cast<int>(2 * program.instructions.size())};
  }

  // Largest first, each at the lowest offset that is free for its whole life.
  std::vector<BufferId> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](BufferId id) { return buffers[id].bytes; });
  std::vector<BufferId> placed;  // by offset
  int total = 0;
  for (const BufferId id : order) {
    if (ranges[id].first < 0) continue;
    Buffer& buffer = buffers[id];
    for (const BufferId other : placed) {
      if (ranges[other].last < ranges[id].first || ranges[id].last < ranges[other].first) continue;
      if (buffers[other].offset >= buffer.offset + buffer.bytes) break;
      buffer.offset = std::max(
          buffer.offset, static_cast<int>(round_up(buffers[other].offset + buffers[other].bytes, buffer.alignment)));
    }
    placed.insert(
        std::ranges::upper_bound(placed, buffer.offset, {}, [&](BufferId other) { return buffers[other].offset; }), id);
    total = std::max(total, buffer.offset + buffer.bytes);
  }
  return total;
}

}  // namespace tilec::gpu::thread
