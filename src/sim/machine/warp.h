#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "sim/machine/knowledge.h"
#include "sim/machine/lanes.h"
#include "sim/ptx/program.h"

namespace tilec::sim {

class Block;

/// Asynchronous work that is committed in groups and completes in order. Pieces are numbered from 1.
struct WorkQueue {
  Time issued = 0;
  Time done = 0;
  std::deque<Time> groups;  ///< The last piece of each group that no wait has covered.

  void commit() { groups.push_back(issued); }
  /// Completes all but the newest `pending` groups.
  void wait(size_t pending) {
    for (; groups.size() > pending; groups.pop_front()) done = groups.front();
  }
  void reset() {
    issued = done = 0;
    groups.clear();
  }
};

/// A bulk copy to global memory that has read its source but is not yet visible.
struct BulkStore {
  struct Run {
    std::byte* target = nullptr;
    uint32_t size = 0;
  };
  Time number = 0;
  const Instruction* instruction = nullptr;
  Type element = Type::B8;
  std::vector<Run> runs;
  std::vector<std::byte> bytes;  ///< Those of each run in turn.
};

/// What wgmma's rules say about one register.
struct WgmmaUse {
  Time written_by = 0;  ///< The last wgmma that had it as an accumulator.
  Time read_by = 0;     ///< The last that had it as a part of A.
  uint32_t wgmma_pc = 0;
  uint32_t fences_before_write = 0;  ///< How many wgmma.fence came before its last ordinary write.
  uint32_t write_pc = 0;
};

/// 32 threads and their registers. Lanes that branch apart run one path at a time, lowest address first, and join again
/// when their paths meet.
class Warp {
 public:
  enum class State : uint8_t { Ready, Blocked, Done };

  Warp(Block& block, int index, Mask lanes);

  /// Resets it for the block's present place in the grid.
  void start();
  /// Runs until it blocks, yields or ends, and returns the number of instructions.
  int64_t run();

  Block& block() { return block_; }
  int index() const { return index_; }
  State state() const { return state_; }
  uint32_t pc() const { return pc_; }
  Mask all_lanes() const { return all_lanes_; }
  Mask live_lanes() const { return live_lanes_; }
  /// Those on the path that is running, whatever the instruction's guard.
  Mask active_lanes() const { return active_; }
  int thread(int lane) const { return index_ * kLanes + lane; }

  // ---- Values

  uint32_t* row(const Operand& operand) { return rows_[operand.row].words.data(); }
  uint64_t get(const Operand& operand, int lane) const {
    const uint64_t low = rows_[operand.row].words[lane];
    return operand.bits == 64 ? low | uint64_t{rows_[operand.row + 1].words[lane]} << 32 : low;
  }
  /// Cuts the value to the register's width.
  void set(const Operand& operand, int lane, uint64_t value) {
    const uint32_t kept = operand.bits == 16 ? 0xFFFF : operand.bits == 8 ? 0xFF : ~0U;
    rows_[operand.row].words[lane] = static_cast<uint32_t>(value) & kept;
    if (operand.bits == 64) rows_[operand.row + 1].words[lane] = static_cast<uint32_t>(value >> 32);
  }
  uint64_t address(const Operand& operand, int lane) const {
    const uint64_t sum = get(operand, lane) + operand.offset;
    return operand.bits == 64 ? sum : static_cast<uint32_t>(sum);
  }
  /// Writes some lanes of one row.
  void store_row(uint32_t row, const Lanes<uint32_t>& words, Mask mask);
  Mask lanes_where(const Operand& predicate) const;
  void set_predicate(const Operand& predicate, Mask is_true, Mask mask);
  /// The value that all these lanes must share.
  uint64_t uniform(const Operand& operand, Mask mask, std::string_view what) const;

  // ---- Undefined values

  /// The part of these lanes that is undefined, as read by the present instruction.
  Undefined undefined(const Operand& operand, Mask mask) const {
    const Mask lanes = undefined_lanes_[operand.row] & mask;
    return lanes == 0 ? Undefined{} : describe_undefined(operand, lanes);
  }
  /// Records that these lanes were written, with a value of which `part` is undefined.
  void define(const Operand& operand, Mask mask, const Undefined& part = {}) {
    undefined_lanes_[operand.row] &= ~mask;
    if (part.lanes != 0) set_undefined(operand, part);
  }
  /// Fails if any of it is undefined. `role` completes "an undefined value ...".
  void require_defined(const Undefined& part, std::string_view role) const {
    if (part.lanes != 0) fail_undefined(part, role);
  }

  // ---- Control

  /// Sends some of the lanes that are executing to `target`.
  void branch(Mask mask, uint32_t target);
  /// Splits off some of the lanes that are executing, to execute the present instruction again later.
  void hold_back(Mask mask);
  void exit(Mask mask);
  /// Lets other paths and warps run.
  void yield() { path_status_ = PathStatus::Yielded; }
  /// Yields, and then executes the present instruction again.
  void retry();
  void suspend() { state_ = State::Blocked; }
  void resume() { state_ = State::Ready; }

  // ---- Ordering

