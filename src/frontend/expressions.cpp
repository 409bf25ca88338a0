#include "frontend/error.h"
#include "frontend/evaluator.h"
#include "support/spelling.h"
#include "syntax/literals.h"

namespace tilec::frontend {
namespace {

using Node = syntax::ExpressionKind;

/// Far below what the stack of a thread can hold, and above what the limits on nesting and on calls let through alone.
constexpr int kMaxRecursion = 2500;

}  // namespace

Evaluator::Nested::Nested(Evaluator& evaluator) : depth_(evaluator.depth_) {
  if (depth_ >= kMaxRecursion)
    throw error("expressions, blocks and calls together nest more than {} levels deep", kMaxRecursion);
  ++depth_;
}

void Evaluator::locate(Span span) {
  frame_->span = span;
  if (frame_->is_library) return;
  const Definition& definition = frame_->definition;
  emit_.builder().set_location(emit_.function().add_location(
      {{definition.file, span, std::string(definition.statement->name)}, frame_->caller}));
}

Value Evaluator::evaluate(const Expression& expression) {
  frame_->span = expression.span;
  switch (expression.kind) {
    case Node::Name: return read(expression.text);
    case Node::None: return {};
    case Node::Ellipsis: return *library_member("builtins.Ellipsis");
    case Node::True:
    case Node::False: return Value::boolean(expression.is(Node::True));
    case Node::Real: return Value::real(syntax::real_value(expression.text));
    case Node::String: return Value::string(std::string(expression.text));
    case Node::Integer:
      if (const auto number = syntax::integer_value(expression.text)) return Value::integer(*number);
      throw error("this integer needs more than 127 bits");
    default: {
      const Nested nested(*this);
      return evaluate_compound(expression);
    }
  }
}

Value Evaluator::evaluate_compound(const Expression& expression) {
  switch (expression.kind) {
    case Node::Tuple:
    case Node::List:
    case Node::Set: return Value::tuple(evaluate_items(expression.children));
    case Node::Dict: return evaluate_dictionary(expression);
    case Node::Attribute: return evaluate_attribute(expression);
    case Node::Call: return evaluate_call(expression);
    case Node::Unary:
    case Node::Binary:
    case Node::Subscript: return evaluate_operation(expression);
    case Node::LogicalAnd:
    case Node::LogicalOr: return evaluate_logical(expression);
    case Node::Compare: return evaluate_comparisons(expression);
    case Node::Conditional: return evaluate_conditional(expression);
    case Node::FString: return evaluate_fstring(expression);
    case Node::Lambda: return make_lambda(expression);
    case Node::Slice: {
      Values parts;
      for (const Expression* part : expression.children) parts.push_back(part != nullptr ? evaluate(*part) : Value());
      return make_slice(parts[0], parts[1], parts[2]);
    }
    case Node::Named: assign(expression[0], evaluate(expression[1]), false); return read(expression[0].text);
    case Node::ListFor:
    case Node::Generator: {
      Values results;
      comprehend(expression, 1, results);
      return Value::tuple(std::move(results));
    }
    default: throw error("this kind of expression is not supported in a kernel");
  }
}

Value Evaluator::evaluate_operation(const Expression& expression) {
  const Value first = evaluate(expression[0]);
  const Value second = expression.is(Node::Unary) ? Value() : evaluate(expression[1]);
  locate(expression.span);
  if (expression.is(Node::Unary)) return unary(expression.op, first);
  return expression.is(Node::Binary) ? binary(expression.op, first, second) : subscript(first, second);
}

std::optional<Value> Evaluator::find_outside(std::string_view name) const {
  std::optional<Value> value = frame_->function.lookup(name);
  return value ? value : library_member("builtins." + std::string(name));
}

Value Evaluator::read(std::string_view name) {
  if (const auto found = frame_->variables.find(name); found != frame_->variables.end()) {
    const Variable& variable = found->second;
    if (variable.dropped_on != 0 && variable.value && variable.value->is_none() && emit_.options().is_checked) {
      locate(frame_->span);
      const std::string text =
          fmt::format("{}'{}' is None here: what the run-time branch on line {} set it to was dropped",
                      ir::kDroppedValue, name, variable.dropped_on);
      emit_.builder().op(ir::OpKind::Assume, {emit_.builder().boolean(true)}, {}, {.text = text});
    }
    if (variable.value) return *variable.value;
    if (!variable.why_unset.empty()) {
      throw error("'{}' is not defined here, because {}", name, variable.why_unset)
          .with_help("give it a value beforehand, and keep its type and shape the same on every path");
    }
  }
  if (std::optional<Value> value = find_outside(name)) return std::move(*value);
  std::vector<std::string> names = frame_->function.visible_names();
  for (const auto& [other, variable] : frame_->variables) {
    if (variable.value) names.emplace_back(other);
  }
  std::ranges::copy(library_names("builtins"), std::back_inserter(names));
  throw error("'{}' is not defined", name).with_help(did_you_mean(name, names));
}

Values Evaluator::evaluate_items(syntax::Expressions items) {
  Values values;
  values.reserve(items.size());
  for (const Expression* item : items) {
    if (item->is(Node::Starred)) {
      for (Value& value : iterate(host_, evaluate((*item)[0]))) values.push_back(std::move(value));
    } else {
      values.push_back(evaluate(*item));
    }
  }
  return values;
}

Value Evaluator::evaluate_dictionary(const Expression& expression) {
  CallArguments entries;
  for (const Expression* entry : expression.children) {
    const Value first = evaluate((*entry)[0]);
    if (entry->is(Node::DoubleStarred)) {
      entries.positional.push_back(first);
    } else if (first.is(Kind::String)) {
      entries.positional.push_back(make_dictionary({first.string()}, {evaluate((*entry)[1])}));
    } else {
      throw error("a dictionary's keys must be strings, got {}", first.describe());
    }
  }
  return call(*library_member("builtins.dict"), std::move(entries));
}

Value Evaluator::evaluate_attribute(const Expression& expression) {
  Value object = evaluate(expression[0]);
  // A name that holds an enumeration's member holds it wrapped in tl.constexpr, whose `value` is the member itself.
  if (expression.text == "value" && object.is(Kind::Foreign) && expression[0].is(Node::Name)) return object;
  frame_->span = expression.span;
  if (!object.is(Kind::Foreign)) locate(expression.span);
  if (std::optional<Value> value = attribute(object, expression.text)) return std::move(*value);
  throw error("{} has no attribute '{}'", object.describe(), expression.text)
      .with_help(advice_on(object, expression.text));
}

std::string Evaluator::advice_on(const Value& object, std::string_view attribute) const {
  const auto* module = object.as<Module>();
  const bool is_library = module != nullptr || object.is_tensor() ||
                          (object.is(Kind::Foreign) && object.repr().find(".language") != std::string::npos);
  if (is_library && library_member("extra.libdevice." + std::string(attribute)))
    return fmt::format("use libdevice.{}, after `from triton.language.extra import libdevice`", attribute);
  std::vector<std::string> names;
  if (object.is(Kind::Foreign)) {
    names = host_.attribute_names(object);
  } else if (is_library) {
    names = library_names(module != nullptr && module->path.find('.') != std::string::npos ? module->path : "");
    if (object.is_tensor()) names.insert(names.end(), {"dtype", "numel", "shape", "to"});
  } else if (const auto* tuple = object.as<Tuple>()) {
    names = tuple->fields;
  }
  return did_you_mean(attribute, names);
}

/// Compile-time operands short-circuit. Run-time ones are all evaluated, and combine element by element.
Value Evaluator::evaluate_logical(const Expression& expression) {
  const bool is_and = expression.is(Node::LogicalAnd);
  Value combined;
  Value operand;
  for (const Expression* child : expression.children) {
    operand = evaluate(*child);
    if (!operand.is_tensor()) {
      if (truth(host_, operand) != is_and) return operand;
    } else if (combined.is_none()) {
      combined = operand;
    } else {
      locate(expression.span);
      if (!combined.tensor().type.is_bool() || !operand.tensor().type.is_bool()) {
        throw error("'{}' needs boolean (int1) operands, got {} and {}", is_and ? "and" : "or", combined.describe(),
                    operand.describe())
            .with_help("compare each first, as in `x != 0`");
      }
      combined = emit_.binary(is_and ? Operator::And : Operator::Or, combined, operand);
    }
  }
  return combined.is_none() ? operand : combined;
}

Value Evaluator::evaluate_comparisons(const Expression& expression) {
  Value left = evaluate(expression[0]);
  Value all = Value::boolean(true);
  for (const Expression* comparison : expression.children.subspan(1)) {
    Value right = evaluate((*comparison)[0]);
    locate(expression.span);
    Value holds = binary(comparison->op, left, right);
    if (holds.is_tensor()) {
      all = all.is_tensor() ? Value(emit_.binary(Operator::And, all, holds)) : holds;
    } else if (!truth(host_, holds)) {
      return holds;
    }
    left = std::move(right);
  }
  return all;
}

Value Evaluator::evaluate_conditional(const Expression& expression) {
  const Value test = evaluate(expression[0]);
  if (!test.is_tensor()) return evaluate(expression[truth(host_, test) ? 1 : 2]);
  locate(expression[0].span);
  const Tensor condition = emit_.condition(test);
  Names names;
  add_assigned_names(expression, names);
  Variables variables = variables_named(std::move(names));
  Variable chosen;
  variables.push_back(&chosen);
  Value sides[2];
  locate(expression.span);
  branch(
      condition, variables, [&] { chosen.value = sides[0] = evaluate(expression[1]); },
      [&] { chosen.value = sides[1] = evaluate(expression[2]); });
  if (!chosen.value) {
    throw error("the two sides of a run-time conditional must have one type, got {} and {}", sides[0].describe(),
                sides[1].describe());
  }
  return decay(*chosen.value);
}

std::string Evaluator::formatted(const Expression& field, Value value) {
  if (!field.text.empty() && field.text != "s") value = Value::string(value.repr());
  if (field.children[1] != nullptr) return host_.apply("format", {value, evaluate(field[1])}).str();
  return (value.is(Kind::Foreign) ? host_.apply("format", {value}) : value).str();
}

Value Evaluator::evaluate_fstring(const Expression& expression) {
  std::string text;
  for (const Expression* part : expression.children)
    text += part->is(Node::String) ? std::string(part->text) : formatted(*part, evaluate((*part)[0]));
  return Value::string(std::move(text));
}

void Evaluator::comprehend(const Expression& expression, size_t clause, Values& results) {
  if (clause == expression.children.size()) {
    results.push_back(evaluate(expression[0]));
    return;
  }
  const Nested nested(*this);
  const Expression& parts = expression[clause];
  const Values items = iterate(host_, evaluate(parts[1]));
  Names names;
  add_target_names(parts[0], names);
  std::vector<Variable> shadowed;
  for (const std::string_view name : names) shadowed.push_back(frame_->variable(name));
  for (const Value& item : items) {
    count_step();
    assign(parts[0], item, true);
    bool is_kept = true;
    for (const Expression* filter : parts.children.subspan(2)) is_kept = is_kept && truth(host_, evaluate(*filter));
    if (is_kept) comprehend(expression, clause + 1, results);
  }
  for (const Variable& variable : shadowed) frame_->variable(variable.name) = variable;
}

}  // namespace tilec::frontend
