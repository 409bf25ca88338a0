#pragma once

#include <optional>
#include <unordered_set>

#include "check/races.h"
#include "check/regions.h"
#include "check/reporter.h"
#include "check/sanitizer.h"
#include "check/unwritten.h"
#include "cpu/memory_operands.h"

namespace tilec::check {

/// The checks on loads, stores and atomics, for one launch.
class AccessChecks {
 public:
  AccessChecks(const ir::Function& function, const KernelFacts& facts, std::span<const Tensor> tensors,
               const Options& options, const Regions& regions, Reporter& reporter);

  void enter(const cpu::Program& program, bool is_first_time);
  /// Checks an access that is about to happen, and drops the lanes that have no right to their address.
  void check(cpu::Program& program, const ir::Op& op, cpu::Access& access);
  /// Labels what the access that was just checked has read.
  void label_result(cpu::Program& program, const ir::Op& op);
  void pass_inline(const ir::Op& op) {
    if (races_) races_->pass_inline(op);
  }
  /// Descriptors made from `base` have been reported, so accesses through them will not be.
  void excuse_descriptor(uint64_t base) { bad_descriptors_.insert(base); }

 private:
  /// The access that is being checked.
  struct Site {
    cpu::Program& program;
    const ir::Op& op;
    cpu::Access& access;
    cpu::MemoryOperands operands;
    /// For a view, the label that all its addresses have.
    Label view_label = 0;
    /// The kinds reported so far, so that one access counts once however many lanes are at fault.
    unsigned reported = 0;

    Label address_label(int lane) const {
      return operands.is_view ? view_label : label_at(program[operands.pointers], lane);
    }
    bool has_one_label() const { return operands.is_view || !program[operands.pointers].labels; }
    bool is_first(Kind kind);
  };

  void label_view(Site& site);
  void check_mask(Site& site);
  bool is_plainly_inside(const Site& site) const;
  /// Reports what is wrong with one lane's address. Returns whether the lane may go ahead.
  bool check_address(Site& site, uint64_t address, int lane);
  void report_tainted_address(Site& site, Label label, int lane);
  void report_outside(Site& site, Kind kind, uint64_t address, int lane);
  bool is_in_possible_tensor(const Site& site, uint64_t address) const;
  void check_written_values(Site& site, ir::Value values);
  void find_unwritten(Site& site);
  void find_unwritten_in(Site& site, const Region* region, const cpu::Run& run);
  void check_races(Site& site);

  const KernelFacts& facts_;
  std::span<const Tensor> tensors_;
  const Options& options_;
  const Regions& regions_;
  Reporter& reporter_;
  UnwrittenMemory unwritten_;
  std::optional<RaceDetector> races_;
  std::unordered_set<uint64_t> bad_descriptors_;
  /// Lanes of the latest access whose results are not to be trusted.
  std::vector<std::pair<int, Label>> result_labels_;
};

}  // namespace tilec::check
