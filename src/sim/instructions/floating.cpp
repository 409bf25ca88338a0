// Floating-point arithmetic. The approximate instructions give the nearest value that the host's library does.

#include "sim/instructions/families.h"
#include "sim/instructions/float_formats.h"
#include "sim/instructions/lanewise.h"

namespace tilec::sim {
namespace {

/// Narrows so that rounding again, to at least two bits fewer, is the same as rounding once.
float narrow_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || !std::isfinite(nearest)) return nearest;
  const uint32_t truncated = std::bit_cast<uint32_t>(nearest) - (std::fabs(nearest) > std::fabs(value) ? 1 : 0);
  return std::bit_cast<float>(truncated | 1);
}

/// Applies the `.ftz`, `.sat` and `.relu` of an instruction around an operation.
template <class Operation, class T, class... Values>
T apply(const Instruction& instruction, T smallest_normal, Values... values) {
  const T threshold = instruction.flush_subnormals ? smallest_normal : 0;
  const T result = flush_below<T>(Operation{}(flush_below<T>(values, threshold)...), threshold);
  if (instruction.saturate) return clamp_to_unit(result);
  return instruction.relu && result <= 0 ? 0 : result;
}

template <class Operation, class... Words>
uint32_t apply_to_halves(const Instruction& instruction, Words... words) {
  const bool is_f16 = instruction.type == Type::F16 || instruction.type == Type::F16x2;
  const auto widen = [&](uint32_t bits) -> double {
    return is_f16 ? f16_to_float(static_cast<uint16_t>(bits)) : bf16_to_float(static_cast<uint16_t>(bits));
  };
  uint32_t result = 0;
  for (int shift = 0; shift < (is_pair(instruction.type) ? 32 : 16); shift += 16) {
    const float value =
        narrow_to_odd(apply<Operation>(instruction, is_f16 ? 0x1p-14 : 0x1p-126, widen(words >> shift)...));
    result |= uint32_t{is_f16 ? float_to_f16(value) : float_to_bf16(value)} << shift;
  }
  return result;
}

template <class T, size_t>
using Repeat = T;

template <class Operation, size_t... kSources>
Handler handler_for(const Instruction& instruction, std::index_sequence<kSources...> /*unused*/) {
  if (instruction.type == Type::F64) {
    return lanewise([](const Instruction& self, Repeat<double, kSources>... values) {
      return apply<Operation>(self, std::numeric_limits<double>::min(), values...);
    });
  }
  if (instruction.type != Type::F32) {
    return lanewise([](const Instruction& self, Repeat<uint32_t, kSources>... words) {
      return apply_to_halves<Operation>(self, words...);
    });
  }
  if (instruction.flush_subnormals || instruction.saturate) {
    return lanewise([](const Instruction& self, Repeat<float, kSources>... values) {
      return canonical(apply<Operation>(self, std::numeric_limits<float>::min(), values...));
    });
  }
  return lanewise([](Repeat<float, kSources>... values) { return canonical(Operation{}(values...)); });
}

Type decode_float_operands(Decoder& decoder, int sources) {
  const Type type = decode_uniform_operands(decoder, sources);
  const Type element = element_of(type);
  if (element != Type::F16 && element != Type::BF16 && type != Type::F32 && type != Type::F64) decoder.fail_unknown();
  decoder.instruction.flush_subnormals = decoder.take("ftz");
  return type;
}

/// Decodes an instruction that computes `Operation`, a lambda that is generic over float and double.
template <size_t kSources, class Operation>
void decode_operation(Decoder& decoder, Operation /*operation*/) {
  Instruction& instruction = decoder.instruction;
  const Type type = decode_float_operands(decoder, kSources);
  const bool is_wide = type == Type::F32 || type == Type::F64;
  instruction.round = static_cast<Round>(
      (is_wide ? decoder.take_one_of({"rn", "rz", "rm", "rp"}) : decoder.take_one_of({"rn"})).value_or(0));
  instruction.saturate = type != Type::F64 && decoder.take("sat");
  instruction.relu = !is_wide && decoder.take("relu");
  instruction.inner = handler_for<Operation>(instruction, std::make_index_sequence<kSources>{});
  decoder.emit(instruction.round == Round::NearestEven ? instruction.inner : run_with_rounding);
}

void decode_add(Decoder& decoder) {
  decode_operation<2>(decoder, [](auto a, auto b) { return a + b; });
}

void decode_subtract(Decoder& decoder) {
  decode_operation<2>(decoder, [](auto a, auto b) { return a - b; });
}

void decode_multiply(Decoder& decoder) {
  decode_operation<2>(decoder, [](auto a, auto b) { return a * b; });
}

