#pragma once

#include <span>
#include <string_view>

namespace tilec::gpu {

/// All that the compiler knows about one architecture.
struct Target {
  int capability;
  std::string_view name;  ///< As in `.target`.
  int shared_bytes;       ///< The most dynamic shared memory that a block can have.
  /// The oldest PTX that it takes, and the one that Triton gives it, all of which inline assembly may use.
  std::string_view least_ptx, full_ptx;

  bool is_portable = false;  ///< Its PTX runs on later GPUs too.
  bool has_fp8 = false;      ///< Conversions and tensor cores.
  bool has_bf16_arithmetic = false;
  bool has_wide_atomics = false;  ///< Of bf16, and of vectors up to 16 bytes.
  bool has_stmatrix = false;
  bool has_dependent_launch = false;
  bool has_copy_engine = false;
  bool has_clusters = false;
  bool has_wgmma = false;
  bool has_tensor_memory = false;
  bool has_tensor_memory_int8 = false;
  bool has_scaled_mma = false;
  bool has_row_gather = false;  ///< By the copy engine, four rows at a time.
};

/// Oldest first.
std::span<const Target> targets();
/// Null for one that tilec does not know.
const Target* find_target(int capability);
/// Throws LaunchError for one that tilec does not know.
const Target& target_of(int capability);

}  // namespace tilec::gpu
