// Loads, stores and address conversions.

#include <algorithm>
#include <atomic>
#include <cstring>

#include "sim/instructions/access.h"
#include "sim/instructions/families.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

constexpr int kWidestAccess = 32;
constexpr int kLongestVector = 8;

/// One lane's bytes.
struct Transfer {
  alignas(8) std::array<std::byte, kWidestAccess> bytes;
  uint32_t undefined_bytes = 0;
  Origin origin;
};

template <class T>
void copy_strongly(void* to, const void* from, uint32_t size) {
  for (size_t index = 0; index < size / sizeof(T); ++index) {
    __atomic_store_n(static_cast<T*>(to) + index,
                     __atomic_load_n(static_cast<const T*>(from) + index, __ATOMIC_SEQ_CST), __ATOMIC_SEQ_CST);
  }
}

/// Other host threads may be polling, or changing, what a strong access touches.
template <class T>
void copy_global(void* to, const void* from, uint32_t size, bool is_strong) {
  if (is_strong) return copy_strongly<T>(to, from, size);
  for (size_t offset = 0; offset < size; offset += sizeof(T)) {
    std::memcpy(static_cast<std::byte*>(to) + offset, static_cast<const std::byte*>(from) + offset, sizeof(T));
  }
}

void note_unfenced_load(Warp& warp, uint64_t address, uint32_t size) {
  std::vector<Warp::UnfencedLoad>& loads = warp.unfenced_loads;
  if (loads.empty() || loads.back().pc != warp.pc() || address < loads.back().first || address > loads.back().end)
    loads.push_back({address, address, warp.pc()});
  loads.back().end = std::max(loads.back().end, address + size);
}

/// What one instruction has read of global memory. Its lanes see one value at one address, as on a GPU, even while a
/// block on another thread of the host writes there.
class Fetched {
 public:
  void agree(uint64_t address, Transfer& transfer) {
    for (size_t i = 0; address <= highest_ && i < count_; ++i) {
      if (addresses_[i] != address) continue;
      transfer.bytes = bytes_[i];
      return;
    }
    highest_ = std::max(highest_, address);
    addresses_[count_] = address;
    bytes_[count_++] = transfer.bytes;
  }

 private:
  std::array<uint64_t, kLanes> addresses_;
  std::array<decltype(Transfer::bytes), kLanes> bytes_;
  uint64_t highest_ = 0;
  size_t count_ = 0;
};

template <class T>
void load_lane(Warp& warp, const Instruction& instruction, int lane, Transfer& transfer, Fetched& fetched) {
  const uint32_t size = instruction.count * sizeof(T);
  const auto [space, address] = locate(warp, instruction.space, instruction.operands[instruction.count], lane);
  if (space == Space::Global) {
    copy_global<T>(transfer.bytes.data(), warp.global_bytes(address, size, size, false, lane), size,
                   instruction.is_strong);
    if (instruction.space == Space::Param) return;
    fetched.agree(address, transfer);
    warp.block().note_global_read();
    if (warp.block().program().has_bulk_stores && !instruction.is_strong) note_unfenced_load(warp, address, size);
    if (auto& races = warp.block().grid().global_races) {
      using enum GlobalRaces::Mode;
      races->record(warp, instruction, lane, address, size, instruction.is_strong ? StrongRead : Read);
    }
  } else if (space == Space::Shared) {
    const AccessKind kind = instruction.is_strong ? AccessKind::Atomic : AccessKind::Read;
    synchronize_at(warp, instruction, address, lane);
    const UndefinedBytes undefined = warp.block().shared().read(Accessor::of_lanes(warp, kind, lane_bit(lane)), address,
                                                                size, transfer.bytes.data());
    transfer.undefined_bytes = undefined.bytes;
    transfer.origin = undefined.origin;
  } else {
    const std::byte* bytes = warp.local_bytes(address, size, size, lane);
    std::memcpy(transfer.bytes.data(), bytes, size);
    for (uint32_t byte = 0; byte < size; ++byte) {
      if (bytes[warp.local_flags_distance() + byte] == std::byte{0}) transfer.undefined_bytes |= 1U << byte;
    }
    transfer.origin = {Origin::Kind::LocalMemory, warp.pc(), static_cast<uint32_t>(address)};
  }
}

