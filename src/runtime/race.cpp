#include "runtime/race.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <limits>

#include "support/error.h"

namespace tilec::runtime {

using namespace std::chrono_literals;

namespace {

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

TuningProgress::~TuningProgress() {
  if (is_shown_) std::fputs("\r\033[K", stderr);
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

}  // namespace tilec::runtime
