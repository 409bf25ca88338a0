#include <array>

#include "gpu/compile.h"

namespace tilec::gpu {

int64_t LaunchValue::evaluate(const int64_t* arguments) const {
  std::array<uint64_t, 32> stack;
  size_t depth = 0;
  for (const auto [step, operand] : program) {
    if (step == Step::Constant || step == Step::Parameter) {
      stack.at(depth++) = step == Step::Constant ? operand : arguments[operand];
    } else if (step == Step::Wrap32) {
      stack.at(depth - 1) = static_cast<int64_t>(static_cast<int32_t>(stack.at(depth - 1)));
    } else {
      const uint64_t right = stack.at(--depth);
      uint64_t& left = stack.at(depth - 1);
      if (step == Step::Add) left += right;
      if (step == Step::Sub) left -= right;
      if (step == Step::Mul) left *= right;
      if (step == Step::Div)
        left = static_cast<int64_t>(right) <= 0 ? 0 : static_cast<int64_t>(left) / static_cast<int64_t>(right);
    }
  }
  return static_cast<int64_t>(stack.at(0));
}

}  // namespace tilec::gpu
