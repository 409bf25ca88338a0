// Bulk copies (TMA), with and without a tensor map.
//
// A load moves its data at once, and signals its mbarrier late. A store reads shared memory at once, and reaches global
// memory only at a wait without `.read`, or when the block ends.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/instructions/access.h"
#include "sim/instructions/families.h"
#include "sim/instructions/float_formats.h"
#include "sim/instructions/mbarrier.h"
#include "sim/instructions/reduce.h"
#include "sim/instructions/tensor_box.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

constexpr uint32_t kChunk = SharedMemory::kGranule;

/// The fields of a bulk instruction besides `count` (the rank; 0 with no tensor map) and `mode` (the reduction).
TensorMode tensor_mode(const Instruction& instruction) { return static_cast<TensorMode>(instruction.immediates[0]); }
bool reduces(const Instruction& instruction) { return instruction.immediates[1] != 0; }
int coordinate_count(const Instruction& instruction) {
  return tensor_mode(instruction) == TensorMode::FourRows ? 5 : instruction.count;
}

/// What one thread asks to be copied: rows of one length, which follow each other in shared memory.
struct Transfer {
  uint32_t shared_address = 0;
  std::vector<BoxRow> rows;
  uint32_t row_bytes = 0;  ///< In global memory.
  uint32_t swizzle_bytes = 0;
  MapElement element = MapElement::U8;
  bool fill_nan = false;
};

[[noreturn]] void fail(Warp& warp, int lane, std::string message, FaultKind kind = FaultKind::InvalidOperand) {
  throw warp.fault(kind, std::move(message), lane);
}

MapFields read_map(Warp& warp, const Instruction& instruction, const Operand& address, int lane) {
  MapFields map;
  const Place place = locate(warp, instruction.space, address, lane);
  std::memcpy(&map, warp.global_bytes(place.address, sizeof(TensorMap), alignof(TensorMap), false, lane), sizeof map);
  if (const std::string rule = map.broken_rule(); !rule.empty()) fail(warp, lane, "invalid tensor map: " + rule);
  const TensorMode mode = tensor_mode(instruction);
  if (map.rank() != instruction.count || (map.is_im2col != 0) != (mode == TensorMode::Im2col)) {
    fail(warp, lane,
         fmt::format("the instruction does not match its tensor map, which is {} and has rank {}",
                     map.is_im2col != 0 ? "for im2col" : "tiled", map.rank()));
  }
  if (mode == TensorMode::FourRows && map.box[1] != 1) {
    fail(warp, lane, fmt::format("gather4 and scatter4 need a box of one row, and this has {}", map.box[1]));
  }
  return map;
}

void check_coordinates(Warp& warp, const MapFields& map, std::span<const int64_t> coordinates, bool is_store,
                       int lane) {
  if (coordinates[0] * map.element_bits() % 128 != 0) {
    fail(warp, lane,
         fmt::format("the innermost coordinate of a tensor copy is {}, which is not a multiple of 16 bytes",
                     coordinates[0]),
         FaultKind::Misaligned);
  }
  if (is_store && std::ranges::min(coordinates) < 0) {
    fail(
        warp, lane,
        fmt::format("a tensor store cannot start at a negative coordinate, and has {}", std::ranges::min(coordinates)));
  }
  for (int axis = 1; axis < map.last_axis && map.is_im2col != 0; ++axis) {
    if (coordinates[axis] < map.lower_corner[axis - 1] ||
        coordinates[axis] >= map.extent(axis) + map.upper_corner[axis - 1]) {
      fail(warp, lane, fmt::format("the im2col coordinate {} is outside the bounding box", coordinates[axis]));
    }
  }
}

/// An H100 faults if a box leaves its tensor and the map's base is not mapped, though no element comes from there.
void check_base(Warp& warp, const MapFields& map, const Transfer& transfer, int lane) {
  const auto is_inside = [&](const BoxRow& row) { return row.first == 0 && row.end == transfer.row_bytes; };
  GlobalMemory& memory = warp.block().grid().memory;
  if (std::ranges::all_of(transfer.rows, is_inside)) return;
  // A chunk lies within one page, so it is mapped if either end is.
  if (memory.find(map.address, 1, false) != nullptr || memory.find(map.address + kChunk - 1, 1, false) != nullptr)
    return;
  fail(warp, lane,
       "a box that leaves its tensor makes the copy engine touch the map's base, which is out of bounds: " +
           memory.describe(map.address),
       FaultKind::OutOfBounds);
}

