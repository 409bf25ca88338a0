#pragma once

#include <map>

#include "check/symbolic/terms.h"

namespace tilec::check {

/// Values for variables. One that is missing has the lowest of its range.
using Assignment = std::map<Term, Wide>;

/// The range of `term` at one assignment. It is a point unless Data or Unknown leaves matter there.
Interval evaluate(const Terms& terms, Term term, const Assignment& assignment);

struct Solution {
  enum class Outcome : uint8_t { Impossible, Found, Open };

  Outcome outcome = Outcome::Open;
  Assignment witness;
};

/// Looks for an assignment that makes `condition` true whatever its Data and Unknown leaves are, or shows that nothing
/// can make it true.
///
/// It bounds linear forms by ranges, tightened by the inequalities that come earlier in the condition, and bisects the
/// variables' ranges where that is not enough. After `budget` such boxes it gives up.
Solution solve(const Terms& terms, Term condition, int budget);

}  // namespace tilec::check
