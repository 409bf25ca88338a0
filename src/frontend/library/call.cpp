#include "frontend/library/call.h"

#include <algorithm>
#include <climits>

#include "frontend/evaluator.h"
#include "support/spelling.h"

namespace tilec::frontend {

Call::Call(Evaluator& evaluator, const Builtin& builtin, CallArguments arguments)
    : evaluator(evaluator),
      emit(evaluator.emit()),
      host(evaluator.host()),
      builtin_(builtin),
      values_(std::move(arguments.positional)) {
  const std::vector<std::string_view>& parameters = builtin.parameters;
  if (builtin.rest >= 0 && values_.size() >= static_cast<size_t>(builtin.rest)) {
    Value rest = Value::tuple({values_.begin() + builtin.rest, values_.end()});
    values_.resize(builtin.rest);
    values_.push_back(std::move(rest));
  }
  if (values_.size() > parameters.size()) {
    throw error("{} takes at most {} arguments, but was given {}", name(), parameters.size(), values_.size());
  }
  uint64_t given = (uint64_t{1} << values_.size()) - 1;
  values_.resize(parameters.size());
  if (builtin.rest >= 0 && values_[builtin.rest].is_none()) values_[builtin.rest] = Value::tuple({});

  for (auto& [keyword, value] : arguments.keywords) {
    const auto index = std::find(parameters.begin(), parameters.end(), keyword) - parameters.begin();
    if (index == std::ssize(parameters)) {
      if (!builtin.takes_any_keyword)
        throw error("{} has no parameter '{}'", name(), keyword)
            .with_note("its parameters are " + builtin.parameter_list())
            .with_help(did_you_mean(keyword, {parameters.begin(), parameters.end()}));
      other_keywords_.emplace_back(keyword, std::move(value));
      continue;
    }
    if (index == builtin.rest ? !values_[index].items().empty() : (given >> index & 1) != 0)
      throw error("{} got two values for '{}'", name(), keyword);
    given |= uint64_t{1} << index;
    values_[index] = index == builtin.rest ? Value::tuple({std::move(value)}) : std::move(value);
  }
  for (int index = 0; index < std::ssize(parameters); ++index) {
    if ((given >> index & 1) == 0 && !builtin.is_optional[index] && index != builtin.rest) {
      throw error("{} is missing its argument '{}'", name(), parameters[index]);
    }
  }
}

const Value& Call::operator[](std::string_view parameter) const {
  const auto found = std::find(builtin_.parameters.begin(), builtin_.parameters.end(), parameter);
  TILEC_ASSERT(found != builtin_.parameters.end());
  return values_[found - builtin_.parameters.begin()];
}

CompileError Call::bad_argument(std::string_view parameter, std::string_view expectation, const Value& value) const {
  CompileError failure = error("{} needs {} for '{}', got {}", name(), expectation, parameter, value.describe());
  if (value.is_tensor() && expectation.find("compile-time") != std::string_view::npos) {
    const bool was_assigned = emit.function().constant_bits(value.tensor().id).has_value();
    failure.add_help(was_assigned ? "a plain assignment makes a run-time value: write `name: tl.constexpr = ...`"
                                  : "declare the parameters that it depends on as `name: tl.constexpr`");
  }
  return failure;
}

const Value& Call::operand(std::string_view parameter) const {
  const Value& value = (*this)[parameter];
  if (!value.is_tensor() && !value.is_number()) throw bad_argument(parameter, "a tensor or a number");
  return value;
}

Tensor Call::tile(std::string_view parameter) const {
  const Value& value = (*this)[parameter];
  if (!value.is_tensor() || !value.tensor().type.is_tile()) throw bad_argument(parameter, "a tile");
  return value.tensor();
}

int Call::to_integer(std::string_view parameter, const Value& value) const {
  if (!value.is_integer()) throw bad_argument(parameter, "a compile-time integer", value);
  if (value.integer() < INT_MIN || value.integer() > INT_MAX)
    throw bad_argument(parameter, "an integer that fits in int32", value);
  return static_cast<int>(value.integer());
}

bool Call::flag(std::string_view parameter, bool fallback) const {
  if ((*this)[parameter].is_tensor()) throw bad_argument(parameter, "a compile-time bool");
  return has(parameter) ? truth(host, (*this)[parameter]) : fallback;
}

std::string_view Call::text(std::string_view parameter) const {
  if (!has(parameter)) return {};
  if (!(*this)[parameter].is(Kind::String)) throw bad_argument(parameter, "a string");
  return (*this)[parameter].string();
}

int Call::choice(std::string_view parameter, std::initializer_list<std::string_view> options) const {
  const std::string_view chosen = text(parameter);
  if (chosen.empty()) return -1;
  const auto* found = std::find(options.begin(), options.end(), chosen);
  if (found != options.end()) return static_cast<int>(found - options.begin());
  std::string all;
  for (const std::string_view option : options) all += fmt::format("{}'{}'", all.empty() ? "one of " : ", ", option);
  throw bad_argument(parameter, all);
}

Type Call::type(std::string_view parameter) const {
  if (!(*this)[parameter].is(Kind::Type)) throw bad_argument(parameter, "a type such as tl.float32");
  return (*this)[parameter].type();
}

Values Call::list(std::string_view parameter) const {
  const Value& value = (*this)[parameter];
  if (value.is_none()) return {};
  if (!value.is(Kind::Tuple)) return {value};
  const Values& items = value.items();
  return items.size() == 1 && items[0].is(Kind::Tuple) ? items[0].items() : items;
}

std::vector<int> Call::integers(std::string_view parameter) const {
  std::vector<int> numbers;
  for (const Value& item : list(parameter)) numbers.push_back(to_integer(parameter, item));
  return numbers;
}

ir::Shape Call::shape(std::string_view parameter) const {
  ir::Shape extents = integers(parameter);
  check_shape(extents);
  return extents;
}

int Call::wrap_axis(int axis, int rank) const {
  if (axis < -rank || axis >= rank) throw error("invalid axis {} for {} on a tile of rank {}", axis, name(), rank);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace tilec::frontend
