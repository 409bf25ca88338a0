#pragma once

// Lets Ctrl-C end a compile. Long work calls `poll_interrupt`, which throws whatever the installed check throws.

#include <atomic>
#include <chrono>
#include <cstdint>

namespace tilec {

/// How long a wait may go between checks.
inline constexpr std::chrono::milliseconds kInterruptPeriod{20};

/// Installs the process's check, which is called on any thread that polls, and ends its work by throwing.
void set_interrupt_check(void (*check)());

/// Runs the check now. For loops that wait.
void check_interrupt();

/// Runs the check if it is due. For loops that compute: `step` is their count, and most steps cost only a test of it.
inline void poll_interrupt(uint64_t step) {
  void check_interrupt_if_due();
  if (step % 1024 == 1023) check_interrupt_if_due();
}

/// While it lives, this thread's checks also throw Error once `flag` is set. For threads that work for another.
class CancelledBy {
 public:
  explicit CancelledBy(const std::atomic<bool>& flag);
  CancelledBy(const CancelledBy&) = delete;
  CancelledBy& operator=(const CancelledBy&) = delete;
  ~CancelledBy();
};

}  // namespace tilec
