#include "runtime/tuning.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <limits>
#include <thread>

namespace tilec::runtime {

using namespace std::chrono_literals;

namespace {

size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

float median(const Timings& sorted) { return sorted[sorted.size() / 2]; }

/// Times launches between events, clearing the L2 cache before each.
class Stopwatch {
 public:
  explicit Stopwatch(cuda::Stream stream) : stream_(stream) {
    // Clearing takes the GPU longer than the host needs to queue a launch, so the events see only the kernel.
    const size_t bytes = std::max(size_t{256} << 20, size_t{2} * cuda::current_context().device->l2_bytes);
    try {
      scratch_.emplace(bytes);
    } catch (const LaunchError&) {
      // With the GPU's memory full, timings from a warm cache still rank the configs.
    }
  }

  /// Adds `samples` timings. False if `run` refuses.
  bool measure(const std::function<bool()>& run, size_t samples, Timings& timings) {
    while (events_.size() < 2 * samples) events_.emplace_back();
    for (size_t i = 0; i < samples; ++i) {
      if (scratch_) cuda::fill_zero(scratch_->address(), scratch_->bytes(), stream_);
      events_[2 * i].record(stream_);
      if (!run()) return false;
      events_[2 * i + 1].record(stream_);
    }
    for (size_t i = 0; i < samples; ++i) timings.push_back(events_[2 * i + 1].milliseconds_since(events_[2 * i]));
    std::ranges::sort(timings);
    return true;
  }

 private:
  cuda::Stream stream_;
  std::optional<cuda::Buffer> scratch_;
  std::deque<cuda::Event> events_;
};

struct Round {
  size_t samples;
  float survives_within;  ///< A config goes on if its best time is within this factor of the leader's median.
};

constexpr Round kRounds[] = {{2, 1.5F}, {4, 1.15F}, {8, 1.04F}, {16, 1}};

/// A slow kernel's timings are steady, so a round spends about this long on it at most.
constexpr float kRoundBudgetMs = 25;

std::string winner_key(const cuda::Device& gpu, const std::string& problem, const std::vector<std::string>& configs) {
  std::string key = fmt::format("tilec {} tuning on {} for {}\n", build_identity(), gpu.name, problem);
  for (const std::string& config : configs) key += config + '\n';
  return key;
}

}  // namespace

TuningProgress::TuningProgress(std::string kernel)
    : kernel_(std::move(kernel)), next_update_(std::chrono::steady_clock::now() + 1s) {}

void TuningProgress::show(std::string_view step, size_t done, size_t total) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_update_ || isatty(STDERR_FILENO) == 0) return;
  next_update_ = now + 100ms;
  is_shown_ = true;
  std::fputs(fmt::format("\r\033[Ktilec: tuning {}: {} {}/{}", kernel_, step, done, total).c_str(), stderr);
}

void TuningProgress::erase() {
  if (std::exchange(is_shown_, false)) std::fputs("\r\033[K", stderr);
}

bool rules_out_config(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const OutOfResources&) {
    return true;
  } catch (const StaticAssertError&) {
    return true;
  } catch (const cuda::AssemblerError&) {
    return true;
  } catch (...) {
    return false;
  }
}

std::vector<std::exception_ptr> prepare_all(std::span<Executable* const> executables, TuningProgress& progress,
                                            const std::function<void()>& poll) {
  const size_t total = executables.size();
  const bool on_gpu = total > 0 && executables[0]->target().device == Device::Cuda;
  const cuda::ActiveContext gpu = on_gpu ? cuda::current_context() : cuda::ActiveContext{};
  const size_t thread_count = std::min(total, usable_cores());
  const cuda::Assembler assembler = thread_count > 1 ? cuda::Assembler::JitLink : cuda::Assembler::Driver;

  std::vector<std::exception_ptr> errors(total);
  std::mutex mutex;
  std::condition_variable finished_one;
  size_t next = 0;
  size_t done = 0;
  const auto work = [&](const std::stop_token& stop) {
    if (on_gpu) cuda::driver().cuCtxSetCurrent(gpu.context);
    std::unique_lock lock(mutex);
    while (next < total && !stop.stop_requested()) {
      const size_t index = next++;
      lock.unlock();
      try {
        executables[index]->prepare(assembler);
        if (on_gpu) executables[index]->load(gpu);
      } catch (...) {
        errors[index] = std::current_exception();
      }
      lock.lock();
      ++done;
      finished_one.notify_one();
    }
  };

  std::vector<std::jthread> threads;
  for (size_t i = 0; i < thread_count; ++i) threads.emplace_back(work);
  std::unique_lock lock(mutex);
  while (!finished_one.wait_for(lock, 50ms, [&] { return done == total; })) {
    progress.show("compiling", done, total);
    lock.unlock();
    if (poll) poll();
    lock.lock();
  }
  return errors;
}

Race race(size_t count, const std::function<bool(size_t)>& run, cuda::Stream stream, TuningProgress& progress) {
  std::vector<size_t> field;
  for (size_t config = 0; config < count; ++config) {
    progress.show("warming up", config, count);
    if (run(config)) field.push_back(config);
  }

  Race result{std::vector<Timings>(count)};
  std::vector<Timings>& timings = result.timings;
  Stopwatch stopwatch(stream);
  for (const Round& round : kRounds) {
    for (size_t i = 0; i < field.size(); ++i) {
      progress.show("timing", count - field.size() + i, count);
      Timings& times = timings[field[i]];
      const float affordable = times.empty() ? std::numeric_limits<float>::max() : kRoundBudgetMs / times.front();
      const auto samples = static_cast<size_t>(std::clamp(affordable, 1.0F, static_cast<float>(round.samples)));
      if (!stopwatch.measure([&] { return run(field[i]); }, samples, times)) times.clear();
    }
    std::erase_if(field, [&](size_t config) { return timings[config].empty(); });
    if (field.empty()) break;
    result.winner = std::ranges::min(field, {}, [&](size_t config) { return median(timings[config]); });
    const float limit = median(timings[*result.winner]) * round.survives_within;
    std::erase_if(field, [&](size_t config) { return timings[config].front() > limit; });
    if (field.size() == 1) break;
  }
  return result;
}

StoredWinner::StoredWinner(const Settings& settings, const std::string& kernel, const cuda::Device& gpu,
                           const std::string& problem, std::vector<std::string> configs)
    : configs_(std::move(configs)), entry_(settings, kernel + "_tuning", winner_key(gpu, problem, configs_)) {}

std::optional<size_t> StoredWinner::load() const {
  std::optional<Files> files = entry_.load();
  const auto found = files ? std::ranges::find(configs_, (*files)["winner"]) : configs_.end();
  if (found == configs_.end()) return std::nullopt;
  return found - configs_.begin();
}

void StoredWinner::store(size_t winner) const { entry_.store({{"winner", configs_.at(winner)}}); }

}  // namespace tilec::runtime
