#include "sim/machine/warp.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/machine/block.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

constexpr Lanes<uint32_t> kLaneBits = [] {
  Lanes<uint32_t> bits{};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = lane_bit(lane);
  return bits;
}();

size_t local_frame_bytes(const Program& program) { return round_up(program.local_bytes, 16); }

}  // namespace

uint64_t mix_hash(uint64_t hash, const void* bytes, size_t size) {
  for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, static_cast<const std::byte*>(bytes) + offset, sizeof word);
    hash = std::rotl(hash ^ word, 29) * 0x9E3779B97F4A7C15;
  }
  return hash;
}

Warp::Warp(Block& block, int index, Mask lanes)
    : block_(block),
      program_(block.program()),
      index_(index),
      all_lanes_(lanes),
      rows_(program_.row_names.size()),
      initial_undefined_lanes_(rows_.size(), kAllLanes),
      local_(2 * kLanes * local_frame_bytes(program_)) {
  for (const auto& [row, word] : program_.constant_rows) {
    rows_[row].words.fill(word);
    initial_undefined_lanes_[row] = 0;
  }
  for (const SpecialRow& special : program_.special_rows) initial_undefined_lanes_[special.row] = 0;
}

uint32_t Warp::special_value(const SpecialRow& special, int lane) const {
  const Launch& launch = block_.grid().launch;
  const Mask below = lane_bit(lane) - 1;
  switch (special.special) {
    case Special::ThreadId: {
      uint32_t rest = thread(lane);
      for (int axis = 0; axis < special.axis; ++axis) rest /= launch.block[axis];
      return special.axis == 0 && rest < launch.block[0] ? rest : rest % launch.block[special.axis];
    }
    case Special::BlockSize: return launch.block[special.axis];
    case Special::BlockId: return block_.id()[special.axis];
    case Special::GridSize: return launch.grid[special.axis];
    case Special::Lane: return lane;
    case Special::WarpId: return index_;
    case Special::LanesEqual: return lane_bit(lane);
    case Special::LanesBelow: return below;
    case Special::LanesUpTo: return below | lane_bit(lane);
    case Special::LanesAbove: return ~(below | lane_bit(lane));
    case Special::LanesFrom: return ~below;
    case Special::Processor: return block_.number() % kProcessors;
    case Special::ProcessorCount: return kProcessors;
    case Special::DynamicSharedBytes: return launch.shared_bytes;
    case Special::Zero: return 0;
    case Special::One: return 1;
  }
  TILEC_UNREACHABLE();
}

void Warp::start() {
  state_ = State::Ready;
  live_lanes_ = active_ = all_lanes_;
  pc_ = next_pc_ = block_.grid().entry.start;
  path_status_ = PathStatus::Runnable;
  other_paths_.clear();

  undefined_lanes_ = initial_undefined_lanes_;
  undefined_details_.clear();
  std::ranges::fill(local_, std::byte{0});
  for (const SpecialRow& special : program_.special_rows) {
    for (int lane = 0; lane < kLanes; ++lane) rows_[special.row].words[lane] = special_value(special, lane);
  }

  time_ = 1;
  knowledge_.clear();
  for (WorkQueue* queue : {&copies, &bulk_reads, &bulk_writes, &wgmmas}) queue->reset();
  bulk_stores.clear();
  wgmma_fences = tensor_loads = tensor_stores = tensor_dots = 0;
  if (program_.uses_wgmma) wgmma_uses.assign(rows_.size(), {});
  register_budget = 0;
  failed_wait = {};
}

// ---- Values

void Warp::store_row(uint32_t row, const Lanes<uint32_t>& words, Mask mask) {
  if (mask == kAllLanes) {
    rows_[row].words = words;
  } else {
    for (const int lane : EachLane(mask)) rows_[row].words[lane] = words[lane];
  }
}

Mask Warp::lanes_where(const Operand& predicate) const {
  Mask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= rows_[predicate.row].words[lane] & kLaneBits[lane];
  return predicate.negated ? ~mask : mask;
}

