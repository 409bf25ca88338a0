#pragma once

#include "gpu/lower/ops.h"

namespace tilec::gpu {

/// Lowers the operations of an Errand. What they are for happens at the end of each trip of a loop.
class ErrandRunner {
 public:
  ErrandRunner(Context& context, const Errand& errand) : context_(context), b_(context.b), errand_(errand) {}
  virtual ~ErrandRunner() = default;

  void run() { run(context_.function.body()); }

 protected:
  struct Next {
    Operands state;
    Operand goes_on = kTrue;  ///< If the loop itself does.
  };

  /// Returns the state that the runner keeps over the loop's trips.
  virtual Operands enter(const ir::Op& loop) = 0;
  virtual Next end_trip(const ir::Op& loop, const Operands& state) = 0;
  virtual void leave(const ir::Op& /*loop*/, const Operands& /*state*/) {}

  Context& context_;
  thread::Builder& b_;

 private:
  void run(const ir::Block& block);
  void run_if(const ir::Op& op);
  void run_for(const ir::Op& op);
  /// Those of `values`, which end with one for each result of `op`, that the errand needs.
  ir::Values needed(const ir::Op& op, const ir::Values& values) const;

  const Errand& errand_;
};

}  // namespace tilec::gpu
