#include <algorithm>
#include <cstdio>

#include "frontend/error.h"
#include "frontend/evaluator.h"
#include "frontend/native/known.h"
#include "frontend/native/module.h"
#include "syntax/parse.h"

namespace tilec::frontend {
namespace {

using syntax::Expression;
using Node = syntax::ExpressionKind;

/// Reads the arguments of one decorator of a function. Those that nobody asks for are never evaluated.
class Decorator {
 public:
  Decorator(const NativeFunction& function, const Expression& expression)
      : function_(function), expression_(expression) {}

  std::string name() const { return function_.module().decorator_name(expression_, function_.def().position); }

  /// By keyword, or else by its position if it has one.
  const Expression* find(std::string_view keyword, size_t position = SIZE_MAX) const {
    if (!expression_.is(Node::Call)) return nullptr;
    const syntax::Expressions arguments = expression_.children.subspan(1);
    for (const Expression* argument : arguments) {
      if (argument->is(Node::Keyword) && argument->text == keyword)
        return (*argument)[0].is(Node::None) ? nullptr : argument->children[0];
    }
    const bool is_positional = position < arguments.size() && !arguments[position]->is(Node::Keyword) &&
                               !arguments[position]->is(Node::DoubleStarred);
    return is_positional ? arguments[position] : nullptr;
  }

  Value value(std::string_view keyword, size_t position = SIZE_MAX) const {
    const Expression* argument = find(keyword, position);
    return argument != nullptr ? evaluate(*argument) : Value();
  }

  /// One entry of a dictionary, or None. If it is written out, the other entries are not evaluated.
  Value entry(const Expression& dictionary, std::string_view key) const {
    const auto is_pair = [](const Expression* item) { return item->is(Node::Pair) && (*item)[0].is(Node::String); };
    if (dictionary.is(Node::Dict) && std::ranges::all_of(dictionary.children, is_pair)) {
      const auto found =
          std::ranges::find(dictionary.children, key, [](const Expression* pair) { return (*pair)[0].text; });
      return found != dictionary.children.end() ? evaluate((**found)[1]) : Value();
    }
    const Value whole = evaluate(dictionary);
    const Value* found = is_dictionary(whole) ? whole.as<Tuple>()->field(key) : nullptr;
    return found != nullptr ? *found : Value();
  }

  Values list(std::string_view keyword, size_t position = SIZE_MAX) const {
    const Value items = value(keyword, position);
    if (!items.is_none() && !items.is(Kind::Tuple))
      throw fault(fmt::format("'{}' must be a list, not {}", keyword, items.describe()));
    return items.is_none() ? Values{} : items.items();
  }

  std::vector<std::string> names(std::string_view keyword, size_t position = SIZE_MAX) const {
    std::vector<std::string> result;
    for (const Value& item : list(keyword, position)) result.push_back(item.str());
    return result;
  }

  CompileError fault(std::string message) const {
    return {{function_.module().file(), expression_.span, function_.repr()}, std::move(message)};
  }

 private:
  Value evaluate(const Expression& argument) const {
    const uint32_t position = function_.def().enclosing.empty() ? function_.def().position : NativeModule::kEnd;
    const NativeFunction scope(function_.module(), function_.def(), true, position);
    return function_.module().compute_at(position,
                                         [&](Evaluator& evaluator) { return evaluator.evaluate_in(scope, argument); });
  }

