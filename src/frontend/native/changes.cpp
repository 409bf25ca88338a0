#include "frontend/native/changes.h"

#include <algorithm>
#include <string>
#include <vector>

namespace tilec::frontend {
namespace {

using syntax::Expression;
using syntax::Statement;
using syntax::StatementKind;
using Node = syntax::ExpressionKind;

bool is_among(std::string_view word, std::string_view words) {
  return words.find(' ' + std::string(word) + ' ') != std::string_view::npos;
}

constexpr std::string_view kMutators =
    " add append clear discard extend insert pop popitem remove reverse setdefault sort update __setitem__"
    " __delitem__ __iadd__ ";
/// These modules, and the next functions and methods, leave their arguments as they are.
constexpr std::string_view kLibraries = " tl triton tilec math itertools functools torch pytest logging logger ";
constexpr std::string_view kHarmless =
    " abs all any bool dict enumerate filter float frozenset getattr hasattr int isinstance iter len list map max min"
    " next print range repr reversed round set sorted str sum tuple type zip copy deepcopy count format get index items"
    " join keys values constexpr Config autotune heuristics jit product ";
/// Those whose result shares nothing that can change with their arguments, or only items.
constexpr std::string_view kCopies = " dict list set sorted tuple len sum range int str copy deepcopy Config ";

/// Stands for the callee that an object is passed to as `self`. No function has this name, so it may change the object.
constexpr std::string_view kAnyMethod = ".";

const Expression& root_of(const Expression& place) {
  const bool is_part = place.is(Node::Attribute) || place.is(Node::Subscript) || place.is(Node::Call);
  return is_part ? root_of(place[0]) : place;
}

/// The names whose objects may be, or be part of, the value of `expression`.
void add_sources(const Expression* expression, NameSet& names) {
  if (expression == nullptr || expression->is(Node::Binary) || expression->is(Node::Compare)) return;
  if (expression->is(Node::Name)) names.insert(expression->text);
  if (expression->is(Node::Call) && is_among((*expression)[0].text, kCopies)) return;
  if (expression->is(Node::Subscript) || expression->is(Node::ListFor))
    return add_sources(expression->children[0], names);
  for (const Expression* child : expression->children) add_sources(child, names);
}

NameSet linked(const std::multimap<std::string_view, std::string_view>& links, NameSet names) {
  std::vector<std::string_view> pending(names.begin(), names.end());
  while (!pending.empty()) {
    const auto [first, last] = links.equal_range(pending.back());
    pending.pop_back();
    for (auto link = first; link != last; ++link) {
      if (!is_among(link->second, kLibraries) && names.insert(link->second).second) pending.push_back(link->second);
    }
  }
  return names;
}

bool is_definition(const Statement& statement) {
  return statement.is(StatementKind::Def) || statement.is(StatementKind::Class);
}

}  // namespace

/// Goes through the code of one scope, leaving out the bodies of its functions unless `is_function`.
class ChangeFinder::Scan {
 public:
  explicit Scan(bool is_function) : is_function_(is_function) {}

  void add(syntax::Statements statements) {
    for (const Statement* statement : statements) {
      add_own(*statement);
      if (is_function_ || !statement->is(StatementKind::Def)) add(statement->body);
      add(statement->otherwise);
    }
  }

  void add_own(const Statement& statement) {
    for (const Expression* decorator : statement.decorators) add(decorator, false);
    for (const Expression* part : {statement.target, statement.value}) add(part);
    for (const Expression* item : statement.items) {
      add(item);
      if (statement.is(StatementKind::Global)) globals.insert(item->text);
      if (statement.is(StatementKind::Assign) || statement.is(StatementKind::Delete)) assign(*item, statement.value);
    }
    if (statement.target != nullptr) assign(*statement.target, statement.value);
    if (statement.is(StatementKind::AugAssign)) changes.mutated.insert(root_of(*statement.target).text);
    if (statement.is(StatementKind::Return)) add_sources(statement.value, returned);
  }

  Changes changes;
  Links links;
  Links passed;
  NameSet globals;
  NameSet assigned;
  NameSet returned;

 private:
  void mutate(const Expression& object) {
    changes.mutated.insert(root_of(object).text);
    changes.attributes.insert(object.text);
  }

  void assign(const Expression& target, const Expression* value) {
    if (target.is(Node::Attribute)) changes.attributes.insert(target.text);
    if (target.is(Node::Attribute) || target.is(Node::Subscript)) return mutate(target[0]);
    for (const Expression* item : target.children) {
      if (item != nullptr) assign(*item, value);
    }
    if (!target.is(Node::Name)) return;
    assigned.insert(target.text);
    NameSet sources;
    add_sources(value, sources);
    for (const std::string_view source : sources) links.insert({{source, target.text}, {target.text, source}});
  }

  /// A decorator is trusted to leave its arguments alone.
  void add(const Expression* expression, bool may_mutate = true) {
    if (expression == nullptr) return;
    const Expression& it = *expression;
    if (it.is(Node::Name) || it.is(Node::Attribute)) changes.mentioned.insert(it.text);
    if (it.is(Node::Named)) assign(it[0], it.children[1]);
    if (it.is(Node::Clause)) link(it);
    if (it.is(Node::As) && it.children[1] != nullptr) assign(it[1], it.children[0]);
    if (it.is(Node::Call) && may_mutate) call(it);
    for (const Expression* child : it.children) add(child);
  }

  /// The variable of a comprehension is its own, and binds nothing outside.
  void link(const Expression& clause) {
    const NameSet before = assigned;
    assign(clause[0], clause.children[1]);
    assigned = before;
  }

