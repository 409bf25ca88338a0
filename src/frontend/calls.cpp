#include <algorithm>
#include <utility>

#include "frontend/error.h"
#include "frontend/evaluator.h"
#include "frontend/library/call.h"
#include "frontend/library/registry.h"

namespace tilec::frontend {
namespace {

using Node = syntax::ExpressionKind;
using syntax::Passing;

/// Runaway recursion is shown by its outermost calls alone.
constexpr int kMaxNotedCalls = 16;

/// Such as " with WIDTH=768, CAUSAL=True".
std::string constants_among(syntax::Expressions parameters, const Values& arguments) {
  std::string text;
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (!arguments[index].is_constant()) continue;
    text += fmt::format("{}{}={}", text.empty() ? " with " : ", ", parameters[index]->text, arguments[index].repr());
  }
  return text;
}

}  // namespace

Evaluator::Frame::Frame(const JitFunction& function, ir::LocationId caller)
    : function(function),
      definition(function.definition()),
      caller(caller),
      is_library(is_library_source(definition.file.get())),
      span(definition.statement->span) {}

Evaluator::Variable& Evaluator::Frame::variable(std::string_view name) {
  Variable& found = variables[name];
  found.name = name;
  return found;
}

void Evaluator::Frame::set_flags(const Value& skip, const Value& leave_loop, const Value& leave_function) {
  skipping.value = skip;
  broke.value = leave_loop;
  returned.value = leave_function;
}

Value Evaluator::evaluate_call(const Expression& expression) {
  const Value callee = evaluate(expression[0]);
  const bool prints = is_builtin(callee, "builtins.print") && !frame_->function.is_plain();
  std::vector<size_t> fstrings;
  CallArguments arguments;
  for (const Expression* argument : expression.children.subspan(1)) {
    if (argument->is(Node::Keyword)) {
      arguments.keywords.emplace_back(argument->text, evaluate((*argument)[0]));
    } else if (argument->is(Node::DoubleStarred)) {
      const Value mapping = evaluate((*argument)[0]);
      for (const Value& key : iterate(host_, mapping))
        arguments.keywords.emplace_back(key.str(), subscript(mapping, key));
    } else if (argument->is(Node::Starred)) {
      for (Value& item : iterate(host_, evaluate((*argument)[0]))) arguments.positional.push_back(std::move(item));
    } else if (prints && argument->is(Node::FString)) {
      fstrings.push_back(arguments.positional.size());
      arguments.positional.push_back(Value::tuple(evaluate_fstring_parts(*argument)));
    } else {
      arguments.positional.push_back(evaluate(*argument));
    }
  }
  locate(expression.span);
  if (prints) return print(std::move(arguments), fstrings);
  if (is_builtin(callee, "builtins.breakpoint")) return evaluate_breakpoint();
  return call(callee, std::move(arguments));
}

Value Evaluator::call(const Value& callee, CallArguments arguments) {
  switch (callee.kind()) {
    case Kind::Builtin: {
      Call call(*this, *callee.as<Builtin>(), std::move(arguments));
      return callee.as<Builtin>()->spec.function(call);
    }
    case Kind::Method:
      arguments.positional.insert(arguments.positional.begin(), callee.as<Method>()->receiver);
      return call(callee.as<Method>()->function, std::move(arguments));
    case Kind::Function: return call_function(*callee.as<JitFunction>(), std::move(arguments));
    case Kind::Class: return construct(callee, std::move(arguments));
    case Kind::Type:
      arguments.keywords.emplace_back("dtype", callee);
      return call(*library_member("cast"), std::move(arguments));
    case Kind::Foreign: return host_.call(*this, callee, arguments);
    default:
      if (const auto method = special_method(callee, "", "call")) return call(*method, std::move(arguments));
      throw error("{} cannot be called", callee.describe());
  }
}

Value Evaluator::call_function(const JitFunction& function, CallArguments arguments) {
  if (call_depth_ >= kMaxNesting) {
    throw error("calls nest more than {} levels deep", kMaxNesting)
        .with_help("every call is inlined, so recursion must end on a compile-time condition");
  }
  count_step();
  Frame frame(function, emit_.builder().location());
  return run(frame, bind(frame, std::move(arguments)));
}

/// One value for each parameter, by Python's rules.
Values Evaluator::bind(Frame& frame, CallArguments arguments) {
  const Statement& definition = *frame.definition.statement;
  const syntax::Expressions parameters = definition.items;
  Values values;
  size_t used = 0;
  for (const Expression* parameter : parameters) {
    const Passing passing = parameter->passing;
    const auto keyword = std::ranges::find(arguments.keywords, parameter->text,
                                           [](const auto& entry) { return std::string_view(entry.first); });
    if (passing == Passing::Rest) {
      values.push_back(
          Value::tuple({arguments.positional.begin() + static_cast<ptrdiff_t>(used), arguments.positional.end()}));
      used = arguments.positional.size();
    } else if (passing == Passing::RestKeywords) {
      values.push_back(call(*library_member("builtins.dict"), {{}, std::exchange(arguments.keywords, {})}));
    } else if (passing != Passing::KeywordOnly && used < arguments.positional.size()) {
      if (keyword != arguments.keywords.end())
        throw error("{} got two values for '{}'", definition.name, parameter->text);
      values.push_back(std::move(arguments.positional[used++]));
    } else if (passing != Passing::PositionalOnly && keyword != arguments.keywords.end()) {
      values.push_back(std::move(keyword->second));
      arguments.keywords.erase(keyword);
    } else if (parameter->children[1] == nullptr) {
      throw error("{} is missing its argument '{}'", definition.name, parameter->text);
    } else {
      const std::optional<Value> fallback = frame.function.default_of(parameter->text);
      values.push_back(fallback ? *fallback : evaluate_in(frame.function, (*parameter)[1]));
    }
  }
  if (used < arguments.positional.size()) {
    throw error("{} takes {} positional arguments, but was given {}", definition.name, used,
                arguments.positional.size());
  }
  if (!arguments.keywords.empty())
    throw error("{} has no parameter '{}'", definition.name, arguments.keywords[0].first);
  return values;
}

