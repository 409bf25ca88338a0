#include <fmt/core.h>

#include "gpu/lower/ops.h"
#include "gpu/lower/vector_access.h"

namespace tilec::gpu {
namespace {

using ir::AtomicKind;
using ir::OpKind;
using ir::Scalar;
using ir::Semantics;
using thread::placeholders;

/// Emits the instructions of one Atomic or AtomicCas, a vector at a time.
class AtomicEmitter {
 public:
  AtomicEmitter(Context& context, const ir::Op& op, Semantics semantics, bool has_result)
      : context_(context),
        b_(context.b),
        op_(op),
        kind_(op.attributes.atomic),
        scalar_(context.type(op.operands[0]).scalar),
        bits_(ir::bit_width(scalar_)),
        qualifiers_(fmt::format(".{}.{}{}", ir::spelling(semantics),
                                ir::spelling(context.space_of(op) == ".shared" ? ir::Scope::Cta : op.attributes.scope),
                                context.space_of(op))),
        // `red` cannot acquire or exchange.
        returns_(has_result || op.kind == OpKind::AtomicCas || kind_ == AtomicKind::Xchg ||
                 semantics == Semantics::Acquire || semantics == Semantics::AcqRel) {}

  /// The old values. For AtomicCas, `values` is the expected and the desired one.
  Operands emit(Operand pointer, OperandList values, Operand mask) {
    if (op_.kind == OpKind::AtomicCas)
      return instruction(fmt::format("cas.b{}", bits_), "$1, $2, $3", pointer, values, 1, mask);
    if (kind_ >= AtomicKind::Load) return {move(pointer, values[0], mask)};
    if (kind_ >= AtomicKind::FMin || (scalar_ == Scalar::BF16 && !context_.target.has_wide_atomics))
      return {by_compare_and_swap(pointer, values[0], mask)};
    const Operands words = b_.pack(values, bits_);
    const size_t first = returns_ ? words.size() : 0;
    const std::string operands = fmt::format("${}, {}", first, placeholders(first + 1, words.size()));
    return b_.unpack(instruction(operation(values.size(), words.size()), operands, pointer, words, words.size(), mask),
                     bits_, values.size());
  }

 private:
  std::string operation(size_t element_count, size_t word_count) const {
    if (kind_ == AtomicKind::FAdd) {
      const std::string vector = word_count > 1 ? fmt::format(".v{}", word_count) : "";
      return fmt::format("add{}{}.{}{}", bits_ == 16 ? ".noftz" : "", vector, ptx_type(scalar_),
                         bits_ == 16 && element_count > 1 ? "x2" : "");
    }
    constexpr const char* kNames[] = {"add.u", "",      "min.s", "min.u", "max.s",
                                      "max.u", "and.b", "or.b",  "xor.b", "exch.b"};
    return kNames[static_cast<int>(kind_)] + std::to_string(bits_);
  }

  Operands instruction(const std::string& operation, const std::string& operand_text, Operand pointer,
                       OperandList words, size_t result_count, Operand mask) {
    Operands operands(words.begin(), words.end());
    operands.insert(operands.begin(), b_.address(pointer));
    Operands results(result_count, constant(words[0].width, 0));
    if (!returns_) {
      b_.effect(fmt::format("red{}.{} {}", qualifiers_, operation, operand_text), {}, operands, mask);
      return results;
    }
    for (Operand& result : results) result = mask == kTrue ? b_.variable(result.width) : b_.copy(result);
    b_.effect(fmt::format("atom{}.{} {}, {}", qualifiers_, operation, placeholders(0, result_count), operand_text),
              results, operands, mask);
    return results;
  }

  Operand move(Operand pointer, Operand value, Operand mask) {
    const std::string suffix = fmt::format("{}.b{}", qualifiers_, bits_);
    if (kind_ == AtomicKind::Store) {
      b_.effect("st" + suffix, {}, {b_.address(pointer), b_.in_register(value)}, mask);
      return value;
    }
    const Operand result = b_.copy(constant(value.width, 0));
    b_.effect("ld" + suffix, {result}, {b_.address(pointer)}, mask);
    return result;
  }

