// NVIDIA's device maths library.

#include <algorithm>

#include "frontend/library/call.h"
#include "frontend/library/registry.h"

namespace tilec::frontend {
namespace {

using ir::OpKind;

/// One function, with its overloads separated by spaces. An overload is OPERANDS>RESULT:SYMBOL, where the symbol lacks
/// its "__nv_" and each type is a letter of kTypeLetters. A result of `b` marks a test that gives a bool.
struct Function {
  std::string_view path;
  std::string_view overloads;
};

constexpr std::string_view kTypeLetters = "iulmfdb";
constexpr DType kTypes[] = {DType::Int32, DType::UInt32, DType::Int64, DType::UInt64,
                            DType::Fp32,  DType::Fp64,   DType::Int32};

constexpr Function kFunctions[] = {
#define TILEC_LIBDEVICE(name, overloads) {"extra.libdevice." #name, overloads},
#include "frontend/library/libdevice.def"
#undef TILEC_LIBDEVICE
};

/// Symbols that an operation of the IR computes at least as accurately, so that they need no libdevice.
constexpr std::pair<std::string_view, OpKind> kNative[] = {
    {"abs", OpKind::AbsS},
    {"llabs", OpKind::AbsS},
    {"fabsf", OpKind::FAbs},
    {"fabs", OpKind::FAbs},
    {"floorf", OpKind::Floor},
    {"floor", OpKind::Floor},
    {"ceilf", OpKind::Ceil},
    {"ceil", OpKind::Ceil},
    {"fmaf", OpKind::Fma},
    {"fma", OpKind::Fma},
    {"fmaf_rn", OpKind::Fma},
    {"fma_rn", OpKind::Fma},
    {"fdiv_rn", OpKind::FDivRn},
    {"ddiv_rn", OpKind::FDivRn},
    {"fast_fdividef", OpKind::FDiv},
    {"fsqrt_rn", OpKind::SqrtRn},
    {"dsqrt_rn", OpKind::SqrtRn},
    {"sqrtf", OpKind::SqrtRn},
    {"sqrt", OpKind::SqrtRn},
    {"rsqrtf", OpKind::Rsqrt},
    {"rsqrt", OpKind::Rsqrt},
    {"exp2f", OpKind::Exp2},
    {"exp2", OpKind::Exp2},
    {"fast_expf", OpKind::Exp},
    {"exp", OpKind::Exp},
    {"logf", OpKind::Log},
    {"log", OpKind::Log},
    {"log2f", OpKind::Log2},
    {"log2", OpKind::Log2},
    {"sinf", OpKind::Sin},
    {"sin", OpKind::Sin},
    {"cosf", OpKind::Cos},
    {"cos", OpKind::Cos},
    {"erff", OpKind::Erf},
    {"erf", OpKind::Erf},
    {"fmodf", OpKind::FRem},
    {"fmod", OpKind::FRem},
    {"umulhi", OpKind::MulHiU},
    {"umul64hi", OpKind::MulHiU},
    {"int_as_float", OpKind::Bitcast},
    {"uint_as_float", OpKind::Bitcast},
    {"float_as_int", OpKind::Bitcast},
    {"float_as_uint", OpKind::Bitcast},
    {"longlong_as_double", OpKind::Bitcast},
    {"double_as_longlong", OpKind::Bitcast},
};

DType type_of(char letter) { return kTypes[kTypeLetters.find(letter)]; }

struct Overload {
  std::string_view operands;
  char result;
  std::string_view symbol;
};

std::vector<Overload> parse_overloads(std::string_view text) {
  std::vector<Overload> overloads;
  while (!text.empty()) {
    const std::string_view entry = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(entry.size() + 1, text.size()));
    const size_t arrow = entry.find('>');
    overloads.push_back({entry.substr(0, arrow), entry[arrow + 1], entry.substr(arrow + 3)});
  }
  return overloads;
}

/// Tensors must match exactly. So must compile-time numbers at first; failing that, they take the type that is wanted.
const Overload* choose(const std::vector<Overload>& overloads, const Values& arguments) {
  for (const bool adapts : {false, true}) {
    const auto matches = [&](const Value& argument, char letter) {
      if (natural_type(argument).is(type_of(letter))) return true;
      return adapts && argument.is_number() && (argument.is_integer() || is_float(type_of(letter)));
    };
    for (const Overload& overload : overloads) {
      if (std::ranges::equal(arguments, overload.operands, matches)) return &overload;
    }
  }
  return nullptr;
}

CompileError no_overload(Call& call, const std::vector<Overload>& overloads, const Values& arguments) {
  std::string given;
  for (const Value& argument : arguments)
    given += (given.empty() ? "" : ", ") + natural_type(argument).element().to_string();
  std::string known;
  for (const Overload& overload : overloads) {
    std::string types;
    for (const char letter : overload.operands)
      types.append(types.empty() ? "" : ", ").append(name_of(type_of(letter)));
    known += fmt::format("{}({})", known.empty() ? "" : " or ", types);
  }
  return error("{} cannot take ({})", call.name(), given)
      .with_help(fmt::format("it takes {}; cast with .to(...)", known));
}

Tensor emit_symbol(Emitter& emit, std::string_view symbol, const std::vector<Tensor>& operands, const Type& type) {
  ir::Values ids;
  for (const Tensor& operand : operands) ids.push_back(operand.id);
  for (const auto& [name, kind] : kNative) {
    if (name == symbol) return emit.make(kind, std::move(ids), type);
  }
  return emit.make(OpKind::Libdevice, std::move(ids), type, {.text = "__nv_" + std::string(symbol)});
}

/// isnan, isinf and the two spellings of isfinite.
Tensor classify(Emitter& emit, std::string_view symbol, const Tensor& x) {
  if (symbol.starts_with("isnan")) return emit.binary(Operator::Ne, x, x);
  return emit.binary(symbol.starts_with("isinf") ? Operator::Eq : Operator::Lt, emit.absolute(x),
                     Value::real(__builtin_inf()));
}

Value call_function(Call& call) {
  const std::vector<Overload> overloads = parse_overloads(kFunctions[call.detail<int>()].overloads);
  Values arguments;
  for (size_t index = 0; index < overloads[0].operands.size(); ++index)
    arguments.push_back(call[fmt::format("arg{}", index)]);
  const Overload* overload = choose(overloads, arguments);
  if (overload == nullptr) throw no_overload(call, overloads, arguments);
  ir::Shape shape;
  for (const Value& argument : arguments) shape = broadcast_shape(shape, natural_type(argument).shape);
  std::vector<Tensor> operands;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const Type type = Type::of(type_of(overload->operands[index]), shape);
    operands.push_back(arguments[index].is_tensor() ? call.emit.convert(arguments[index], type)
                                                    : call.emit.constant(arguments[index], type));
  }
  if (overload->result == 'b') return classify(call.emit, overload->symbol, operands[0]);
  return emit_symbol(call.emit, overload->symbol, operands, Type::of(type_of(overload->result), shape));
}

