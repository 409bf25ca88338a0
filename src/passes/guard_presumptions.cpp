#include "analysis/facts.h"
#include "analysis/uses.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// The values from which some access's pointers or mask are computed.
std::vector<bool> address_values(const ir::Function& function) {
  const analysis::Uses uses(function);
  ir::Values pending;
  ir::walk(function.body(), [&](const Op& op) {
    if (!op.is(ir::ReadsGlobal | ir::WritesGlobal)) return;
    for (const Value operand : op.operands) {
      if (function.type(operand).pointer || function.type(operand).is_bool()) pending.push_back(operand);
    }
  });
  std::vector<bool> reached(function.value_count());
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (reached[value.id]) continue;
    reached[value.id] = true;
    for (const Value source : analysis::sources_of(function, uses, value)) pending.push_back(source);
  }
  return reached;
}

}  // namespace

void guard_presumptions(ir::Function& function) {
  const analysis::FactTable facts(function);
  std::vector<bool> feeds_address;
  ir::walk(function.body(), [&](const Op& op) {
    if (feeds_address.empty() && facts.rests_on_presumption(op)) feeds_address = address_values(function);
  });
  if (feeds_address.empty()) return;
  rewrite_ops(function, [&](ir::Builder& b, const Op& op) {
    if (!facts.rests_on_presumption(op) || !feeds_address[op.result().id]) return true;
    // Among negative dividends, only an exact multiple breaks its run.
    const Value zero = b.constant(b.type(op.result()), 0);
    const Value remainder = b.binary(OpKind::RemS, op.operands[0], op.operands[1]);
    const Value non_negative = b.compare(ir::Predicate::Ge, op.operands[0], zero);
    b.op(OpKind::Assert, {b.binary(OpKind::Or, non_negative, b.compare(ir::Predicate::Ne, remainder, zero))});
    return true;
  });
}

}  // namespace tilec::passes