  Time time() const { return time_; }
  Knowledge& knowledge() { return knowledge_; }
  /// Adds to `into` what these lanes have done and what the warp knows.
  void release(Knowledge& into, Mask mask);
  /// Puts what these lanes have done so far in the past of `clock`.
  void publish(VectorClock& clock, Mask mask) { clock.raise_lanes(index_, mask, mask == all_lanes_, time_++); }

  // ---- Memory

  /// Checks a global access for range and alignment, and returns its bytes.
  std::byte* global_bytes(uint64_t address, uint64_t size, uint32_t alignment, bool is_write, int lane) {
    const bool is_known = address >= last_range_.address && size <= last_range_.size &&
                          address - last_range_.address <= last_range_.size - size &&
                          (!is_write || last_range_.writable) && (address & (alignment - 1)) == 0;
    if (!is_known) find_range(address, size, alignment, is_write, lane);
    return reinterpret_cast<std::byte*>(address);
  }
  /// Checks a local access. Returns its bytes; a flag for each, 1 if it is defined, lies `local_flags_distance` on.
  std::byte* local_bytes(uint64_t address, uint32_t size, uint32_t alignment, int lane);
  size_t local_flags_distance() const { return local_.size() / 2; }

  // ---- Asynchronous work. Hardware tracks it for a whole warp.

  WorkQueue copies;
  WorkQueue bulk_reads;
  WorkQueue bulk_writes;
  std::deque<BulkStore> bulk_stores;
  uint32_t last_bulk_store_pc = 0;
  /// Global bytes that were loaded since the last fence, if the program has a bulk store. A barrier does not keep the
  /// copy engine from overtaking those loads.
  struct UnfencedLoad {
    uint64_t first;
    uint64_t end;
    uint32_t pc;
  };
  std::vector<UnfencedLoad> unfenced_loads;
  WorkQueue wgmmas;
  Time tensor_loads = 0;
  Time tensor_stores = 0;
  Time tensor_dots = 0;
  uint32_t wgmma_fences = 0;
  std::vector<WgmmaUse> wgmma_uses;  ///< One for each row, if the program has a wgmma.

  /// The registers that each thread has, once `setmaxnreg` has changed them; else 0.
  int register_budget = 0;
  /// The last wait on an mbarrier, if it failed. Deadlock reports use it.
  struct FailedWait {
    uint32_t pc = 0;
    uint32_t address = 0;  ///< 0 if there is none.
    uint32_t parity = 0;
  } failed_wait;

  // ---- Reports

  /// A fault at the present instruction. `lane` is -1 if it belongs to the whole warp.
  [[nodiscard]] Fault fault(FaultKind kind, std::string message, int lane = -1) const;
  /// A hash of all that decides what the warp does next.
  uint64_t fingerprint() const;

 private:
  struct alignas(64) Row {
    Lanes<uint32_t> words;
  };
  enum class PathStatus : uint8_t { Runnable, Yielded, AwaitingLanes };
  struct Path {
    uint32_t pc = 0;
    Mask lanes = 0;
    PathStatus status = PathStatus::Runnable;
  };
  struct UndefinedDetail {
    uint8_t bytes = 0xFF;
    Origin origin;
  };

  void step();
  bool has_converged(const Instruction& instruction, Mask mask);
  Mask lanes_needed(const Instruction& instruction, Mask mask) const;
  void check_wgmma_rules(const Instruction& instruction);
  /// Picks the path to run next. Returns false if the warp should give way to the others first.
  bool choose_path();
  uint32_t special_value(const SpecialRow& special, int lane) const;
  Undefined describe_undefined(const Operand& operand, Mask lanes) const;
  void set_undefined(const Operand& operand, const Undefined& part);
  void find_range(uint64_t address, uint64_t size, uint32_t alignment, bool is_write, int lane);
  [[noreturn]] void fail_undefined(const Undefined& part, std::string_view role) const;
  [[noreturn]] void fail_divergent(Mask present, Mask needed) const;

  Block& block_;
  const Program& program_;
  int index_;
  Mask all_lanes_;

  State state_ = State::Done;
  Mask live_lanes_ = 0;
  uint32_t pc_ = 0;  ///< The instruction being executed, or the last one.
  uint32_t next_pc_ = 0;
  Mask active_ = 0;
  PathStatus path_status_ = PathStatus::Runnable;
  std::vector<Path> other_paths_;
  uint32_t backward_branches_ = 0;

  std::vector<Row> rows_;
  std::vector<Mask> undefined_lanes_;
  std::vector<Mask> initial_undefined_lanes_;
  std::vector<UndefinedDetail> undefined_details_;  ///< Empty until an undefined value is written.
  std::vector<std::byte> local_;

  Time time_ = 1;
  Knowledge knowledge_;
  struct {
    uint64_t address = 0;
    uint64_t size = 0;
    bool writable = false;
  } last_range_;
};

/// Mixes bytes, whose count is a multiple of 8, into a hash.
uint64_t mix_hash(uint64_t hash, const void* bytes, size_t size);

}  // namespace tilec::sim
