#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "frontend/host.h"

namespace tilec::frontend {

using NamedValues = std::vector<std::pair<std::string, Value>>;

struct KernelParameter {
  std::string name;
  bool is_constexpr = false;
  bool is_const = false;     ///< Annotated `tl.const`: a pointer that may not be stored through.
  std::optional<Type> type;  ///< An annotation that overrides the argument's own type.
  std::optional<Value> fallback;
  std::exception_ptr fallback_error;  ///< Why its default could not be worked out.
  bool do_not_specialize = false;
  bool do_not_specialize_on_alignment = false;
};

/// A jit function that was read from a file.
struct NativeKernel {
  std::string name;
  Value function;  ///< What `lower` takes.
  std::vector<KernelParameter> parameters;
  bool debug = false;
  bool is_thread_level = false;  ///< It is decorated with `simt.jit`.
};

/// One `triton.Config`.
struct TuningConfig {
  NamedValues values;
  int num_warps = 4;
  int num_stages = 3;
  int num_ctas = 1;
  int max_registers = 0;
  bool has_pre_hook = false;  ///< Only Python can run it.
  Value object;
};

/// The arguments of `triton.autotune`. A `perf_model` is left out, since it only saves time.
struct Tuning {
  std::vector<TuningConfig> configs;
  std::vector<std::string> key;
  std::vector<std::string> reset_to_zero;
  std::vector<std::string> restore_value;
  bool has_hooks = false;  ///< It has a `pre_hook` or a `post_hook`, which only Python can run.
  bool cache_results = false;
  Value early_config_prune;
};

/// One entry of `triton.heuristics`.
struct Heuristic {
  std::string name;  ///< A parameter, or a launch option such as "num_warps".
  Value function;
  bool sees_config = false;  ///< It is below `triton.autotune`, so it runs for each config and sees its values.
};

class NativeModule;

/// The Host that needs no Python: it reads `.py` files as they are.
///
/// Nothing in a file runs until a kernel needs it, so wrapper code and imports of other packages cost nothing. A name
/// that a kernel does need may be a jit function, an import from a file on the search path, a named tuple or an
/// aggregate, or a constant computed with numbers, strings, tuples, dictionaries, `math` and plain functions of those.
///
/// Safe to use from many threads. Its modules and values must not outlive it. Every fault is a CompileError.
class NativeHost final : public Host {
 public:
  /// Imports are looked for beside the importing file, at the root of its package, and then in `search_paths`.
  explicit NativeHost(std::vector<std::string> search_paths = {});
  ~NativeHost() override;

  /// A file is read once, however often it is loaded or imported.
  NativeModule& load_file(const std::string& path);
  /// `name` stands for the file in diagnostics.
  NativeModule& load_string(std::string text, std::string name = "<string>");
  /// The absolute path of every file read so far, imports included, in order.
  std::vector<std::string> loaded_files();

  /// Gives a module's global a value, in place of whatever the file says. For names that only Python could compute.
  void define(NativeModule& module, const std::string& name, Value value);

  /// The jit functions that the module defines, in order.
  std::vector<std::string> kernel_names(NativeModule& module);
  /// The error for an unknown name lists the known ones.
  NativeKernel kernel(NativeModule& module, std::string_view name);

  // These read the kernel's other decorators. They are separate so that a kernel whose decorators need Python can
  // still be compiled with every constexpr given.
  std::optional<Tuning> tuning(const NativeKernel& kernel);
  std::vector<Heuristic> heuristics(const NativeKernel& kernel);
  /// `arguments` are the launch's, by name. Pass a pointer as its Type, which is enough for `is None`.
  Value evaluate(const Heuristic& heuristic, const NamedValues& arguments);
  /// The positions of the configs that `early_config_prune` keeps for such arguments.
  std::vector<size_t> prune(const Tuning& tuning, const NamedValues& arguments);

  std::optional<Value> attribute(const Value& object, std::string_view name) override;
  Value call(Compiler& compiler, const Value& callee, const CallArguments& arguments) override;
  Value apply(std::string_view function, const Values& operands) override;
  void print(std::string_view text) override;

  class Loader;

 private:
  std::unique_ptr<Loader> loader_;
};

}  // namespace tilec::frontend
