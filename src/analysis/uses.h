#pragma once

#include <functional>
#include <vector>

#include "ir/function.h"

namespace tilec::analysis {

/// Who uses each value, and what encloses what. A snapshot: changing the function outdates it.
class Uses {
 public:
  struct Use {
    const ir::Op* op;
    size_t index;
  };

  explicit Uses(const ir::Function& function);

  const std::vector<Use>& of(ir::Value value) const { return uses_[value.id]; }
  /// The use of a value that has exactly one, or null.
  const Use* only(ir::Value value) const { return of(value).size() == 1 ? of(value).data() : nullptr; }

  /// The operation in whose region `op` stands or `value` is defined. Null in the function's body.
  const ir::Op* parent(const ir::Op& op) const { return op_parents_[op.id]; }
  const ir::Op* parent(ir::Value value) const { return value_parents_[value.id]; }

  /// Whether `value` is defined in a region of `ancestor`, at any depth.
  bool is_inside(ir::Value value, const ir::Op& ancestor) const;

 private:
  void record(const ir::Block& block, const ir::Op* parent);

  std::vector<std::vector<Use>> uses_;
  std::vector<const ir::Op*> op_parents_;
  std::vector<const ir::Op*> value_parents_;
};

/// The values that meet in one result of an If, For or While. Members that the operation lacks are none.
struct Carried {
  ir::Value result;
  ir::Values arguments;  ///< One for each region that receives it.
  ir::Values sources;    ///< The initial value and what is yielded.
};

Carried carried(const ir::Op& op, size_t index);

/// The values from which `value` is computed or carried in one step. The operands of a region's operations count
/// only through what the region yields.
ir::Values sources_of(const ir::Function& function, const Uses& uses, ir::Value value);

/// Visits `values` and all that they come from, each once. It goes no further back from one for which `visit` is false.
void walk_sources(const ir::Function& function, const Uses& uses, ir::Values values,
                  const std::function<bool(ir::Value)>& visit);

}  // namespace tilec::analysis
