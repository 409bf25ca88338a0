// Types as compile-time values: their constructors and their methods.

#include "frontend/library/call.h"
#include "frontend/library/registry.h"

namespace tilec::frontend {
namespace {

Value dtype(Call& call) {
  const std::optional<DType> named = dtype_named(call.text("name"));
  if (!named) throw call.bad_argument("name", "a name such as 'fp32' or 'int64'");
  return Type::of(*named);
}

Value pointer_type(Call& call) {
  Type type = call.type("element_ty").element();
  if (type.indirections >= 4) throw call.bad_argument("element_ty", "fewer levels of pointers");
  ++type.indirections;
  type.is_const = call.flag("const");
  return type;
}

Value block_type(Call& call) { return call.type("element_ty").with_shape(call.shape("shape")); }

Value constexpr_type(Call& call) {
  if (!call["value"].is_constant()) throw call.bad_argument("value", "a constant");
  return type_of(call["value"]);
}

Value tuple_type(Call& call) {
  return Value::instance(*library_member(call.path()), iterate(call.host, call["types"]), {});
}

Value integer_type(Call& call) {
  const std::optional<DType> found = integer_dtype(call.integer("bitwidth"), call.flag("signed"));
  if (!found) throw call.bad_argument("bitwidth", "1, 8, 16, 32 or 64");
  return Type::of(*found);
}

/// For the classes that kernels name only in annotations and in `isinstance`.
Value refuse_construction(Call& call) { throw error("{} cannot be called in a kernel", call.name()); }

Value is_exactly(Call& call) { return Value::boolean(call.type("self") == Type::of(call.detail<DType>())); }

enum class Family : uint8_t { Fp8, Floating, StandardFloating, Signed, Unsigned, Int, Block, Pointer, Const };

bool belongs(const Type& type, Family family) {
  if (type.is_tile()) return family == Family::Block;
  switch (family) {
    case Family::Fp8: return type.is_fp8();
    case Family::Floating: return type.is_float();
    case Family::StandardFloating: return type.is_float() && !type.is_fp8();
    case Family::Signed: return type.is_signed();
    case Family::Unsigned: return type.is_integer() && !type.is_signed();
    case Family::Int: return type.is_integer();
    case Family::Block: return false;
    case Family::Pointer: return type.is_pointer();
    case Family::Const: return type.is_const;
  }
  TILEC_UNREACHABLE();
}

Value is_in_family(Call& call) { return Value::boolean(belongs(call.type("self"), call.detail<Family>())); }

Value integer_limit(Call& call) {
  const Type type = call.type("self");
  if (!type.is_integer()) throw call.bad_argument("self", "an integer type");
  return Value::integer(call.detail<bool>() ? highest_value(type.dtype) : lowest_value(type.dtype));
}

Value with_element(Call& call) { return call.type("element_ty").with_shape(call.type("self").shape); }
Value block_shape(Call& call) { return integer_tuple(call.type("self").shape); }

constexpr BuiltinSpec kBuiltins[] = {
    {"block_type", "element_ty shape", block_type},
    {"const", "*args", refuse_construction},
    {"constexpr_type", "value", constexpr_type},
    {"dtype", "name", dtype},
    {"get_int_dtype", "bitwidth signed", integer_type},
    {"pointer_type", "element_ty address_space? const?", pointer_type},
    {"tensor", "*args", refuse_construction},
    {"tensor_descriptor", "*args", refuse_construction},
    {"tuple_type", "types fields?", tuple_type},
    {"dtype.get_block_shapes", "self", block_shape},
    {"dtype.get_int_max_value", "self", integer_limit, 1},
    {"dtype.get_int_min_value", "self", integer_limit, 0},
    {"dtype.with_element_ty", "self element_ty", with_element},
    {"dtype.is_block", "self", is_in_family, detail(Family::Block)},
    {"dtype.is_const", "self", is_in_family, detail(Family::Const)},
    {"dtype.is_floating", "self", is_in_family, detail(Family::Floating)},
    {"dtype.is_fp8", "self", is_in_family, detail(Family::Fp8)},
    {"dtype.is_int", "self", is_in_family, detail(Family::Int)},
    {"dtype.is_int_signed", "self", is_in_family, detail(Family::Signed)},
    {"dtype.is_int_unsigned", "self", is_in_family, detail(Family::Unsigned)},
    {"dtype.is_ptr", "self", is_in_family, detail(Family::Pointer)},
    {"dtype.is_standard_floating", "self", is_in_family, detail(Family::StandardFloating)},
    {"dtype.is_bool", "self", is_exactly, detail(DType::Int1)},
    {"dtype.is_int1", "self", is_exactly, detail(DType::Int1)},
    {"dtype.is_int8", "self", is_exactly, detail(DType::Int8)},
    {"dtype.is_int16", "self", is_exactly, detail(DType::Int16)},
    {"dtype.is_int32", "self", is_exactly, detail(DType::Int32)},
    {"dtype.is_int64", "self", is_exactly, detail(DType::Int64)},
    {"dtype.is_uint8", "self", is_exactly, detail(DType::UInt8)},
    {"dtype.is_uint16", "self", is_exactly, detail(DType::UInt16)},
    {"dtype.is_uint32", "self", is_exactly, detail(DType::UInt32)},
    {"dtype.is_uint64", "self", is_exactly, detail(DType::UInt64)},
    {"dtype.is_fp8e4b15", "self", is_exactly, detail(DType::Fp8E4B15)},
    {"dtype.is_fp8e4b8", "self", is_exactly, detail(DType::Fp8E4B8)},
    {"dtype.is_fp8e4nv", "self", is_exactly, detail(DType::Fp8E4M3)},
    {"dtype.is_fp8e5", "self", is_exactly, detail(DType::Fp8E5M2)},
    {"dtype.is_fp8e5b16", "self", is_exactly, detail(DType::Fp8E5B16)},
    {"dtype.is_fp16", "self", is_exactly, detail(DType::Fp16)},
    {"dtype.is_bf16", "self", is_exactly, detail(DType::Bf16)},
    {"dtype.is_fp32", "self", is_exactly, detail(DType::Fp32)},
    {"dtype.is_fp64", "self", is_exactly, detail(DType::Fp64)},
};

}  // namespace

BuiltinTable type_builtins() { return kBuiltins; }

}  // namespace tilec::frontend
