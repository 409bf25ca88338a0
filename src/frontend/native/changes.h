#pragma once

#include <map>
#include <set>
#include <string_view>
#include <unordered_map>

#include "syntax/tree.h"

namespace tilec::frontend {

using NameSet = std::set<std::string_view>;

/// What running a statement may do to a module's globals, directly or in the module's functions. It errs towards more.
struct Changes {
  NameSet rebound;
  bool rebinds_any = false;  ///< By `globals()` or `exec`.
  NameSet mutated;           ///< Names whose objects may change in place.
  NameSet attributes;        ///< Those that are assigned or changed in place, on any object.
  NameSet mentioned;         ///< Every name and attribute.
};

/// Reads a module's text for the changes that working out one global from its last assignment would miss.
class ChangeFinder {
 public:
  explicit ChangeFinder(syntax::Statements module);

  /// For a top-level statement, less the statements inside an `if` or a `try`.
  const Changes& of(const syntax::Statement& statement);
  /// What calling the module's function of this name may do.
  Changes of_call(std::string_view function) const;
  /// The globals that may name, hold or lie inside the object that `name` does.
  NameSet aliases_of(std::string_view name) const;

 private:
  class Scan;
  using Links = std::multimap<std::string_view, std::string_view>;

  /// What a function, or all of a class's, does by itself.
  struct Summary {
    Changes changes;
    bool changes_arguments = false;
    std::multimap<std::string_view, std::string_view> passed;  ///< From each callee to the globals that it is given.
    NameSet passes_arguments_to;
  };

  void summarise(const syntax::Statement& definition, std::string_view name);
  bool changes_arguments(std::string_view callee, NameSet& seen) const;
  void add_calls(Changes& changes, const Links& passed) const;

  std::map<std::string_view, Summary> functions_;
  Links links_;
  std::unordered_map<const syntax::Statement*, Changes> known_;
};

}  // namespace tilec::frontend
