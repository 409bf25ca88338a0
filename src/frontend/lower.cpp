#include "frontend/lower.h"

#include <algorithm>

#include "frontend/error.h"
#include "frontend/evaluator.h"
#include "frontend/library/views.h"
#include "frontend/promised_counts.h"
#include "ir/verifier.h"
#include "syntax/parse.h"

namespace tilec::frontend {
namespace {

constexpr int kDescriptorAlignment = 16;

Value add_scalar(Emitter& emit, ir::Parameter parameter, const Type& type) {
  emit.check_supported(type);
  return Tensor{emit.function().add_parameter(std::move(parameter), type.lowered()), type};
}

Value add_descriptor(Emitter& emit, const std::string& name, const Argument& argument) {
  check_descriptor_block(argument.type, argument.padding);
  auto view = std::make_shared<View>();
  view->is_descriptor = true;
  view->block = argument.type;
  view->padding = argument.padding;
  view->rounds_to_tf32 = argument.rounds_to_tf32;
  view->members.push_back(add_scalar(emit, {name, kDescriptorAlignment}, Type::pointer_to(argument.type.dtype)));
  const Type index = Type::of(DType::Int64);
  for (int axis = 0; axis < argument.type.rank(); ++axis) {
    view->members.push_back(add_scalar(emit, {fmt::format("{}.shape[{}]", name, axis), 1, true}, index));
  }
  const int multiple = kDescriptorAlignment * 8 / argument.type.bits();
  for (int axis = 0; axis + 1 < argument.type.rank(); ++axis) {
    view->members.push_back(add_scalar(emit, {fmt::format("{}.strides[{}]", name, axis), multiple, true}, index));
  }
  view->members.push_back(Value::integer(1));
  return view;
}

Value add_argument(Emitter& emit, const std::string& name, const Argument& argument) {
  switch (argument.form) {
    case Argument::Form::Constant: return argument.value;
    case Argument::Form::Scalar:
      return add_scalar(emit, {name, argument.divisibility, argument.non_negative}, argument.type);
    case Argument::Form::Descriptor: return add_descriptor(emit, name, argument);
    case Argument::Form::Tuple: break;
  }
  const auto* owner = argument.value.as<Class>();
  const std::vector<std::string>& fields = owner != nullptr ? owner->fields : argument.fields;
  TILEC_ASSERT(fields.empty() || fields.size() == argument.members.size());
  Values items;
  for (size_t index = 0; index < argument.members.size(); ++index) {
    const std::string member = fields.empty() ? fmt::format("{}[{}]", name, index) : name + "." + fields[index];
    items.push_back(add_argument(emit, member, argument.members[index]));
  }
  return Value::instance(argument.value, std::move(items), fields);
}

void refuse_tiles(const ir::Function& function) {
  ir::walk(function.body(), [&](const ir::Op& op) {
    for (const ir::Value result : op.results) {
      if (!function.type(result).is_tile()) continue;
      throw function
          .error_at(op, fmt::format("every value of a simt kernel is a scalar, but this is a tile of shape {}",
                                    to_string(function.type(result).shape)))
          .with_help("index by simt.thread_id() instead, or make it a tile kernel with @triton.jit");
    }
  });
}

}  // namespace

ParsedFunction::ParsedFunction(SourceFilePtr file) {
  auto tree = std::make_shared<const syntax::Tree>(syntax::parse_first_statement(file));
  if (tree->statements.empty() || !tree->statements[0]->is(syntax::StatementKind::Def)) {
    throw CompileError({file, {file->first_line, 1, file->first_line, 1}, {}},
                       "expected the definition of a function here")
        .with_help("a jit function must be written with 'def', in a file that has not changed since it was imported");
  }
  definition_ = {std::move(file), tree->statements[0]};
  tree_ = std::move(tree);
}

ir::Function lower(Host& host, const Value& kernel, std::span<const Argument> arguments, const Options& options) {
  const auto* source = kernel.as<JitFunction>();
  if (source == nullptr) throw error("a kernel must be a jit function, got {}", kernel.describe());
  const Definition definition = source->definition();
  const syntax::Statement& statement = *definition.statement;
  const auto at = [&](Span span) { return SourceLocation{definition.file, span, std::string(statement.name)}; };
  if (arguments.size() != statement.items.size()) {
    throw CompileError(at(statement.span), fmt::format("{} takes {} arguments, but was given {}", statement.name,
                                                       statement.items.size(), arguments.size()));
  }

  ir::Function function(options.name.empty() ? std::string(statement.name) : options.name, options.num_threads);
  Evaluator evaluator(host, options, function);
  Values values;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const syntax::Expression& parameter = *statement.items[index];
    try {
      values.push_back(add_argument(evaluator.emit(), std::string(parameter.text), arguments[index]));
    } catch (CompileError& failure) {
      failure.set_location(at(parameter.span));
      throw;
    }
  }
  evaluator.run_kernel(*source, std::move(values));
  if (function.is_thread_level()) refuse_tiles(function);
  keep_promised_counts_positive(function);
  ir::verify(function);
  return function;
}

}  // namespace tilec::frontend
