#include "frontend/native/module.h"

#include <algorithm>

#include "frontend/error.h"
#include "frontend/evaluator.h"
#include "frontend/native/known.h"
#include "syntax/parse.h"

namespace tilec::frontend {
namespace {

using syntax::Expression;
using syntax::Statement;
using syntax::StatementKind;
using Node = syntax::ExpressionKind;
using MaybeValue = std::optional<Value>;

/// The name that top-level code has in diagnostics.
constexpr Statement kTopLevel{.kind = StatementKind::Def, .name = "<module>"};

bool is_import(const Statement& statement) {
  return statement.is(StatementKind::Import) || statement.is(StatementKind::ImportFrom);
}

/// The name that one item of an import binds.
std::string_view bound_name(const Expression& item) {
  return item.children[1] != nullptr ? item[1].text : item[0].text.substr(0, item[0].text.find('.'));
}

/// Adds the names whose objects a statement may change in place, as in `name.append(x)` or `name[key] = x`.
void add_mutated_names(const Statement& statement, Names& names) {
  constexpr std::string_view kMutators[] = {"append", "clear",   "extend",     "insert", "pop",
                                            "remove", "reverse", "setdefault", "sort",   "update"};
  const auto add_root = [&](const Expression* place) {
    if (place == nullptr || (!place->is(Node::Subscript) && !place->is(Node::Attribute))) return;
    if (place->is(Node::Subscript) && (*place)[0].is(Node::Name)) names.push_back((*place)[0].text);
    if (std::ranges::count(kMutators, place->text) != 0 && (*place)[0].is(Node::Name))
      names.push_back((*place)[0].text);
  };
  add_root(statement.target);
  if (statement.is(StatementKind::Assign)) std::ranges::for_each(statement.items, add_root);
  if (statement.is(StatementKind::Expression) && statement.value->is(Node::Call))
    add_root(statement.value->children[0]);
  if (statement.is(StatementKind::Def) || statement.is(StatementKind::Class)) return;
  for (const syntax::Statements block : {statement.body, statement.otherwise}) {
    for (const Statement* inner : block) add_mutated_names(*inner, names);
  }
}

class NativeClass final : public Class {
 public:
  NativeClass(NativeModule& module, const Statement& statement, uint32_t position, Value base)
      : module_(module), statement_(statement), position_(position), base_(std::move(base)) {}

  std::string repr() const override { return name; }

  MaybeValue member(std::string_view wanted) const override {
    const std::lock_guard lock(module_.loader().mutex());
    const Statement* found = find(wanted);
    if (found == nullptr) return base_.is(Kind::Class) ? base_.as<Class>()->member(wanted) : std::nullopt;
    return found->is(StatementKind::Def) ? module_.function({found, {}, position_})
                                         : module_.evaluate(*found->value, position_);
  }

  bool extends(const Class& other) const override {
    return this == &other || (base_.is(Kind::Class) && base_.as<Class>()->extends(other));
  }

  bool is_method(std::string_view wanted) const override {
    const Statement* found = find(wanted);
    if (found == nullptr) return base_.is(Kind::Class) && base_.as<Class>()->is_method(wanted);
    return found->is(StatementKind::Def) &&
           std::ranges::count(found->decorators, "staticmethod", &Expression::text) == 0;
  }

 private:
  const Statement* find(std::string_view wanted) const {
    for (const Statement* inner : statement_.body) {
      const Expression* target = inner->is(StatementKind::Assign) ? inner->items[0] : inner->target;
      if (inner->is(StatementKind::Def) ? inner->name == wanted
                                        : target != nullptr && inner->value != nullptr && target->text == wanted)
        return inner;
    }
    return nullptr;
  }

