#include "frontend/error.h"
#include "frontend/evaluator.h"

namespace tilec::frontend {
namespace {

using MaybeValue = std::optional<Value>;

/// The library's function `path`, bound to `object`.
MaybeValue method(const Value& object, std::string_view path) {
  const MaybeValue function = library_member(path);
  if (!function || !(function->is(Kind::Builtin) || function->is(Kind::Function))) return std::nullopt;
  return make_method(object, *function);
}

MaybeValue float_attribute(DType dtype, std::string_view name) {
  struct Format {
    int mantissa_bits;
    int bias;
  };
  static constexpr Format kFormats[] = {{3, 15},  {3, 8},   {2, 16},   {3, 7},    {2, 15},
                                        {10, 15}, {7, 127}, {23, 127}, {52, 1023}};
  const Format& format = kFormats[static_cast<int>(dtype) - static_cast<int>(DType::Fp8E4B15)];
  if (name == "fp_mantissa_width") return Value::integer(format.mantissa_bits);
  if (name == "exponent_bias") return Value::integer(format.bias);
  return std::nullopt;
}

MaybeValue type_attribute(const Value& object, std::string_view name) {
  const Type& type = object.type();
  if (name == "element_ty") return type.is_pointer() && !type.is_tile() ? type.pointee() : type.element();
  if (name == "scalar") return type.element();
  if (name == "name") return Value::string(type.to_string());
  if (name == "primitive_bitwidth") return Value::integer(type.bits());
  if (name == "itemsize") return Value::integer(type.bits() / 8);
  if (name == "int_bitwidth" && type.is_integer()) return Value::integer(type.bits());
  if (name == "const" && type.is_pointer()) return Value::boolean(type.is_const);
  if (name == "address_space" && type.is_pointer()) return Value::integer(1);
  if (type.is_tile()) {
    if (name == "shape") return integer_tuple(type.shape);
    if (name == "numel") return Value::integer(type.size());
    if (name == "nbytes") return Value::integer(type.size() * (type.bits() / 8));
  }
  if (MaybeValue found = type.is_float() ? float_attribute(type.dtype, name) : std::nullopt) return found;
  return method(object, "dtype." + std::string(name));
}

/// Compile-time numbers have these too, since an integer argument becomes one whenever it equals 1.
MaybeValue tensor_attribute(const Value& object, std::string_view name) {
  if (name == "dtype") return natural_type(object).element();
  if (name == "shape") return integer_tuple(natural_type(object).shape);
  if (name == "numel") return Value::integer(natural_type(object).size());
  if (name == "load") return std::nullopt;
  return method(object, name == "to" ? "cast" : name);
}

}  // namespace

std::optional<Value> Evaluator::tuple_attribute(const Value& object, std::string_view name) {
  const Tuple& tuple = *object.as<Tuple>();
  if (is_dictionary(object)) return method(object, "dict." + std::string(name));
  if (const Value* field = tuple.field(name)) return *field;
  if (const auto* owner = tuple.owner.as<Class>()) {
    const MaybeValue member = owner->member(name);
    if (member && owner->is_method(name)) return make_method(object, *member);
    if (member) return member;
  }
  if (name == "values" || name == "types") return Value::tuple(tuple.items);
  return std::nullopt;
}

std::optional<Value> Evaluator::view_attribute(const Value& object, std::string_view name) {
  const View& view = *object.as<View>();
  const auto list = [&](std::span<const Value> members, DType dtype) {
    Values items;
    for (const Value& member : members) items.emplace_back(emit_.convert(member, Type::of(dtype)));
    return Value::tuple(std::move(items));
  };
  if (name == "block_shape") return integer_tuple(view.block.shape);
  if (name == "block_type") return view.block;
  if (name == "shape") return list(view.extents(), view.is_descriptor ? DType::Int32 : DType::Int64);
  if (name == "strides") return list(view.strides(), DType::Int64);
  if (view.is_descriptor) {
    if (name == "base") return view.base();
    if (name == "dtype") return view.block.element();
    if (name == "type") return Value::instance({}, {view.block}, {"block_type"});
    return method(object, "tensor_descriptor." + std::string(name));
  }
  if (name == "dtype" || name == "type") return view.base().type;
  return name == "advance" || name == "load" || name == "store" ? method(object, name) : std::nullopt;
}

std::optional<Value> Evaluator::attribute(const Value& object, std::string_view name) {
  MaybeValue found;
  switch (object.kind()) {
    case Kind::View: return view_attribute(object, name);
    case Kind::Module: {
      const std::string& path = object.as<Module>()->path;
      return library_member(path.empty() ? std::string(name) : path + "." + std::string(name));
    }
    case Kind::Class: return object.as<Class>()->member(name);
    case Kind::Tuple: found = tuple_attribute(object, name); break;
    case Kind::Type: found = type_attribute(object, name); break;
    case Kind::Foreign: found = host_.attribute(object, name); break;
    case Kind::Tensor:
      if (name == "T") return call(*library_member("trans"), {{object}});
      [[fallthrough]];
    case Kind::Bool:
    case Kind::Integer:
    case Kind::Real: found = tensor_attribute(object, name); break;
    default: break;
  }
  if (found) return found;
  // Every compile-time value behaves as if it were wrapped in tl.constexpr.
  if (name == "value" && object.is_constant()) return object;
  if (name == "type") return type_of(object);
  return object.is_constant() && !object.is(Kind::Foreign) ? host_.attribute(object, name) : std::nullopt;
}

}  // namespace tilec::frontend
