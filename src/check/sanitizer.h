#pragma once

#include <span>
#include <vector>

#include "check/finding.h"
#include "check/kernel_facts.h"
#include "check/tensor.h"
#include "cpu/executor.h"

namespace tilec::check {

struct Options {
  /// Puts memory back as it was, as for an autotuner's trial.
  bool undo_writes = false;

  // The checks that can be left out. One that is off cannot hide another finding as its consequence.
  bool index_overflow = true;
  bool races = true;
  bool masked_lanes = true;
  bool division_by_zero = true;
};

/// Runs a launch on the CPU and appends what it does wrong to `findings`, even if it is cancelled.
///
/// `facts` are those of the kernel's function. `tensors` describes the pointer arguments; one that it leaves out may
/// reach all of the storage that it points into. An access that is out of bounds is not carried out.
void sanitize(const cpu::Kernel& kernel, const KernelFacts& facts, cpu::Launch launch, std::span<const Tensor> tensors,
              const Options& options, std::vector<Finding>& findings);

}  // namespace tilec::check