/// T is the unsigned type of one element. The operands are the results and then the address.
template <class T>
void run_load(Warp& warp, const Instruction& instruction, Mask mask) {
  const bool extends_sign = is_signed(instruction.type);
  std::array<Undefined, kLongestVector> undefined;
  Fetched fetched;
  for (const int lane : EachLane(mask)) {
    Transfer transfer;
    load_lane<T>(warp, instruction, lane, transfer, fetched);
    for (size_t index = 0; index < instruction.count; ++index) {
      T value = 0;
      std::memcpy(&value, transfer.bytes.data() + index * sizeof(T), sizeof(T));
      warp.set(instruction.operands[index], lane, extends_sign ? sign_extend(value, 8 * sizeof(T)) : value);
      const auto bytes = static_cast<uint8_t>((transfer.undefined_bytes >> (index * sizeof(T))) & low_bits(sizeof(T)));
      if (bytes != 0) undefined[index].merge({lane_bit(lane), bytes, transfer.origin});
    }
  }
  for (size_t index = 0; index < instruction.count; ++index)
    warp.define(instruction.operands[index], mask, undefined[index]);
  if (instruction.is_strong) instruction.space == Space::Shared ? warp.yield() : warp.block().note_global_poll(warp);
}

template <class T>
void store_lane(Warp& warp, const Instruction& instruction, int lane, const Transfer& transfer) {
  const uint32_t size = instruction.count * sizeof(T);
  const auto [space, address] = locate(warp, instruction.space, instruction.operands[0], lane);
  if (space == Space::Global) {
    if (transfer.undefined_bytes != 0)
      warp.require_defined({lane_bit(lane), 0xFF, transfer.origin}, "is stored to global memory");
    std::byte* target = warp.global_bytes(address, size, size, true, lane);
    if (auto& races = warp.block().grid().global_races) {
      using enum GlobalRaces::Mode;
      races->record(warp, instruction, lane, address, size, instruction.is_strong ? Atomic : Write,
                    std::memcmp(target, transfer.bytes.data(), size) != 0);
    }
    copy_global<T>(target, transfer.bytes.data(), size, instruction.is_strong);
    warp.block().note_global_write();
  } else if (space == Space::Shared) {
    const AccessKind kind = instruction.is_strong ? AccessKind::Atomic : AccessKind::Write;
    warp.block().shared().write(Accessor::of_lanes(warp, kind, lane_bit(lane)), address, size, transfer.bytes.data(),
                                {static_cast<uint16_t>(transfer.undefined_bytes), transfer.origin});
    synchronize_at(warp, instruction, address, lane);
  } else {
    std::byte* bytes = warp.local_bytes(address, size, size, lane);
    std::memcpy(bytes, transfer.bytes.data(), size);
    for (uint32_t byte = 0; byte < size; ++byte) {
      bytes[warp.local_flags_distance() + byte] = static_cast<std::byte>((~transfer.undefined_bytes >> byte) & 1);
    }
  }
}

/// The operands are the address and then the values.
template <class T>
void run_store(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) {
    Transfer transfer;
    for (size_t index = 0; index < instruction.count; ++index) {
      const Operand& source = instruction.operands[1 + index];
      const auto value = static_cast<T>(warp.get(source, lane));
      std::memcpy(transfer.bytes.data() + index * sizeof(T), &value, sizeof(T));
      if (const Undefined undefined = warp.undefined(source, lane_bit(lane)); undefined.lanes != 0) {
        transfer.undefined_bytes |= (undefined.bytes & low_bits(sizeof(T))) << (index * sizeof(T));
        transfer.origin = undefined.origin;
      }
    }
    store_lane<T>(warp, instruction, lane, transfer);
  }
}

