#pragma once

// Questions about the machine's GPUs that leave the process as it was. Libraries ask them as they are imported, when a
// rank has yet to choose its GPU, fork its workers or set CUDA_VISIBLE_DEVICES. A context would take half a gigabyte of
// GPU 0, and merely starting the driver makes CUDA unusable in every forked child.
//
// So until something has started the driver, a short-lived child process starts it and answers.

namespace tilec::cuda {

/// Whether the machine has an NVIDIA GPU, usable or not: an old or broken driver must be reported, not passed over for
/// the CPU.
bool gpu_present();

/// Whether `driver` would return. The functions below throw as it does.
bool gpu_usable();

int device_count();

/// The value of a CUdevice_attribute.
int device_attribute(int ordinal, int attribute);

/// 10 * major + minor
int capability_of(int ordinal);

/// The GPU that a launch from this thread would use.
int current_ordinal();

}  // namespace tilec::cuda
