#pragma once

#include <span>
#include <vector>

#include "check/finding.h"
#include "check/tensor.h"
#include "cpu/executor.h"

namespace tilec::check {

struct Options {
  /// Which writes to take back at the end. An autotuner's trial needs those to the arguments, and restores them itself.
  enum class Undo : uint8_t { None, OutsideArguments, All } undo = Undo::None;

  // The checks that can be left out. One that is off cannot hide another finding as its consequence.
  bool index_overflow = true;
  bool races = true;
  bool masked_lanes = true;
  bool division_by_zero = true;
  bool nans = false;

  bool starts_early = false;  ///< The launch may overlap the one before it, until it waits for that.
};

/// Runs a launch on the CPU and appends what it does wrong to `findings`, even if it is cancelled.
///
/// `tensors` describes the pointer arguments; one that it leaves out may reach all of the storage that it points into.
/// An access that is out of bounds is not carried out.
void sanitize(const cpu::Kernel& kernel, cpu::Launch launch, std::span<const Tensor> tensors, const Options& options,
              std::vector<Finding>& findings);

/// For a launch that will run with its indices widened: appends only the overflows of the kernel as it was written,
/// which are faults wherever sizes are not known, as in Triton. It leaves memory as it was.
void find_overflows(const cpu::Kernel& kernel, cpu::Launch launch, std::span<const Tensor> tensors, Options options,
                    std::vector<Finding>& findings);

}  // namespace tilec::check
