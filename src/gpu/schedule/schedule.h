#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "gpu/schedule/tensor_places.h"
#include "gpu/thread/program.h"
#include "ir/function.h"

namespace tilec::gpu {

/// What a thread needs besides its part of one instruction's sum.
inline constexpr int kRegistersBesideWgmma = 32;

/// Loads of a For loop that run ahead of it, into a ring of slots in shared memory.
struct RingSchedule {
  /// When a slot that has been read is filled again.
  enum class Refill : uint8_t {
    AtTop,         ///< After the next iteration's barrier, which also shows that everyone has left it.
    AfterBarrier,  ///< As soon as it is free, at the price of a barrier of its own.
    WhenLeft,      ///< By the copy engine, once every warp has arrived at the slot's "empty" mbarrier.
    ByProducer,    ///< The same, but from the producer warp.
  };

  int slots = 0;
  std::vector<const ir::Op*> loads;
  bool is_tight = false;  ///< It has fewer slots than the loop asks for, so none may lie idle.
  /// The body's operations that the loads depend on, in order, and the carried values that those need. They run twice:
  /// ahead for the loads, and again in their place if anything else uses them.
  std::vector<const ir::Op*> producer;
  std::vector<size_t> producer_state;

  bool has_tensor_copies = false;
  bool has_thread_copies = false;   ///< By cp.async. The threads then meet at a barrier in every iteration.
  bool has_ordinary_reads = false;  ///< Of a slot that the copy engine fills, by anything but wgmma.
  bool lags = false;                ///< A slot is left only once the next iteration's first dot has started.
  Refill refill = Refill::AtTop;
  int lead = 0;        ///< How many iterations the producer is ahead.
  size_t channel = 0;  ///< For ByProducer. Loops whose slots are alike share them.

  /// If set, the loop around this one. The ring's first fill for each of its iterations is made in the one before, as
  /// soon as this loop has ended, so that the loads overlap what follows.
  const ir::Op* outer = nullptr;
  std::vector<const ir::Op*> opening;  ///< The operations of its body that the first fill needs.
};

/// How the asynchronous dots of a For loop's own block overlap.
struct LoopSchedule {
  struct Running {
    const ir::Op* dot;
    size_t carried;  ///< The value that it yields.
    /// If set, an If between the dot and the yield. One side takes the sum and starts another, as at the end of a tile.
    const ir::Op* ending = nullptr;
  };

  std::vector<const ir::Op*> dots;
  std::vector<Running> running;  ///< Those that run on into the next iteration.
  /// If any do: the dot after whose start the ring moves on, and how many dots may still run then.
  const ir::Op* moves_ring = nullptr;
  size_t left_running = 0;
  /// Two warp groups stay half an iteration apart, so that one's arithmetic overlaps the other's dots.
  bool takes_turns = false;
  /// The first dots, each of which adds to the one before, are started together. This is the last of them.
  const ir::Op* end_of_chain = nullptr;
  const ir::Op* inner = nullptr;  ///< The loop whose ring has this one as its `outer`.
  bool has_lingering_store = false;

  bool is_running(const ir::Op* dot) const { return std::ranges::count(running, dot, &Running::dot) != 0; }
};

/// How one asynchronous dot gets its operands and sums.
struct DotSchedule {
  bool is_in_place[2] = {};   ///< For A and B: it reads them just where an asynchronous load put them.
  bool is_invariant[2] = {};  ///< They come from outside its block.
  bool takes_a_from_registers = false;
  int chunk = 0;  ///< If not 0, the elements of K that the tensor cores sum before an add at full precision.
};

/// The part of a kernel that leads to some loads, and that can be run apart from the rest.
struct Errand {
  std::unordered_set<const ir::Op*> ops;  ///< At any depth, besides the loads.
  std::unordered_set<uint32_t> values;
};

/// A warp that does nothing but fill every ring. It follows the kernel's control flow on its own, as far ahead as the
/// slots allow, so loads run on from one loop into the next and from one program into the next.
struct ProducerSchedule {
  static constexpr int kWarps = 4;  ///< Registers are dealt out to whole warp groups, so three more stand idle.
  static constexpr int kRegisters = 40;

  Errand loading;
  std::vector<const ir::Op*> channel_loops;  ///< The first loop of each channel.
  /// What each thread starts with, and what those that compute have once the producer has given up the rest.
  /// Both are 0 if there are enough for all.
  int registers_at_start = 0;
  int registers_of_others = 0;
};

/// When things happen in a kernel, and by whom. Lowering follows it, and decides none of this.
struct Schedule {
  struct RingBytes {
    int slot = 0;     ///< Of the widest ring.
    int largest = 0;  ///< Of a whole ring.
    /// The same in Triton, where a tile has one slot less unless it goes straight to wgmma. Configs count on that.
    int expected = 0;
    int least_in_triton = 0;  ///< What Triton is sure to need, for the plainest of dots and rings.
  };

  thread::Warps warps;                                    ///< Those that run the kernel's body.
  std::unordered_map<const ir::Op*, RingSchedule> rings;  ///< By loop.
  std::unordered_map<const ir::Op*, LoopSchedule> loops;  ///< For every For.
  std::unordered_map<const ir::Op*, DotSchedule> dots;
  std::optional<ProducerSchedule> producer;
  TensorPlaces tensor_places;
  int tensor_columns = 0;
  RingBytes ring_bytes;
  /// The kernel waits for the launch before it ahead of its first access, and its programs wait for nothing else.
  bool awaits_launch = false;

  const RingSchedule* ring_of(const ir::Op& loop) const {
    const auto found = rings.find(&loop);
    return found != rings.end() ? &found->second : nullptr;
  }
};

}  // namespace tilec::gpu