void Warp::set_predicate(const Operand& predicate, Mask is_true, Mask mask) {
  Lanes<uint32_t> words;
  for (int lane = 0; lane < kLanes; ++lane) words[lane] = (is_true & kLaneBits[lane]) != 0 ? kAllLanes : 0;
  store_row(predicate.row, words, mask);
}

uint64_t Warp::uniform(const Operand& operand, Mask mask, std::string_view what) const {
  const uint64_t value = get(operand, first_lane(mask));
  for (const int lane : EachLane(mask)) {
    if (get(operand, lane) == value) continue;
    throw fault(FaultKind::InvalidOperand,
                fmt::format("{} must be the same in every lane, but is {:#x} in lane {} and {:#x} in lane {}", what,
                            value, first_lane(mask), get(operand, lane), lane));
  }
  return value;
}

Undefined Warp::describe_undefined(const Operand& operand, Mask lanes) const {
  const UndefinedDetail detail = undefined_details_.empty() ? UndefinedDetail{} : undefined_details_[operand.row];
  const bool is_first_read = detail.origin.kind == Origin::Kind::None;
  return {lanes, detail.bytes, is_first_read ? Origin{Origin::Kind::Register, pc_, operand.row} : detail.origin};
}

void Warp::set_undefined(const Operand& operand, const Undefined& part) {
  undefined_details_.resize(rows_.size());
  UndefinedDetail& detail = undefined_details_[operand.row];
  const bool has_older_lanes = (undefined_lanes_[operand.row] & all_lanes_) != 0;
  detail = {static_cast<uint8_t>(part.bytes | (has_older_lanes ? detail.bytes : 0)), part.origin};
  undefined_lanes_[operand.row] |= part.lanes;
}

// ---- Execution

int64_t Warp::run() {
  int64_t steps = 0;
  while (state_ == State::Ready) {
    step();
    ++steps;
    const bool goes_straight_on = path_status_ == PathStatus::Runnable && other_paths_.empty();
    if (!goes_straight_on && !choose_path()) break;
  }
  return steps;
}

inline void Warp::step() {
  pc_ = next_pc_++;
  const Instruction& instruction = program_.code[pc_];
  Mask mask = active_;
  if (instruction.guard.bits != 0) {
    require_defined(undefined(instruction.guard, mask), "decides whether an instruction runs");
    mask &= lanes_where(instruction.guard);
    if (mask == 0) return;
  }
  if (instruction.convergence != Convergence::None && !has_converged(instruction, mask)) return;
  if (program_.uses_wgmma && !instruction.is_wgmma) check_wgmma_rules(instruction);

  Undefined spread;
  for (const Operand& operand : instruction.operands) {
    if ((undefined_lanes_[operand.row] & mask) == 0 || operand.use > Use::Decide) continue;
    if (operand.use == Use::Decide) fail_undefined(undefined(operand, mask), "is an address, a size or a count");
    spread.merge(undefined(operand, mask));
    spread.bytes = 0xFF;
  }
  instruction.run(*this, instruction, mask);
  for (const Operand& operand : instruction.operands) {
    if (operand.use == Use::Write) define(operand, mask, spread);
  }
}

Mask Warp::lanes_needed(const Instruction& instruction, Mask mask) const {
  if (instruction.convergence == Convergence::Warp) return live_lanes_;
  const Operand& members = instruction.operands.back();
  require_defined(undefined(members, mask), "is a mask of lanes");
  Mask needed = 0;
  for (const int lane : EachLane(mask)) {
    const auto named = static_cast<Mask>(get(members, lane));
    if (!has_lane(named, lane)) {
      throw fault(FaultKind::BarrierDivergence, fmt::format("lane {} is not in its own mask {:#010x}", lane, named));
    }
    needed |= named;
  }
  return needed & live_lanes_;
}

bool Warp::has_converged(const Instruction& instruction, Mask mask) {
  const Mask needed = lanes_needed(instruction, mask);
  if ((needed & ~mask) == 0) return true;
  if ((needed & ~active_) == 0) fail_divergent(mask, needed);
  next_pc_ = pc_;
  path_status_ = PathStatus::AwaitingLanes;
  return false;
}