/// `operands` are the map and its coordinates; `offsets` are those of im2col.
Transfer plan_tensor_transfer(Warp& warp, const Instruction& instruction, const Operand* operands,
                              std::span<const Operand> offset_operands, bool is_store, int lane) {
  const MapFields map = read_map(warp, instruction, operands[0], lane);
  std::vector<int64_t> coordinates;
  for (int index = 1; index <= coordinate_count(instruction); ++index) {
    coordinates.push_back(static_cast<int32_t>(warp.get(operands[index], lane)));
  }
  check_coordinates(warp, map, coordinates, is_store, lane);
  std::vector<int64_t> offsets;
  for (const Operand& operand : offset_operands) {
    offsets.push_back(static_cast<int64_t>(warp.get(operand, lane)));
    if (offsets.back() >> (16 / offset_operands.size()) != 0) {
      fail(warp, lane, fmt::format("the im2col offset {} is too large for rank {}", offsets.back(), map.rank()));
    }
  }
  if (is_store && map.element == MapElement::U4Unpacked)
    fail(warp, lane, "a map that unpacks 4-bit elements can only load");
  if (map.swizzle_bytes != 0 && map.row_bytes() != map.swizzle_bytes) {
    fail(warp, lane,
         fmt::format("the simulator does not model rows of {} bytes under a swizzle of {}; make them equal",
                     map.row_bytes(), map.swizzle_bytes));
  }
  double rows = 1;
  for (int axis = 1; axis < map.rank(); ++axis) rows *= std::max(map.box[axis] / map.element_strides[axis], 1U);
  if (rows * static_cast<double>(map.row_bytes()) > (1 << 18)) fail(warp, lane, "the box is larger than shared memory");
  Transfer transfer{.rows = box_rows(map, tensor_mode(instruction), coordinates, offsets),
                    .row_bytes = map.box[0] * map.element_bits() / 8,
                    .swizzle_bytes = map.swizzle_bytes,
                    .element = map.element,
                    .fill_nan = map.fill_nan != 0};
  check_base(warp, map, transfer, lane);
  return transfer;
}

Transfer plan_plain_transfer(Warp& warp, const Operand& address, const Operand& size, int lane) {
  const auto bytes = static_cast<uint32_t>(warp.get(size, lane));
  const uint64_t start = warp.address(address, lane);
  if (bytes % kChunk != 0 || start % kChunk != 0) {
    fail(warp, lane, fmt::format("a bulk copy needs multiples of 16 bytes, and has {} bytes at {:#x}", bytes, start),
         FaultKind::Misaligned);
  }
  return {.rows = {{start, 0, bytes}}, .row_bytes = bytes};
}

/// The operands are the shared address, the mbarrier if it loads, and then either the global address and the size, or
/// the tensor map, its coordinates and im2col's offsets.
Transfer plan_transfer(Warp& warp, const Instruction& instruction, bool is_store, int lane) {
  const Operand* global = &instruction.operands[is_store ? 1 : 2];
  const bool has_offsets = tensor_mode(instruction) == TensorMode::Im2col && !is_store;
  Transfer transfer = instruction.count == 0 ? plan_plain_transfer(warp, global[0], global[1], lane)
                                             : plan_tensor_transfer(warp, instruction, global,
                                                                    {global + 1 + coordinate_count(instruction),
                                                                     has_offsets ? instruction.count - 2U : 0U},
                                                                    is_store, lane);
  transfer.shared_address = locate_shared(warp, Space::Shared, instruction.operands[0], lane);
  if (instruction.count != 0 && transfer.shared_address % 128 != 0) {
    fail(warp, lane,
         fmt::format("a tensor copy needs a shared address that is a multiple of 128, and has {}",
                     warp.block().shared().describe(transfer.shared_address)),
         FaultKind::Misaligned);
  }
  return transfer;
}

// ---- Loads

