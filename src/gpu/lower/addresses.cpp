#include <algorithm>
#include <set>

#include "analysis/index_map.h"
#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;

constexpr size_t kSeveralRegisters = 8;

/// Appends a tile of offsets. A sum of 64 bits with several registers is better added term by term, since each addition
/// to a pointer takes two instructions, and so does each to the sum.
void collect_offsets(Context& context, ir::Value offsets, const Layout& layout, int depth, Arguments& terms) {
  Operands whole = context.get(offsets, layout).registers;
  const ir::Op* sum = context.function.defined_by(offsets, OpKind::Add);
  if (sum == nullptr || depth == 0 || context.type(offsets).bits() < 64 ||
      context.plan.residence[offsets.id] != Residence::Recomputed || distinct_registers(whole) < kSeveralRegisters) {
    terms.push_back(std::move(whole));
    return;
  }
  const auto first = std::ssize(terms);
  for (const ir::Value term : sum->operands) collect_offsets(context, term, layout, depth - 1, terms);
  std::ranges::stable_sort(terms.begin() + first, terms.end(), {}, distinct_registers);
}

/// Appends the pointers at the root of a chain of up to `depth` AddPtr, and then each tile of offsets.
void collect_terms(Context& context, ir::Value pointers, const Layout& layout, int depth, Arguments& terms) {
  const ir::Op* op = context.function.definition(pointers);
  const bool is_open = op != nullptr && context.plan.residence[pointers.id] == Residence::Recomputed;
  if (is_open && analysis::only_moves_elements(op->kind)) {
    collect_terms(context, op->operands[0], layout.mapped(analysis::source_index_map(context.function, *op)), depth,
                  terms);
  } else if (is_open && op->kind == OpKind::AddPtr && depth > 0) {
    collect_terms(context, op->operands[0], layout, depth - 1, terms);
    terms.push_back(context.get(op->operands[1], layout).registers);
  } else {
    terms.push_back(context.get(pointers, layout).registers);
  }
}

}  // namespace

size_t distinct_registers(const Operands& operands) {
  std::set<uint32_t> distinct;
  for (const Operand& one : operands) distinct.insert(one.reg);
  return distinct.size();
}

Operands lower_add_pointer(Context& context, const ir::Op& op, const Layout& layout) {
  constexpr size_t kManyRegisters = 16;
  constexpr int kDeepest = 4;  // An unrolled loop makes a chain as long as itself.
  Arguments terms;
  collect_terms(context, op.operands[0], layout, kDeepest, terms);
  collect_offsets(context, op.operands[1], layout, kDeepest, terms);
  // Every addition after a term with many registers is made once for each of them, so such a term goes last.
  const auto widest = std::ranges::max_element(terms.begin() + 1, terms.end(), {}, distinct_registers);
  if (distinct_registers(*widest) >= kManyRegisters) std::rotate(widest, widest + 1, terms.end());

  const int size = ir::byte_width(context.type(op.result()).scalar);
  Operands pointers = std::move(terms[0]);
  for (size_t term = 1; term < terms.size(); ++term) {
    for (size_t i = 0; i < pointers.size(); ++i)
      pointers[i] = context.b.offset_pointer(pointers[i], terms[term][i], size);
  }
  return pointers;
}

}  // namespace tilec::gpu
