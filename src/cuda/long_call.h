#pragma once

#include <future>
#include <string_view>
#include <thread>

#include "support/interrupt.h"

namespace tilec::cuda {

/// Makes a call that assembles `ptx` in this process. NVIDIA's libraries cannot be stopped, so if it may take long it
/// runs on a thread of its own, which an interrupt leaves behind. `call` must therefore own all that it uses.
template <class Call>
auto interruptibly(std::string_view ptx, Call call) {
  constexpr size_t kQuickBytes = size_t{32} * 1024;
  check_interrupt();
  if (ptx.size() < kQuickBytes) return call();
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  while (result.wait_for(kInterruptPeriod) != std::future_status::ready) check_interrupt();
  return result.get();
}

}  // namespace tilec::cuda
