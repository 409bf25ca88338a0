#pragma once

#include <functional>

#include "gpu/schedule/plan.h"

namespace tilec::gpu {

/// A plan, and the shared memory that it takes.
struct Measured {
  const Plan* plan;
  int shared_bytes;
};

/// Chooses how many slots the rings have beyond what their loops ask for. `measure` plans with such a number and
/// allocates shared memory, and its plans must outlive this call.
///
/// `num_stages` is a request. A ring loses slots until the kernel fits, or if it would keep out a program that Triton
/// has room for. It gains one if the memory would otherwise lie idle because no second program fits on the
/// multiprocessor, and one stage becomes two if that keeps out no program. The result may still not fit.
int choose_extra_slots(const std::function<Measured(int extra_slots)>& measure);

/// Whether wgmma is fed by the copy engine alone, in so few programs to a multiprocessor that it has threads to spare.
/// `warp_specialize` waives the second condition.
bool gains_from_producer(const Measured& alone);

/// Whether a config cannot fit under Triton either. It is then refused, so that tuners skip it here too.
/// `source` is the function before it was optimised.
bool is_hopeless(const ir::Function& source, const Measured& requested);

}  // namespace tilec::gpu