/// Fills a chunk with `size` bytes of a row from `offset`.
void read_chunk(const Transfer& transfer, const BoxRow& row, uint32_t offset, uint32_t size,
                std::span<uint16_t, 8> chunk) {
  // This pattern is a NaN in every format, whatever its width.
  std::ranges::fill(chunk, transfer.fill_nan ? 0x7FF7 : 0);
  const uint32_t first = std::max(row.first, offset);
  const uint32_t end = std::min(row.end, offset + size);
  if (first >= end) return;
  auto* bytes = reinterpret_cast<std::byte*>(chunk.data());
  std::memcpy(bytes + (first - offset), reinterpret_cast<const std::byte*>(row.address + first), end - first);
  if (transfer.element != MapElement::TF32 && transfer.element != MapElement::TF32Ftz) return;
  for (uint32_t at = first - offset; at < end - offset; at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, bytes + at, sizeof value);
    const auto rounded = static_cast<uint32_t>(float_bits(value, Type::TF32));
    std::memcpy(bytes + at, &rounded, sizeof rounded);
  }
}

void run_load(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) {
    const Transfer transfer = plan_transfer(warp, instruction, false, lane);
    Mbarrier& barrier =
        use_mbarrier(warp, locate_shared(warp, Space::Shared, instruction.operands[1], lane), lane_bit(lane));
    const Accessor accessor =
        Accessor::of_stream(warp, AccessKind::BulkWrite, lane_bit(lane), barrier.agent, ++barrier.loads_issued);
    const uint32_t bytes_per_chunk = transfer.element == MapElement::U4Unpacked ? kChunk / 2 : kChunk;
    uint32_t address = transfer.shared_address;
    for (const BoxRow& row : transfer.rows) {
      if (row.first < row.end) warp.global_bytes(row.address + row.first, row.end - row.first, 1, false, lane);
      for (uint32_t offset = 0; offset < transfer.row_bytes; offset += bytes_per_chunk, address += kChunk) {
        std::array<uint16_t, 8> chunk;
        read_chunk(transfer, row, offset, bytes_per_chunk, chunk);
        warp.block().shared().write(accessor, swizzle(address, transfer.swizzle_bytes), kChunk, chunk.data());
      }
    }
    const auto bytes = static_cast<uint32_t>(transfer.rows.size() * transfer.row_bytes);
    barrier.signals.push_back({accessor.agent, accessor.time, bytes, 0, warp.pc()});
    warp.block().charge(bytes / kChunk);
  }
  warp.block().note_global_read();
}

// ---- Stores

Type reduced_type(Warp& warp, const Instruction& instruction, MapElement element, int lane) {
  if (instruction.count == 0) return instruction.type;
  constexpr std::array kTypes{Type::U8,  Type::U16,  Type::U32, Type::S32,  Type::U64,  Type::S64, Type::F16, Type::F32,
                              Type::F64, Type::BF16, Type::F32, Type::TF32, Type::TF32, Type::U8,  Type::U8};
  const Type type = kTypes[static_cast<size_t>(element)];
  const bool is_word = is_integer(type) && bits_of(type) >= 32;
  const bool is_half = type == Type::F16 || type == Type::BF16;
  const auto op = static_cast<ReduceOp>(instruction.mode);
  const bool is_allowed = op == ReduceOp::Add   ? (is_word && type != Type::S64) || is_half || type == Type::F32
                          : op <= ReduceOp::Max ? is_word || is_half
                          : op <= ReduceOp::Xor ? is_word
                                                : type == Type::U32;
  if (!is_allowed) fail(warp, lane, fmt::format("this tensor reduction does not take {} elements", name_of(type)));
  return type;
}

void require_fenced_loads(Warp& warp, const Transfer& transfer, int lane) {
  uint64_t first = UINT64_MAX;
  uint64_t end = 0;
  for (const BoxRow& row : transfer.rows) {
    if (row.end == 0) continue;
    first = std::min(first, row.address);
    end = std::max(end, row.address + row.end);
  }
  for (const Warp& other : warp.block().warps()) {
    for (const Warp::UnfencedLoad& load : other.unfenced_loads) {
      if (load.end <= first || end <= load.first) continue;
      const auto meets = [&](const BoxRow& row) {
        return row.end != 0 && load.first < row.address + row.end && row.address < load.end;
      };
      if (std::ranges::none_of(transfer.rows, meets)) continue;
      throw warp
          .fault(FaultKind::MissingFence,
                 fmt::format("missing proxy fence: this bulk (TMA) store may overtake a global load by warp {}",
                             other.index()),
                 lane)
          .with_note(fmt::format("the load is at {}", warp.block().program().describe(load.pc)))
          .with_help("the order is load, fence.proxy.async.global, barrier, issue");
    }
  }
}

