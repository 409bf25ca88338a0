#include "support/interrupt.h"

#include "support/error.h"

namespace tilec {
namespace {

std::atomic<void (*)()> installed_check = nullptr;
thread_local const std::atomic<bool>* cancelled = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { installed_check = check; }

void check_interrupt() {
  if (cancelled != nullptr && *cancelled) throw Error("the compile was cancelled");
  if (void (*const check)() = installed_check) check();
}

void check_interrupt_if_due() {
  // The check may have to wait for another thread to give up Python's lock.
  constexpr auto kPeriod = 5 * kInterruptPeriod;
  thread_local std::chrono::steady_clock::time_point due;
  const auto now = std::chrono::steady_clock::now();
  if (now < due) return;
  due = now + kPeriod;
  check_interrupt();
}

CancelledBy::CancelledBy(const std::atomic<bool>& flag) { cancelled = &flag; }
CancelledBy::~CancelledBy() { cancelled = nullptr; }

}  // namespace tilec
