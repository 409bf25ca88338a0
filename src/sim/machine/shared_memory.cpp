#include "sim/machine/shared_memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/machine/block.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

constexpr bool is_read(AccessKind kind) {
  return kind == AccessKind::Read || kind == AccessKind::WarpRead || kind >= AccessKind::BulkRead;
}
constexpr bool is_write(AccessKind kind) { return !is_read(kind) && kind != AccessKind::Atomic; }
constexpr bool is_asynchronous(AccessKind kind) { return kind >= AccessKind::CopyWrite; }
constexpr bool is_collective(AccessKind kind) { return kind == AccessKind::WarpRead || kind == AccessKind::WarpWrite; }

constexpr bool conflict(AccessKind first, AccessKind second) {
  return !(is_read(first) && is_read(second)) && !(first == AccessKind::Atomic && second == AccessKind::Atomic);
}

/// cp.async is left out: Triton and CUTLASS both hand its results to wgmma with no fence.
constexpr bool needs_proxy_fence(AccessKind earlier, AccessKind later) {
  return later >= AccessKind::BulkWrite && !is_read(earlier) && !is_asynchronous(earlier);
}

uint16_t byte_mask(uint32_t address, uint32_t size) {
  return static_cast<uint16_t>(((1U << size) - 1) << (address % SharedMemory::kGranule));
}

std::string describe_access(AccessKind kind, int warp, Mask lanes) {
  const int thread = warp * kLanes + first_lane(lanes);
  switch (kind) {
    case AccessKind::Read: return fmt::format("a read by thread {}", thread);
    case AccessKind::Write: return fmt::format("a write by thread {}", thread);
    case AccessKind::Atomic: return fmt::format("an atomic or mbarrier access by thread {}", thread);
    case AccessKind::WarpRead: return fmt::format("an ldmatrix by warp {}", warp);
    case AccessKind::WarpWrite: return fmt::format("an stmatrix by warp {}", warp);
    case AccessKind::CopyWrite: return fmt::format("a cp.async write by thread {}", thread);
    case AccessKind::BulkWrite: return fmt::format("a bulk (TMA) load issued by thread {}", thread);
    case AccessKind::BulkRead: return fmt::format("a bulk (TMA) store issued by thread {}", thread);
    case AccessKind::WgmmaRead: return fmt::format("a wgmma read by warp group {}", warp / kWarpsPerGroup);
    case AccessKind::DotRead: return fmt::format("a tcgen05.mma read issued by thread {}", thread);
  }
  TILEC_UNREACHABLE();
}

std::string_view wait_for(AccessKind kind) {
  switch (kind) {
    case AccessKind::CopyWrite: return "cp.async.wait_group, or an mbarrier that tracks the copy";
    case AccessKind::BulkWrite: return "a wait on the right phase of its mbarrier, which must expect all of its bytes";
    case AccessKind::BulkRead: return "cp.async.bulk.commit_group and cp.async.bulk.wait_group";
    case AccessKind::DotRead: return "tcgen05.commit, and a wait on that mbarrier";
    default: return "wgmma.commit_group and wgmma.wait_group";
  }
}

int reported_lane(const Accessor& accessor) {
  return std::has_single_bit(accessor.lanes) ? first_lane(accessor.lanes) : -1;
}

}  // namespace

Accessor Accessor::of_lanes(Warp& warp, AccessKind kind, Mask lanes) {
  return {&warp, kind, lanes, warp_agent(warp.index(), WarpAgent::AllLanes), warp.time(), &warp.knowledge()};
}

Accessor Accessor::of_stream(Warp& warp, AccessKind kind, Mask lanes, Agent agent, Time time) {
  return {&warp, kind, lanes, agent, time, &warp.knowledge()};
}

SharedMemory::SharedMemory(uint32_t dynamic_start, uint32_t end)
    : dynamic_start_(dynamic_start),
      end_(end),
      data_(round_up(end - kSharedBase, kGranule)),
      granules_(data_.size() / kGranule) {}

void SharedMemory::reset(bool to_zero) {
  if (to_zero) std::ranges::fill(data_, std::byte{0});
  for (Granule& granule : granules_) {
    granule.records.clear();
    granule.defined = to_zero ? byte_mask(0, kGranule) : 0;
    granule.origin = {};
  }
}

