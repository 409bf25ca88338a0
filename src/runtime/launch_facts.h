#pragma once

// What a launch shows of a kernel's arguments beyond Triton's specialisation: which of them overlap, whether one is too
// large for 32-bit indices, and which conditions on indices hold. Code for a GPU is compiled for each set of these.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/launch_conditions.h"
#include "ir/function.h"

namespace tilec::runtime {

/// The memory behind a pointer argument.
struct Footprint {
  /// Its whole allocation, since kernels do step outside a view.
  uint64_t begin;
  uint64_t end;
  uint64_t span;  ///< In bytes, from the tensor's lowest address to its highest.

  /// It may overlap anything, and is taken to be small, as it is in Triton.
  static constexpr Footprint unknown() { return {0, ~uint64_t{0}, 0}; }
  static constexpr Footprint of_storage(uint64_t address, uint64_t bytes) { return {address, address + bytes, bytes}; }

  /// A tensor that spans fewer bytes is small whatever its type, so its span need not be exact.
  static constexpr uint64_t kLeastLargeSpan = uint64_t{1} << 31;
};

/// The span of a strided tensor, in the unit of its strides, of which one element takes `element_size`.
uint64_t span_of(std::span<const int64_t> shape, std::span<const int64_t> strides, int64_t element_size);

/// The default claims nothing, and is right for any launch on small tensors.
struct LaunchFacts {
  /// How a pointer stands to the earlier ones.
  struct Overlap {
    uint16_t pointer;
    uint16_t earlier;  ///< Both count pointer parameters only.
    bool is_same;      ///< They have one address and one type.
    bool operator==(const Overlap&) const = default;
  };

  bool knows_memory = false;
  std::vector<Overlap> overlaps;  ///< Those in which one side is written.
  bool is_large = false;
  uint64_t conditions = 0;  ///< See analysis::LaunchConditions.

  bool operator==(const LaunchFacts&) const = default;
};

/// Reads the facts of launches of one function, and rewrites it for them.
class LaunchAnalysis {
 public:
  LaunchAnalysis(const ir::Function& function, int capability);

  /// `values` has one for each parameter, and `footprints` one for each pointer, or none if nothing is known of them.
  /// The flags of coverage come last, and need no footprint.
  LaunchFacts facts_of(const std::array<int32_t, 3>& grid, std::span<const uint64_t> values,
                       std::span<const Footprint> footprints) const;

  ir::Function specialise(const LaunchFacts& facts) const;

 private:
  struct Pointer {
    size_t parameter;
    ir::Scalar element;
    bool is_written = false;
    int least_bytes = 8;  ///< Of the elements that offsets from it count.
  };

  void find_overlaps(std::span<const uint64_t> values, std::span<const Footprint> footprints, LaunchFacts& facts) const;

  const ir::Function& function_;
  std::vector<Pointer> pointers_;
  analysis::LaunchConditions conditions_;
};

}  // namespace tilec::runtime
