#pragma once

// The autotuner. Python and the C interface each describe their configs to it as a Contest.

#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "runtime/executable.h"
#include "runtime/race.h"

namespace tilec::runtime {

/// The configs of one launch. Any step may throw, and `rules_out` says whether that ends the tuning.
class Contest {
 public:
  Contest() = default;
  Contest(const Contest&) = delete;
  Contest& operator=(const Contest&) = delete;
  virtual ~Contest() = default;

  /// Compiles a config as far as tile IR. Null if only a launch can compile it.
  virtual Executable* lower(size_t config) = 0;
  /// Queues one launch, with whatever undoes its effects.
  virtual void launch(size_t config) = 0;
  /// For `has_own_timing`: a config's times in milliseconds, of which the first ranks it.
  virtual Timings time(size_t /*config*/) { TILEC_UNREACHABLE(); }
  /// Whether an error only rules out a config: it needs too much, fails a `static_assert`, or does not assemble.
  virtual bool rules_out(size_t config, const std::exception_ptr& error);
  /// Called about every 50 ms while configs compile. It cancels by throwing.
  virtual void poll() {}

  std::string kernel;
  std::vector<std::string> configs;  ///< How each is spelled.
  std::string key;                   ///< How the tuning key is spelled.
  /// The launch's integers, the bytes of its tensors and its number of programs. A stored winner binds only launches
  /// for which each is within the same power of two.
  std::vector<uint64_t> sizes;
  std::optional<cuda::Stream> stream;  ///< Of the launch. Unset if nothing may be launched.
  bool has_own_timing = false;
  bool stores_winner = true;
  /// Off, a stored winner serves only where timing is impossible. Programs may count on the reset that follows timing.
  bool recalls_winner = true;
};

struct Choice {
  size_t config = 0;
  bool is_final = true;     ///< Otherwise the next launch with this key should tune again.
  bool needs_reset = true;  ///< It was timed, or would have been on a GPU.
  /// The median, low and high times of each config: none for one that cannot run, and nothing if none was ever timed.
  std::vector<Timings> timings;
};

/// Compiles every config in parallel and races them on the current GPU, unless the winner is stored. On other devices,
/// it takes the first that compiles. If none can run, it throws the first one's error.
Choice choose(Contest& contest, Device device);

/// Compiles every config in parallel. Gives those that can run, and throws the first one's error if there are none.
std::vector<size_t> compile_all(Contest& contest);

/// The outcome of one tuning run in the disk cache.
class StoredChoice {
 public:
  /// `code` identifies what each config compiles to. A change to it, to the contest's spellings or to the model of GPU
  /// tunes afresh.
  StoredChoice(const Contest& contest, const std::vector<std::string>& code);

  /// With `any_size`, falls back on the winner for a launch of another size.
  std::optional<Choice> load(bool any_size) const;
  void store(const Choice& choice) const;

 private:
  CacheEntry entry(bool is_sized) const;

  Settings settings_ = Settings::from_environment();
  const Contest& contest_;
  std::string key_;
};

}  // namespace tilec::runtime
