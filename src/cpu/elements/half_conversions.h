#pragma once

#include "cpu/elements/loops.h"

namespace tilec::cpu {

// Between f16 and f32 by the processor's own instructions, with the same bits as support/narrow_float.h gives for
// every number. Null where it has none.

ElementLoop native_half_widening();
ElementLoop native_half_narrowing();

}  // namespace tilec::cpu
