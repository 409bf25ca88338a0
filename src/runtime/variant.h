#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "cuda/function.h"
#include "runtime/build.h"
#include "runtime/growing_list.h"
#include "runtime/recent_maps.h"
#include "sim/simulator.h"

namespace tilec::runtime {

/// One build, and what has been made from it to run it. Each is made once, by the first thread to ask.
class Variant {
 public:
  Variant(const BuildRequest& request, const Settings& settings) : request_(request), settings_(settings) {}

  const BuildRequest& request() const { return request_; }
  RecentMaps& recent_maps() { return recent_maps_; }

  const Build& build() { return build(request_.assembler); }
  const Build& build(cuda::Assembler assembler) {
    if (!is_built_.load(std::memory_order_acquire)) make(assembler);
    return build_;
  }

  const cuda::Function& function_in(cuda::Context context) {
    const cuda::Function* function = find(context);
    return function != nullptr ? *function : load(context);
  }

  const sim::Module& module();

 private:
  const cuda::Function* find(cuda::Context context) const {
    return loaded_.find([&](const cuda::Function& function) { return function.context == context; });
  }
  void make(cuda::Assembler assembler);
  const cuda::Function& load(cuda::Context context);

  const BuildRequest request_;
  const Settings& settings_;
  std::mutex mutex_;
  std::atomic<bool> is_built_ = false;
  Build build_;
  std::optional<sim::Module> module_;
  RecentMaps recent_maps_;
  GrowingList<cuda::Function> loaded_;
};

}  // namespace tilec::runtime