void run_store(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) {
    const Transfer transfer = plan_transfer(warp, instruction, true, lane);
    require_fenced_loads(warp, transfer, lane);
    BulkStore store{.number = warp.bulk_writes.issued = ++warp.bulk_reads.issued, .instruction = &instruction};
    if (reduces(instruction)) store.element = reduced_type(warp, instruction, transfer.element, lane);
    const Accessor accessor = Accessor::of_stream(warp, AccessKind::BulkRead, lane_bit(lane),
                                                  warp_agent(warp.index(), WarpAgent::BulkStores), store.number);
    uint32_t address = transfer.shared_address;
    for (const BoxRow& row : transfer.rows) {
      // The copy engine writes whole chunks, even where a row of the tensor ends inside one.
      const auto written = static_cast<uint32_t>(round_up(row.end, kChunk));
      if (written != 0) store.runs.push_back({warp.global_bytes(row.address, written, 1, true, lane), written});
      for (uint32_t offset = 0; offset < transfer.row_bytes; offset += kChunk, address += kChunk) {
        std::array<std::byte, kChunk> chunk;
        const UndefinedBytes undefined =
            warp.block().shared().read(accessor, swizzle(address, transfer.swizzle_bytes), kChunk, chunk.data());
        const uint32_t used = offset < row.end ? std::min(row.end - offset, kChunk) : 0;
        if ((undefined.bytes & ((1U << used) - 1)) != 0) {
          warp.require_defined({lane_bit(lane), 0xFF, undefined.origin}, "is stored to global memory");
        }
        if (used != 0) store.bytes.insert(store.bytes.end(), chunk.begin(), chunk.end());
      }
    }
    warp.block().charge((address - transfer.shared_address) / kChunk);
    warp.bulk_stores.push_back(std::move(store));
  }
  warp.last_bulk_store_pc = warp.pc();
}

/// Makes the warp's stores visible, up to this one.
void complete_stores(Warp& warp, Time last) {
  for (; !warp.bulk_stores.empty() && warp.bulk_stores.front().number <= last; warp.bulk_stores.pop_front()) {
    const BulkStore& store = warp.bulk_stores.front();
    const Reduction reduction{static_cast<ReduceOp>(store.instruction->mode), store.element, true};
    const std::byte* source = store.bytes.data();
    for (const auto& [target, size] : store.runs) {
      if (reduces(*store.instruction)) {
        for (uint32_t offset = 0; offset < size; offset += bytes_of(store.element)) {
          uint64_t value = 0;
          std::memcpy(&value, source + offset, bytes_of(store.element));
          reduction.apply(target + offset, value);
        }
      } else {
        std::memcpy(target, source, size);
      }
      source += size;
    }
    warp.block().note_global_write();
  }
}

void run_commit(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) {
  warp.bulk_reads.commit();
  warp.bulk_writes.commit();
}

/// `mode` is 1 for `.read`.
void run_wait(Warp& warp, const Instruction& instruction, Mask /*mask*/) {
  warp.bulk_reads.wait(instruction.immediates[0]);
  warp.knowledge().ordered.raise(warp_agent(warp.index(), WarpAgent::BulkStores), warp.bulk_reads.done);
  if (instruction.mode != 0) return;
  warp.bulk_writes.wait(instruction.immediates[0]);
  complete_stores(warp, warp.bulk_writes.done);
}

// ---- Decoding

/// Sets the rank and the mode.
void decode_tensor_suffixes(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  if (!decoder.take("tensor")) {
    instruction.count = 0;
    return;
  }
  instruction.count = decoder.expect_one_of({"1d", "2d", "3d", "4d", "5d"}) + 1;
  TensorMode mode = TensorMode::Tile;
  if (decoder.take_one_of({"tile::gather4", "tile::scatter4"})) {
    decoder.require_capability(100);
    mode = TensorMode::FourRows;
  } else if (decoder.take_one_of({"im2col", "im2col_no_offs"})) {
    mode = TensorMode::Im2col;
  }
  decoder.take("tile");
  if ((mode == TensorMode::FourRows && instruction.count != 2) ||
      (mode == TensorMode::Im2col && instruction.count < 3)) {
    decoder.fail("its mode does not go with its rank");
  }
  instruction.immediates[0] = static_cast<int32_t>(mode);
}

