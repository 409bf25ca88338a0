#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "sim/ptx/program.h"

namespace tilec::sim {

/// One value for each lane.
template <class T>
using Lanes = std::array<T, kLanes>;

constexpr Mask lane_bit(int lane) { return Mask{1} << lane; }
constexpr bool has_lane(Mask mask, int lane) { return ((mask >> lane) & 1) != 0; }
constexpr int first_lane(Mask mask) { return std::countr_zero(mask); }

/// The lanes of a mask in rising order, for a range-based loop.
class EachLane {
 public:
  explicit EachLane(Mask mask) : rest_(mask) {}

  EachLane begin() const { return *this; }
  static EachLane end() { return EachLane(0); }
  int operator*() const { return first_lane(rest_); }
  void operator++() { rest_ &= rest_ - 1; }
  bool operator==(const EachLane&) const = default;

 private:
  Mask rest_;
};

/// Where an undefined value came from.
struct Origin {
  enum class Kind : uint8_t {
    None,  ///< The register has not been written, and nothing has read it yet.
    Register,
    SharedMemory,
    TensorMemory,
    LocalMemory,
    AbsentLane,
  };
  Kind kind = Kind::None;
  uint32_t pc = 0;      ///< The instruction that first read it.
  uint32_t detail = 0;  ///< The row, address or lane.
};

/// The undefined part of a value.
struct Undefined {
  Mask lanes = 0;
  uint8_t bytes = 0xFF;  ///< Which bytes of those lanes. Packing leaves some defined, and compilers rely on it.
  Origin origin;

  void merge(const Undefined& other) {
    if (other.lanes == 0) return;
    if (lanes == 0) {
      *this = other;
    } else {
      lanes |= other.lanes;
      bytes |= other.bytes;
    }
  }
};

}  // namespace tilec::sim
