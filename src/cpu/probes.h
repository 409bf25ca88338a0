#pragma once

#include <cstdint>
#include <optional>

#include "ir/function.h"

namespace tilec::cpu {

// A probe is an Assume of true that records that some program got there. Anything else may run it as it is.

inline ir::Attributes probe_attributes(uint32_t number) { return {.bits = number, .text = "probe"}; }

/// The number of a probe, or none for any other operation.
inline std::optional<uint32_t> probe_number(const ir::Op& op) {
  if (op.kind != ir::OpKind::Assume || op.attributes.text != "probe") return std::nullopt;
  return static_cast<uint32_t>(op.attributes.bits);
}

}  // namespace tilec::cpu
