#include "sim/machine/block.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/instructions/families.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

constexpr int64_t kSliceInstructions = 200'000;
constexpr int64_t kPollsPerSlice = 32;
constexpr int64_t kParameterAlignment = 256;

size_t parameter_bytes(const Function& entry) {
  return entry.parameters.empty() ? 0 : entry.parameters.back().offset + entry.parameters.back().size;
}

std::span<std::byte> aligned_part(std::vector<std::byte>& storage, size_t size) {
  const auto start = reinterpret_cast<int64_t>(storage.data());
  return std::span(storage).subspan(round_up(start, kParameterAlignment) - start, size);
}

std::vector<MemoryRange> all_ranges(const Program& program, const Launch& launch, std::span<std::byte> parameters) {
  std::vector<MemoryRange> ranges = launch.memory;
  ranges.insert(ranges.end(), program.variables.begin(), program.variables.end());
  ranges.push_back({reinterpret_cast<uint64_t>(parameters.data()), parameters.size(), "the parameters", false});
  return ranges;
}

}  // namespace

Grid::Grid(const Program& program, const Function& entry, const Launch& launch)
    : program(program),
      entry(entry),
      launch(launch),
      parameter_storage_(parameter_bytes(entry) + kParameterAlignment),
      parameters(aligned_part(parameter_storage_, parameter_bytes(entry))),
      memory(all_ranges(program, launch, parameters), launch.find_memory) {
  for (size_t index = 0; index < entry.parameters.size(); ++index) {
    const Slot& slot = entry.parameters[index];
    std::memcpy(parameters.data() + slot.offset, launch.parameters[index], slot.size);
  }
}

void Grid::print(std::string_view text) {
  const std::scoped_lock lock(output_mutex_);
  output_ += text;
}

std::string Grid::take_output() {
  const std::scoped_lock lock(output_mutex_);
  return std::exchange(output_, {});
}

void Grid::report_race(uint32_t earlier_pc, uint32_t pc, const std::function<Fault()>& describe) {
  if (!launch.on_race) throw describe();
  const std::scoped_lock lock(output_mutex_);
  if (races_.emplace(std::minmax(earlier_pc, pc)).second) launch.on_race(describe());
}

Block::Block(Grid& grid)
    : grid_(grid),
      shared_(grid.program.dynamic_shared_start, grid.program.dynamic_shared_start + grid.launch.shared_bytes) {
  const int threads = grid.threads_per_block();
  warps_.reserve(ceil_div(threads, kLanes));
  for (int first = 0; first < threads; first += kLanes) {
    warps_.emplace_back(*this, first / kLanes, static_cast<Mask>(low_bits(std::min(threads - first, kLanes))));
  }
}

void Block::start(uint64_t number) {
  const std::array<uint32_t, 3>& extents = grid_.launch.grid;
  number_ = number;
  id_ = {static_cast<uint32_t>(number % extents[0]), static_cast<uint32_t>(number / extents[0] % extents[1]),
         static_cast<uint32_t>(number / extents[0] / extents[1])};
  shared_.reset(grid_.launch.zeroes_shared_memory);
  for (NamedBarrier& barrier : barriers) barrier.arrived = barrier.went_on = 0;
  mbarriers.clear();
  tensor_memory.may_allocate = true;
  released_atomics.clear();
  wgmma_arrivals = {};
  spare_registers = 0;
  for (Warp& warp : warps_) warp.start();
}

void Block::note_global_poll(Warp& warp) {
  activity_.read_global = activity_.polled_global = true;
  charge(kSliceInstructions / kPollsPerSlice);
  warp.yield();
}

Block::Activity Block::run_slice() {
  activity_ = {};
  for (budget_ = kSliceInstructions; budget_ > 0;) {
    bool has_run = false;
    for (size_t turn = 0; turn < warps_.size(); ++turn) {
      // Odd blocks take their warps backwards, so code that relies on one order goes wrong somewhere.
      Warp& warp = warps_[number_ % 2 == 0 ? turn : warps_.size() - 1 - turn];
      if (warp.state() != Warp::State::Ready) continue;
      has_run = true;
      const int64_t steps = warp.run();
      charge(steps);
    }
    if (!has_run) {
      finish();
      break;
    }
  }
  return activity_;
}

void Block::finish() {
  const auto is_done = [](const Warp& warp) { return warp.state() == Warp::State::Done; };
  if (!std::ranges::all_of(warps_, is_done)) {
    throw deadlock("only some of the threads that a barrier or a wgmma waits for ever reach it");
  }
  finish_bulk_copies(*this);
  if (const std::optional<uint32_t> pc = tensor_memory.leak()) {
    throw Fault(FaultKind::InvalidOperand, program().locate(program().provenance[*pc]),
                "the block ends without freeing its tensor memory", id_)
        .with_note(fmt::format("it was allocated at {}", program().describe(*pc)));
  }
  activity_.is_finished = true;
}

uint64_t Block::fingerprint() const {
  uint64_t hash = shared_.fingerprint();
  for (const Warp& warp : warps_) {
    const uint64_t part = warp.fingerprint();
    hash = mix_hash(hash, &part, sizeof part);
  }
  return hash;
}

std::string Block::describe_wait(const Warp& warp) const {
  if (warp.state() == Warp::State::Done) return "exited";
  if (warp.state() == Warp::State::Blocked) {
    for (const NamedBarrier& barrier : barriers) {
      if (barrier.arrived == 0 || !has_lane(barrier.waiting, warp.index())) continue;
      return fmt::format("at barrier {}, where {} of {} warps have arrived, at {}", &barrier - barriers.data(),
                         std::popcount(barrier.arrived), barrier.expected_warps, program().describe(warp.pc()));
    }
    return fmt::format("waiting for the rest of the warp group at {}", program().describe(warp.pc()));
  }
  const Warp::FailedWait& wait = warp.failed_wait;
  if (wait.address == 0) return fmt::format("going round at {}", program().describe(warp.pc()));
  const Mbarrier& mbarrier = mbarriers.at(wait.address);
  return fmt::format(
      "waiting for parity {} of the mbarrier at {}, which is in phase {} and still expects {} of {} arrivals and {} "
      "bytes, at {}",
      wait.parity, shared_.describe(wait.address), mbarrier.phase, mbarrier.pending, mbarrier.expected,
      mbarrier.pending_bytes, program().describe(wait.pc));
}

Fault Block::deadlock(std::string message) const {
  // A warp that spins is the cause; those at barriers are only waiting for it.
  auto blamed = std::ranges::find(warps_, Warp::State::Ready, &Warp::state);
  const bool is_spinning = blamed != warps_.end();
  if (!is_spinning) blamed = std::ranges::find(warps_, Warp::State::Blocked, &Warp::state);
  const uint32_t pc = is_spinning && blamed->failed_wait.address != 0 ? blamed->failed_wait.pc : blamed->pc();

  Fault report(is_spinning ? FaultKind::Deadlock : FaultKind::BarrierDivergence,
               program().locate(program().provenance[pc]), std::move(message), id_);
  report.add_note(fmt::format("in block ({}, {}, {}) of {}", id_[0], id_[1], id_[2], grid_.entry.name));
  for (size_t first = 0, end = 0; first < warps_.size(); first = end) {
    const std::string wait = describe_wait(warps_[first]);
    for (end = first + 1; end < warps_.size() && describe_wait(warps_[end]) == wait;) ++end;
    report.add_note(end == first + 1 ? fmt::format("warp {}: {}", first, wait)
                                     : fmt::format("warps {}-{}: {}", first, end - 1, wait));
  }
  return report;
}

}  // namespace tilec::sim
