#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/arguments.h"
#include "frontend/native_host.h"
#include "runtime/executable.h"

namespace tilec::api {

/// A file, and the host that its values belong to.
struct Source {
  explicit Source(std::vector<std::string> search_paths = {});

  frontend::NativeHost host;
  frontend::NativeModule* module = nullptr;
};

/// The launch options, which have the slots after the parameters'.
enum Option : uint8_t {
  kNumWarps,
  kNumStages,
  kNumCtas,
  kMaxRegisters,
  kFusion,
  kFlushSubnormals,
  kCooperative,
  kDependent,
  kDebug,
  kNumThreads,
  kOptionCount
};

class Kernel;

/// The arguments of one launch, in a slot for each parameter and option. Null where none has been given.
class Call {
 public:
  Call(const Kernel& kernel, std::span<const tilec_argument> arguments);
  Call(const Call& other);
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  /// Null if the name is unknown or has no value yet.
  const tilec_argument* find(std::string_view name) const;

 private:
  friend class Kernel;

  /// `argument` must outlive the call. With `if_unset`, an earlier value stays; otherwise it is an error.
  void set(std::string_view name, const tilec_argument& argument, bool if_unset);
  /// The same for a value that was just computed.
  void keep(std::string_view name, const tilec_argument& argument);

  const Kernel& kernel_;
  runtime::InlineVector<const tilec_argument*, 96> slots_;
  std::vector<std::unique_ptr<tilec_argument>> kept_;
};

/// What Python's JITFunction, Heuristics and Autotuner do, for a kernel that was read from a file.
class Kernel {
 public:
  Kernel(std::shared_ptr<Source> source, std::string_view name);

  void launch(const tilec_launch_config& config, std::span<const tilec_argument> arguments);

 private:
  friend class Call;
  class Tuner;

  /// Where a launch goes, and its grid.
  struct Launch {
    const tilec_launch_config& config;
    runtime::Placement placement;
  };

  void read_decorators();
  frontend::NamedValues known_values(const Call& call);
  void apply_heuristics(Call& call, bool after_config);
  /// Adds a config's values, what depends on them, and the defaults.
  void complete(Call& call, std::optional<size_t> config);
  bool should_tune(const Call& call) const;
  size_t choose_config(const Call& call, const Launch& launch);
  std::unique_ptr<runtime::Executable> lower(const Call& call, runtime::Key key, const runtime::Destination& target);
  /// Specialises a completed call, and with `run` launches it.
  runtime::Executable& dispatch(const Call& call, const Launch& launch, bool run);

  std::shared_ptr<Source> source_;
  frontend::NativeKernel kernel_;
  std::vector<runtime::ParameterRule> rules_;  ///< The parameters', then the options'.
  std::vector<std::optional<tilec_argument>> defaults_;
  Constants constants_;

  std::optional<frontend::Tuning> tuning_;
  /// For each config, its values and options by name.
  std::vector<std::vector<std::pair<std::string, tilec_argument>>> configs_;
  std::vector<frontend::Heuristic> heuristics_;
  /// Why the decorators could not be read. It matters only to a launch that leaves a parameter to them.
  std::exception_ptr decorator_error_;

  std::mutex tables_mutex_;
  runtime::KeyTable<std::unique_ptr<runtime::Executable>> executables_;
  runtime::KeyTable<size_t> choices_;
};

/// The selection that TILEC_DEFAULT_DEVICE stands for. The environment is read once.
const runtime::Selection& default_selection();

}  // namespace tilec::api

struct tilec_meta {
  const tilec::api::Call& call;
};
