#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cuda/device.h"

namespace tilec::runtime {

/// One line on standard error that follows a tuning run. It appears only on a terminal, and only after a second.
class TuningProgress {
 public:
  explicit TuningProgress(std::string kernel);
  TuningProgress(const TuningProgress&) = delete;
  TuningProgress& operator=(const TuningProgress&) = delete;
  ~TuningProgress();

  void show(std::string_view step, size_t done, size_t total);

 private:
  std::string kernel_;
  std::chrono::steady_clock::time_point next_update_;
  bool is_shown_ = false;
};

/// Times in milliseconds. Empty for a config that cannot run.
using Timings = std::vector<float>;

struct Race {
  std::vector<Timings> timings;  ///< Sorted.
  /// Of those in the last round, since earlier timings may have come from a cooler and faster GPU. None if none ran.
  std::optional<size_t> winner;
};

/// Times `count` configs on the GPU, each from a cold L2 cache. After every round, those that are too far behind to
/// win are dropped, so most are timed only a few times. `run` queues one launch of a config on `stream`, or returns
/// false if that config cannot run.
Race race(size_t count, const std::function<bool(size_t)>& run, cuda::Stream stream, TuningProgress& progress);

}  // namespace tilec::runtime