  void call(const Expression& call) {
    const Expression& callee = call[0];
    if (callee.is(Node::Name) && is_among(callee.text, " globals exec vars ")) changes.rebinds_any = true;
    if (callee.is(Node::Attribute) && is_among(callee.text, kMutators)) return mutate(callee[0]);
    if (is_among(callee.text, kHarmless) || is_among(root_of(callee).text, kLibraries)) return;
    NameSet given;
    for (const Expression* argument : call.children.subspan(1)) add_sources(argument, given);
    for (const std::string_view name : given) passed.emplace(callee.text, name);
    if (callee.is(Node::Attribute)) passed.emplace(kAnyMethod, root_of(callee).text);
  }

  bool is_function_;
};

ChangeFinder::ChangeFinder(syntax::Statements module) {
  Scan scan(false);
  scan.add(module);
  links_ = std::move(scan.links);
  const auto visit = [&](const auto& self, syntax::Statements statements) -> void {
    for (const Statement* statement : statements) {
      if (!is_definition(*statement)) {
        self(self, statement->body);
        self(self, statement->otherwise);
      } else if (std::ranges::none_of(statement->decorators, [](const Expression* each) {
                   return (each->is(Node::Call) ? (*each)[0] : *each).text == "jit";
                 })) {
        summarise(*statement, statement->name);
      }
    }
  };
  visit(visit, module);
}

void ChangeFinder::summarise(const Statement& definition, std::string_view name) {
  if (definition.is(StatementKind::Class)) {
    for (const Statement* method : definition.body) {
      if (is_definition(*method)) summarise(*method, name);
    }
    return;
  }
  Scan scan(true);
  scan.add(definition.body);
  Summary& summary = functions_[name];
  const auto is_parameter = [&](std::string_view each) {
    return std::ranges::count(definition.items, each, &Expression::text) != 0;
  };
  const auto outer = [&](NameSet names) {
    names = linked(scan.links, std::move(names));
    const bool reaches_arguments = std::ranges::any_of(names, is_parameter);
    std::erase_if(names, [&](std::string_view each) {
      return is_parameter(each) || (scan.assigned.contains(each) && !scan.globals.contains(each));
    });
    return std::pair(names, reaches_arguments);
  };
  auto [mutated, changes_arguments] = outer(scan.changes.mutated);
  summary.changes.mutated.merge(mutated);
  summary.changes_arguments |= changes_arguments;
  std::ranges::set_intersection(scan.globals, scan.assigned,
                                std::inserter(summary.changes.rebound, summary.changes.rebound.end()));
  summary.changes.rebinds_any |= scan.changes.rebinds_any;
  summary.changes.attributes.merge(scan.changes.attributes);
  summary.changes.mentioned.merge(scan.changes.mentioned);
  for (const auto& [callee, argument] : scan.passed) {
    const auto [names, reaches_arguments] = outer({argument});
    for (const std::string_view each : names) summary.passed.emplace(callee, each);
    if (reaches_arguments) summary.passes_arguments_to.insert(callee);
  }
  for (const std::string_view each : outer(scan.returned).first) links_.insert({{name, each}, {each, name}});
}

bool ChangeFinder::changes_arguments(std::string_view callee, NameSet& seen) const {
  const auto found = functions_.find(callee);
  if (found == functions_.end()) return true;
  return seen.insert(callee).second &&
         (found->second.changes_arguments ||
          std::ranges::any_of(found->second.passes_arguments_to,
                              [&](std::string_view next) { return changes_arguments(next, seen); }));
}

void ChangeFinder::add_calls(Changes& changes, const Links& passed) const {
  const auto add_passed = [&](const Links& all) {
    for (const auto& [callee, name] : all) {
      if (NameSet seen; changes_arguments(callee, seen)) changes.mutated.insert(name);
    }
  };
  add_passed(passed);
  std::vector<std::string_view> pending(changes.mentioned.begin(), changes.mentioned.end());
  while (!pending.empty()) {
    const auto found = functions_.find(pending.back());
    pending.pop_back();
    if (found == functions_.end()) continue;
    const Changes& inner = found->second.changes;
    changes.rebound.insert(inner.rebound.begin(), inner.rebound.end());
    changes.mutated.insert(inner.mutated.begin(), inner.mutated.end());
    changes.attributes.insert(inner.attributes.begin(), inner.attributes.end());
    changes.rebinds_any |= inner.rebinds_any;
    add_passed(found->second.passed);
    for (const std::string_view name : inner.mentioned) {
      if (changes.mentioned.insert(name).second) pending.push_back(name);
    }
  }
}

const Changes& ChangeFinder::of(const Statement& statement) {
  if (const auto found = known_.find(&statement); found != known_.end()) return found->second;
  Scan scan(false);
  const Statement* const only = &statement;
  statement.is(StatementKind::If) ? scan.add_own(statement) : scan.add({&only, 1});
  Changes& changes = known_[&statement] = std::move(scan.changes);
  if (!statement.is(StatementKind::Class)) changes.rebound = std::move(scan.assigned);
  // A name for an object of one of the module's classes brings that class's methods with it.
  for (const auto& [callee, name] : scan.passed) {
    if (callee == kAnyMethod) changes.mentioned.merge(aliases_of(name));
  }
  add_calls(changes, scan.passed);
  return changes;
}

Changes ChangeFinder::of_call(std::string_view function) const {
  Changes changes{.mentioned = {function}};
  add_calls(changes, {});
  return changes;
}

NameSet ChangeFinder::aliases_of(std::string_view name) const { return linked(links_, {name}); }

}  // namespace tilec::frontend
