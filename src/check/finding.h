#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/function.h"

namespace tilec::check {

enum class Kind : uint8_t {
  OutOfBounds,
  OutsideView,
  IndexOverflow,
  Race,
  Uninitialized,
  FalseHint,
  BadDescriptor,
  DivisionByZero,
  Deadlock,
  Assert,
  Misaligned,
  DroppedValue,
  EarlyAccess,
  BadIndex,
  Nan,
};

/// The name in reports, such as "out-of-bounds".
constexpr std::string_view name_of(Kind kind) {
  constexpr std::string_view kNames[] = {
      "out-of-bounds", "outside-view",   "index-overflow",   "race",      "uninitialized",
      "false-hint",    "bad-descriptor", "division-by-zero", "deadlock",  "assert",
      "misaligned",    "dropped-value",  "early-access",     "bad-index", "nan"};
  return kNames[static_cast<int>(kind)];
}

/// Another place that has a part in a finding.
struct Related {
  std::string message;
  ir::LocationId location = 0;
};

/// One value on the way to an address.
struct TraceEntry {
  int depth = 0;  ///< The entries that it is computed from follow it, one deeper.
  ir::LocationId location = 0;
  std::string expression;
  std::string value;
};

/// One kind of fault at one operation. The details are those of its first occurrence.
struct Finding {
  Kind kind = Kind::OutOfBounds;
  ir::LocationId location = 0;
  std::string message;
  std::array<int32_t, 3> program_id{};
  std::vector<int> lane;
  int64_t count = 1;
  std::optional<int> parameter;     ///< Whose tensor is concerned.
  std::optional<int64_t> offset;    ///< Of the address from that parameter, in bytes.
  std::optional<int64_t> distance;  ///< In bytes: positive past the end of the storage, negative before its start.
  std::string origin;               ///< For Uninitialized: "masked-lane" or "empty-memory".
  std::optional<Related> related;
  std::vector<TraceEntry> trace;
};

}  // namespace tilec::check
