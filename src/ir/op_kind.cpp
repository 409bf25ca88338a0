#include "ir/op_kind.h"

#include <iterator>
#include <limits>

namespace tilec::ir {
namespace {

struct Count {
  int least;
  int most;
};

constexpr Count Fixed(int count) { return {count, count}; }
constexpr Count Between(int least, int most) { return {least, most}; }
constexpr Count AtLeast(int least) { return {least, std::numeric_limits<int>::max()}; }

constexpr OpInfo kOps[] = {
#define TILEC_OP(name, spelling, operands, rule, traits) {spelling, (operands).least, (operands).most, (traits)},
#include "ir/ops.def"
};

}  // namespace

const OpInfo& info(OpKind kind) { return kOps[static_cast<size_t>(kind)]; }

std::optional<OpKind> op_named(std::string_view spelling) {
  for (size_t i = 0; i < std::size(kOps); ++i) {
    if (kOps[i].spelling == spelling) return static_cast<OpKind>(i);
  }
  return std::nullopt;
}

}  // namespace tilec::ir