  /// For the 16-bit float operations that the hardware lacks.
  Operand by_compare_and_swap(Operand pointer, Operand value, Operand mask) {
    constexpr const char* kOpcodes[] = {"add.rn.f32", "min.f32", "max.f32"};
    const char* opcode = kOpcodes[kind_ == AtomicKind::FAdd ? 0 : 1 + static_cast<int>(kind_ == AtomicKind::FMax)];
    const Operand seen = b_.copy(constant(Width::B16, 0));
    b_.loop(mask, {seen}, [&] {
      const Operand wide = b_.pure(opcode, Width::B32, convert_floats(context_, {seen, value}, scalar_, Scalar::F32));
      const Operand found = b_.variable(Width::B16);
      b_.effect(fmt::format("atom{}.cas.b16", qualifiers_), {found},
                {b_.address(pointer), seen, convert_floats(context_, {wide}, Scalar::F32, scalar_)[0]});
      const Operand swapped = b_.compare(ir::Predicate::Eq, found, seen);
      b_.assign(seen, found);
      b_.leave_if(swapped);
    });
    return seen;
  }

  Context& context_;
  thread::Builder& b_;
  const ir::Op& op_;
  AtomicKind kind_;
  Scalar scalar_;
  int bits_;
  std::string qualifiers_;
  bool returns_;
};

}  // namespace

void emit_reduction(Context& context, const ir::Op& op, Operand pointer, Operand value) {
  AtomicEmitter(context, op, Semantics::Relaxed, false).emit(pointer, {value}, kTrue);
}

void lower_atomic(Context& context, const ir::Op& op) {
  thread::Builder& b = context.b;
  const VectorAccess access(context, op);
  const Tile values = context.get(op.operands[1], access.layout);
  const Tile desired = op.kind == OpKind::AtomicCas ? context.get(op.operands[2], access.layout) : Tile{};
  const bool has_result = !context.plan.uses.of(op.result()).empty();
  const bool acquires = context.plan.aliasing.acquires(op);
  const bool releases = analysis::Aliasing::releases(op);

  // Each ordered atomic costs a fence. A thread with several does them relaxed, between one fence on either side.
  const bool fenced = access.count() > 1;
  const std::string fence = fmt::format("fence.acq_rel.{}", ir::spelling(op.attributes.scope));
  // A load cannot release. Only this fence keeps it behind the program's earlier stores, as an update would be.
  const bool fences_load = releases && ir::is_atomic_load(op);
  const auto semantics = static_cast<Semantics>(fenced ? 0 : (acquires ? 1 : 0) + (releases && !fences_load ? 2 : 0));
  AtomicEmitter emitter(context, op, semantics, has_result);

  access.mark(releases ? Access::Order::Release : Access::Order::None);
  if (fences_load) {
    b.effect(fmt::format("fence.sc.{}", ir::spelling(op.attributes.scope)), {}, {}, context.is_leader());
  } else if (fenced && releases) {
    b.effect(fence);
  }
  Tile result{access.layout, {}, values.bits};
  for (size_t i = 0; i < access.count(); ++i) {
    const OperandList elements = access.elements(values, i);
    Operands operands(elements.begin(), elements.end());
    if (op.kind == OpKind::AtomicCas) operands.push_back(desired.registers[i]);
    for (const Operand& old : emitter.emit(access.pointers[i], operands, access.masks[i]))
      result.registers.push_back(old);
  }
  if (fenced && acquires) b.effect(fence);
  if (acquires) b.mark({.space = Access::Space::Global, .order = Access::Order::Acquire});
  if (has_result && context.copies_in(access.layout) != 0) result = exchange(context, {result}, access.layout)[0];
  context.define(op.result(), std::move(result));
}

}  // namespace tilec::gpu
