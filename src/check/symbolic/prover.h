#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "check/finding.h"
#include "check/kernel_facts.h"
#include "check/tensor.h"

namespace tilec::check {

/// From best to worst.
enum class Verdict : uint8_t {
  Proven,  ///< In every program, whatever memory holds, it stays inside its tensor and its address does not wrap.
  DataDependent,  ///< That depends on what memory holds.
  Undecided,      ///< It does not depend on memory, but neither a proof nor a witness was found.
  Violated,
};

constexpr std::string_view name_of(Verdict verdict) {
  constexpr std::string_view kNames[] = {"proven", "data-dependent", "undecided", "violated"};
  return kNames[static_cast<int>(verdict)];
}

struct AccessVerdict {
  const ir::Op* access = nullptr;
  Verdict verdict = Verdict::Proven;
  std::optional<Finding> witness;  ///< If it is violated.
};

/// What an SMT solver said of a script.
struct SmtAnswer {
  std::optional<bool> is_satisfiable;  ///< None if it gave up.
  std::map<std::string, int64_t> model;
};

using SmtSolver = std::function<SmtAnswer(const std::string& script)>;

/// Decides bounds and overflow for every load, store and atomic of a launch, without running it or touching memory.
/// The time does not depend on the number of programs. `solver` is optional, and gets what ranges cannot decide.
std::vector<AccessVerdict> prove(const ir::Function& function, const KernelFacts& facts, std::array<int32_t, 3> grid,
                                 std::span<const uint64_t> arguments, std::span<const Tensor> tensors,
                                 const SmtSolver& solver = {});

}  // namespace tilec::check
