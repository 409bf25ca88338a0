#pragma once

#include "gpu/lower/mbarriers.h"

namespace tilec::gpu {

/// From every thread, starts the cp.async copies of a load. They still need committing.
void start_thread_copies(Context& context, const ir::Op& load, Operand destination);

struct TensorLoad {
  const ir::Op* load;
  Operand destination;
};

/// Starts loads by the copy engine, which together complete a phase of barrier `index`. The copy thread runs `before`
/// once it has worked out their coordinates.
void start_tensor_loads(Context& context, const std::vector<TensorLoad>& loads, const Mbarriers& barriers,
                        Operand index, const std::function<void()>& before = {});

/// A load that is in no pipeline. It is waited for at its first use.
void lower_async_load(Context& context, const ir::Op& load);

}  // namespace tilec::gpu