void decode_global_side(Decoder& decoder) {
  if (decoder.instruction.count != 0) return decoder.tensor_address(coordinate_count(decoder.instruction));
  decoder.address(Space::Global);
}

void decode_im2col_offsets(Decoder& decoder) {
  const Instruction& instruction = decoder.instruction;
  if (tensor_mode(instruction) == TensorMode::Im2col) decoder.vector(instruction.count - 2, Type::B16, Use::Decide);
}

/// Moves the operand that was added last to this place.
void move_last_operand(Instruction& instruction, int place) {
  std::rotate(instruction.operands.begin() + place, instruction.operands.end() - 1, instruction.operands.end());
}

Handler decode_load(Decoder& decoder) {
  decoder.expect_one_of({"shared::cta", "shared::cluster"});
  decoder.take("cta_group::1");
  decoder.address(Space::Shared);
  decode_global_side(decoder);
  if (decoder.instruction.count == 0) decoder.source(Type::U32, Use::Decide);
  decoder.address(Space::Shared);
  move_last_operand(decoder.instruction, 1);
  decode_im2col_offsets(decoder);
  return run_load;
}

Handler decode_store(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  decoder.program().has_bulk_stores = true;
  decoder.expect("bulk_group");
  decoder.expect("shared::cta");
  if (decoder.take("reduce")) {
    instruction.immediates[1] = 1;
    if (decode_reduce_op(decoder) > ReduceOp::Decrement) decoder.fail_unknown();
    if (instruction.count == 0) {
      decoder.take("noftz");
      instruction.type = decoder.expect_type({Type::F16, Type::BF16, Type::B32, Type::U32, Type::S32, Type::B64,
                                              Type::U64, Type::S64, Type::F32, Type::F64});
    }
  }
  decode_global_side(decoder);
  decoder.address(Space::Shared);
  move_last_operand(instruction, 0);
  if (instruction.count == 0) decoder.source(Type::U32, Use::Decide);
  return run_store;
}

Handler decode_prefetch(Decoder& decoder) {
  decoder.expect("L2");
  decode_global_side(decoder);
  if (decoder.instruction.count == 0) decoder.source(Type::U32, Use::Decide);
  decode_im2col_offsets(decoder);
  return do_nothing;
}

}  // namespace

void decode_bulk_copy(Decoder& decoder) {
  decoder.require_capability(90);
  if (decoder.take("commit_group")) return decoder.emit(run_commit);
  if (decoder.take("wait_group")) {
    decoder.instruction.mode = decoder.take("read") ? 1 : 0;
    decoder.instruction.immediates[0] = decoder.immediate(0, INT32_MAX);
    return decoder.emit(run_wait);
  }
  decode_tensor_suffixes(decoder);
  decoder.expect("global");
  const Handler handler = decoder.take("prefetch")                       ? decode_prefetch(decoder)
                          : decoder.take("mbarrier::complete_tx::bytes") ? decode_load(decoder)
                                                                         : decode_store(decoder);
  if (decoder.take("L2::cache_hint")) decoder.source(Type::B64, Use::Decide);
  decoder.emit(handler);
}

void finish_bulk_copies(Block& block) {
  const auto fail_at = [&](uint32_t pc, std::string_view kind, std::string_view help) {
    const Provenance& from = block.program().provenance[pc];
    throw Fault(FaultKind::MissingWait, block.program().locate(from),
                fmt::format("the block ends while this bulk {} may still be using its shared memory", kind), block.id())
        .with_note(Program::quote(from))
        .with_help(std::string(help));
  };
  for (const auto& [address, barrier] : block.mbarriers) {
    for (const Mbarrier::Signal& signal : barrier.signals) {
      if (signal.bytes != 0) fail_at(signal.pc, "load", "wait on its mbarrier, or do not issue it");
    }
  }
  for (Warp& warp : block.warps()) {
    if (warp.bulk_reads.done < warp.bulk_reads.issued) {
      fail_at(warp.last_bulk_store_pc, "store",
              "end with cp.async.bulk.commit_group and cp.async.bulk.wait_group.read 0");
    }
    complete_stores(warp, warp.bulk_writes.issued);
  }
}

}  // namespace tilec::sim
