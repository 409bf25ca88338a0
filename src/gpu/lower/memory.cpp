#include <fmt/core.h>

#include <algorithm>

#include "gpu/lower/ops.h"
#include "gpu/lower/vector_access.h"

namespace tilec::gpu {
namespace {

using thread::placeholders;

/// Emits the instructions of one Load or Store that move `bytes` each.
class Mover {
 public:
  Mover(Context& context, const ir::Op& op, int bytes) : context_(context), op_(op), bytes_(bytes) {
    const ir::Attributes& attributes = op.attributes;
    if (attributes.is_volatile || context.space_of(op) != ".global") return;
    if (attributes.cache != ir::CacheModifier::None) qualifiers_ = fmt::format(".{}", ir::spelling(attributes.cache));
    if (attributes.eviction == ir::Eviction::Normal) return;
    const std::string_view eviction = ir::spelling(attributes.eviction);
    if (qualifiers_.empty()) qualifiers_ = fmt::format(".L1::{}", eviction);
    qualifiers_ += ".L2::cache_hint";
    policy_.push_back(
        context.b.pure(fmt::format("createpolicy.fractional.L2::{}.b64 $0, 1.0", eviction), Width::B64, {}));
  }

  /// Packed elements, in fresh variables.
  Operands load(Operand pointer, Operand guard, OperandList other) {
    thread::Builder& b = context_.b;
    const int bits = context_.type(op_.result()).bits();
    const Operands words = load_registers(context_, bytes_, bits);
    if (opcode_.empty()) {
      opcode_ = fmt::format("ld{}{} {}, ${}{}", op_.attributes.is_volatile ? ".volatile" : "", suffixes(words[0].width),
                            placeholders(0, words.size()), words.size(), policy_placeholder(words.size() + 1));
    }
    if (guard != kTrue) b.assign_all(words, b.pack(other, bits));
    Operands operands = policy_;
    operands.insert(operands.begin(), b.address(pointer));
    op_.attributes.is_volatile ? b.effect(opcode_, words, operands, guard) : b.read(opcode_, words, operands, guard);
    return words;
  }

  void store(Operand pointer, Operand guard, OperandList elements) {
    thread::Builder& b = context_.b;
    Operands operands = b.pack(elements, context_.type(op_.operands[1]).bits());
    if (opcode_.empty()) {
      opcode_ = fmt::format("st{} $0, {}{}", suffixes(operands[0].width), placeholders(1, operands.size()),
                            policy_placeholder(operands.size() + 1));
    }
    operands.insert(operands.begin(), b.address(pointer));
    operands.insert(operands.end(), policy_.begin(), policy_.end());
    b.effect(opcode_, {}, operands, guard);
  }

 private:
  std::string suffixes(Width width) const {
    return fmt::format("{}{}{}", context_.space_of(op_), qualifiers_, memory_suffix(bytes_, width));
  }
  std::string policy_placeholder(size_t index) const { return policy_.empty() ? "" : fmt::format(", ${}", index); }

  Context& context_;
  const ir::Op& op_;
  int bytes_;
  std::string qualifiers_;  ///< They say how the access uses the caches.
  Operands policy_;         ///< For L2, if the qualifiers need one.
  std::string opcode_;
};

/// Whether a load's masks outnumber a thread's predicate registers, and are needed again to select its results. The
/// assembler then frees predicates by starting each vector only when it is about to be used.
bool would_be_serialised(const Context& context, const ir::Op& load, const Operands& masks) {
  constexpr size_t kPredicates = 7;
  return distinct_registers(masks) >= kPredicates &&
         std::ranges::any_of(context.plan.uses.of(load.operands[1]),
                             [](const auto& use) { return use.op->kind == ir::OpKind::Select; });
}

}  // namespace

void lower_load(Context& context, const ir::Op& op) {
  thread::Builder& b = context.b;
  const VectorAccess access(context, op);
  Tile result{access.layout, {}, context.type(op.result()).bits()};
  const Tile zeros{access.layout,
                   Operands(access.layout.register_count(), constant(thread::width_for(result.bits), 0))};
  const Tile other = op.operands.size() > 2 ? context.get(op.operands[2], access.layout) : zeros;
  access.mark();
  Mover vectors(context, op, access.bytes);
  std::vector<Operands> words;
  for (size_t i = 0; i < access.count(); ++i)
    words.push_back(vectors.load(access.pointers[i], access.masks[i], access.elements(other, i)));
  // It moves nothing across this instruction, which otherwise only counts in a profiler.
  if (op.attributes.ends_batch || would_be_serialised(context, op, access.masks)) b.effect("pmevent 0");

  Mover singles(context, op, result.element_bytes());
  access.for_each_partial([&](size_t i, const Operands& guards) {
    Operands elements = b.unpack(words[i], result.bits, access.length);
    for (int at = 0; at < std::ssize(guards); ++at) {
      const Operand pointer = access.pointers[i].plus(int64_t{at} * result.element_bytes());
      elements[at] = b.unpack(singles.load(pointer, guards[at], {elements[at]}), result.bits, 1)[0];
    }
    b.assign_all(words[i], b.pack(elements, result.bits));
  });

  for (const Operands& vector : words) {
    for (const Operand& element : b.unpack(vector, result.bits, access.length)) result.registers.push_back(element);
  }
  const Layout& whole = context.plan.access_layouts.at(&op);
  context.define(op.result(),
                 result.layout.register_count() < whole.register_count() ? result.arranged(whole) : result);
}

void lower_store(Context& context, const ir::Op& op) {
  const VectorAccess access(context, op);
  const Tile values = context.get(op.operands[1], access.layout);
  access.mark();
  Mover vectors(context, op, access.bytes);
  for (size_t i = 0; i < access.count(); ++i)
    vectors.store(access.pointers[i], access.masks[i], access.elements(values, i));

  Mover singles(context, op, values.element_bytes());
  access.for_each_partial([&](size_t i, const Operands& guards) {
    for (int at = 0; at < std::ssize(guards); ++at) {
      singles.store(access.pointers[i].plus(int64_t{at} * values.element_bytes()), guards[at],
                    {access.elements(values, i)[at]});
    }
  });
}

}  // namespace tilec::gpu
