#pragma once

namespace tilec::ir {

class Function;

/// Throws InternalError unless every value is defined before its uses and every operation follows its row in ops.def.
void verify(const Function& function);

}  // namespace tilec::ir
