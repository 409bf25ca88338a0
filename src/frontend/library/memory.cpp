// Loads, stores and atomics through pointers.

#include "frontend/library/call.h"
#include "frontend/library/registry.h"
#include "frontend/library/views.h"

namespace tilec::frontend {
namespace {

using ir::AtomicKind;
using ir::CacheModifier;
using ir::OpKind;

ir::Attributes cache_attributes(Call& call, bool is_load) {
  static constexpr CacheModifier kLoads[] = {CacheModifier::None, CacheModifier::Ca, CacheModifier::Cg,
                                             CacheModifier::Cs, CacheModifier::Cv};
  static constexpr CacheModifier kStores[] = {CacheModifier::None, CacheModifier::Wb, CacheModifier::Cg,
                                              CacheModifier::Cs, CacheModifier::Wt};
  return {.cache = is_load ? kLoads[call.choice("cache_modifier", {".ca", ".cg", ".cs", ".cv"}) + 1]
                           : kStores[call.choice("cache_modifier", {".wb", ".cg", ".cs", ".wt"}) + 1],
          .eviction = static_cast<ir::Eviction>(call.choice("eviction_policy", {"evict_first", "evict_last"}) + 1)};
}

ir::Scope scope_of(Call& call) {
  return static_cast<ir::Scope>(std::max(call.choice("scope", {"gpu", "cta", "sys"}), 0));
}

ir::Attributes atomic_attributes(Call& call) {
  const int semantics = call.choice("sem", {"relaxed", "acquire", "release", "acq_rel"});
  return {.semantics = semantics < 0 ? ir::Semantics::AcqRel : static_cast<ir::Semantics>(semantics),
          .scope = scope_of(call)};
}

Tensor pointers_of(Call& call, bool writes) {
  const Value& pointer = call["pointer"];
  if (!pointer.is_tensor() || !pointer.tensor().type.is_pointer())
    throw call.bad_argument("pointer", "a pointer or a tile of pointers");
  if (writes && pointer.tensor().type.is_const) throw error("cannot store to a constant pointer");
  return pointer.tensor();
}

void refuse_block_options(Call& call, std::string_view parameter) {
  if (call.has(parameter) && truth(call.host, call[parameter])) {
    throw error("'{}' is only for block pointers", parameter).with_help("give a mask instead");
  }
}

/// The argument in the pointers' shape, which it may not exceed.
const Value& fitted(Call& call, std::string_view parameter, const Tensor& pointers) {
  const ir::Shape shape = natural_type(call.operand(parameter)).shape;
  if (broadcast_shape(shape, pointers.type.shape) != pointers.type.shape) {
    throw error("{} has '{}' of shape {}, but {}", call.name(), parameter, to_string(shape),
                pointers.type.is_tile() ? "pointers of shape " + to_string(pointers.type.shape) : "a single pointer")
        .with_help("add offsets of that shape to the pointer");
  }
  return call[parameter];
}

/// A pointer to a pointer holds an i64 in the IR.
ir::Value stored_form(Call& call, std::string_view parameter, const Tensor& pointers) {
  const Tensor value = call.emit.convert(fitted(call, parameter, pointers), pointers.type.pointee());
  return (value.type.is_pointer() ? call.emit.cast(value, DType::Int64) : value).id;
}

Tensor read(Emitter& emit, OpKind kind, ir::Values operands, const Type& type, const ir::Attributes& attributes) {
  return emit.cast(
      emit.make(kind, std::move(operands), type.is_pointer() ? type.with_dtype(DType::Int64) : type, attributes), type);
}

/// A mask that is always true is left out.
std::optional<Tensor> mask_of(Call& call, const Tensor& pointers) {
  if (!call.has("mask") || (call["mask"].is(Kind::Bool) && call["mask"].integer() != 0)) return std::nullopt;
  return call.emit.mask(fitted(call, "mask", pointers), pointers.type.shape);
}

Value load(Call& call) {
  ir::Attributes attributes = cache_attributes(call, true);
  attributes.is_volatile = call.flag("volatile");
  if (const auto* view = call["pointer"].as<View>()) return load_block(call, *view, attributes);
  Tensor pointers = pointers_of(call, false);
  refuse_block_options(call, "boundary_check");
  refuse_block_options(call, "padding_option");
  if (call.has("other") && !call.has("mask")) throw error("tl.load was given 'other' but no mask");
  for (const char* parameter : {"mask", "other"}) {
    if (!pointers.type.is_tile() || !call[parameter].is_tensor()) continue;
    pointers = call.emit.broadcast(pointers, broadcast_shape(pointers.type.shape, call[parameter].tensor().type.shape));
  }
  ir::Values operands{pointers.id};
  if (const std::optional<Tensor> mask = mask_of(call, pointers)) {
    operands.push_back(mask->id);
    if (call.has("other")) operands.push_back(stored_form(call, "other", pointers));
  }
  return read(call.emit, OpKind::Load, std::move(operands), pointers.type.pointee(), attributes);
}

Value store(Call& call) {
  const ir::Attributes attributes = cache_attributes(call, false);
  if (const auto* view = call["pointer"].as<View>()) {
    store_block(call, *view, attributes);
    return {};
  }
  const Tensor pointers = pointers_of(call, true);
  refuse_block_options(call, "boundary_check");
  ir::Values operands{pointers.id, stored_form(call, "value", pointers)};
  if (const std::optional<Tensor> mask = mask_of(call, pointers)) operands.push_back(mask->id);
  call.emit.builder().op(OpKind::Store, std::move(operands), {}, attributes);
  return {};
}

/// Floats without the sign bit order as signed integers, and those with it as unsigned ones in reverse.
Tensor float_extremum(Call& call, const Tensor& pointers, const Tensor& values, const std::optional<Tensor>& mask,
                      ir::Attributes attributes) {
  Emitter& emit = call.emit;
  const bool is_max = attributes.atomic == AtomicKind::MaxS;
  const DType word = *integer_dtype(values.type.bits(), true);
  const Tensor bits = emit.bitcast(values, word);
  const Tensor words = emit.cast(pointers, Type::pointer_to(word));
  const auto apply = [&](const Tensor& lanes) {
    return emit.make(OpKind::Atomic, {words.id, bits.id, (mask ? emit.binary(Operator::And, *mask, lanes) : lanes).id},
                     bits.type, attributes);
  };
  const Tensor is_negative = emit.binary(Operator::Lt, bits, Value::integer(0));
  const Tensor old_of_positive = apply(emit.unary(Operator::Not, is_negative));
  attributes.atomic = is_max ? AtomicKind::MinU : AtomicKind::MaxU;
  return emit.bitcast(emit.select(is_negative, apply(is_negative), old_of_positive), values.type);
}

/// A constant 0, perhaps converted.
bool is_zero(const ir::Function& function, ir::Value value) {
  const ir::Op* op = function.definition(value);
  if (op != nullptr && op->kind >= OpKind::Trunc && op->kind <= OpKind::Bitcast)
    return is_zero(function, op->operands[0]);
  return function.constant_bits(value) == 0U;
}

Value atomic(Call& call) {
  const Tensor pointers = pointers_of(call, true);
  const Type type = pointers.type.pointee();
  ir::Attributes attributes = atomic_attributes(call);
  AtomicKind& kind = attributes.atomic = call.detail<AtomicKind>();
  const bool orders = kind == AtomicKind::MinS || kind == AtomicKind::MaxS;
  if (type.bits() < ((kind == AtomicKind::Add || orders) && type.is_float() ? 16 : 32) ||
      (type.is_float() && kind >= AtomicKind::And && kind <= AtomicKind::Xor)) {
    throw error("{} does not support {}", call.name(), type.element().to_string());
  }
  ir::Values operands{pointers.id, stored_form(call, "val", pointers)};
  const std::optional<Tensor> mask = mask_of(call, pointers);
  if (orders && type.is_float() && type.bits() > 16)
    return float_extremum(call, pointers, {operands[1], type}, mask, attributes);
  if (orders && type.is_float()) kind = kind == AtomicKind::MaxS ? AtomicKind::FMax : AtomicKind::FMin;
  if (orders && !type.is_float() && !type.is_signed())
    kind = kind == AtomicKind::MaxS ? AtomicKind::MaxU : AtomicKind::MinU;
  if (kind == AtomicKind::Add && type.is_float()) kind = AtomicKind::FAdd;
  if (kind <= AtomicKind::FAdd && !pointers.type.is_tile() && is_zero(call.emit.function(), operands[1]))
    kind = AtomicKind::Load;
  if (mask) operands.push_back(mask->id);
  return read(call.emit, OpKind::Atomic, std::move(operands), type, attributes);
}

Value atomic_move(Call& call) {
  const auto kind = call.detail<AtomicKind>();
  const bool loads = kind == AtomicKind::Load;
  const Tensor pointers = pointers_of(call, !loads);
  const Type type = pointers.type.pointee();
  if (type.is_bool()) throw error("{} does not support {}", call.name(), type.element().to_string());
  const bool is_relaxed = call.choice("sem", {loads ? "acquire" : "release", "relaxed"}) == 1;
  const ir::Semantics strong = loads ? ir::Semantics::Acquire : ir::Semantics::Release;
  const ir::Attributes attributes{
      .atomic = kind, .semantics = is_relaxed ? ir::Semantics::Relaxed : strong, .scope = scope_of(call)};
  const ir::Type stored = (type.is_pointer() ? type.with_dtype(DType::Int64) : type).lowered();
  ir::Values operands{pointers.id,
                      loads ? call.emit.builder().constant(stored, 0) : stored_form(call, "val", pointers)};
  if (const std::optional<Tensor> mask = mask_of(call, pointers)) operands.push_back(mask->id);
  const Tensor result = read(call.emit, OpKind::Atomic, std::move(operands), type, attributes);
  return loads ? Value(result) : Value();
}

Value compare_and_swap(Call& call) {
  const Tensor pointers = pointers_of(call, true);
  const Type type = pointers.type.pointee();
  if (type.bits() < 16)
    throw error("tl.atomic_cas does not support {}; it takes 16, 32 or 64 bits", type.element().to_string());
  return read(call.emit, OpKind::AtomicCas,
              {pointers.id, stored_form(call, "cmp", pointers), stored_form(call, "val", pointers)}, type,
              atomic_attributes(call));
}

constexpr std::string_view kAtomicSignature = "pointer val mask? sem? scope?";

constexpr BuiltinSpec kBuiltins[] = {
    {"atomic_add", kAtomicSignature, atomic, detail(AtomicKind::Add)},
    {"atomic_and", kAtomicSignature, atomic, detail(AtomicKind::And)},
    {"atomic_cas", "pointer cmp val sem? scope?", compare_and_swap},
    {"atomic_load", "pointer mask? sem? scope?", atomic_move, detail(AtomicKind::Load)},
    {"atomic_max", kAtomicSignature, atomic, detail(AtomicKind::MaxS)},
    {"atomic_min", kAtomicSignature, atomic, detail(AtomicKind::MinS)},
    {"atomic_or", kAtomicSignature, atomic, detail(AtomicKind::Or)},
    {"atomic_store", kAtomicSignature, atomic_move, detail(AtomicKind::Store)},
    {"atomic_xchg", kAtomicSignature, atomic, detail(AtomicKind::Xchg)},
    {"atomic_xor", kAtomicSignature, atomic, detail(AtomicKind::Xor)},
    {"load", "pointer mask? other? boundary_check? padding_option? cache_modifier? eviction_policy? volatile?", load},
    {"store", "pointer value mask? boundary_check? cache_modifier? eviction_policy?", store},
};

}  // namespace

BuiltinTable memory_builtins() { return kBuiltins; }

}  // namespace tilec::frontend
