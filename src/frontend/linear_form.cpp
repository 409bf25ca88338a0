#include "frontend/linear_form.h"

#include <fmt/core.h>

namespace tilec::frontend {
namespace {

using ir::OpKind;

constexpr int kDeepest = 12;

}  // namespace

LinearForm::LinearForm(const ir::Function& function, const Value& integer) {
  if (integer.is_tensor()) {
    *this = of(function, integer.tensor().id, kDeepest);
  } else {
    constant_ = integer.integer();
  }
}

LinearForm& LinearForm::add(const LinearForm& other, Integer factor) {
  const auto product = [&](Integer number) {
    return static_cast<int64_t>(static_cast<uint64_t>(number) * static_cast<uint64_t>(factor));
  };
  constant_ += product(other.constant_);
  for (const auto& [term, multiple] : other.terms_) {
    if ((terms_[term] += product(multiple)) == 0) terms_.erase(term);
  }
  return *this;
}

std::string LinearForm::text() const {
  std::string all = to_string(constant_);
  for (const auto& [term, multiple] : terms_) all += fmt::format("+{}*{}", to_string(multiple), term);
  return all;
}

LinearForm LinearForm::of(const ir::Function& function, ir::Value value, int depth) {
  LinearForm form;
  const ir::Op* op = function.definition(value);
  if (const std::optional<int64_t> number = function.constant_int(value); number && !function.type(value).is_bool()) {
    form.constant_ = *number;
    return form;
  }
  const bool is_arithmetic = op != nullptr && depth > 0 && op->kind >= OpKind::ProgramId && op->kind <= OpKind::AbsS;
  if (op != nullptr && (op->kind == OpKind::ExtS || op->kind == OpKind::Hint))
    return of(function, op->operands[0], depth);
  if (!is_arithmetic) {
    form.terms_[fmt::format("%{}", value.id)] = 1;
    return form;
  }
  std::vector<LinearForm> in;
  for (const ir::Value operand : op->operands) in.push_back(of(function, operand, depth - 1));
  if (op->kind == OpKind::Add || op->kind == OpKind::Sub) return in[0].add(in[1], op->kind == OpKind::Add ? 1 : -1);
  if (op->kind == OpKind::Mul && in[0].constant()) return form.add(in[1], in[0].constant_);
  if (op->kind == OpKind::Mul && in[1].constant()) return form.add(in[0], in[1].constant_);
  if (op->kind == OpKind::DivS && in[0].constant() && in[1].constant().value_or(0) != 0) {
    form.constant_ = in[0].constant_ / in[1].constant_;
    return form;
  }
  std::string term = fmt::format("{}{}(", ir::info(op->kind).spelling, op->attributes.axis);
  for (const LinearForm& operand : in) term += operand.text() + ",";
  form.terms_[term + ")"] = 1;
  return form;
}

}  // namespace tilec::frontend
