#pragma once

#include <map>
#include <optional>
#include <string>

#include "frontend/value.h"

namespace tilec::frontend {

/// A scalar integer as a constant plus multiples of what cannot be seen through. It shows that `i:i + 16` has 16
/// elements, and that a name which was assigned a number holds that number.
class LinearForm {
 public:
  LinearForm(const ir::Function& function, const Value& integer);

  LinearForm& add(const LinearForm& other, Integer factor);
  std::optional<Integer> constant() const { return terms_.empty() ? std::optional(constant_) : std::nullopt; }

 private:
  LinearForm() = default;
  static LinearForm of(const ir::Function& function, ir::Value value, int depth);
  std::string text() const;

  Integer constant_ = 0;
  std::map<std::string, Integer> terms_;  ///< By a text that is the same for equal computations.
};

}  // namespace tilec::frontend