/// For `tl.core.extern_elementwise`, which has already chosen the symbol and its result type.
Value call_symbol(Call& call) {
  constexpr std::string_view kPrefix = "__nv_";
  const std::string_view symbol = call.text("symbol");
  if (!symbol.starts_with(kPrefix))
    throw error("the external function '{}' cannot be called; only libdevice's can", symbol);
  ir::Shape shape;
  for (const Value& argument : call["args"].items()) shape = broadcast_shape(shape, natural_type(argument).shape);
  std::vector<Tensor> operands;
  for (const Value& argument : call["args"].items()) {
    operands.push_back(call.emit.broadcast(call.emit.to_tensor(argument), shape));
    if (operands.back().type.is_pointer() || operands.back().type.bits() < 32)
      throw call.bad_argument("args", "numbers of 32 or 64 bits", argument);
  }
  if (operands.empty()) throw call.bad_argument("args", "at least one tensor");
  ir::Values ids;
  for (const Tensor& operand : operands) ids.push_back(operand.id);
  return call.emit.make(OpKind::Libdevice, std::move(ids), call.type("dtype").with_shape(shape),
                        {.text = std::string(symbol)});
}

}  // namespace

BuiltinTable libdevice_builtins() {
  static const std::vector<BuiltinSpec> kBuiltins = [] {
    std::vector<BuiltinSpec> specs;
    constexpr std::string_view kParameters[] = {"arg0", "arg0 arg1", "arg0 arg1 arg2", "arg0 arg1 arg2 arg3"};
    for (const Function& function : kFunctions) {
      const size_t count = function.overloads.find('>');
      specs.push_back({function.path, kParameters[count - 1], call_function, static_cast<int>(specs.size())});
    }
    specs.push_back({"extra.libdevice._call_symbol", "symbol dtype *args", call_symbol});
    return specs;
  }();
  return kBuiltins;
}

}  // namespace tilec::frontend
