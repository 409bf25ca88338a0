#include "sim/machine/scheduler.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <exception>
#include <thread>

#include "sim/machine/block.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// Finds a repeat in a sequence of fingerprints, by Brent's method.
class CycleFinder {
 public:
  bool repeats(uint64_t fingerprint) {
    if (count_ > 0 && fingerprint == saved_) return true;
    if (std::has_single_bit(++count_)) saved_ = fingerprint;
    return false;
  }

 private:
  uint64_t saved_ = 0;
  uint64_t count_ = 0;
};

/// A block that has started and not finished.
struct Resident {
  std::unique_ptr<Block> block;
  int idle_slices = 0;  ///< Since it last changed global memory.
  bool is_waiting = false;
  // The rest describe its slices since global memory had this version.
  uint64_t version = 0;
  CycleFinder cycle;
  bool has_read_global = false;
  bool is_stuck = false;
};

uint64_t most_resident_blocks(const Grid& grid) {
  constexpr int kThreadsPerProcessor = 2048;
  constexpr int kBlocksPerProcessor = 32;
  const int64_t threads = round_up(grid.threads_per_block(), kLanes);
  return kProcessors * std::min<uint64_t>(kBlocksPerProcessor, kThreadsPerProcessor / threads);
}

class Scheduler {
 public:
  explicit Scheduler(Grid& grid)
      : grid_(grid),
        blocks_(uint64_t{grid.launch.grid[0]} * grid.launch.grid[1] * grid.launch.grid[2]),
        most_resident_(most_resident_blocks(grid)) {}

  void run() {
    work(true);
    try {
      std::unique_lock lock(mutex_);
      while (!helpers_done_.wait_for(lock, kTickInterval, [&] { return busy_helpers_ == 0; })) {
        lock.unlock();
        tick();
        lock.lock();
      }
    } catch (...) {
      fail(0);
    }
    for (std::thread& helper : helpers_) helper.join();
    flush_output();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr auto kTickInterval = 5ms;
  /// Starting threads takes longer than most small launches.
  static constexpr auto kTimeAlone = 1ms;

  /// Keeps the exception being handled, unless one of a lower rank is kept already.
  void fail(uint64_t rank) {
    const std::scoped_lock lock(mutex_);
    if (!failure_ || rank < failure_rank_) {
      failure_ = std::current_exception();
      failure_rank_ = rank;
    }
    is_stopped_ = true;
  }

  void flush_output() {
    const std::string text = grid_.take_output();
    if (text.empty()) return;
    if (grid_.launch.print) return grid_.launch.print(text);
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  }

  void start_helpers() {
    const int threads =
        grid_.launch.threads > 0 ? grid_.launch.threads : static_cast<int>(std::thread::hardware_concurrency());
    const std::scoped_lock lock(mutex_);
    while (std::ssize(helpers_) + 1 < threads && helpers_.size() < blocks_ - next_block_) {
      helpers_.emplace_back([this] {
        work(false);
        const std::scoped_lock done(mutex_);
        --busy_helpers_;
        helpers_done_.notify_all();
      });
      ++busy_helpers_;
    }
  }

  /// The launching thread's duties between slices.
  void tick() {
    const Clock::time_point now = Clock::now();
    if (now < next_tick_ || is_stopped_) return;
    next_tick_ = now + kTickInterval;
    if (!std::exchange(has_started_helpers_, true)) start_helpers();
    flush_output();
    if (grid_.launch.poll) grid_.launch.poll();
  }

  std::optional<uint64_t> claim_block() {
    const std::scoped_lock lock(mutex_);
    if (next_block_ == blocks_ || resident_count_ == most_resident_) return std::nullopt;
    ++resident_count_;
    return next_block_++;
  }

  void work(bool is_launcher) {
    std::vector<Resident> residents;
    std::unique_ptr<Block> spare;
    try {
      while (!is_stopped_) {
        if (std::ranges::all_of(residents, &Resident::is_waiting)) {
          if (const std::optional<uint64_t> number = claim_block()) {
            residents.push_back({.block = spare ? std::move(spare) : std::make_unique<Block>(grid_)});
            residents.back().block->start(*number);
          } else if (residents.empty()) {
            return;
          } else {
            std::this_thread::yield();
          }
        }
        for (size_t index = 0; index < residents.size() && !is_stopped_;) {
          if (run_slice(residents[index])) {
            spare = std::move(residents[index].block);
            residents.erase(residents.begin() + static_cast<ptrdiff_t>(index));
          } else {
            ++index;
          }
          if (is_launcher) tick();
        }
      }
    } catch (const Fault& fault) {
      const auto& [x, y, z] = fault.block();
      fail(1 + x + uint64_t{grid_.launch.grid[0]} * (y + uint64_t{grid_.launch.grid[1]} * z));
    } catch (...) {
      fail(0);
    }
  }

  /// Returns whether the block has finished.
  bool run_slice(Resident& resident) {
    const uint64_t version = version_;
    const Block::Activity activity = resident.block->run_slice();
    if (activity.changed_global || activity.is_finished) {
      const std::scoped_lock lock(mutex_);
      ++version_;
      stuck_count_ = 0;
      resident_count_ -= activity.is_finished ? 1 : 0;
      resident.idle_slices = 0;
      resident.is_waiting = false;
    } else if (++resident.idle_slices > 1) {
      watch_idle_block(resident, activity, version);
    }
    return activity.is_finished;
  }

  void watch_idle_block(Resident& resident, const Block::Activity& activity, uint64_t version) {
    constexpr int kPatience = 4;
    if (resident.version != version) {
      resident = {.block = std::move(resident.block), .idle_slices = resident.idle_slices, .version = version};
    }
    resident.has_read_global |= activity.read_global;
    const bool was_stuck = resident.is_stuck;
    resident.is_stuck = was_stuck || resident.cycle.repeats(resident.block->fingerprint());
    resident.is_waiting = resident.is_stuck || (activity.polled_global && resident.idle_slices >= kPatience);
    if (!resident.is_stuck) return;
    if (!resident.has_read_global) throw resident.block->deadlock("deadlock: no thread of this block can ever go on");

    const std::scoped_lock lock(mutex_);
    if (version != version_) return;
    stuck_count_ += was_stuck ? 0 : 1;
    if (stuck_count_ < resident_count_ || (next_block_ < blocks_ && resident_count_ < most_resident_)) return;
    const std::string unstarted =
        next_block_ == blocks_ ? "" : fmt::format(", and {} more do not fit on the chip", blocks_ - next_block_);
    throw resident.block->deadlock(
        fmt::format("deadlock: all {} running blocks wait for global memory that nothing will change{}",
                    resident_count_, unstarted));
  }

  Grid& grid_;
  const uint64_t blocks_;
  const uint64_t most_resident_;

  // Used by the launching thread alone.
  Clock::time_point next_tick_ = Clock::now() + kTimeAlone;
  bool has_started_helpers_ = false;
  std::vector<std::thread> helpers_;

  std::atomic<bool> is_stopped_ = false;
  std::mutex mutex_;  ///< Guards changes to all that follows.
  std::condition_variable helpers_done_;
  int busy_helpers_ = 0;
  uint64_t next_block_ = 0;
  uint64_t resident_count_ = 0;
  uint64_t stuck_count_ = 0;           ///< Blocks that go in circles at the present version.
  std::atomic<uint64_t> version_ = 1;  ///< Moves on whenever global memory may have changed.
  std::exception_ptr failure_;
  uint64_t failure_rank_ = 0;
};

}  // namespace

void run_grid(Grid& grid) { Scheduler(grid).run(); }

}  // namespace tilec::sim
