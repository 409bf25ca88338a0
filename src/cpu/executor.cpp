#include "cpu/executor.h"

namespace tilec::cpu {

class Plan {
 public:
  ir::Function function;
};

Kernel::Kernel(const ir::Function& function) : plan_(std::make_unique<Plan>(Plan{function.clone()})) {}
Kernel::Kernel(Kernel&&) noexcept = default;
Kernel& Kernel::operator=(Kernel&&) noexcept = default;
Kernel::~Kernel() = default;

const ir::Function& Kernel::function() const { return plan_->function; }

void Kernel::launch(const Launch&) const { throw LaunchError("this build cannot run kernels on the CPU"); }

}  // namespace tilec::cpu