void decode_multiply_add(Decoder& decoder) {
  decode_operation<3>(decoder, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
}

void decode_divide(Decoder& decoder) {
  if (decoder.take_one_of({"approx", "full"}) == 0) {
    // The reciprocal is flushed, so a divisor above 2^126 gives zero.
    return decode_operation<2>(decoder, [](auto a, auto b) { return std::fabs(b) > 0x1p126F ? a * (0 / b) : a / b; });
  }
  decode_operation<2>(decoder, [](auto a, auto b) { return a / b; });
}

template <class T>
T lesser(T a, T b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <class T>
T greater(T a, T b) {
  return std::isnan(b) || a > b || (a == b && !std::signbit(a)) ? a : b;
}

template <bool kIsMin, bool kKeepsNan>
void decode_extreme(Decoder& decoder) {
  static constexpr auto kPick = [](auto a, auto b) {
    return kKeepsNan && std::isunordered(a, b) ? a + b : kIsMin ? lesser(a, b) : greater(a, b);
  };
  if (decoder.arguments_left() == 4) {
    decoder.require_capability(100);
    return decode_operation<3>(decoder, [](auto a, auto b, auto c) { return kPick(kPick(a, b), c); });
  }
  if (!decoder.take("xorsign")) return decode_operation<2>(decoder, kPick);
  decoder.expect("abs");
  decode_operation<2>(decoder, [](auto a, auto b) {
    const auto magnitude = kPick(std::fabs(a), std::fabs(b));
    return std::signbit(a) != std::signbit(b) ? -magnitude : magnitude;
  });
}

template <bool kIsMin>
void decode_min_or_max(Decoder& decoder) {
  decoder.take("NaN") ? decode_extreme<kIsMin, true>(decoder) : decode_extreme<kIsMin, false>(decoder);
}

void decode_negate(Decoder& decoder) {
  decode_operation<1>(decoder, [](auto a) { return -a; });
}

void decode_absolute(Decoder& decoder) {
  decode_operation<1>(decoder, [](auto a) { return std::fabs(a); });
}

void decode_copy_sign(Decoder& decoder) {
  const Type type = decode_uniform_operands(decoder, 2);
  if (type != Type::F32 && type != Type::F64) decoder.fail_unknown();
  decoder.emit(type == Type::F32 ? lanewise([](float sign, float value) { return std::copysign(value, sign); })
                                 : lanewise([](double sign, double value) { return std::copysign(value, sign); }));
}

/// With .approx.ftz, the f64 forms of rcp and rsqrt read and write only the high word. Returns whether this is one.
bool decode_coarse_reciprocal(Decoder& decoder) {
  if (decoder.peek_type() != Type::F64 || !decoder.take("ftz")) return false;
  decoder.instruction.mode = decoder.opcode() == "rsqrt" ? 1 : 0;
  decode_uniform_operands(decoder, 1);
  decoder.emit(lanewise([](const Instruction& instruction, double a) {
    const auto coarse = [](double x) {
      return flush_subnormal(std::bit_cast<double>(std::bit_cast<uint64_t>(x) >> 32 << 32));
    };
    return coarse(1 / (instruction.mode != 0 ? std::sqrt(coarse(a)) : coarse(a)));
  }));
  return true;
}

void decode_reciprocal(Decoder& decoder) {
  if (decoder.take("approx") && decode_coarse_reciprocal(decoder)) return;
  decode_operation<1>(decoder, [](auto a) { return 1 / a; });
}

void decode_square_root(Decoder& decoder) {
  decoder.take("approx");
  decode_operation<1>(decoder, [](auto a) { return std::sqrt(a); });
}

void decode_approximation(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  decoder.expect("approx");
  if (opcode == "ex2") return decode_operation<1>(decoder, [](auto a) { return std::exp2(a); });
  if (opcode == "lg2") return decode_operation<1>(decoder, [](auto a) { return std::log2(a); });
  if (opcode == "sin") return decode_operation<1>(decoder, [](auto a) { return std::sin(a); });
  if (opcode == "cos") return decode_operation<1>(decoder, [](auto a) { return std::cos(a); });
  if (opcode == "tanh") return decode_operation<1>(decoder, [](auto a) { return std::tanh(a); });
  if (decode_coarse_reciprocal(decoder)) return;
  decode_operation<1>(decoder, []<class T>(T a) { return static_cast<T>(1 / std::sqrt(double{a})); });
}

template <class T>
bool has_property(const Instruction& instruction, T value) {
  const int kind = std::fpclassify(value);
  const std::array<bool, 6> properties{
      std::isfinite(value), kind == FP_INFINITE, kind != FP_NAN, kind == FP_NAN, kind == FP_NORMAL || kind == FP_ZERO,
      kind == FP_SUBNORMAL};
  return properties[instruction.mode];
}

void decode_test(Decoder& decoder) {
  decoder.instruction.mode =
      decoder.expect_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = decoder.expect_type({Type::F32, Type::F64});
  decoder.result(Type::Pred);
  decoder.source(type);
  decoder.emit(type == Type::F32 ? lanewise([](const Instruction& self, float a) { return has_property(self, a); })
                                 : lanewise([](const Instruction& self, double a) { return has_property(self, a); }));
}

constexpr Opcode kOpcodes[] = {
    {"add", decode_add},
    {"sub", decode_subtract},
    {"mul", decode_multiply},
    {"fma", decode_multiply_add},
    {"mad", decode_multiply_add},
    {"div", decode_divide},
    {"min", decode_min_or_max<true>},
    {"max", decode_min_or_max<false>},
    {"neg", decode_negate},
    {"abs", decode_absolute},
    {"copysign", decode_copy_sign},
    {"rcp", decode_reciprocal},
    {"sqrt", decode_square_root},
    {"rsqrt", decode_approximation},
    {"ex2", decode_approximation},
    {"lg2", decode_approximation},
    {"sin", decode_approximation},
    {"cos", decode_approximation},
    {"tanh", decode_approximation},
    {"testp", decode_test},
};

}  // namespace

std::span<const Opcode> float_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
