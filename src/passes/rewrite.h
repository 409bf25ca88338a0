#pragma once

#include <functional>
#include <unordered_map>

#include "ir/builder.h"

namespace tilec::passes {

/// Offers each operation to `rewrite`, regions first, with a builder that inserts just before it at its location.
/// The operation stays if `rewrite` returns true; it may have been changed in place.
void rewrite_ops(ir::Function& function, const std::function<bool(ir::Builder&, ir::Op&)>& rewrite);

/// Makes the operation that defines `replacement`, which has no uses yet, define `original` instead.
void take_over(ir::Function& function, ir::Value replacement, ir::Value original);

/// The scalar that fills a Constant or a scalar's Broadcast, built if need be. None for any other tile.
ir::Value uniform_scalar(ir::Builder& builder, ir::Value tile);
bool is_uniform(const ir::Function& function, ir::Value tile);

/// Runs the combiner of `op` on other tiles, as a Reduce or a Scan. One more tile than it takes says which of their
/// elements count.
ir::Values combine_like(ir::Builder& b, const ir::Op& op, ir::OpKind kind, const ir::Values& tiles,
                        const ir::Attributes& attributes);

/// Copies operations within a function. A copy uses the copies of what was copied before it.
class Copier {
 public:
  explicit Copier(ir::Function& function) : function_(function) {}

  /// With its regions, and in no block yet.
  ir::Op* copy(const ir::Op& op);
  /// What stands for `value` in the copies.
  ir::Value operator[](ir::Value value) const;
  void substitute(ir::Value value, ir::Value replacement) { replacements_[value.id] = replacement; }

 private:
  ir::Function& function_;
  std::unordered_map<uint32_t, ir::Value> replacements_;
};

}  // namespace tilec::passes
