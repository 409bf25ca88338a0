// tensormap.replace and tensormap.cp_fenceproxy, with which a kernel makes its own tensor maps.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/instructions/access.h"
#include "sim/instructions/families.h"
#include "sim/machine/map_fields.h"

namespace tilec::sim {
namespace {

constexpr uint32_t kMapBytes = sizeof(TensorMap);
using MapBytes = std::array<std::byte, kMapBytes>;

enum class Field : uint8_t {
  Box,
  Extent,
  Stride,
  ElementStride,
  Address,
  Rank,
  Element,
  Swizzle,
  Fill,
  Interleave,
  Atomicity
};

/// The numbering of `.elemtype` differs from the driver's.
MapElement element_numbered(uint64_t number) {
  constexpr std::array kMoved{MapElement::F32Ftz, MapElement::F64, MapElement::BF16};
  return number >= 8 && number <= 10 ? kMoved[number - 8] : static_cast<MapElement>(number);
}

void set_field(MapFields& map, Field field, int axis, uint64_t value) {
  const auto byte = static_cast<uint8_t>(std::min<uint64_t>(value, UINT8_MAX));
  switch (field) {
    case Field::Box: map.box[axis] = static_cast<uint32_t>(value); break;
    case Field::Extent: map.last_indices[axis] = static_cast<uint32_t>(value - 1); break;
    case Field::Stride: map.byte_strides[axis] = value; break;
    case Field::ElementStride: map.element_strides[axis] = byte; break;
    case Field::Address: map.address = value; break;
    case Field::Rank: map.last_axis = byte; break;
    case Field::Element: map.element = element_numbered(value); break;
    case Field::Swizzle: map.swizzle_bytes = value == 0 ? 0 : 16 << value; break;
    case Field::Fill: map.fill_nan = byte; break;
    case Field::Interleave:
    case Field::Atomicity: break;
  }
}

MapBytes read_shared_map(const Accessor& accessor, uint32_t address) {
  MapBytes bytes;
  for (uint32_t offset = 0; offset < kMapBytes; offset += SharedMemory::kGranule) {
    const UndefinedBytes undefined =
        accessor.warp->block().shared().read(accessor, address + offset, SharedMemory::kGranule, &bytes[offset]);
    if (undefined.bytes != 0)
      accessor.warp->require_defined({accessor.lanes, 0xFF, undefined.origin}, "is part of a tensor map");
  }
  return bytes;
}

void run_replace(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) {
    const auto [space, address] = locate(warp, instruction.space, instruction.operands[0], lane);
    const auto edit = [&](std::byte* bytes) {
      MapFields map;
      std::memcpy(&map, bytes, sizeof map);
      set_field(map, static_cast<Field>(instruction.mode), instruction.immediates[0],
                warp.get(instruction.operands[1], lane));
      std::memcpy(bytes, &map, sizeof map);
    };
    if (space != Space::Shared) {
      edit(warp.global_bytes(address, kMapBytes, kMapBytes, true, lane));
      continue;
    }
    const Accessor accessor = Accessor::of_lanes(warp, AccessKind::Write, lane_bit(lane));
    MapBytes bytes = read_shared_map(Accessor::of_lanes(warp, AccessKind::Read, lane_bit(lane)), address);
    edit(bytes.data());
    for (uint32_t offset = 0; offset < kMapBytes; offset += SharedMemory::kGranule) {
      warp.block().shared().write(accessor, address + offset, SharedMemory::kGranule, &bytes[offset]);
    }
  }
}

void run_publish(Warp& warp, const Instruction& instruction, Mask mask) {
  const int lane = first_lane(mask);
  // The instruction brings the warp together before it reads, and is a proxy fence for what it reads.
  warp.publish(warp.knowledge().ordered, mask);
  warp.publish(warp.knowledge().fenced, mask);
  const MapBytes bytes = read_shared_map(Accessor::of_lanes(warp, AccessKind::WarpRead, mask),
                                         locate_shared(warp, Space::Shared, instruction.operands[1], lane));
  std::memcpy(warp.global_bytes(warp.address(instruction.operands[0], lane), kMapBytes, kMapBytes, true, lane),
              bytes.data(), kMapBytes);
}

void decode_replace(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  decoder.expect("tile");
  decoder.expect("b1024");
  instruction.mode =
      decoder.expect_one_of({"box_dim", "global_dim", "global_stride", "element_stride", "global_address", "rank",
                             "elemtype", "swizzle_mode", "fill_mode", "interleave_layout", "swizzle_atomicity"});
  const auto field = static_cast<Field>(instruction.mode);
  const Type type = decoder.expect_type({field == Field::Address || field == Field::Stride ? Type::B64 : Type::B32});
  instruction.space = decoder.address(decoder.take_space());
  if (field <= Field::ElementStride)
    instruction.immediates[0] = decoder.immediate(0, kMostAxes - (field == Field::Stride ? 2 : 1));
  if (field < Field::Element) {
    decoder.source(type, Use::Decide);
  } else {
    constexpr std::array kHighestValues{14, 3, 1, 0, 0};
    decoder.add_constant(decoder.immediate(0, kHighestValues[instruction.mode - static_cast<int>(Field::Element)]),
                         type);
  }
  decoder.emit(run_replace);
}

void decode_tensor_map(Decoder& decoder) {
  decoder.require_capability(90);
  if (decoder.expect_one_of({"replace", "cp_fenceproxy"}) == 0) return decode_replace(decoder);
  for (const std::string_view suffix : {"global", "shared::cta", "tensormap::generic", "sync", "aligned"})
    decoder.expect(suffix);
  decoder.take_ordering();
  decoder.address(Space::Global);
  decoder.address(Space::Shared);
  decoder.immediate(kMapBytes, kMapBytes);
  decoder.instruction.convergence = Convergence::Warp;
  decoder.emit(run_publish);
}

constexpr Opcode kOpcodes[] = {{"tensormap", decode_tensor_map}};

}  // namespace

std::span<const Opcode> tensor_map_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