  const NativeFunction& function_;
  const Expression& expression_;
};

const NativeFunction& function_of(const NativeKernel& kernel) {
  return dynamic_cast<const NativeFunction&>(*kernel.function.as<JitFunction>());
}

/// Outermost first.
std::vector<Decorator> decorators_of(const NativeKernel& kernel) {
  std::vector<Decorator> decorators;
  for (const Expression* expression : function_of(kernel).def().statement->decorators)
    decorators.emplace_back(function_of(kernel), *expression);
  return decorators;
}

void read_annotation(KernelParameter& parameter, const Expression& annotation, const NativeFunction& function) {
  std::string_view text = (annotation.is(Node::Subscript) ? annotation[0] : annotation).text;
  parameter.is_constexpr = text.find("constexpr") != std::string_view::npos;
  if (parameter.is_constexpr) return;
  if (text.starts_with("tl.")) text.remove_prefix(3);
  parameter.is_const = text == "const";
  if (text == "int" || text == "float" || text == "bool")
    text = text == "int" ? "i32" : (text == "float" ? "fp32" : "i1");
  parameter.type = type_from_signature(text);
  if (parameter.type || annotation.is(Node::String)) return;
  try {
    const Value value = function.module().evaluate(annotation, function.def().position);
    parameter.is_constexpr = is_builtin(value, "constexpr");
    if (value.is(Kind::Type)) parameter.type = value.type();
  } catch (const CompileError&) {
    // Any other annotation, such as torch.Tensor, means nothing to the compiler.
    parameter.type.reset();
  }
}

TuningConfig read_config(const Value& value, const Decorator& decorator) {
  const auto* config = value.as<Tuple>();
  if (config == nullptr || config->field("kwargs") == nullptr || config->field("pre_hook") == nullptr ||
      !is_dictionary(*config->field("kwargs"))) {
    throw decorator.fault("each config must be a triton.Config, got " + value.describe());
  }
  const auto option = [&](std::string_view name) {
    const Value* number = config->field(name);
    if (number == nullptr || number->is_none()) return 0;
    if (!number->is_integer() || number->integer() < 0 || number->integer() > INT32_MAX) {
      throw decorator.fault(fmt::format("{} cannot be {}", name, number->describe()));
    }
    return static_cast<int>(number->integer());
  };
  TuningConfig result{{},
                      option("num_warps"),
                      option("num_stages"),
                      std::max(option("num_ctas"), 1),
                      option("maxnreg"),
                      !config->field("pre_hook")->is_none(),
                      value};
  const Tuple& values = *config->field("kwargs")->as<Tuple>();
  for (size_t index = 0; index < values.items.size(); ++index)
    result.values.emplace_back(values.fields[index], values.items[index]);
  return result;
}

}  // namespace

NativeHost::NativeHost(std::vector<std::string> search_paths)
    : loader_(std::make_unique<Loader>(*this, std::move(search_paths))) {}
NativeHost::~NativeHost() = default;

NativeModule& NativeHost::load_file(const std::string& path) {
  const std::lock_guard lock(loader_->mutex());
  return loader_->load_file(path);
}

NativeModule& NativeHost::load_string(std::string text, std::string name) {
  const std::lock_guard lock(loader_->mutex());
  return loader_->add(syntax::decode_source(std::move(name), std::move(text)), {});
}

std::vector<std::string> NativeHost::loaded_files() {
  const std::lock_guard lock(loader_->mutex());
  return loader_->files();
}

void NativeHost::define(NativeModule& module, const std::string& name, Value value) {
  const std::lock_guard lock(loader_->mutex());
  module.define(name, std::move(value));
}

std::vector<std::string> NativeHost::kernel_names(NativeModule& module) {
  const std::lock_guard lock(loader_->mutex());
  std::vector<std::string> names;
  for (const NativeModule::Def& def : module.defs()) {
    if (std::ranges::count(names, def.statement->name) == 0 &&
        module.has_decorator(*def.statement, def.position, "jit")) {
      names.emplace_back(def.statement->name);
    }
  }
  return names;
}

NativeKernel NativeHost::kernel(NativeModule& module, std::string_view name) {
  const std::lock_guard lock(loader_->mutex());
  // A file often rebinds a kernel's name to its wrapper, so the definitions come before the global.
  std::vector<const NativeModule::Def*> defs;
  for (const NativeModule::Def& def : module.defs()) {
    if (def.statement->name == name && module.has_decorator(*def.statement, def.position, "jit")) defs.push_back(&def);
  }
  NativeKernel kernel{std::string(name),
                      defs.size() == 1 ? module.function(*defs[0]) : module.lookup(name).value_or(Value())};
  const auto* function = dynamic_cast<const NativeFunction*>(kernel.function.as<JitFunction>());
  if (function == nullptr || function->is_plain()) {
    std::string known;
    for (const std::string& other : kernel_names(module)) known += (known.empty() ? "" : ", ") + other;
    throw error("{} has no {}kernel named '{}'", module.file()->path, defs.empty() ? "" : "single ", name)
        .with_help(known.empty() ? "a kernel is a function decorated with @triton.jit" : "its kernels are " + known);
  }

  for (const Expression* parameter : function->def().statement->items) {
    KernelParameter& added = kernel.parameters.emplace_back(KernelParameter{std::string(parameter->text)});
    if (parameter->children[0] != nullptr) read_annotation(added, (*parameter)[0], *function);
    try {
      if (parameter->children[1] != nullptr)
        added.fallback = function->module().evaluate((*parameter)[1], function->def().position);
    } catch (const CompileError&) {
      added.fallback_error = std::current_exception();
    }
  }
  for (const Decorator& decorator : decorators_of(kernel)) {
    if (!decorator.name().ends_with("jit")) continue;
    kernel.is_thread_level = decorator.name() == "simt.jit";
    kernel.debug = truth(*this, decorator.value("debug"));
    const std::vector<std::string> on_value = decorator.names("do_not_specialize");
    const std::vector<std::string> on_alignment = decorator.names("do_not_specialize_on_alignment");
    for (size_t index = 0; index < kernel.parameters.size(); ++index) {
      KernelParameter& parameter = kernel.parameters[index];
      const auto is_named = [&](const std::string& entry) {
        return entry == parameter.name || entry == std::to_string(index);
      };
      parameter.do_not_specialize = std::ranges::any_of(on_value, is_named);
      parameter.do_not_specialize_on_alignment = std::ranges::any_of(on_alignment, is_named);
    }
  }
  return kernel;
}

std::optional<Tuning> NativeHost::tuning(const NativeKernel& kernel) {
  const std::lock_guard lock(loader_->mutex());
  for (const Decorator& decorator : decorators_of(kernel)) {
    if (decorator.name() != "autotune") continue;
    Tuning tuning{{},
                  decorator.names("key", 1),
                  decorator.names("reset_to_zero", 3),
                  decorator.names("restore_value", 4),
                  decorator.find("pre_hook", 5) != nullptr || decorator.find("post_hook", 6) != nullptr};
    for (const Value& config : decorator.list("configs", 0)) tuning.configs.push_back(read_config(config, decorator));
    tuning.cache_results = truth(*this, decorator.value("cache_results"));
    if (const Expression* pruning = decorator.find("prune_configs_by", 2))
      tuning.early_config_prune = decorator.entry(*pruning, "early_config_prune");
    if (tuning.configs.empty()) tuning.configs.emplace_back();
    return tuning;
  }
  return std::nullopt;
}

std::vector<Heuristic> NativeHost::heuristics(const NativeKernel& kernel) {
  const std::lock_guard lock(loader_->mutex());
  std::vector<Heuristic> heuristics;
  bool is_tuned = false;
  for (const Decorator& decorator : decorators_of(kernel)) {
    const std::string name = decorator.name();
    is_tuned = is_tuned || name == "autotune";
    if (name != "heuristics") continue;
    const Value values = decorator.value("values", 0);
    if (!is_dictionary(values)) throw decorator.fault("triton.heuristics needs a dictionary, got " + values.describe());
    const Tuple& entries = *values.as<Tuple>();
    for (size_t index = 0; index < entries.items.size(); ++index)
      heuristics.push_back({entries.fields[index], entries.items[index], is_tuned});
  }
  return heuristics;
}

Value NativeHost::evaluate(const Heuristic& heuristic, const NamedValues& arguments) {
  const std::lock_guard lock(loader_->mutex());
  return loader_->compute([&](Evaluator& evaluator) {
    return evaluator.call(heuristic.function, {{evaluator.call(*library_member("builtins.dict"), {{}, arguments})}});
  });
}

std::vector<size_t> NativeHost::prune(const Tuning& tuning, const NamedValues& arguments) {
  const std::lock_guard lock(loader_->mutex());
  Values all;
  for (const TuningConfig& config : tuning.configs) all.push_back(config.object);
  const Value kept =
      tuning.early_config_prune.is_none() ? Value::tuple(all) : loader_->compute([&](Evaluator& evaluator) {
        const Value named = evaluator.call(*library_member("builtins.dict"), {{}, arguments});
        return evaluator.call(tuning.early_config_prune, {{Value::tuple(all), named}, arguments});
      });
  std::vector<size_t> positions;
  for (const Value& config : iterate(*this, kept)) {
    const auto found = std::ranges::find(all, config.repr(), &Value::repr);
    if (found == all.end()) throw needs_python("an `early_config_prune` that makes configs of its own");
    positions.push_back(found - all.begin());
  }
  if (positions.empty()) throw error("`early_config_prune` must keep at least one config");
  return positions;
}

std::optional<Value> NativeHost::attribute(const Value& object, std::string_view name) {
  const std::lock_guard lock(loader_->mutex());
  if (const auto* module = dynamic_cast<const ModuleObject*>(object.as<Foreign>())) return module->module.member(name);
  if (known_path(object).empty()) return std::nullopt;
  const std::string path = fmt::format("{}.{}", known_path(object), name);
  if (std::optional<Value> member = known_member(path)) return member;
  throw needs_python(path);
}

Value NativeHost::call(Compiler& /*compiler*/, const Value& callee, const CallArguments& arguments) {
  if (known_path(callee).empty()) throw needs_python("calling " + callee.repr());
  return call_known(*this, known_path(callee), arguments);
}

Value NativeHost::apply(std::string_view function, const Values& operands) {
  throw needs_python(fmt::format("'{}' on {}", function, Value::tuple(operands).repr()));
}

void NativeHost::print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

}  // namespace tilec::frontend
