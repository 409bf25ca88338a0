// `print` and `breakpoint`, which show run-time values as Python's own where Python can be called.

#include <algorithm>

#include "frontend/error.h"
#include "frontend/evaluator.h"

namespace tilec::frontend {
namespace {

using Node = syntax::ExpressionKind;

std::string quoted(const std::string& text) {
  std::string escaped;
  for (const char c : text)
    escaped += c == '\'' || c == '\\' || (c >= 0 && c < ' ') ? fmt::format("\\x{:02x}", int{c}) : std::string(1, c);
  return "'" + escaped + "'";
}

/// Writes the Python literal of an Inspect, and collects its operands. `tilec.kernels.debugging` reads it.
class Inspection {
 public:
  explicit Inspection(Emitter& emit) : emit_(emit) {}

  std::string literal(const Value& value) {
    if (value.is_tensor()) return operand(value.tensor());
    if (value.is_none() || value.is_integer()) return value.repr();
    if (value.is(Kind::Real)) return fmt::format("{{'real': '{}'}}", value.repr());
    if (!value.is(Kind::Tuple)) return quoted(value.is(Kind::View) ? value.describe() : value.str());
    std::string items;
    for (const Value& item : value.items()) items += literal(item) + ", ";
    return "(" + items + ")";
  }

  Value finish(std::string_view function, const std::string& first, const std::string& second) {
    emit_.builder().op(ir::OpKind::Inspect, operands_, {},
                       {.text = fmt::format("'{}', {}, {}", function, first, second)});
    return {};
  }

 private:
  std::string operand(Tensor tensor) {
    // NumPy has none of these.
    if (tensor.type.is_fp8() || tensor.type.is(DType::Bf16)) tensor = emit_.cast(tensor, DType::Fp32);
    operands_.push_back(tensor.id);
    const DType dtype = tensor.type.is_pointer() ? DType::UInt64 : tensor.type.dtype;
    return fmt::format("{{'operand': {}, 'dtype': '{}'}}", operands_.size() - 1,
                       dtype == DType::Int1 ? "bool" : attribute_name_of(dtype));
  }

  Emitter& emit_;
  ir::Values operands_;
};

}  // namespace

Value Evaluator::evaluate_breakpoint() {
  if (!emit_.options().can_inspect) {
    throw error("breakpoint() can stop a kernel only on the CPU executor, under Python")
        .with_help("run with TILEC_DEVICE=cpu or TRITON_INTERPRET=1");
  }
  Inspection inspection(emit_);
  std::vector<std::string_view> names;
  for (const auto& [name, variable] : frame_->variables) {
    if (variable.value) names.push_back(name);
  }
  std::ranges::sort(names);
  std::string variables;
  for (const std::string_view name : names)
    variables += fmt::format("'{}': {}, ", name, inspection.literal(*frame_->variable(name).value));
  const Definition& definition = frame_->definition;
  const std::string place =
      fmt::format("({}, {}, '{}')", quoted(definition.file->path), frame_->span.line, definition.statement->name);
  return inspection.finish("breakpoint", place, "{" + variables + "}");
}

/// Each part of an f-string: its text, or a run-time value with its conversion and its format.
Values Evaluator::evaluate_fstring_parts(const Expression& expression) {
  Values parts;
  for (const Expression* part : expression.children) {
    const Value value = part->is(Node::String) ? Value::string(std::string(part->text)) : evaluate((*part)[0]);
    if (part->is(Node::String)) {
      parts.push_back(value);
    } else if (value.is_constant()) {
      parts.push_back(Value::string(formatted(*part, value)));
    } else {
      const Value format = part->children[1] != nullptr ? evaluate((*part)[1]) : Value::string("");
      parts.push_back(Value::tuple({value, Value::string(std::string(part->text)), format}));
    }
  }
  return parts;
}

/// `fstrings` has the positions of the arguments that are the parts of one.
Value Evaluator::print(CallArguments arguments, const std::vector<size_t>& fstrings) {
  const auto is_fstring = [&](size_t index) { return std::ranges::count(fstrings, index) != 0; };
  const auto is_pythons = [](const auto& keyword) {
    return keyword.first == "sep" || keyword.first == "end" || keyword.first == "flush";
  };
  if (emit_.options().can_inspect && std::ranges::all_of(arguments.keywords, is_pythons)) {
    Inspection inspection(emit_);
    std::string items;
    for (size_t index = 0; index < arguments.positional.size(); ++index) {
      const std::string item = inspection.literal(arguments.positional[index]);
      items += is_fstring(index) ? fmt::format("{{'parts': {}}}, ", item) : item + ", ";
    }
    std::string keywords;
    for (const auto& [name, value] : arguments.keywords)
      keywords += fmt::format("'{}': {}, ", name, inspection.literal(value));
    return inspection.finish("print", "(" + items + ")", "{" + keywords + "}");
  }

  // A GPU prints a prefix, and then a line for each element.
  std::string prefix;
  Values operands;
  for (size_t index = 0; index < arguments.positional.size(); ++index) {
    const Value& argument = arguments.positional[index];
    if (!is_fstring(index) && !argument.is(Kind::String)) {
      operands.push_back(argument);
      continue;
    }
    if (!prefix.empty()) prefix += ' ';
    for (const Value& part : is_fstring(index) ? argument.items() : Values{argument}) {
      if (part.is(Kind::String)) prefix += part.string();
      if (part.is(Kind::Tuple)) operands.push_back(part.items()[0]);
    }
  }
  std::erase_if(arguments.keywords, is_pythons);
  if (!arguments.positional.empty() || arguments.keywords.empty())
    operands.insert(operands.begin(), Value::string(prefix));
  return call(*library_member("device_print"), {std::move(operands), std::move(arguments.keywords)});
}

}  // namespace tilec::frontend
