#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "binding/launch_support.h"
#include "binding/python_host.h"
#include "runtime/executable.h"
#include "runtime/specialization.h"

namespace tilec::python {

/// The slot of each keyword that a launch may pass.
class KeywordTable {
 public:
  static constexpr uint32_t kNone = ~uint32_t{0};

  struct Entry {
    PyObject* name = nullptr;
    uint32_t slot = kNone;
    uint32_t option_slot = kNone;  ///< For a parameter that shares its name with an option, such as `num_stages`.
  };

  KeywordTable() = default;
  /// `names` has the name of each slot, and must outlive the table.
  explicit KeywordTable(const std::vector<nb::object>& names);

  /// Null for an unknown name. Names are nearly always interned, so that comparing addresses finds them.
  const Entry* find(PyObject* name) const {
    const Entry& entry = entries_[position_of(name)];
    return entry.name == name ? &entry : find_by_text(name);
  }

 private:
  /// Where `name` is, or the empty entry where it would go.
  size_t position_of(PyObject* name) const {
    const size_t mask = entries_.size() - 1;
    size_t at = (reinterpret_cast<uintptr_t>(name) * 0x9E3779B97F4A7C15 >> 40) & mask;
    while (entries_[at].name != name && entries_[at].name != nullptr) at = (at + 1) & mask;
    return at;
  }
  const Entry* find_by_text(PyObject* name) const;

  std::vector<Entry> entries_;
};

/// The native half of a jit function: its parameters, and the kernels compiled from it so far.
class Dispatcher {
 public:
  class Call;

  /// `parameters` are KernelParams. Launches may also pass the keywords in `options`, which select a kernel, and those
  /// in `ignored`, which do not. `hooks` is the function's list of pre-run hooks.
  Dispatcher(std::string name, const nb::list& parameters, const nb::tuple& options, const nb::tuple& ignored,
             nb::list hooks);

  /// How to launch, beyond the arguments.
  struct Request {
    enum class Goal : uint8_t {
      Launch,
      WarmUp,    ///< Only selects the code for this launch. The grid may be None.
      Compile,   ///< The arguments stand for their types, so the code must suit any others.
      Guess,     ///< As Compile, but it selects the code that the likeliest launch will take.
      Describe,  ///< Gives the Specialization, and compiles nothing.
    };

    Goal goal = Goal::Launch;
    nb::handle grid;
    std::optional<cuda::Stream> stream;  ///< Unset takes the current one.
    int capability = 0;                  ///< With Compile, is for this architecture whatever the device.
  };

  /// Finds the kernel for `call`, or has `function._compile` make it, then launches it. Gives the CompiledKernel.
  nb::object run(nb::handle function, Call& call, const Request& request);

  /// A dispatcher that launches `kernel` again, which was compiled for `specialization` with these constexprs and
  /// options. It keeps the kernel's types, and compiles another only for arguments that break what this one assumed.
  Dispatcher pinned(nb::handle kernel, nb::handle specialization, const nb::dict& fixed) const;
  /// For a pinned dispatcher. There is an argument for each parameter, or for each that is not a constexpr.
  void relaunch(nb::handle function, const Request& request, PyObject* const* arguments, size_t count);

  bool has_hooks() const { return PyList_GET_SIZE(hooks_.ptr()) > 0; }
  nb::list kernels() const;
  void clear() { kernels_.clear(); }

  int traverse(visitproc visit, void* arg) const;

  /// While this is on, every launch goes to `tilec.kernels.host.launch` as tile IR, whatever the device.
  static inline bool intercepted = false;
  /// Makes every dispatcher forget its kernels, as when a function's source is replaced.
  static void invalidate_all() { ++current_epoch_; }

 private:
  struct Compiled {
    nb::object kernel;
    nb::object executable;
    std::shared_ptr<const Watches> watches;
  };

  nb::object pending(runtime::Key key, const runtime::Destination& target) const;
  /// Null if a hook declined it.
  const Compiled* compile(nb::handle function, const Call& call, runtime::Key key, const runtime::Destination& target,
                          Request::Goal goal);
  runtime::Grid evaluate_grid(nb::handle grid, const Call& call) const;
  runtime::Grid likely_grid(nb::handle grid, const Call& call) const;

  static inline uint64_t current_epoch_ = 0;

  std::string name_;
  std::vector<runtime::ParameterRule> rules_;
  size_t positional_count_ = 0;    ///< Of the parameters that come before any `*args` or `*`.
  bool has_variadic_ = false;      ///< Whether the parameter after those is `*args`.
  std::vector<nb::object> names_;  ///< Of each slot: the parameters, then the options, then the ignored keywords.
  size_t option_end_ = 0;
  std::vector<nb::object> defaults_;  ///< Null where there is none. When pinned, they are the constexprs and options.
  KeywordTable keywords_;
  nb::dict parameter_names_;  ///< Each maps to None.
  nb::list hooks_;
  runtime::KeyTable<Compiled> kernels_;
  uint64_t epoch_ = current_epoch_;
};

/// The arguments of one launch, in a slot for each parameter and option. It borrows the caller's references.
class Dispatcher::Call {
 public:
  /// Throws ArgumentError if there are too many positional arguments.
  Call(const Dispatcher& dispatcher, PyObject* const* positional, size_t count);

  enum class Outcome : uint8_t { Set, Unknown, Repeated };

  /// Adds a keyword argument. With `replace`, it may take the place of an earlier keyword, but never of a positional.
  Outcome try_set(PyObject* name, PyObject* value, bool replace = false);
  /// As `try_set`, but throws ArgumentError on failure.
  void set(PyObject* name, PyObject* value);
  /// Keeps `value` alive until the call ends.
  PyObject* keep(nb::object value);

  /// The value given for a parameter, or null.
  PyObject* find_parameter(PyObject* name) const;

  /// Calls `visit(name, value, is_parameter)` for what has been given, in the order that it was.
  template <class Visit>
  void for_each_given(const Visit& visit) const {
    for (size_t slot = 0; slot < positional_; ++slot) visit(dispatcher_.names_[slot].ptr(), slots_[slot], true);
    for (const uint32_t slot : keywords_) {
      visit(dispatcher_.names_[slot].ptr(), slots_[slot], slot < dispatcher_.rules_.size());
    }
  }
  nb::dict given() const;

  ~Call();

 private:
  friend class Dispatcher;

  /// Throws ArgumentError if a parameter is left with no value.
  void apply_defaults();

  const Dispatcher& dispatcher_;
  size_t positional_ = 0;
  runtime::InlineVector<PyObject*, 112> slots_;
  runtime::InlineVector<uint32_t, 96> keywords_;
  runtime::InlineVector<PyObject*, 32> kept_;
};

/// Adds the classes Dispatcher and Specialization.
void bind_dispatcher(nb::module_& module);

}  // namespace tilec::python
