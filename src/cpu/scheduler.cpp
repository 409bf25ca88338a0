#include "cpu/scheduler.h"

#include <fmt/core.h>
#include <sched.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <system_error>
#include <thread>

#include "cpu/program.h"

namespace tilec::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = std::chrono::milliseconds(50);
/// A thread is worth starting for about this much work.
constexpr auto kWorkPerThread = std::chrono::microseconds(100);
constexpr int64_t kFuel = 20'000;
/// More than any GPU holds at once, so a kernel that needs more programs to be live would hang there.
constexpr size_t kMaxWaitingPrograms = 8192;

/// Unwinds a thread because another has failed.
struct Abandoned {};

int usable_cores() {
#if defined(__linux__)
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
#endif
  return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

/// Hands out program numbers in order.
class Grid {
 public:
  explicit Grid(const Launch& launch) : size_(int64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2]) {}

  int64_t size() const { return size_; }
  int64_t claimed() const { return std::min(next_.load(std::memory_order_relaxed), size_); }

  /// The next few, or none. Batches start small, while it is unknown how long a program takes, and end small, so that
  /// threads finish together.
  std::pair<int64_t, int64_t> claim() {
    const int64_t done = claimed();
    const int64_t count = std::clamp<int64_t>(std::min(done, (size_ - done) / 8) / 8, 1, 64);
    const int64_t first = std::min(next_.fetch_add(count, std::memory_order_relaxed), size_);
    return {first, std::min(first + count, size_)};
  }

 private:
  int64_t size_;
  std::atomic<int64_t> next_ = 0;
};

/// The programs that one thread has taken on.
class Worker {
 public:
  Worker(const Plan& plan, Host& host, Grid& grid) : plan_(plan), host_(host), grid_(grid) {}

  void set_pace(std::function<void()> pace) {
    workspace_.fuel = kFuel;
    workspace_.refuel = [this, pace = std::move(pace)] {
      workspace_.fuel = kFuel;
      pace();
    };
  }

  /// Starts programs, and then gives each waiting one a turn. Returns whether anything changed.
  bool take_turn() {
    // Doubling the number that wait between turns keeps a grid-wide barrier from costing quadratic time.
    const size_t limit = std::min(2 * waiting_.size() + 1, kMaxWaitingPrograms);
    bool changed = false;
    while (waiting_.size() < limit && start_next()) changed = true;
    for (std::unique_ptr<Program>& program : waiting_) {
      const uint64_t progress = program->progress();
      const ir::Op* loop = &program->awaited_loop();
      const bool finished = program->run();
      changed = changed || finished || program->progress() != progress || &program->awaited_loop() != loop;
      if (finished) spare_.push_back(std::move(program));
    }
    std::erase(waiting_, nullptr);
    return changed;
  }

  const std::vector<std::unique_ptr<Program>>& waiting() const { return waiting_; }

 private:
  bool start_next() {
    if (next_ == end_) std::tie(next_, end_) = grid_.claim();
    if (next_ == end_) return false;
    if (spare_.empty()) spare_.push_back(std::make_unique<Program>(plan_, host_, workspace_));
    spare_.back()->start(next_++);
    if (!spare_.back()->run()) {
      waiting_.push_back(std::move(spare_.back()));
      spare_.pop_back();
    }
    return true;
  }

  const Plan& plan_;
  Host& host_;
  Grid& grid_;
  Workspace workspace_;
  std::vector<std::unique_ptr<Program>> spare_;
  std::vector<std::unique_ptr<Program>> waiting_;
  int64_t next_ = 0;
  int64_t end_ = 0;
};

class Scheduler {
 public:
  Scheduler(const Plan& plan, const Launch& launch)
      : plan_(plan),
        host_(launch),
        grid_(launch),
        may_add_threads_(launch.observer == nullptr && launch.threads != 1 && !plan.inspects) {}