  NativeModule& module_;
  const Statement& statement_;
  uint32_t position_;
  Value base_;
};

}  // namespace

NativeModule::NativeModule(NativeHost::Loader& loader, SourceFilePtr file, std::string folder)
    : loader_(loader),
      tree_(syntax::parse_module(std::move(file))),
      folder_(std::move(folder)),
      changes_(tree_.statements) {
  index(tree_.statements, {});
  defined_.emplace("__name__", Value::string("module"));
}

void NativeModule::index(syntax::Statements statements, const Binding& context) {
  for (const Statement* statement : statements) {
    Binding binding = context;
    binding.statement = statement;
    binding.position = ++statement_count_;
    const bool is_part_of_try = statement->kind >= StatementKind::Try && statement->kind <= StatementKind::Finally;
    if (!is_part_of_try && !is_import(*statement)) statements_.push_back(binding);
    if (statement->is(StatementKind::If)) {
      binding.guards.push_back({statement, binding.position, true});
      index(statement->body, binding);
      binding.guards.back().is_taken = false;
      index(statement->otherwise, binding);
      continue;
    }
    if (is_part_of_try) {
      binding.is_fallback = context.is_fallback || statement->is(StatementKind::Except);
      index(statement->body, binding);
      index(statement->otherwise, context);
      continue;
    }
    Names names;
    if (is_import(*statement)) {
      for (const Expression* item : statement->items) names.push_back(bound_name(*item));
    } else if (statement->is(StatementKind::Class)) {
      names.push_back(statement->name);
    } else if (!statement->is(StatementKind::AnnAssign) || statement->value != nullptr) {
      add_assigned_names({&statement, 1}, names);
      add_mutated_names(*statement, names);
      index_defs(*statement, {}, binding.position);
    }
    for (const std::string_view name : names) (name == "*" ? star_imports_ : bindings_[name]).push_back(binding);
  }
}

void NativeModule::index_defs(const Statement& statement, std::vector<const Statement*> enclosing, uint32_t position) {
  if (statement.is(StatementKind::Class)) return;
  if (statement.is(StatementKind::Def)) {
    defs_.push_back({&statement, enclosing, position});
    enclosing.push_back(&statement);
  }
  for (const syntax::Statements block : {statement.body, statement.otherwise}) {
    for (const Statement* inner : block) {
      if (!inner->body.empty()) index_defs(*inner, enclosing, position);
    }
  }
}

void NativeModule::define(const std::string& name, Value value) {
  defined_[name] = std::move(value);
  values_.clear();
}

MaybeValue NativeModule::member(std::string_view name) {
  const bool is_package = file()->path.ends_with("__init__.py");
  MaybeValue value = lookup(name);
  NativeModule* inner = !value && is_package ? loader_.find(folder_ + "/" + std::string(name)) : nullptr;
  return inner != nullptr ? Value(std::make_shared<ModuleObject>(*inner)) : value;
}

MaybeValue NativeModule::lookup(std::string_view name, uint32_t position) {
  const std::lock_guard lock(loader_.mutex());
  if (const auto found = defined_.find(name); found != defined_.end()) return found->second;
  return choose(name, position);
}

/// Nothing if it depends on a condition that only Python can decide.
std::optional<bool> NativeModule::is_reached(const Binding& binding) {
  std::optional<bool> reached = true;
  for (const Guard& guard : binding.guards) {
    try {
      if (truth(loader_.host(), evaluate(*guard.branch->value, guard.position)) != guard.is_taken) return false;
    } catch (const CompileError&) {
      reached.reset();
    }
  }
  return reached;
}

MaybeValue NativeModule::choose(std::string_view name, uint32_t position) {
  std::vector<const Binding*> candidates;
  if (const auto found = bindings_.find(name); found != bindings_.end()) {
    for (const Binding& binding : found->second) candidates.push_back(&binding);
  }
  const auto named = std::ssize(candidates);
  if (!name.starts_with('_')) {
    for (const Binding& binding : star_imports_) candidates.push_back(&binding);
  }
  std::erase_if(candidates, [&](const Binding* binding) { return binding->position >= position; });
  std::ranges::sort(candidates, std::greater(), &Binding::position);

  // Imports under an open condition or in a `try` are alternatives for one thing, so the first that works will do.
  std::vector<const Binding*> alternatives;
  for (const Binding* binding : candidates) {
    const std::optional<bool> reached = is_reached(*binding);
    if (reached == false) continue;
    const bool is_star = is_import(*binding->statement) && binding->statement->items[0]->children[0]->text == "*";
    if (is_star && !bound_value(name, *binding)) continue;
    if (!reached && !is_import(*binding->statement) && !(named == 1 && binding->statement->is(StatementKind::Def))) {
      const Span span = binding->guards.back().branch->span;
      throw needs_python(fmt::format("deciding what '{}' is", name))
          .with_note(fmt::format("it depends on the condition at {}:{}", file()->path, span.line));
    }
    alternatives.insert(alternatives.begin(), binding);
    if (reached && !binding->is_fallback) break;
  }
  if (alternatives.size() > 1 && alternatives[1]->is_fallback && !is_import(*alternatives[0]->statement)) {
    throw needs_python(fmt::format("deciding what '{}' is", name)).with_note("it depends on whether a 'try' succeeds");
  }
  // A plain `name = None` above an optional import is only a placeholder.
  if (alternatives.size() > 1 && !is_import(*alternatives[0]->statement)) {
    std::rotate(alternatives.begin(), alternatives.begin() + 1, alternatives.end());
  }
  for (const Binding* binding : alternatives) {
    try {
      MaybeValue value = bound_value(name, *binding);
      if (value) check_unchanged(name, *value, alternatives.back()->position, position);
      return value;
    } catch (const CompileError& failure) {
      // Python may well find what was not found here, so only another import can stand in.
      const auto next = std::ranges::find(alternatives, binding) + 1;
      if (next != alternatives.end() && is_import(*binding->statement) && is_import(*(*next)->statement)) continue;
      const std::string place = failure.where().file
                                    ? failure.where().to_string()
                                    : fmt::format("{}:{}", file()->path, binding->statement->span.line);
      throw needs_python(fmt::format("working out '{}'", name))
          .with_note(fmt::format("{}: {}", place, failure.message()));
    }
  }
  return std::nullopt;
}

void NativeModule::refuse_if_reached(const Binding& change, std::string_view name) {
  if (is_reached(change) == false) return;
  throw CompileError({file(), change.statement->span, std::string(kTopLevel.name)},
                     fmt::format("this statement may change '{}'", name));
}

void NativeModule::check_unchanged(std::string_view name, const Value& value, uint32_t since, uint32_t position) {
  // Deciding whether a statement is reached may need the name again.
  if (!being_checked_.insert(name).second) return;
  const auto finish = [&](NativeModule*) { being_checked_.erase(name); };
  const std::unique_ptr<NativeModule, decltype(finish)> leave(this, finish);

  const bool is_mutable = value.is(Kind::Tuple) || value.is(Kind::Class);
  const NameSet aliases = is_mutable ? changes_.aliases_of(name) : NameSet();
  for (const Binding& later : statements_) {
    if (later.position <= since || later.position >= position) continue;
    const Changes& changes = changes_.of(*later.statement);
    const auto is_mutated = [&](std::string_view alias) { return changes.mutated.contains(alias); };
    const bool is_data = value.kind() <= Kind::Tuple;
    if (changes.rebound.contains(name) || (changes.rebinds_any && is_data) || std::ranges::any_of(aliases, is_mutated))
      refuse_if_reached(later, name);
  }
  for (size_t i = 0; position == kEnd && i < loader_.modules().size(); ++i) {
    if (NativeModule& other = *loader_.modules()[i]; &other != this) check_unchanged_by(other, name, is_mutable);
  }
}

/// Goes by spelling alone, whichever module a name in `other` was imported from.
void NativeModule::check_unchanged_by(NativeModule& other, std::string_view name, bool is_mutable) {
  const auto is_changed_by = [&](std::string_view function) {
    const Changes changes = changes_.of_call(function);
    return changes.rebound.contains(name) || (is_mutable && changes.mutated.contains(name));
  };
  for (const Binding& statement : other.statements_) {
    const Changes& changes = other.changes_.of(*statement.statement);
    const auto own = other.bindings_.find(name);
    const bool is_its_own = own != other.bindings_.end() && !is_import(*own->second.front().statement);
    if ((changes.attributes.contains(name) && !is_its_own) || std::ranges::any_of(changes.mentioned, is_changed_by))
      other.refuse_if_reached(statement, name);
  }
}

Value NativeModule::compute_at(uint32_t position, const std::function<Value(Evaluator&)>& action) {
  const auto restore = [outer = std::exchange(running_at_, position)](NativeModule* self) {
    self->running_at_ = outer;
  };
  const std::unique_ptr<NativeModule, decltype(restore)> leave(this, restore);
  return loader_.compute(action);
}

MaybeValue NativeModule::bound_value(std::string_view name, const Binding& binding) {
  const std::pair<uint32_t, std::string> key(binding.position, name);
  if (const auto known = values_.find(key); known != values_.end()) return known->second;
  // Modules that import each other come back here, as does `from . import name` in a package.
  if (!in_progress_.insert(key).second) return std::nullopt;
  const auto finish = [&](NativeModule*) { in_progress_.erase(key); };
  const std::unique_ptr<NativeModule, decltype(finish)> leave(this, finish);

  const Statement& statement = *binding.statement;
  MaybeValue value;
  if (is_import(statement)) {
    value = imported_value(name, statement);
  } else if (statement.is(StatementKind::Def)) {
    value = function({&statement, {}, binding.position});
  } else if (statement.is(StatementKind::Class)) {
    value = class_value(statement, binding.position);
  } else {
    const NativeFunction scope(*this, {&kTopLevel, {}, binding.position}, true, binding.position);
    value = compute_at(binding.position,
                       [&](Evaluator& evaluator) { return evaluator.execute_in(scope, statement, name); });
  }
  return values_[key] = value;
}

MaybeValue NativeModule::imported_value(std::string_view name, const Statement& statement) {
  const auto item = std::ranges::find(statement.items, name, [](const Expression* each) { return bound_name(*each); });
  if (statement.is(StatementKind::Import))
    return loader_.import((*item)->children[1] != nullptr ? (**item)[0].text : name, *this);
  const bool is_star = item == statement.items.end();
  const std::string wanted(is_star ? name : (**item)[0].text);
  if (MaybeValue known = known_member(std::string(statement.name) + "." + wanted)) return known;
  Value source;
  try {
    source = loader_.import(statement.name, *this);
  } catch (const CompileError&) {
    if (!is_star) throw;
  }
  const auto* module = dynamic_cast<const ModuleObject*>(source.as<Foreign>());
  MaybeValue value = module != nullptr ? module->module.member(wanted) : std::nullopt;
  if (!value && !is_star) throw error("the module '{}' has no '{}'", statement.name, wanted);
  return value;
}

Value NativeModule::class_value(const Statement& statement, uint32_t position) {
  const Value base = statement.items.empty() ? Value() : evaluate(*statement.items[0], position);
  const bool is_named_tuple = known_path(base) == "typing.NamedTuple";
  if (statement.items.size() > 1 || !(base.is_none() || is_named_tuple || base.is(Kind::Class)))
    throw needs_python("a class with these bases");
  const bool is_aggregate = has_decorator(statement, position, "aggregate");
  if (statement.decorators.size() > (is_aggregate ? 1U : 0U)) throw needs_python("a class with this decorator");

  auto result = std::make_shared<NativeClass>(*this, statement, position, base);
  result->name = statement.name;
  if (const auto* inherited = base.as<Class>()) {
    result->fields = inherited->fields;
    result->is_constexpr = inherited->is_constexpr;
  }
  for (const Statement* inner : statement.body) {
    if (!inner->is(StatementKind::AnnAssign) || !(is_named_tuple || is_aggregate)) continue;
    result->fields.emplace_back(inner->target->text);
    if (is_aggregate) result->is_constexpr.push_back(inner->annotation->text.ends_with("constexpr"));
  }
  return result;
}

Value NativeModule::evaluate(const Expression& expression, uint32_t position) {
  const std::lock_guard lock(loader_.mutex());
  const NativeFunction scope(*this, {&kTopLevel, {}, position}, true, position);
  return compute_at(position, [&](Evaluator& evaluator) { return evaluator.evaluate_in(scope, expression); });
}

std::string NativeModule::decorator_name(const Expression& decorator, uint32_t position) {
  const Expression& callee = decorator.is(Node::Call) ? decorator[0] : decorator;
  if (callee.text == "_aggregate") return "aggregate";
  try {
    const Value value = evaluate(callee, position);
    if (is_builtin(value, "constexpr")) return "constexpr_function";
    return known_path(value).starts_with("triton.") ? std::string(known_path(value).substr(7)) : "";
  } catch (const CompileError&) {
    // `triton` may be imported inside a function.
    return callee.text == "jit" && (callee.children.empty() || callee[0].text == "triton") ? "jit" : "";
  }
}

bool NativeModule::has_decorator(const Statement& statement, uint32_t position, std::string_view name) {
  return std::ranges::any_of(statement.decorators, [&](const Expression* decorator) {
    const std::string found = decorator_name(*decorator, position);
    return found == name || (name == "jit" && found == "simt.jit");
  });
}

Value NativeModule::function(const Def& def) {
  if (const auto known = functions_.find(def.statement); known != functions_.end()) return known->second;
  const bool is_jit = has_decorator(*def.statement, def.position, "jit");
  for (const Expression* decorator : def.statement->decorators) {
    // Caching a function's results does not change them.
    const std::string_view written = (decorator->is(Node::Call) ? (*decorator)[0] : *decorator).text;
    if (is_jit || written == "staticmethod" || written.ends_with("cache") ||
        !decorator_name(*decorator, def.position).empty())
      continue;
    throw needs_python(fmt::format("the decorator '{}' on {}", written, def.statement->name));
  }
  return functions_[def.statement] = std::make_shared<NativeFunction>(*this, def, !is_jit);
}

MaybeValue NativeFunction::lookup(std::string_view name) const {
  const std::lock_guard lock(module_.loader().mutex());
  for (auto outer = def_.enclosing.rbegin(); outer != def_.enclosing.rend(); ++outer) {
    for (const NativeModule::Def& sibling : module_.defs()) {
      if (sibling.statement->name == name && !sibling.enclosing.empty() && sibling.enclosing.back() == *outer)
        return module_.function(sibling);
    }
    Names locals;
    add_assigned_names((*outer)->body, locals);
    for (const Expression* parameter : (*outer)->items) locals.push_back(parameter->text);
    if (std::ranges::count(locals, name) != 0)
      throw needs_python(fmt::format("'{}', a variable of {},", name, (*outer)->name));
  }
  return module_.lookup(name, sees_ != NativeModule::kEnd ? sees_ : module_.running_at());
}

MaybeValue NativeFunction::default_of(std::string_view parameter) const {
  const auto found = std::ranges::find(def_.statement->items, parameter, &Expression::text);
  if (found == def_.statement->items.end() || (*found)->children[1] == nullptr || !def_.enclosing.empty())
    return std::nullopt;
  return module_.evaluate((**found)[1], def_.position);
}

}  // namespace tilec::frontend
