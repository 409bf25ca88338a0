#include "sim/instructions/reduce.h"

#include <atomic>

#include "sim/instructions/float_formats.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

uint64_t combine_floats(ReduceOp op, Type type, bool flushes, uint64_t old, uint64_t value) {
  const double smallest = flushes && type == Type::F32 ? 0x1p-126 : 0;
  const double a = flush_below(float_value(old, type), smallest);
  const double b = flush_below(float_value(value, type), smallest);
  if (op == ReduceOp::Add) return float_bits(flush_below(a + b, smallest), type);
  if (a == b) return float_bits(std::signbit(a) == (op == ReduceOp::Min) ? a : b, type);
  return float_bits(op == ReduceOp::Min ? std::fmin(a, b) : std::fmax(a, b), type);
}

template <class T>
Reduction::Outcome apply_to(const Reduction& reduction, std::byte* target, uint64_t value, uint64_t expected) {
  const std::atomic_ref<T> cell(*reinterpret_cast<T*>(target));
  for (T old = cell.load();;) {
    const auto updated = static_cast<T>(reduction.combine(old, value, expected));
    if (updated == old) return {old, false};
    if (cell.compare_exchange_weak(old, updated)) return {old, true};
  }
}

}  // namespace

ReduceOp decode_reduce_op(Decoder& decoder) {
  decoder.instruction.mode =
      decoder.expect_one_of({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"});
  return static_cast<ReduceOp>(decoder.instruction.mode);
}

uint64_t Reduction::combine(uint64_t old, uint64_t value, uint64_t expected) const {
  if (is_pair(type)) {
    const Type half = element_of(type);
    return combine_floats(op, half, false, old, value) | combine_floats(op, half, false, old >> 16, value >> 16) << 16;
  }
  if (is_float(type)) return combine_floats(op, type, flush_subnormals, old, value);
  const auto is_less = [&] {
    return is_signed(type) ? sign_extend(old, bits_of(type)) < sign_extend(value, bits_of(type)) : old < value;
  };
  switch (op) {
    case ReduceOp::Add: return old + value;
    case ReduceOp::Min: return is_less() ? old : value;
    case ReduceOp::Max: return is_less() ? value : old;
    case ReduceOp::And: return old & value;
    case ReduceOp::Or: return old | value;
    case ReduceOp::Xor: return old ^ value;
    case ReduceOp::Increment: return old >= value ? 0 : old + 1;
    case ReduceOp::Decrement: return old == 0 || old > value ? value : old - 1;
    case ReduceOp::Exchange: return value;
    case ReduceOp::CompareExchange: return old == expected ? value : old;
  }
  TILEC_UNREACHABLE();
}

Reduction::Outcome Reduction::apply(std::byte* target, uint64_t value, uint64_t expected) const {
  switch (bytes_of(type)) {
    case 2: return apply_to<uint16_t>(*this, target, value, expected);
    case 4: return apply_to<uint32_t>(*this, target, value, expected);
    case 8: return apply_to<uint64_t>(*this, target, value, expected);
    default: TILEC_UNREACHABLE();
  }
}

}  // namespace tilec::sim
