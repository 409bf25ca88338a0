#pragma once

// The steps of autotuning, which the Python and C++ tuners share.

#include <chrono>
#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/executable.h"

namespace tilec::runtime {

/// One line on standard error that follows a tuning run. It appears only on a terminal, and only after a second.
class TuningProgress {
 public:
  explicit TuningProgress(std::string kernel);
  TuningProgress(const TuningProgress&) = delete;
  TuningProgress& operator=(const TuningProgress&) = delete;
  ~TuningProgress() { erase(); }

  void show(std::string_view step, size_t done, size_t total);
  void erase();

 private:
  std::string kernel_;
  std::chrono::steady_clock::time_point next_update_;
  bool is_shown_ = false;
};

/// Whether an error rules out one config rather than ending the tuning: it needs too much, fails a `static_assert`, or
/// does not assemble.
bool rules_out_config(const std::exception_ptr& error);

/// Prepares and loads the executables on all cores, and gives the error of each, or null. `poll` runs on the calling
/// thread about every 50 ms, and cancels by throwing.
std::vector<std::exception_ptr> prepare_all(std::span<Executable* const> executables, TuningProgress& progress,
                                            const std::function<void()>& poll = {});

/// Times in milliseconds, sorted. Empty for a config that cannot run.
using Timings = std::vector<float>;

struct Race {
  std::vector<Timings> timings;
  /// Of those in the last round, since earlier timings may have come from a cooler and faster GPU. None if none ran.
  std::optional<size_t> winner;
};

/// Times `count` configs on the GPU, each from a cold L2 cache. After every round, those that are too far behind to
/// win are dropped, so most are timed only a few times. `run` queues one launch of a config on `stream`, or returns
/// false if that config cannot run.
Race race(size_t count, const std::function<bool(size_t)>& run, cuda::Stream stream, TuningProgress& progress);

/// The outcome of one tuning run in the disk cache.
class StoredWinner {
 public:
  /// `problem` spells the tuning key, and each of `configs` a config and the id of its executable. So a change to any
  /// of those, to the code or to the model of GPU tunes afresh.
  StoredWinner(const Settings& settings, const std::string& kernel, const cuda::Device& gpu, const std::string& problem,
               std::vector<std::string> configs);

  std::optional<size_t> load() const;
  void store(size_t winner) const;

 private:
  std::vector<std::string> configs_;
  CacheEntry entry_;
};

}  // namespace tilec::runtime
