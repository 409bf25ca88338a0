#pragma once

#include "cpu/program.h"

namespace tilec::cpu {

/// Works out Program::access() for a load, store or atomic. It shows the access to the observer, and then drops the
/// lanes that lie outside every live storage, with a warning, so that what remains is safe to touch.
Access& resolve_access(Program& program, const ir::Op& op);

}  // namespace tilec::cpu
