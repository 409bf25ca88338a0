#pragma once

// What the instructions that take addresses share.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "sim/machine/block.h"

namespace tilec::sim {

/// An address in global, shared or local memory.
struct Place {
  Space space = Space::Global;
  uint64_t address = 0;
};

inline Place locate_generic(uint64_t address) {
  const uint64_t window = address >> 32 << 32;
  if (window == kSharedWindow) return {Space::Shared, address - window};
  if (window == kLocalWindow) return {Space::Local, address - window};
  return {Space::Global, address};
}

/// Where an address operand points. A kernel's parameters are read-only global memory.
inline Place locate(Warp& warp, Space space, const Operand& operand, int lane) {
  const uint64_t address = warp.address(operand, lane);
  switch (space) {
    case Space::Generic: return locate_generic(address);
    case Space::Shared: return {space, static_cast<uint32_t>(address)};
    case Space::Param:
      return {Space::Global, reinterpret_cast<uint64_t>(warp.block().grid().parameters.data()) + address};
    default: return {space, address};
  }
}

/// As `locate`, for an operand that must be in shared memory.
inline uint32_t locate_shared(Warp& warp, Space space, const Operand& operand, int lane) {
  const Place place = locate(warp, space, operand, lane);
  if (place.space != Space::Shared) {
    throw warp.fault(FaultKind::OutOfBounds, "a generic address that must be in shared memory is not", lane);
  }
  return static_cast<uint32_t>(place.address);
}

/// Carries out the acquire and the release of an access to shared memory, if it has them.
inline void synchronize_at(Warp& warp, const Instruction& instruction, uint32_t address, int lane) {
  if (!instruction.acquires && !instruction.releases) return;
  Knowledge& released = warp.block().released_atomics[address];
  if (instruction.acquires) warp.knowledge().join(released);
  if (instruction.releases) warp.release(released, lane_bit(lane));
}

}  // namespace tilec::sim