void Warp::check_wgmma_rules(const Instruction& instruction) {
  const bool any_in_flight = wgmmas.issued > wgmmas.done;
  for (const Operand& operand : instruction.operands) {
    WgmmaUse& use = wgmma_uses[operand.row];
    if (any_in_flight && (use.written_by > wgmmas.done || (operand.is_result() && use.read_by > wgmmas.done))) {
      throw fault(FaultKind::MissingWait,
                  fmt::format("{} is {} while a wgmma that has it as {} may still be running",
                              program_.row_names[operand.row], operand.is_result() ? "written" : "read",
                              use.written_by > wgmmas.done ? "its accumulator" : "a part of A"))
          .with_note(fmt::format("the wgmma is at {}", program_.describe(use.wgmma_pc)))
          .with_help("put wgmma.commit_group and a wgmma.wait_group that covers it in between");
    }
    if (operand.is_result()) {
      use.fences_before_write = wgmma_fences;
      use.write_pc = pc_;
    }
  }
}

void Warp::branch(Mask mask, uint32_t target) {
  constexpr uint32_t kBranchesPerTurn = 256;
  if (mask != active_) other_paths_.push_back({next_pc_, active_ & ~mask});
  active_ = mask;
  next_pc_ = target;
  if (target <= pc_ && ++backward_branches_ % kBranchesPerTurn == 0) yield();
}

void Warp::hold_back(Mask mask) {
  if (mask != 0) other_paths_.push_back({pc_, mask});
  active_ &= ~mask;
}

void Warp::exit(Mask mask) {
  live_lanes_ &= ~mask;
  active_ &= ~mask;
  for (Path& path : other_paths_) {
    if (path.status == PathStatus::AwaitingLanes) path.status = PathStatus::Runnable;
  }
  if (live_lanes_ == 0) state_ = State::Done;
}

void Warp::retry() {
  next_pc_ = pc_;
  yield();
}

bool Warp::choose_path() {
  if (active_ != 0) other_paths_.push_back({next_pc_, active_, path_status_});
  std::ranges::sort(other_paths_, {}, &Path::pc);
  for (size_t index = other_paths_.size() - 1; index > 0; --index) {
    Path& kept = other_paths_[index - 1];
    const Path& joining = other_paths_[index];
    if (kept.pc != joining.pc) continue;
    kept.lanes |= joining.lanes;
    if (kept.status != joining.status || kept.status != PathStatus::Yielded) kept.status = PathStatus::Runnable;
    other_paths_.erase(other_paths_.begin() + static_cast<ptrdiff_t>(index));
  }

  auto next = std::ranges::find(other_paths_, PathStatus::Runnable, &Path::status);
  const bool keeps_turn = next != other_paths_.end();
  if (!keeps_turn) {
    for (Path& path : other_paths_) {
      if (path.status == PathStatus::Yielded) path.status = PathStatus::Runnable;
    }
    next = std::ranges::find(other_paths_, PathStatus::Runnable, &Path::status);
  }
  if (next == other_paths_.end()) {
    const Path stuck = other_paths_.front();
    pc_ = stuck.pc;
    fail_divergent(stuck.lanes, live_lanes_);
  }
  next_pc_ = next->pc;
  active_ = next->lanes;
  path_status_ = PathStatus::Runnable;
  other_paths_.erase(next);
  return keeps_turn;
}

void Warp::release(Knowledge& into, Mask mask) {
  into.join(knowledge_);
  publish(into.ordered, mask);
}

// ---- Memory

void Warp::find_range(uint64_t address, uint64_t size, uint32_t alignment, bool is_write, int lane) {
  GlobalMemory& memory = block_.grid().memory;
  const MemoryRange* range = memory.find(address, size, is_write);
  const auto access = [&] { return fmt::format("{} of {} bytes", is_write ? "write" : "read", size); };
  if (range == nullptr) {
    const std::string what =
        memory.find(address, size, false) != nullptr ? "is to read-only memory" : "is out of bounds";
    throw fault(FaultKind::OutOfBounds, fmt::format("a global {} {}: {}", access(), what, memory.describe(address)),
                lane);
  }
  if (address % alignment != 0) {
    throw fault(
        FaultKind::Misaligned,
        fmt::format("a global {} is not aligned to {} bytes: {}", access(), alignment, memory.describe(address)), lane);
  }
  last_range_ = {range->address, range->size, range->writable};
}