void Evaluator::run_kernel(const JitFunction& kernel, Values arguments) {
  Frame frame(kernel, 0);
  frame.is_kernel = true;
  emit_.function().set_constants(constants_among(frame.definition.statement->items, arguments));
  run(frame, arguments);
}

Value Evaluator::run(Frame& frame, const Values& arguments) {
  const Statement& definition = *frame.definition.statement;
  for (size_t index = 0; index < arguments.size(); ++index)
    frame.variable(definition.items[index]->text).value = arguments[index];
  Frame* const caller = std::exchange(frame_, &frame);
  const size_t outer_hints = hints_.size();
  const auto leave = [&] {
    --call_depth_;
    hints_.resize(outer_hints);
    frame_ = caller;
    emit_.builder().set_location(frame.caller);
  };
  ++call_depth_;
  try {
    execute(definition.body);
  } catch (CompileError& failure) {
    explain(failure, frame, caller, arguments);
    leave();
    throw;
  }
  leave();
  return frame.result.value.value_or(Value());
}

Value Evaluator::evaluate_in(const JitFunction& scope, const Expression& expression) {
  return in_scope(scope, [&] { return evaluate(expression); });
}

Value Evaluator::execute_in(const JitFunction& scope, const Statement& statement, std::string_view name) {
  return in_scope(scope, [&] {
    frame_->span = statement.span;
    execute(statement);
    return read(name);
  });
}

Value Evaluator::in_scope(const JitFunction& scope, const std::function<Value()>& action) {
  Frame frame(scope, emit_.builder().location());
  Frame* const caller = std::exchange(frame_, &frame);
  Value value;
  try {
    value = action();
  } catch (CompileError& failure) {
    explain(failure, frame, nullptr, {});
    frame_ = caller;
    throw;
  }
  frame_ = caller;
  emit_.builder().set_location(frame.caller);
  return value;
}

/// Gives an error that is leaving `frame` its place, if it has none, and a note of the call.
void Evaluator::explain(CompileError& failure, const Frame& frame, const Frame* caller, const Values& arguments) const {
  if (frame.is_library) return;
  const Statement& definition = *frame.definition.statement;
  if (!failure.where().file) failure.set_location({frame.definition.file, frame.span, std::string(definition.name)});
  const std::string constants = constants_among(definition.items, arguments);
  if (frame.is_kernel) {
    failure.add_note(fmt::format("in the kernel {}{}", definition.name, constants));
  } else if (caller != nullptr && call_depth_ <= kMaxNotedCalls) {
    const SourceLocation& site = emit_.function().location(frame.caller).source;
    if (site.file)
      failure.add_note(
          fmt::format("called from {} ({}:{}){}", site.function, site.file->path, site.span.line, constants));
  }
}

Value Evaluator::construct(const Value& type, CallArguments arguments) {
  const Class& definition = *type.as<Class>();
  if (definition.member("__init__")) return host_.call(*this, type, arguments);
  const std::vector<std::string>& fields = definition.fields;
  Values items = std::move(arguments.positional);
  if (items.size() > fields.size())
    throw error("{} has {} fields, but was given {}", definition.name, fields.size(), items.size());
  for (size_t index = items.size(); index < fields.size(); ++index) {
    const auto keyword = std::ranges::find(arguments.keywords, fields[index], &std::pair<std::string, Value>::first);
    const bool is_given = keyword != arguments.keywords.end();
    const std::optional<Value> value = is_given ? keyword->second : definition.default_of(fields[index]);
    if (!value) throw error("{} is missing its field '{}'", definition.name, fields[index]);
    if (is_given) arguments.keywords.erase(keyword);
    items.push_back(*value);
  }
  if (!arguments.keywords.empty())
    throw error("{} has no further field '{}'", definition.name, arguments.keywords[0].first);
  for (size_t index = 0; index < definition.is_constexpr.size(); ++index) {
    if (!definition.is_constexpr[index]) {
      if (items[index].is_number()) items[index] = emit_.to_tensor(items[index]);
    } else if (!items[index].is_constant()) {
      throw error("the field '{}' of {} is a tl.constexpr, but was given {}", fields[index], definition.name,
                  items[index].describe());
    }
  }
  return Value::instance(type, std::move(items), fields);
}

}  // namespace tilec::frontend
