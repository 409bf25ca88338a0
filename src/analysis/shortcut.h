#pragma once

#include <optional>
#include <vector>

#include "ir/function.h"

namespace tilec::analysis {

/// An operation on a tile of indices that has a simpler form where a condition holds. Facts survive the simpler form,
/// so it decides whether accesses are vectors or go to the copy engine. The condition is checked at launch or in the
/// kernel.
struct Shortcut {
  enum class Kind : uint8_t {
    /// A signed division or remainder is an unsigned one, if neither `index` nor `limit` is negative.
    Unsigned,
    /// Wrapping or clamping changes nothing, if `index` lies from 0 to below `limit`.
    Inside,
    /// A division or remainder of 64 bits takes only 32, if both lie from 0 to below 2^31. Only a launch checks it.
    Short,
  };

  Kind kind;
  const ir::Op* op;
  ir::Value index;
  ir::Value limit;
  bool inclusive = false;  ///< `index` may equal `limit`.

  /// Gives `target`, which is `op` or a copy of it, the simpler form.
  void take(ir::Op& target) const;
};

/// Every signed division of a tile, and each way in which a run of indices is kept inside an edge on its way to a load
/// in a loop of dots. In the order of the function; an operation that has both kinds has Inside last.
std::vector<Shortcut> find_shortcuts(const ir::Function& function);

}  // namespace tilec::analysis
