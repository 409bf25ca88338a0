#pragma once

// What the text of inline assembly shows of how it depends on the threads that run it. Each is false of any other
// operation.

#include "ir/function.h"

namespace tilec::analysis {

/// Whether it asks which thread runs it.
bool names_thread(const ir::Op& op);

/// The same, or how many do.
bool sees_threads(const ir::Op& op);

/// Whether it sees threads, exchanges values between them or waits for them, and so can tell which holds an element.
bool sees_layout(const ir::Op& op);

/// Whether its result may depend on which elements go together: it sees the layout, or takes several at a time.
bool relates_elements(const ir::Op& op);

/// Whether its warps cannot run one after another as if each were the first.
bool tells_warps_apart(const ir::Op& op);

/// Whether it has an atomic with a result, which is another in each thread.
bool fetches_atomically(const ir::Op& op);

/// Whether it reads memory or a clock, and does nothing else by which the threads of a warp could differ.
bool samples_world(const ir::Op& op);

/// Whether it has an atomic, and nothing that every thread must run. A copy of an element would only repeat the update.
bool only_updates_memory(const ir::Op& op);

}  // namespace tilec::analysis