  void run() {
    Worker& own = workers_.emplace_back(plan_, host_, grid_);
    own.set_pace([this] { pace_own_thread(); });
    guarded([&] { work(own); });
    may_add_threads_ = false;
    guarded([&] { await_threads(); });
    for (std::thread& thread : threads_) thread.join();
    if (error_) std::rethrow_exception(error_);
    finish_alone();
  }

 private:
  static void work(Worker& worker) {
    while (worker.take_turn()) {
    }
  }

  /// Keeps the first exception, and tells the other threads to stop.
  template <class Action>
  void guarded(const Action& action) {
    try {
      action();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!error_) error_ = std::current_exception();
      failed_.store(true, std::memory_order_relaxed);
    }
  }

  void leave_if_failed() const {
    if (failed_.load(std::memory_order_relaxed)) throw Abandoned{};
  }

  void pace_own_thread() {
    leave_if_failed();
    const Clock::time_point now = Clock::now();
    if (may_add_threads_) add_threads(now - start_);
    if (now - last_poll_ < kPollInterval) return;
    last_poll_ = now;
    host_.poll();
  }

  void add_threads(Clock::duration elapsed) {
    const int64_t claimed = grid_.claimed();
    const auto left = static_cast<double>(grid_.size() - claimed);
    const double worthwhile =
        std::min(left, left / static_cast<double>(claimed) * (elapsed / (1.0 * kWorkPerThread)) - 1);
    if (worthwhile < 1) return;
    may_add_threads_ = false;
    const int threads = host_.launch().threads > 0 ? host_.launch().threads : usable_cores();
    for (int i = 1; i < threads && i <= worthwhile; ++i) {
      Worker& worker = workers_.emplace_back(plan_, host_, grid_);
      worker.set_pace([this] { leave_if_failed(); });
      try {
        threads_.emplace_back([this, &worker] { help(worker); });
      } catch (const std::system_error&) {
        return;  // The threads that there are will do the work.
      }
    }
  }

  void help(Worker& worker) {
    guarded([&] { work(worker); });
    const std::lock_guard lock(mutex_);
    ++ended_threads_;
    thread_ended_.notify_one();
  }

  void await_threads() {
    while (!failed_.load(std::memory_order_relaxed)) {
      {
        std::unique_lock lock(mutex_);
        if (thread_ended_.wait_for(lock, kPollInterval, [&] { return ended_threads_ == threads_.size(); })) return;
      }
      host_.poll();
    }
  }

  void finish_alone() {
    for (Worker& worker : workers_) worker.set_pace([this] { pace_own_thread(); });
    for (bool changed = true; changed;) {
      changed = false;
      for (Worker& worker : workers_) changed = worker.take_turn() || changed;
    }
    Program* first = nullptr;
    size_t count = 0;
    for (const Worker& worker : workers_) {
      for (const std::unique_ptr<Program>& program : worker.waiting()) {
        if (first == nullptr || program->number() < first->number()) first = program.get();
        ++count;
      }
    }
    if (first == nullptr) return;
    const char* reason = grid_.claimed() < grid_.size() ? "no GPU could start the rest of the grid beside them"
                                                        : "no program is left that could change what it reads";
    first->fail(
        first->awaited_loop(), Fault::Deadlock, 0,
        fmt::format("this loop is deadlocked: {}, and {}",
                    count == 1 ? "1 program is waiting" : fmt::format("{} programs are waiting", count), reason));
  }

  const Plan& plan_;
  Host host_;
  Grid grid_;
  std::deque<Worker> workers_;
  std::vector<std::thread> threads_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point last_poll_ = start_;
  bool may_add_threads_;

  std::atomic<bool> failed_ = false;
  std::mutex mutex_;  ///< Guards what follows.
  std::condition_variable thread_ended_;
  size_t ended_threads_ = 0;
  std::exception_ptr error_;
};

}  // namespace

void run_grid(const Plan& plan, const Launch& launch) { Scheduler(plan, launch).run(); }

}  // namespace tilec::cpu
