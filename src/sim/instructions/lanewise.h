#pragma once

// Turns a function of one lane's values into the handler for a whole warp.

#include <bit>
#include <type_traits>
#include <utility>

#include "sim/machine/warp.h"
#include "sim/ptx/decoder.h"

namespace tilec::sim {

/// An operand's lanes, read as T.
template <class T>
class LaneReader {
 public:
  LaneReader(Warp& warp, const Operand& operand) : words_(warp.row(operand)), flip_(operand.negated ? kAllLanes : 0) {}

  T operator[](int lane) const {
    if constexpr (std::is_same_v<T, bool>) {
      return (words_[lane] ^ flip_) != 0;
    } else if constexpr (sizeof(T) == 8) {
      return std::bit_cast<T>(words_[lane] | uint64_t{words_[kLanes + lane]} << 32);
    } else if constexpr (sizeof(T) == 4) {
      return std::bit_cast<T>(words_[lane]);
    } else {
      return static_cast<T>(words_[lane]);
    }
  }

 private:
  const uint32_t* words_;
  uint32_t flip_;
};

/// Sets `result` to `compute(lane)` in the lanes of `mask`. Every lane is computed, so that the loop vectorises.
template <class Compute>
void write_lanes(Warp& warp, const Operand& result, Mask mask, Compute compute) {
  using T = decltype(compute(0));
  Lanes<uint32_t> low;
  [[maybe_unused]] Lanes<uint32_t> high;
  for (int lane = 0; lane < kLanes; ++lane) {
    const T value = compute(lane);
    if constexpr (std::is_same_v<T, bool>) {
      low[lane] = value ? kAllLanes : 0;
    } else if constexpr (sizeof(T) == 8) {
      low[lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(value));
      high[lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(value) >> 32);
    } else if constexpr (sizeof(T) == 4) {
      low[lane] = std::bit_cast<uint32_t>(value);
    } else {
      low[lane] = static_cast<std::make_unsigned_t<T>>(value);
    }
  }
  warp.store_row(result.row, low, mask);
  if constexpr (sizeof(T) == 8) warp.store_row(result.row + 1, high, mask);
}

namespace detail {

template <class Function, class... Sources, size_t... kIndices>
void run_lanewise(Warp& warp, const Instruction& instruction, Mask mask, std::index_sequence<kIndices...> /*unused*/) {
  const auto compute = [&](const LaneReader<Sources>... readers) {
    write_lanes(warp, instruction.operands[0], mask, [&](int lane) {
      if constexpr (std::is_invocable_v<Function, Sources...>) {
        return Function{}(readers[lane]...);
      } else {
        return Function{}(instruction, readers[lane]...);
      }
    });
  };
  compute(LaneReader<Sources>(warp, instruction.operands[kIndices + 1])...);
}

template <class Function, class... Sources>
void lanewise_handler(Warp& warp, const Instruction& instruction, Mask mask) {
  run_lanewise<Function, Sources...>(warp, instruction, mask, std::index_sequence_for<Sources...>{});
}

template <class Function, class Result, class... Sources>
Handler handler_for(Result (Function::* /*call*/)(const Instruction&, Sources...) const) {
  return lanewise_handler<Function, Sources...>;
}

template <class Function, class Result, class... Sources>
Handler handler_for(Result (Function::* /*call*/)(Sources...) const) {
  return lanewise_handler<Function, Sources...>;
}

}  // namespace detail

/// The handler of an instruction whose first operand is `function` of the rest. The function is a lambda with no
/// captures, and may take the instruction first. It sees the garbage in idle lanes too, so it must be total.
template <class Function>
Handler lanewise(Function /*function*/) {
  return detail::handler_for(&Function::operator());
}

/// Returns `make(T{})` for the C++ type T of an integer type of 16 bits or more; the `b` types count as unsigned.
template <class Make>
Handler for_integer(Decoder& decoder, Type type, Make make) {
  switch (type) {
    case Type::B16:
    case Type::U16: return make(uint16_t{});
    case Type::B32:
    case Type::U32: return make(uint32_t{});
    case Type::B64:
    case Type::U64: return make(uint64_t{});
    case Type::S16: return make(int16_t{});
    case Type::S32: return make(int32_t{});
    case Type::S64: return make(int64_t{});
    default: decoder.fail_unknown();
  }
}

/// As `for_integer`, for operations that do not depend on the sign.
template <class Make>
Handler for_unsigned(Decoder& decoder, Type type, Make make) {
  switch (is_integer(type) ? bits_of(type) : 0) {
    case 16: return make(uint16_t{});
    case 32: return make(uint32_t{});
    case 64: return make(uint64_t{});
    default: decoder.fail_unknown();
  }
}

/// Takes the type suffix, a result and this many sources, all of that type.
inline Type decode_uniform_operands(Decoder& decoder, int sources) {
  const Type type = decoder.instruction.type = decoder.expect_type();
  decoder.result(type);
  decoder.sources(type, sources);
  return type;
}

}  // namespace tilec::sim