void decode_load_or_store(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  const bool is_store = decoder.opcode() == "st";
  decoder.take_ordering();
  const Space space = decoder.take_space();
  if (!is_store) decoder.take("nc");
  is_store ? decoder.take_one_of({"wb", "cg", "cs", "wt"}) : decoder.take_one_of({"ca", "cg", "cs", "lu", "cv"});
  const bool has_policy = decoder.take_cache_hints();
  instruction.count = decoder.take_vector();
  const Type type = instruction.type = decoder.expect_type();
  const int size = bytes_of(type) * instruction.count;
  if (size == 0 || size > (space == Space::Global ? kWidestAccess : 16)) decoder.fail("it has no such width");
  if (size > 16) decoder.require_capability(100);

  if (is_store) instruction.space = decoder.address(space);
  decoder.vector(instruction.count, type, is_store ? Use::ReadByHandler : Use::WriteByHandler, Width::AtLeast);
  if (!is_store) instruction.space = decoder.address(space);
  if (has_policy) decoder.source(Type::B64, Use::Decide);

  constexpr std::array<Handler, 4> kLoads{run_load<uint8_t>, run_load<uint16_t>, run_load<uint32_t>,
                                          run_load<uint64_t>};
  constexpr std::array<Handler, 4> kStores{run_store<uint8_t>, run_store<uint16_t>, run_store<uint32_t>,
                                           run_store<uint64_t>};
  decoder.emit((is_store ? kStores : kLoads)[log2_of(bytes_of(type))]);
}

uint64_t window_of(Warp& warp, Space space) {
  if (space == Space::Param) return reinterpret_cast<uint64_t>(warp.block().grid().parameters.data());
  return space == Space::Shared ? kSharedWindow : space == Space::Local ? kLocalWindow : 0;
}

/// `mode` is 1 for the direction from generic addresses.
void run_convert_address(Warp& warp, const Instruction& instruction, Mask mask) {
  const uint64_t window = window_of(warp, instruction.space);
  for (const int lane : EachLane(mask)) {
    const uint64_t address = warp.address(instruction.operands[1], lane);
    warp.set(instruction.operands[0], lane, instruction.mode != 0 ? address - window : address + window);
  }
}

void decode_convert_address(Decoder& decoder) {
  decoder.instruction.mode = decoder.take("to") ? 1 : 0;
  decoder.instruction.space = decoder.take_space();
  decoder.result(decoder.expect_type({Type::U64}));
  decoder.source(Type::U64);
  decoder.emit(run_convert_address);
}

void run_test_space(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) {
    const bool is_inside = locate_generic(warp.get(instruction.operands[1], lane)).space == instruction.space;
    warp.set(instruction.operands[0], lane, is_inside ? kAllLanes : 0);
  }
}

void decode_test_space(Decoder& decoder) {
  decoder.instruction.space = decoder.take_space();
  decoder.result(Type::Pred);
  decoder.source(Type::U64);
  decoder.emit(run_test_space);
}

/// There are no caches, so every policy is zero.
void run_create_policy(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) warp.set(instruction.operands[0], lane, 0);
}

void decode_create_policy(Decoder& decoder) {
  decoder.expect("fractional");
  decoder.expect_one_of({"L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"});
  decoder.take_one_of({"L2::evict_first", "L2::evict_unchanged"});
  decoder.result(decoder.expect_type({Type::B64}));
  if (decoder.arguments_left() != 0) decoder.source(Type::F32);
  decoder.emit(run_create_policy);
}

void decode_prefetch(Decoder& decoder) {
  const Space space = decoder.take_space();
  decoder.expect_one_of({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
  decoder.address(space);
  decoder.emit(do_nothing);
}

constexpr Opcode kOpcodes[] = {
    {"ld", decode_load_or_store},     {"ldu", decode_load_or_store},   {"st", decode_load_or_store},
    {"cvta", decode_convert_address}, {"isspacep", decode_test_space}, {"createpolicy", decode_create_policy},
    {"prefetch", decode_prefetch},
};

}  // namespace

std::span<const Opcode> memory_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