SharedMemory::Granule& SharedMemory::check_range(const Accessor& accessor, uint32_t address, uint32_t size) {
  if (address < kSharedBase || uint64_t{address} + size > end_) {
    throw accessor.warp->fault(
        FaultKind::OutOfBounds,
        fmt::format("a shared access of {} bytes is out of bounds: it is at {}, and the block has {} dynamic bytes",
                    size, describe(address), end_ - dynamic_start_),
        reported_lane(accessor));
  }
  if ((address & (size - 1)) != 0) {
    throw accessor.warp->fault(
        FaultKind::Misaligned,
        fmt::format("a shared access of {} bytes is misaligned: it is at {}", size, describe(address)),
        reported_lane(accessor));
  }
  return granules_[(address - kSharedBase) / kGranule];
}

UndefinedBytes SharedMemory::read(const Accessor& accessor, uint32_t address, uint32_t size, void* into) {
  Granule& granule = check_range(accessor, address, size);
  const uint16_t mask = byte_mask(address, size);
  record(accessor, granule, address, mask, 0);
  std::memcpy(into, bytes(address), size);
  const auto undefined = static_cast<uint16_t>((mask & ~granule.defined) >> (address % kGranule));
  if (undefined == 0) return {};
  if (granule.origin.kind != Origin::Kind::None) return {undefined, granule.origin};
  return {undefined, {Origin::Kind::SharedMemory, accessor.warp->pc(), address + std::countr_zero(undefined)}};
}

void SharedMemory::write(const Accessor& accessor, uint32_t address, uint32_t size, const void* from,
                         const UndefinedBytes& undefined) {
  Granule& granule = check_range(accessor, address, size);
  const uint16_t mask = byte_mask(address, size);
  const bool is_same = std::memcmp(bytes(address), from, size) == 0;
  record(accessor, granule, address, mask, is_same ? mask : 0);
  std::memcpy(bytes(address), from, size);
  granule.defined = (granule.defined | mask) & ~(undefined.bytes << (address % kGranule));
  if (undefined.bytes != 0) granule.origin = undefined.origin;
}

void SharedMemory::touch(const Accessor& accessor, uint32_t address, uint32_t size) {
  record(accessor, check_range(accessor, address, size), address, byte_mask(address, size), 0);
}

inline bool SharedMemory::is_before(const Record& earlier, const VectorClock& clock) {
  if (clock[earlier.agent] >= earlier.time) return true;
  if (is_asynchronous(earlier.kind)) return false;
  // A collective access is in the past of each lane that took part, so any one of them can vouch for it.
  const bool any_suffices = is_collective(earlier.kind);
  for (const int lane : EachLane(earlier.lanes)) {
    const bool is_known = clock[thread_agent(earlier.warp, lane)] >= earlier.time;
    if (is_known == any_suffices) return is_known;
  }
  return !any_suffices;
}

inline bool SharedMemory::is_ordered(const Record& earlier, const Accessor& accessor) {
  if (is_before(earlier, accessor.knowledge->ordered)) return true;
  if (is_asynchronous(earlier.kind) || earlier.warp != accessor.warp->index()) return false;
  if (accessor.kind == AccessKind::WgmmaRead) return false;
  if (is_collective(earlier.kind)) return true;
  if (!std::has_single_bit(accessor.lanes) || (earlier.lanes & accessor.lanes) == 0) return false;
  Record others = earlier;
  others.lanes &= ~accessor.lanes;
  return is_before(others, accessor.knowledge->ordered);
}

