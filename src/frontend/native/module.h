#pragma once

#include <functional>
#include <limits>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/native/changes.h"
#include "frontend/native_host.h"
#include "syntax/tree.h"

namespace tilec::frontend {

class Evaluator;

/// Finds and owns modules. One lock covers them all, since resolving a name may reach into any of them.
class NativeHost::Loader {
 public:
  Loader(NativeHost& host, std::vector<std::string> search_paths)
      : host_(host), search_paths_(std::move(search_paths)) {}

  NativeModule& load_file(const std::string& path);
  NativeModule& add(SourceFilePtr file, std::string folder);
  /// A module by its name in an import, leading dots included.
  Value import(std::string_view name, const NativeModule& importer);
  /// The module or package at `path`, which lacks its ".py".
  NativeModule* find(const std::string& path);

  /// Runs `action` on an evaluator that is not compiling anything, and refuses a result that is not a constant.
  Value compute(const std::function<Value(Evaluator&)>& action);

  const std::vector<std::unique_ptr<NativeModule>>& modules() const { return modules_; }
  const std::vector<std::string>& files() const { return files_; }
  NativeHost& host() const { return host_; }
  std::recursive_mutex& mutex() { return mutex_; }

 private:
  NativeHost& host_;
  std::vector<std::string> search_paths_;
  std::recursive_mutex mutex_;
  std::vector<std::unique_ptr<NativeModule>> modules_;
  std::unordered_map<std::string, NativeModule*> by_path_;
  std::vector<std::string> files_;
  int depth_ = 0;
};

/// One `.py` file. A global is worked out when it is first needed, from the last statement that sets it.
class NativeModule {
 public:
  using Statement = syntax::Statement;
  static constexpr uint32_t kEnd = std::numeric_limits<uint32_t>::max();

  /// A `def` anywhere in the file but in a class, with the functions around it.
  struct Def {
    const Statement* statement;
    std::vector<const Statement*> enclosing;
    uint32_t position;
  };

  NativeModule(NativeHost::Loader& loader, SourceFilePtr file, std::string folder);

  NativeHost::Loader& loader() const { return loader_; }
  const SourceFilePtr& file() const { return tree_.file; }
  const std::string& folder() const { return folder_; }
  const std::vector<Def>& defs() const { return defs_; }

  /// A global as it is just before the top-level statement at `position`.
  std::optional<Value> lookup(std::string_view name, uint32_t position = kEnd);
  /// A global, or for a package a module in it.
  std::optional<Value> member(std::string_view name);
  void define(const std::string& name, Value value);

  /// As Loader::compute, for code that runs at `position`: the plain functions that it calls see the globals of then.
  Value compute_at(uint32_t position, const std::function<Value(Evaluator&)>& action);
  uint32_t running_at() const { return running_at_; }
  Value evaluate(const syntax::Expression& expression, uint32_t position);
  /// What a decorator is, less any arguments, if it is one of the `triton` module's: "jit", "autotune"...
  std::string decorator_name(const syntax::Expression& decorator, uint32_t position);
  bool has_decorator(const Statement& statement, uint32_t position, std::string_view name);
  Value function(const Def& def);

 private:
  /// An `if` around a statement, and which way it must go.
  struct Guard {
    const Statement* branch;
    uint32_t position;
    bool is_taken;
  };

  /// A top-level statement that may set a name.
  struct Binding {
    const Statement* statement;
    uint32_t position;
    std::vector<Guard> guards;
    bool is_fallback = false;  ///< It is in an `except` clause.
  };

  void index(syntax::Statements statements, const Binding& context);
  void index_defs(const Statement& statement, std::vector<const Statement*> enclosing, uint32_t position);
  std::optional<bool> is_reached(const Binding& binding);
  std::optional<Value> choose(std::string_view name, uint32_t position);
  /// Refuses if `value`, which the statement at `since` gave a name, may have changed unseen before `position`.
  void check_unchanged(std::string_view name, const Value& value, uint32_t since, uint32_t position);
  void check_unchanged_by(NativeModule& other, std::string_view name, bool is_mutable);
  void refuse_if_reached(const Binding& change, std::string_view name);
  std::optional<Value> bound_value(std::string_view name, const Binding& binding);
  std::optional<Value> imported_value(std::string_view name, const Statement& statement);
  Value class_value(const Statement& statement, uint32_t position);

  NativeHost::Loader& loader_;
  syntax::Tree tree_;
  std::string folder_;
  uint32_t statement_count_ = 0;
  uint32_t running_at_ = kEnd;
  ChangeFinder changes_;
  std::vector<Binding> statements_;  ///< Every one at the top level, with the test of each `if` as one.
  std::set<std::string_view> being_checked_;
  std::unordered_map<std::string_view, std::vector<Binding>> bindings_;
  std::vector<Binding> star_imports_;
  std::vector<Def> defs_;
  std::map<std::string, Value, std::less<>> defined_;
  std::map<std::pair<uint32_t, std::string>, std::optional<Value>> values_;
  std::set<std::pair<uint32_t, std::string>> in_progress_;
  std::unordered_map<const Statement*, Value> functions_;
};

/// A `def` in a NativeModule.
class NativeFunction final : public JitFunction {
 public:
  NativeFunction(NativeModule& module, NativeModule::Def def, bool is_plain, uint32_t sees = NativeModule::kEnd)
      : module_(module), def_(std::move(def)), is_plain_(is_plain), sees_(sees) {}

  std::string repr() const override { return std::string(def_.statement->name); }
  Definition definition() const override { return {module_.file(), def_.statement}; }
  bool is_plain() const override { return is_plain_; }
  std::optional<Value> lookup(std::string_view name) const override;
  std::optional<Value> default_of(std::string_view parameter) const override;

  NativeModule& module() const { return module_; }
  const NativeModule::Def& def() const { return def_; }

 private:
  NativeModule& module_;
  NativeModule::Def def_;
  bool is_plain_;
  uint32_t sees_;  ///< The position from which it sees the module's globals.
};

/// A NativeModule as a value.
struct ModuleObject final : Foreign {
  explicit ModuleObject(NativeModule& module) : module(module) {}

  std::string repr() const override { return module.file()->path; }
  const void* identity() const override { return &module; }

  NativeModule& module;
};

}  // namespace tilec::frontend
