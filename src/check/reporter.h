#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "check/finding.h"
#include "check/label.h"

namespace tilec::check {

/// Collects the findings of one launch: one for each kind, operation and cause, with a count.
class Reporter {
 public:
  explicit Reporter(const ir::Function& function);

  /// Counts an occurrence in an element of `tile`, which may be none. Returns the finding to fill in if this is the
  /// first, and otherwise null.
  Finding* report(const cpu::Program& program, Kind kind, const ir::Op& op, ir::Value tile, int lane,
                  uint32_t cause = 0);

  /// Reports that an element with a faulty label reached `use`, such as "an address".
  void report_use(const cpu::Program& program, const ir::Op& op, ir::Value tile, int lane, Label label,
                  std::string_view use);

  /// Notes which argument `load` found unwritten, for later reports.
  void note_unwritten(const ir::Op& load, int parameter) { unwritten_parameters_[load.id] = parameter; }

  bool has(Kind kind) const;
  /// The operation that a label blames.
  const ir::Op& cause_of(Label label) const { return *ops_[index_of(label)]; }
  std::vector<Finding> take() { return std::move(findings_); }

 private:
  std::vector<const ir::Op*> ops_;
  std::vector<Finding> findings_;
  std::map<std::tuple<Kind, uint32_t, uint32_t>, size_t> positions_;
  std::map<uint32_t, int> unwritten_parameters_;
};

}  // namespace tilec::check