void SharedMemory::record(const Accessor& accessor, Granule& granule, uint32_t address, uint16_t bytes,
                          uint16_t unchanged) const {
  const AccessKind kind = accessor.kind;
  std::vector<Record>& records = granule.records;
  bool is_merged = false;
  for (size_t index = 0; index < records.size();) {
    Record& earlier = records[index];
    const uint16_t overlap = earlier.bytes & bytes;
    const bool is_same_kind = earlier.agent == accessor.agent && earlier.kind == kind;
    const auto first_byte = [&] { return address / kGranule * kGranule + std::countr_zero(overlap); };
    if (overlap != 0 && conflict(earlier.kind, kind)) {
      if (is_ordered(earlier, accessor)) {
        if (needs_proxy_fence(earlier.kind, kind) && !is_before(earlier, accessor.knowledge->fenced)) {
          fail_unfenced(earlier, accessor, first_byte());
        }
        if (is_write(kind)) earlier.bytes &= ~bytes;
      } else if (!is_write(earlier.kind) || (overlap & ~unchanged) != 0) {
        // Unordered writes of one value are allowed, because every holder of a replicated element may store it.
        accessor.warp->block().grid().report_race(earlier.pc, accessor.warp->pc(),
                                                  [&] { return race(earlier, accessor, first_byte()); });
      }
    } else if (overlap != 0 && !is_same_kind && accessor.knowledge->ordered[earlier.agent] >= earlier.time &&
               kind != AccessKind::Atomic) {
      // Whatever follows this read follows that one too.
      earlier.bytes &= ~bytes;
    }
    // Lanes that do the same at one time share a record, and a lane's newer access stands for its older one.
    if (is_same_kind && earlier.bytes == bytes && earlier.time == accessor.time) {
      earlier.lanes |= accessor.lanes;
      is_merged = true;
    } else if (is_same_kind && (earlier.bytes & ~bytes) == 0) {
      earlier.lanes &= ~accessor.lanes;
    }
    if (earlier.bytes == 0 || earlier.lanes == 0) {
      earlier = records.back();
      records.pop_back();
    } else {
      ++index;
    }
  }
  if (is_merged) return;
  const auto warp = static_cast<uint8_t>(accessor.warp->index());
  records.push_back({accessor.time, accessor.lanes, accessor.warp->pc(), accessor.agent, bytes, kind, warp});
}

Fault SharedMemory::race(const Record& earlier, const Accessor& accessor, uint32_t address) const {
  Block& block = accessor.warp->block();
  bool is_awaited = !is_asynchronous(earlier.kind);
  for (Warp& warp : block.warps()) is_awaited |= warp.knowledge().ordered[earlier.agent] >= earlier.time;

  const bool is_same_warp = earlier.warp == accessor.warp->index();
  const Mask others = is_same_warp && earlier.lanes != accessor.lanes ? earlier.lanes & ~accessor.lanes : 0;
  const std::string first = describe_access(earlier.kind, earlier.warp, others != 0 ? others : earlier.lanes);
  const std::string second = describe_access(accessor.kind, accessor.warp->index(), accessor.lanes);
  std::string message =
      is_awaited
          ? fmt::format("shared-memory race at {}: nothing orders {} after {}", describe(address), second, first)
          : fmt::format("missing wait at {}: {} comes while {} may still be running", describe(address), second, first);
  std::string help = "put a barrier between them";
  if (!is_awaited) {
    help = fmt::format("it needs {}", wait_for(earlier.kind));
  } else if (is_asynchronous(earlier.kind)) {
    help = "another warp has waited for it; a barrier must follow that wait, or this warp must wait too";
  } else if (is_same_warp && accessor.kind != AccessKind::WgmmaRead) {
    help = "even the lanes of one warp need bar.warp.sync or a barrier between them";
  }
  Fault fault = accessor.warp->fault(is_awaited ? FaultKind::SharedRace : FaultKind::MissingWait, std::move(message),
                                     reported_lane(accessor));
  fault.earlier_access = block.program().locate(block.program().provenance[earlier.pc]);
  return std::move(fault)
      .with_note(fmt::format("the earlier access is at {}", block.program().describe(earlier.pc)))
      .with_help(std::move(help));
}

void SharedMemory::fail_unfenced(const Record& earlier, const Accessor& accessor, uint32_t address) const {
  throw accessor.warp
      ->fault(FaultKind::MissingFence,
              fmt::format("missing proxy fence at {}: {} follows {} with no fence.proxy.async between them",
                          describe(address), describe_access(accessor.kind, accessor.warp->index(), accessor.lanes),
                          describe_access(earlier.kind, earlier.warp, earlier.lanes)),
              reported_lane(accessor))
      .with_note(fmt::format("the earlier access is at {}", accessor.warp->block().program().describe(earlier.pc)))
      .with_help("the order is write, fence.proxy.async, barrier, issue");
}

std::string SharedMemory::describe(uint32_t address) const {
  const bool is_static = address >= kSharedBase && address < dynamic_start_;
  const int64_t offset = int64_t{static_cast<int32_t>(address)} - (is_static ? kSharedBase : dynamic_start_);
  return fmt::format("{}shared byte {}", is_static ? "static " : "", offset);
}

uint64_t SharedMemory::fingerprint() const { return mix_hash(0, data_.data(), data_.size()); }

}  // namespace tilec::sim
