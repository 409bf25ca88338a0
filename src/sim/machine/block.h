#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "sim/machine/global_memory.h"
#include "sim/machine/global_races.h"
#include "sim/machine/shared_memory.h"
#include "sim/machine/tensor_memory.h"
#include "sim/machine/warp.h"

namespace tilec::sim {

/// The simulated chip has as many multiprocessors as an H100.
inline constexpr uint32_t kProcessors = 132;
inline constexpr int kWarpsPerGroup = 4;

/// Generic addresses in these windows, each 4 GiB long, are shared and local. No host address is this high.
inline constexpr uint64_t kSharedWindow = uint64_t{0x7F01} << 48;
inline constexpr uint64_t kLocalWindow = uint64_t{0x7F02} << 48;

/// What all the blocks of one launch share.
class Grid {
 public:
  Grid(const Program& program, const Function& entry, const Launch& launch);

  const Program& program;
  const Function& entry;
  const Launch& launch;

 private:
  std::vector<std::byte> parameter_storage_;

 public:
  const std::span<std::byte> parameters;
  GlobalMemory memory;
  std::optional<GlobalRaces> global_races{launch.never_written};

  int threads_per_block() const { return static_cast<int>(launch.block[0] * launch.block[1] * launch.block[2]); }

  void print(std::string_view text);
  /// What has been printed since the last call.
  std::string take_output();
  /// Passes the race that `describe` gives to the launch's `on_race`, unless these two instructions have raced before.
  void report_race(uint32_t earlier_pc, uint32_t pc, const std::function<Fault()>& describe);

 private:
  std::mutex output_mutex_;
  std::string output_;
  std::set<std::pair<uint32_t, uint32_t>> races_;
};

/// One of the sixteen barriers of bar.sync and bar.arrive.
struct NamedBarrier {
  uint32_t arrived = 0;  ///< A bit for each warp.
  uint32_t waiting = 0;
  int expected_warps = 0;
  bool is_whole_block = false;
  uint32_t first_pc = 0;
  int true_votes = 0;
  int votes = 0;
  Knowledge knowledge;

  /// Of the last time that it completed.
  uint32_t last_warps = 0;
  uint32_t went_on = 0;  ///< Those that did not wait.
  VectorClock last_arrivals;
};

struct Mbarrier {
  /// Asynchronous work that will signal the barrier, but only once somebody waits for it.
  struct Signal {
    Agent agent = 0;
    Time time = 0;
    uint32_t bytes = 0;
    int arrivals = 0;
    uint32_t pc = 0;
  };

  bool is_live = false;
  int expected = 0;
  int pending = 0;
  int64_t pending_bytes = 0;
  uint32_t phase = 0;
  Knowledge arriving;
  Knowledge completed;
  Agent agent = 0;  ///< For the bulk loads that signal it.
  Time loads_issued = 0;
  std::deque<Signal> signals;
};

/// The state of one thread block. It runs in slices, so that one which waits for another block can be set aside.
class Block {
 public:
  explicit Block(Grid& grid);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  /// Resets it to be the block with this number, counting along x first.
  void start(uint64_t number);

  /// What a block did in one slice.
  struct Activity {
    bool is_finished = false;
    bool read_global = false;
    bool polled_global = false;  ///< It made a strong load, or an atomic that changed nothing.
    bool changed_global = false;
  };

  /// Runs for some milliseconds at most. Throws Fault.
  Activity run_slice();

  /// Equal fingerprints at the ends of two slices, with global memory unchanged, mean that the block is going in
  /// circles.
  uint64_t fingerprint() const;
  /// Says where each warp is stuck.
  [[nodiscard]] Fault deadlock(std::string message) const;

  Grid& grid() { return grid_; }
  const Program& program() const { return grid_.program; }
  uint64_t number() const { return number_; }
  const std::array<uint32_t, 3>& id() const { return id_; }
  std::span<Warp> warps() { return warps_; }
  SharedMemory& shared() { return shared_; }

  void note_global_read() { activity_.read_global = true; }
  void note_global_write() { activity_.changed_global = true; }
  /// Also makes the warp yield, as it may be waiting for another.
  void note_global_poll(Warp& warp);
  /// Counts an instruction as this many more towards the slice's end.
  void charge(int64_t instructions) { budget_ -= instructions; }

  TensorMemory tensor_memory;
  std::array<NamedBarrier, 16> barriers;
  std::map<uint32_t, Mbarrier> mbarriers;          ///< By address.
  std::map<uint32_t, Knowledge> released_atomics;  ///< By shared address.
  std::array<uint8_t, 8> wgmma_arrivals{};         ///< For each warp group, how many of its warps are at a wgmma.
  int spare_registers = 0;                         ///< The pool of `setmaxnreg`, in registers for one warp.

 private:
  void finish();
  std::string describe_wait(const Warp& warp) const;

  Grid& grid_;
  SharedMemory shared_;
  std::vector<Warp> warps_;
  uint64_t number_ = 0;
  std::array<uint32_t, 3> id_{};
  Activity activity_;
  int64_t budget_ = 0;
};

}  // namespace tilec::sim
