#include "ir/function.h"

#include <fmt/core.h>

#include "support/bits.h"
#include "support/interrupt.h"

namespace tilec::ir {

Function::Function(std::string name, int threads) : name_(std::move(name)), threads_(threads), locations_(1) {}

Function Function::clone() const {
  Function copy(name_, threads_);
  copy.constants_ = constants_;
  copy.parameters_ = parameters_;
  copy.body_ = body_;
  copy.ops_ = ops_;
  copy.values_ = values_;
  copy.locations_ = locations_;
  const auto relink = [&](Block& block) {
    for (Op*& op : block.ops) op = &copy.ops_[op->id];
  };
  relink(copy.body_);
  for (Op& op : copy.ops_) {
    for (Block& region : op.regions) relink(region);
  }
  for (ValueInfo& value : copy.values_) {
    if (value.definition != nullptr) value.definition = &copy.ops_[value.definition->id];
  }
  return copy;
}

Value Function::add_parameter(Parameter parameter, Type type) {
  parameters_.push_back(std::move(parameter));
  return add_argument(body_, std::move(type));
}

Op* Function::create_op(OpKind kind, Values operands, Attributes attributes, LocationId location) {
  poll_interrupt(op_count());
  return &ops_.emplace_back(Op{kind, op_count(), location, std::move(operands), {}, {}, std::move(attributes)});
}

Value Function::add_result(Op* op, Type type) {
  values_.push_back({std::move(type), op});
  return op->results.emplace_back(Value{value_count() - 1});
}

Value Function::add_argument(Block& block, Type type) {
  values_.push_back({std::move(type), nullptr});
  return block.arguments.emplace_back(Value{value_count() - 1});
}

void Function::adopt_result(Op* op, Value value) {
  values_[value.id].definition = op;
  op->results.push_back(value);
}

Op* Function::defined_by(Value value, OpKind kind) const {
  Op* op = definition(value);
  return op != nullptr && op->kind == kind ? op : nullptr;
}

std::optional<uint64_t> Function::constant_bits(Value value) const {
  const Op* op = defined_by(value, OpKind::Constant);
  return op != nullptr ? std::optional(op->attributes.bits) : std::nullopt;
}

std::optional<int64_t> Function::constant_int(Value value) const {
  const std::optional<uint64_t> bits = constant_bits(value);
  if (!bits || !type(value).is_integer()) return std::nullopt;
  return sign_extend(*bits, type(value).bits());
}

LocationId Function::add_location(Location location) {
  locations_.push_back(std::move(location));
  return location_count() - 1;
}

void Function::add_call_notes(Error& error, LocationId id) const {
  for (id = locations_[id].caller; id != 0; id = locations_[id].caller) {
    const SourceLocation& call = locations_[id].source;
    error.add_note(fmt::format("called from {} ({})", call.function, call.to_string()));
  }
}

CompileError Function::error_at(const Op& op, std::string message) const {
  CompileError error(locations_[op.location].source, std::move(message));
  add_call_notes(error, op.location);
  return error;
}

unsigned effects_of(const Op& op) {
  if (op.kind == OpKind::Yield) return 0;
  unsigned effects = info(op.kind).traits & (ReadsGlobal | WritesGlobal | Observable);
  if (op.attributes.is_volatile) effects |= Observable;
  if (op.kind == OpKind::InlineAsm && op.attributes.is_volatile) effects |= ReadsGlobal | WritesGlobal;
  for (const Block& region : op.regions) {
    for (const Op* inner : region.ops) effects |= effects_of(*inner);
  }
  return effects;
}

std::string print_prefix(const Op& print) {
  std::string prefix = print.attributes.text;
  if (!print.operands.empty()) {
    if (prefix.ends_with(' ')) prefix.pop_back();
    prefix += prefix.ends_with(':') ? " " : ": ";
  }
  return !prefix.starts_with(' ') && prefix.size() > 2 ? " " + prefix : prefix;
}

std::optional<OpKind> simple_combiner(const Op& op) {
  const Block& region = op.regions[0];
  if (region.arguments.size() != 2 || region.ops.size() != 2) return std::nullopt;
  const Op& combine = *region.ops[0];
  if (!combine.is(Commutative) || region.yielded() != combine.results) return std::nullopt;
  const Values swapped = {region.arguments[1], region.arguments[0]};
  if (combine.operands != region.arguments && combine.operands != swapped) return std::nullopt;
  return combine.kind;
}

bool holds(const Op& op, OpKind kind) {
  bool found = false;
  for (const Block& region : op.regions) walk(region, [&](const Op& inner) { found |= inner.kind == kind; });
  return found;
}

}  // namespace tilec::ir
