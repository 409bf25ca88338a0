#include "check/kernel_facts.h"

#include <algorithm>

#include "analysis/uses.h"
#include "cpu/memory_operands.h"

namespace tilec::check {
namespace {

using ir::OpKind;

bool can_wrap(const ir::Function& function, const ir::Op& op) {
  const bool grows = op.kind == OpKind::Add || op.kind == OpKind::Sub || op.kind == OpKind::Mul ||
                     op.kind == OpKind::Shl || op.kind == OpKind::Trunc;
  return grows && function.type(op.result()).bits() == 32;
}

bool mentions(const ir::Op& assembly, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words,
                             [&](auto word) { return assembly.attributes.text.find(word) != std::string::npos; });
}

/// The operands that make up the address of a memory operation.
ir::Values address_operands(const ir::Op& access) {
  const cpu::MemoryOperands operands(access);
  if (!operands.is_view) return {operands.pointers};
  return {access.operands.begin(), access.operands.end() - (operands.values ? 1 : 0)};
}

}  // namespace

bool passes_wraps(const ir::Op& op) {
  using enum ir::OpKind;
  constexpr ir::OpKind kPassing[] = {Add,  Sub,       Mul,     Shl,   ExtS, ExtU,  Bitcast, Select, AddPtr,
                                     Hint, Broadcast, Reshape, Trans, Join, Split, Gather,  Slice,  Concat};
  if (op.kind == Reduce || op.kind == Scan) return ir::simple_combiner(op) == Add;
  return std::ranges::find(kPassing, op.kind) != std::end(kPassing);
}

KernelFacts::KernelFacts(const ir::Function& function)
    : aliasing_(function, analysis::Aliasing::Grain::Parameter),
      wrap_watches_(function.op_count()),
      feeds_address_(function.value_count()),
      is_used_(function.value_count()) {
  int pointers = 0;
  for (const ir::Value parameter : function.body().arguments) {
    parameter_roots_.push_back(function.type(parameter).pointer ? uint64_t{1} << (pointers++ % 64) : 0);
  }
  ir::walk(function.body(), [&](const ir::Op& op) {
    for (const ir::Value operand : op.operands) is_used_[operand.id] = true;
    if (op.is(ir::ReadsGlobal | ir::WritesGlobal)) accesses_.push_back(&op);
    has_while_ = has_while_ || op.kind == OpKind::While;
    if (op.kind != OpKind::InlineAsm) return;
    has_fence_ = has_fence_ || mentions(op, {"membar", "fence.sc", "fence.acq_rel"});
    if (mentions(op, {"ld.", "st.", "atom.", "red."}) && mentions(op, {"["})) inline_accesses_.push_back(&op);
  });
  const auto is_acquire = [&](const ir::Op* access) { return acquires(*access); };
  has_inline_acquire_ = std::ranges::any_of(inline_accesses_, is_acquire);
  has_acquire_ = has_inline_acquire_ || std::ranges::any_of(accesses_, is_acquire);
  trace_addresses(function);
}

void KernelFacts::trace_addresses(const ir::Function& function) {
  const analysis::Uses uses(function);
  std::vector<uint8_t> seen(function.value_count());
  std::vector<std::pair<ir::Value, WrapWatch>> pending;
  const auto reach = [&](const ir::Values& values, WrapWatch watch) {
    const auto bit = static_cast<uint8_t>(1 << static_cast<int>(watch));
    for (const ir::Value value : values) {
      if (function.type(value).is_float() || (seen[value.id] & bit) != 0) continue;
      seen[value.id] |= bit;
      feeds_address_[value.id] = true;
      pending.emplace_back(value, watch);
    }
  };
  for (const ir::Op* access : accesses_) reach(address_operands(*access), WrapWatch::Signed);
  while (!pending.empty()) {
    auto [value, watch] = pending.back();
    pending.pop_back();
    const ir::Op* op = function.definition(value);
    if (op != nullptr && !op->is(ir::Structured)) {
      if (watch != WrapWatch::None && can_wrap(function, *op) && wrap_watches_[op->id] != WrapWatch::Signed) {
        wrap_watches_[op->id] = watch;
      }
      if (watch != WrapWatch::None && op->kind == OpKind::ExtU) watch = WrapWatch::Unsigned;
      if (!passes_wraps(*op)) watch = WrapWatch::None;
    }
    reach(analysis::sources_of(function, uses, value), watch);
  }
}

bool KernelFacts::has_semantics(const ir::Op& access, ir::Semantics wanted) const {
  if (access.kind == OpKind::InlineAsm) {
    const bool is_acquire = wanted == ir::Semantics::Acquire;
    return mentions(access, {"atom.", is_acquire ? "ld." : "st.", is_acquire ? "ld." : "red."}) &&
           (has_fence_ || mentions(access, {".acq_rel", is_acquire ? ".acquire" : ".release"}));
  }
  if (access.kind != OpKind::Atomic && access.kind != OpKind::AtomicCas)
    return has_fence_ && access.attributes.is_volatile;
  if (access.attributes.scope == ir::Scope::Cta) return false;
  return has_fence_ || access.attributes.semantics == wanted || access.attributes.semantics == ir::Semantics::AcqRel;
}

bool KernelFacts::acquires(const ir::Op& access) const {
  // A program that neither looks at the result nor waits cannot know what it acquired. Counting that would hide a race
  // behind the order in which the programs happened to run.
  return has_semantics(access, ir::Semantics::Acquire) &&
         (has_while_ || access.kind == OpKind::InlineAsm || is_used_[access.result().id]);
}

bool KernelFacts::releases(const ir::Op& access) const {
  return has_acquire_ && (access.is(ir::WritesGlobal) || access.kind == OpKind::InlineAsm) &&
         has_semantics(access, ir::Semantics::Release);
}

}  // namespace tilec::check
