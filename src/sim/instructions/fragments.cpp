#include "sim/instructions/fragments.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "sim/instructions/float_formats.h"

namespace tilec::sim {
namespace {

constexpr int kThreadsPerGroup = 4;

double element_value(uint64_t bits, Type type) {
  static const std::array<float, 256> e4m3_values = [] {
    std::array<float, 256> values{};
    for (uint32_t code = 0; code < values.size(); ++code) values[code] = decode_float(code, kF8E4M3);
    return values;
  }();
  switch (type) {
    case Type::U8: return static_cast<uint8_t>(bits);
    case Type::S8: return static_cast<int8_t>(bits);
    case Type::S32: return static_cast<int32_t>(bits);
    case Type::E4M3: return e4m3_values[bits & 0xFF];
    case Type::F32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    default: return float_value(bits, type);
  }
}

uint64_t accumulator_bits(double value, const Instruction& instruction) {
  switch (instruction.type) {
    case Type::F32: return std::bit_cast<uint32_t>(canonical(static_cast<float>(value)));
    case Type::S32:
      return static_cast<int64_t>(instruction.saturate ? std::clamp<double>(value, INT32_MIN, INT32_MAX) : value);
    default: return float_bits(value, instruction.type);
  }
}

/// f64 products are not exact, so they are fused in order, as the hardware does.
double fused_dot(const double* a, const double* b, int length, double total) {
  for (int k = 0; k < length; ++k) total = std::fma(a[k], b[k], total);
  return total;
}

double dot(const double* a, const double* b, int length, double total) {
  // Starting from negative zero keeps the sign of a sum of negative zeros.
  std::array<double, 4> sums{total, -0.0, -0.0, -0.0};
  for (int k = 0; k < length; k += 4) {
    for (int part = 0; part < 4; ++part) sums[part] += a[k + part] * b[k + part];
  }
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

}  // namespace

Shape decode_shape(Decoder& decoder) {
  const std::string_view text = decoder.take_prefixed("m").value_or("");
  const char* const end = text.data() + text.size();
  Shape shape;
  const char* next = std::from_chars(text.data(), end, shape.m).ptr;
  if (next != end && *next == 'n') next = std::from_chars(next + 1, end, shape.n).ptr;
  if (next != end && *next == 'k') next = std::from_chars(next + 1, end, shape.k).ptr;
  if (next != end || shape.k <= 0 || shape.k > 256) decoder.fail_unknown();
  return shape;
}

void decode_aligned(Decoder& decoder) {
  decoder.expect("sync");
  decoder.expect("aligned");
  decoder.instruction.convergence = Convergence::Warp;
}

int decode_scale_count(Decoder& decoder, int k) {
  decoder.expect("block_scale");
  if (const std::optional<int> block = decoder.take_one_of({"block16", "block32"})) return k / (16 << *block);
  return 1 << decoder.expect_one_of({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X"});
}

bool are_mma_types(Type d, Type a, Type b) {
  switch (a) {
    case Type::F16: return b == a && (d == Type::F32 || d == Type::F16);
    case Type::BF16:
    case Type::TF32: return b == a && d == Type::F32;
    case Type::E4M3:
    case Type::E5M2: return (b == Type::E4M3 || b == Type::E5M2) && (d == Type::F32 || d == Type::F16);
    case Type::U8:
    case Type::S8: return (b == Type::U8 || b == Type::S8) && d == Type::S32;
    default: return false;
  }
}

void require_whole_warp(Warp& warp, Mask mask) {
  if (mask == kAllLanes) return;
  throw warp.fault(FaultKind::BarrierDivergence,
                   fmt::format("a matrix instruction needs all 32 lanes, and has only {:#010x}", mask));
}

void Multiplicand::set(int line, int k, bool runs_along_k, const void* bytes, int count) {
  const int size = bytes_of(type_);
  double* value = &values_[static_cast<size_t>(line) * k_ + k];
  const auto* next = static_cast<const uint8_t*>(bytes);
  for (int index = 0; index < count; ++index, next += size) {
    uint64_t bits = size == 0 ? next[index / 2] >> (4 * (index % 2)) : 0;
    for (int byte = 0; byte < size; ++byte) bits |= uint64_t{next[byte]} << (8 * byte);
    value[runs_along_k ? index : index * k_] = element_value(bits, type_);
  }
}

void Multiplicand::negate() {
  for (double& value : values_) value = -value;
}

void Multiplicand::scale(int line, uint32_t scales, int count, bool are_exponents) {
  for (int k = 0; k < k_; ++k) {
    const int code = static_cast<int>(scales >> (8 * (k * count / k_)) & 0xFF);
    const double power = code == 0xFF ? NAN : std::ldexp(1.0, code - 127);
    values_[static_cast<size_t>(line) * k_ + k] *= are_exponents ? power : element_value(code & 0x7F, Type::E4M3);
  }
}

void Multiplicand::mark_undefined(int line, const Origin& origin) {
  undefined_lines_[line] = true;
  origin_ = origin;
}

void Multiplicand::read_register(Warp& warp, const Operand& source, int first_line, int quarter) {
  const int count = source.bits / bits_of(type_);
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint64_t bits = warp.get(source, lane);
    set(first_line + lane / kThreadsPerGroup, (quarter + lane % kThreadsPerGroup) * count, true, &bits, count);
  }
  const Undefined undefined = warp.undefined(source, kAllLanes);
  for (const int lane : EachLane(undefined.lanes))
    mark_undefined(first_line + lane / kThreadsPerGroup, undefined.origin);
}

void Multiplicand::read_a(Warp& warp, std::span<const Operand> registers, int first_row) {
  for (int index = 0; index < std::ssize(registers); ++index) {
    read_register(warp, registers[index], first_row + 8 * (index % 2), kThreadsPerGroup * (index / 2));
  }
}

void Multiplicand::read_b(Warp& warp, std::span<const Operand> registers) {
  for (int index = 0; index < std::ssize(registers); ++index)
    read_register(warp, registers[index], 0, kThreadsPerGroup * index);
}

uint64_t add_product(const Instruction& instruction, const Multiplicand& a, int row, const Multiplicand& b, int column,
                     uint64_t start) {
  const auto sum = instruction.type == Type::F64 ? fused_dot : dot;
  return accumulator_bits(sum(a.line(row), b.line(column), a.k(), element_value(start, instruction.type)), instruction);
}

void multiply_accumulate(Warp& warp, const Instruction& instruction, const Multiplicand& a, int first_row,
                         const Multiplicand& b, std::span<const Operand> c, std::span<const Operand> d) {
  const Type type = instruction.type;
  const int per_register = type == Type::F16 ? 2 : 1;
  // Everything is computed before anything is written, since D may name C's registers in another order.
  std::vector<Lanes<uint64_t>> results(d.size());
  std::vector<Undefined> undefined(d.size());
  for (int element = 0; element < std::ssize(d) * per_register; ++element) {
    const int index = element / per_register;
    const int shift = 16 * (element % per_register);
    if (!c.empty()) undefined[index].merge(warp.undefined(c[index], kAllLanes));
    for (int lane = 0; lane < kLanes; ++lane) {
      const int row = first_row + lane / kThreadsPerGroup + 8 * (element / 2 % 2);
      const int column = 8 * (element / 4) + 2 * (lane % kThreadsPerGroup) + element % 2;
      const uint64_t start = c.empty() ? 0 : warp.get(c[index], lane) >> shift;
      results[index][lane] |= add_product(instruction, a, row, b, column, start) << shift;
      if (a.is_undefined(row) || b.is_undefined(column)) {
        undefined[index].merge({lane_bit(lane), 0xFF, a.is_undefined(row) ? a.origin() : b.origin()});
      }
    }
  }
  for (size_t index = 0; index < d.size(); ++index) {
    for (int lane = 0; lane < kLanes; ++lane) warp.set(d[index], lane, results[index][lane]);
    warp.define(d[index], kAllLanes, undefined[index]);
  }
}

}  // namespace tilec::sim
