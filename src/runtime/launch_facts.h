#pragma once

// What a launch shows of a kernel's arguments beyond Triton's specialisation: which of them overlap, whether one is too
// large for 32-bit indices, and which conditions on indices hold. Code for a GPU is compiled for each set of these.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/launch_conditions.h"
#include "ir/function.h"
#include "runtime/footprint.h"
#include "runtime/program_parts.h"

namespace tilec::runtime {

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
  bool is_folded = false;   ///< See gpu::fold_grid.
  uint64_t conditions = 0;  ///< See analysis::LaunchConditions.
  /// The code was made ahead of any launch, so it tests the conditions itself. Launches take it and compile no other.
  bool is_guess = false;
  size_t winner = 0;  ///< See nearest_winner.
  int parts = 1;      ///< See gpu::split_programs, for this and the next.
  bool is_product = false;
  bool is_one_wave = false;  ///< Most multiprocessors get one program, and none gets two.

  bool operator==(const LaunchFacts&) const = default;
};

/// Reads the facts of launches of one function, and rewrites it for them.
class LaunchAnalysis {
 public:
  LaunchAnalysis(const ir::Function& function, int capability);

  /// `values` has one for each parameter. The flags of coverage come last, and need neither that nor a footprint.
  LaunchFacts facts_of(const std::array<int32_t, 3>& grid, std::span<const uint64_t> values,
                       Footprints footprints) const;
  /// What holds for every launch whose pointers have footprints that meet, and span, as these do.
  LaunchFacts facts_of(Footprints footprints) const;

  /// Small tensors that do not overlap.
  LaunchFacts likeliest_facts() const;

  /// The pointer parameters that the function may write through.
  std::vector<size_t> written_parameters() const;
  bool is_large(Footprints footprints) const;
  /// As the GPU's back end takes it.
  const ir::Function& function() const { return function_; }
  bool has_conditions() const { return !conditions_.empty() || parts_.is_possible() || may_deepen_rings_; }
  /// Not if it may wait for another kernel, which would need room beside it.
  bool may_deepen_rings() const { return may_deepen_rings_; }
  const ProgramParts& parts() const { return parts_; }

  ir::Function specialise(const LaunchFacts& facts) const;

 private:
  struct Pointer {
    size_t parameter;
    ir::Scalar element;
    bool is_written = false;
    int least_bytes = 8;  ///< Of the elements that offsets from it count.
  };

  void find_overlaps(std::span<const uint64_t> values, Footprints footprints, LaunchFacts& facts) const;

  const ir::Function& source_;
  std::optional<ir::Function> pieces_;  ///< See passes::split_tiles.
  const ir::Function& function_;
  std::vector<Pointer> pointers_;
  analysis::LaunchConditions conditions_;
  ProgramParts parts_;
  bool may_deepen_rings_;
};

}  // namespace tilec::runtime
