#include <fmt/core.h>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;
using thread::placeholders;

/// The qualifiers that say how an access uses the caches, and the L2 policy operand that may go with them.
struct CacheHints {
  CacheHints(Context& context, const ir::Op& op) {
    const ir::Attributes& attributes = op.attributes;
    if (attributes.is_volatile || context.space_of(op) != ".global") return;
    if (attributes.cache != ir::CacheModifier::None) qualifiers = fmt::format(".{}", ir::spelling(attributes.cache));
    if (attributes.eviction == ir::Eviction::Normal) return;
    const std::string_view eviction = ir::spelling(attributes.eviction);
    if (qualifiers.empty()) qualifiers = fmt::format(".L1::{}", eviction);
    qualifiers += ".L2::cache_hint";
    policy.push_back(
        context.b.pure(fmt::format("createpolicy.fractional.L2::{}.b64 $0, 1.0", eviction), Width::B64, {}));
  }

  std::string policy_placeholder(size_t index) const { return policy.empty() ? "" : fmt::format(", ${}", index); }

  std::string qualifiers;
  Operands policy;
};

}  // namespace

VectorAccess::VectorAccess(Context& context, const ir::Op& op) : layout(context.plan.access_layouts.at(&op)) {
  const GlobalAccess access = context.plan.access(op);
  const IndexBits vector = access.vector_bits(layout.register_mask());
  layout = layout.with_leading_registers(vector);
  length = size_t{1} << vector.size();
  bytes = static_cast<int>(length) * ir::byte_width(context.type(op.operands[0]).scalar);
  if (context.type(op.operands[0]).is_tile()) context.plan.remark(op, "vector-width", access.explain(layout));

  starts = layout;
  starts.registers.images.erase(starts.registers.images.begin(), starts.registers.images.begin() + std::ssize(vector));
  pointers = context.get(op.operands[0], starts).registers;
  if (context.space_of(op) == ".shared") pointers[0] = shared_address(context, pointers[0]);
  const ir::Value mask = GlobalAccess::mask_of(op);
  masks = mask ? context.get(mask, starts).registers : Operands(count(), kTrue);
  if (!op.is(ir::WritesGlobal)) return;
  for (Operand& one : masks) one = context.b.bit_and(one, context.is_first_of(context.copies_in(layout)));
}

void VectorAccess::mark(Context& context, const ir::Op& op, Access::Order order) const {
  const bool writes = op.is(ir::WritesGlobal);
  // Every copy of an element loads it, so no one thread owns such a load; nor a pointer that several threads hold.
  const uint32_t repeated =
      context.plan.facts[op.operands[0]].constant_bits() & (layout.lane_mask() | layout.warp_mask());
  uint32_t owner =
      writes || (layout.replica_bits() == 0 && repeated == 0) ? context.owner_id(op.operands[0], layout) : 0;
  const bool accumulates = op.kind == OpKind::Atomic && op.attributes.atomic <= ir::AtomicKind::FAdd &&
                           context.plan.uses.of(op.result()).empty();
  if (accumulates) owner = ~0U;  // Additions commute, so their order does not matter.
  context.b.mark({.space = Access::Space::Global,
                  .writes = writes,
                  .order = order,
                  .roots = context.plan.aliasing.roots(op),
                  .owner = owner});
}

void lower_load(Context& context, const ir::Op& op) {
  thread::Builder& b = context.b;
  const VectorAccess access(context, op);
  const CacheHints hints(context, op);
  Tile result{access.layout, {}, context.type(op.result()).bits()};
  const Tile zeros{access.layout,
                   Operands(access.layout.register_count(), constant(thread::width_for(result.bits), 0))};
  const Tile other = op.operands.size() > 2 ? context.get(op.operands[2], access.layout) : zeros;
  access.mark(context, op);
  std::string opcode;
  for (size_t i = 0; i < access.count(); ++i) {
    const Operands words = load_registers(context, access.bytes, result.bits);
    if (i == 0) {
      opcode = fmt::format("ld{}{}{}{} {}, ${}{}", op.attributes.is_volatile ? ".volatile" : "", context.space_of(op),
                           hints.qualifiers, memory_suffix(access.bytes, words[0].width), placeholders(0, words.size()),
                           words.size(), hints.policy_placeholder(words.size() + 1));
    }
    if (access.masks[i] != kTrue) b.assign_all(words, b.pack(access.elements(other, i), result.bits));
    Operands operands = hints.policy;
    operands.insert(operands.begin(), b.address(access.pointers[i]));
    op.attributes.is_volatile ? b.effect(opcode, words, operands, access.masks[i])
                              : b.read(opcode, words, operands, access.masks[i]);
    for (const Operand& element : b.unpack(words, result.bits, access.length)) result.registers.push_back(element);
  }
  context.define(op.result(), std::move(result));
}

void lower_store(Context& context, const ir::Op& op) {
  thread::Builder& b = context.b;
  const VectorAccess access(context, op);
  const CacheHints hints(context, op);
  const Tile values = context.get(op.operands[1], access.layout);
  access.mark(context, op);
  std::string opcode;
  for (size_t i = 0; i < access.count(); ++i) {
    Operands operands = b.pack(access.elements(values, i), values.bits);
    if (i == 0) {
      opcode = fmt::format("st{}{}{} $0, {}{}", context.space_of(op), hints.qualifiers,
                           memory_suffix(access.bytes, operands[0].width), placeholders(1, operands.size()),
                           hints.policy_placeholder(operands.size() + 1));
    }
    operands.insert(operands.begin(), b.address(access.pointers[i]));
    operands.insert(operands.end(), hints.policy.begin(), hints.policy.end());
    b.effect(opcode, {}, operands, access.masks[i]);
  }
}

}  // namespace tilec::gpu