std::byte* Warp::local_bytes(uint64_t address, uint32_t size, uint32_t alignment, int lane) {
  if (address > program_.local_bytes || size > program_.local_bytes - address) {
    throw fault(FaultKind::OutOfBounds,
                fmt::format("local address {} is outside the thread's {} bytes", address, program_.local_bytes), lane);
  }
  if (address % alignment != 0) {
    throw fault(FaultKind::Misaligned, fmt::format("local address {} is not aligned to {} bytes", address, alignment),
                lane);
  }
  return local_.data() + lane * local_frame_bytes(program_) + address;
}

// ---- Reports

Fault Warp::fault(FaultKind kind, std::string message, int lane) const {
  // A library function has no line of its own, so the report moves out to the call.
  uint32_t located_pc = pc_;
  for (size_t depth = 0; depth < program_.functions.size() && program_.provenance[located_pc].line == 0; ++depth) {
    const Function& function = program_.functions[program_.provenance[located_pc].function];
    if (function.is_entry || active_ == 0) break;
    located_pc = get(function.return_address, first_lane(active_)) - 1;
  }
  const auto [x, y, z] = block_.id();
  const std::string who = lane < 0 ? fmt::format("warp {}", index_)
                                   : fmt::format("thread {} (warp {}, lane {})", thread(lane), index_, lane);
  return Fault(kind, program_.locate(program_.provenance[located_pc]), std::move(message), block_.id())
      .with_note(Program::quote(program_.provenance[pc_]))
      .with_note(fmt::format("in {} of block ({}, {}, {}) of {}", who, x, y, z, block_.grid().entry.name));
}

void Warp::fail_undefined(const Undefined& part, std::string_view role) const {
  const Origin& origin = part.origin;
  std::string source;
  switch (origin.kind) {
    case Origin::Kind::None:
    case Origin::Kind::Register:
      source = fmt::format("{} is read before it is written", program_.row_names[origin.detail]);
      break;
    case Origin::Kind::SharedMemory:
      source = fmt::format("{} is read before it is written", block_.shared().describe(origin.detail));
      break;
    case Origin::Kind::TensorMemory: source = "tensor memory is read that holds no defined value"; break;
    case Origin::Kind::LocalMemory:
      source = fmt::format("local address {} is read when it holds no defined value", origin.detail);
      break;
    case Origin::Kind::AbsentLane:
      source = fmt::format("a shuffle reads lane {}, which does not take part", origin.detail);
      break;
  }
  Fault report =
      fault(FaultKind::Uninitialized, fmt::format("an undefined value {}: {}", role, source), first_lane(part.lanes));
  if (origin.pc != pc_) report.add_note(fmt::format("that read is at {}", program_.describe(origin.pc)));
  if (origin.kind == Origin::Kind::SharedMemory) {
    report.add_help("if another thread is to write it, a barrier or a wait is missing before that read");
  }
  throw report;
}

void Warp::fail_divergent(Mask present, Mask needed) const {
  Fault report = fault(FaultKind::BarrierDivergence,
                       fmt::format("only some threads reach an instruction that they must execute together: lanes "
                                   "{:#010x} of {:#010x}",
                                   present & needed, needed));
  for (const Path& path : other_paths_) {
    if (path.pc != pc_)
      report.add_note(fmt::format("lanes {:#010x} are at {}", path.lanes, program_.describe(path.pc)));
  }
  throw report;
}

uint64_t Warp::fingerprint() const {
  uint64_t hash = (uint64_t{next_pc_} << 32 | active_) + static_cast<uint64_t>(state_);
  for (const Path& path : other_paths_) hash = mix_hash(hash, &path, sizeof(uint64_t));
  hash = mix_hash(hash, rows_.data(), rows_.size() * sizeof(Row));
  return mix_hash(hash, local_.data(), local_.size());
}

}  // namespace tilec::sim
