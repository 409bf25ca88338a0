#include "api/kernel.h"

#include <fmt/core.h>

#include <algorithm>

#include "cuda/toolkit.h"

namespace tilec::api {

using runtime::Device;
using runtime::Executable;

namespace {

constexpr const char* kOptionNames[kOptionCount] = {"num_warps",
                                                    "num_stages",
                                                    "num_ctas",
                                                    "maxnreg",
                                                    "enable_fp_fusion",
                                                    "enable_reflect_ftz",
                                                    "launch_cooperative_grid",
                                                    "launch_pdl",
                                                    "debug",
                                                    "num_threads"};

std::vector<std::string> with_environment_paths(std::vector<std::string> paths) {
  std::ranges::move(cuda::folders_in_variable("TILEC_PATH"), std::back_inserter(paths));
  return paths;
}

runtime::Selection selection_of(const tilec_launch_config& config) {
  runtime::Selection selection;
  switch (config.device) {
    case TILEC_DEFAULT_DEVICE: selection = default_selection(); break;
    case TILEC_CUDA: selection.device = Device::Cuda; break;
    case TILEC_CPU: selection.device = Device::Cpu; break;
    case TILEC_SIMULATOR: selection.device = Device::Sim; break;
    default: throw LaunchError(fmt::format("the launch names the unknown device {}", int{config.device}));
  }
  if (config.device != TILEC_DEFAULT_DEVICE) {
    static const int kOverridden = runtime::overridden_architecture().value_or(0);
    selection.capability = kOverridden;
  }
  if (config.capability != 0) selection.capability = runtime::parse_architecture(std::to_string(config.capability));
  return selection;
}

/// A raw pointer says nothing of where it points, and asking the driver at every launch would cost as much as the rest
/// of it. So the first launch of each specialisation asks.
void check_pointers_reach_gpu(const ir::Function& function, std::span<const uint64_t> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t address = values[i];
    if (function.type(function.body().arguments[i]).pointer && address != 0 && !cuda::to_device_address(address)) {
      throw LaunchError(fmt::format("argument `{}` points to memory that the current GPU cannot access",
                                    function.parameters()[i].name))
          .with_help("pass GPU or pinned memory, or launch with tilec::on_cpu()");
    }
  }
}

}  // namespace

Source::Source(std::vector<std::string> search_paths) : host(with_environment_paths(std::move(search_paths))) {}

const runtime::Selection& default_selection() {
  static const runtime::Selection kSelection = runtime::Selection::from_environment();
  return kSelection;
}

Call::Call(const Kernel& kernel, std::span<const tilec_argument> arguments)
    : kernel_(kernel), slots_(kernel.rules_.size(), nullptr) {
  const size_t parameter_count = kernel.defaults_.size();
  size_t positional = 0;
  for (const tilec_argument& argument : arguments) {
    if (argument.name == nullptr && positional++ < parameter_count) slots_[positional - 1] = &argument;
  }
  if (positional > parameter_count) {
    throw LaunchError(fmt::format("{} takes {} positional arguments but {} were given", kernel.kernel_.name,
                                  parameter_count, positional));
  }
  for (const tilec_argument& argument : arguments) {
    if (argument.name != nullptr) set(argument.name, argument, false);
  }
}

Call::Call(const Call& other) : kernel_(other.kernel_), slots_(other.slots_.size(), nullptr) {
  std::ranges::copy(other.slots_, slots_.data());
}

const tilec_argument* Call::find(std::string_view name) const {
  const auto& rules = kernel_.rules_;
  const auto rule = std::ranges::find(rules, name, &runtime::ParameterRule::name);
  return rule != rules.end() ? slots_[rule - rules.begin()] : nullptr;
}

void Call::set(std::string_view name, const tilec_argument& argument, bool if_unset) {
  bool is_known = false;
  // A parameter may share its name with an option, and then both get the value.
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    if (kernel_.rules_[slot].name != name) continue;
    is_known = true;
    if (slots_[slot] == nullptr) {
      slots_[slot] = &argument;
    } else if (!if_unset) {
      throw LaunchError(fmt::format("{} got multiple values for argument `{}`", kernel_.kernel_.name, name));
    }
  }
  if (!is_known) {
    throw LaunchError(fmt::format("`{}` is neither a parameter of {} nor a launch option", name, kernel_.kernel_.name));
  }
}

void Call::keep(std::string_view name, const tilec_argument& argument) {
  set(name, *kept_.emplace_back(std::make_unique<tilec_argument>(argument)), true);
}

Kernel::Kernel(std::shared_ptr<Source> source, std::string_view name)
    : source_(std::move(source)), kernel_(source_->host.kernel(*source_->module, name)) {
  for (const frontend::KernelParameter& parameter : kernel_.parameters) {
    runtime::ParameterRule& rule = rules_.emplace_back(runtime::ParameterRule{
        .name = parameter.name,
        .is_constexpr = parameter.is_constexpr,
        .specialize = !parameter.do_not_specialize,
        .specialize_alignment = !parameter.do_not_specialize && !parameter.do_not_specialize_on_alignment,
        .type = parameter.type.value_or(frontend::Type{})});
    rule.type.is_const |= parameter.is_const;
    defaults_.push_back(parameter.fallback ? std::optional(constants_.to_argument(*parameter.fallback)) : std::nullopt);
  }
  for (const char* option : kOptionNames) rules_.push_back({.name = option, .is_constexpr = true});
  if (!kernel_.is_thread_level) rules_.pop_back();  // Only those have num_threads.
  try {
    read_decorators();
  } catch (const CompileError&) {
    decorator_error_ = std::current_exception();
  }
}

void Kernel::read_decorators() {
  heuristics_ = source_->host.heuristics(kernel_);
  tuning_ = source_->host.tuning(kernel_);
  if (!tuning_) return;
  if (tuning_->configs.empty()) tuning_->configs.emplace_back();
  for (const frontend::TuningConfig& config : tuning_->configs) {
    auto& values = configs_.emplace_back();
    for (const auto& [name, value] : config.values) values.emplace_back(name, constants_.to_argument(value));
    const auto add = [&](Option option, int value) {
      values.emplace_back(kOptionNames[option], tilec_argument{.kind = TILEC_INTEGER, .as = {.integer = value}});
    };
    add(kNumWarps, config.num_warps);
    add(kNumStages, config.num_stages);
    if (config.num_ctas != 1) add(kNumCtas, config.num_ctas);
    if (config.max_registers != 0) add(kMaxRegisters, config.max_registers);
  }
}

frontend::NamedValues Kernel::known_values(const Call& call) {
  frontend::NamedValues known;
  for (size_t slot = 0; slot < rules_.size(); ++slot) {
    if (call.slots_[slot] != nullptr) known.emplace_back(rules_[slot].name, constants_.to_value(*call.slots_[slot]));
  }
  return known;
}

void Kernel::apply_heuristics(Call& call, bool after_config) {
  for (const frontend::Heuristic& heuristic : heuristics_) {
    if (heuristic.sees_config != after_config || call.find(heuristic.name) != nullptr) continue;
    call.keep(heuristic.name, constants_.to_argument(source_->host.evaluate(heuristic, known_values(call))));
  }
}

void Kernel::complete(Call& call, std::optional<size_t> config) {
  if (config) {
    for (const auto& [name, value] : configs_[*config]) call.set(name, value, true);
  }
  apply_heuristics(call, true);
  for (size_t slot = 0; slot < defaults_.size(); ++slot) {
    if (call.slots_[slot] != nullptr) continue;
    if (defaults_[slot]) {
      call.slots_[slot] = &*defaults_[slot];
      continue;
    }
    if (const std::exception_ptr& error = kernel_.parameters[slot].fallback_error) std::rethrow_exception(error);
    if (decorator_error_) std::rethrow_exception(decorator_error_);
    LaunchError error(fmt::format("{} is missing its argument `{}`", kernel_.name, rules_[slot].name));
    if (tuning_ && !config) error.add_note("passing one tuned value turns the autotuner off, so pass them all");
    throw error;
  }
}

bool Kernel::should_tune(const Call& call) const {
  const auto is_given = [&](const auto& value) { return call.find(value.first) != nullptr; };
  return tuning_ && std::ranges::none_of(configs_.front(), is_given);
}

std::unique_ptr<Executable> Kernel::lower(const Call& call, runtime::Key key, const runtime::Destination& target) {
  const auto option = [&](Option which, int otherwise) {
    const tilec_argument* given = call.slots_[defaults_.size() + which];
    const frontend::Value value = given != nullptr ? constants_.to_value(*given) : frontend::Value();
    if (value.is_none()) return otherwise;
    if (!value.is_integer() || value.integer() != static_cast<int>(value.integer())) {
      throw LaunchError(fmt::format("{} must be a small integer, got {}", kOptionNames[which], value.repr()));
    }
    return static_cast<int>(value.integer());
  };
  runtime::KernelOptions options;
  options.num_warps = option(kNumWarps, options.num_warps);
  options.num_stages = option(kNumStages, options.num_stages);
  options.num_ctas = option(kNumCtas, 1);
  options.max_registers = option(kMaxRegisters, 0);
  options.fuse_multiply_add = option(kFusion, 1) != 0;
  options.flush_subnormals = option(kFlushSubnormals, 1) != 0;
  options.cooperative = option(kCooperative, 0) != 0;
  options.is_dependent = option(kDependent, 0) != 0;
  if (kernel_.is_thread_level) options.num_threads = option(kNumThreads, options.threads_of_warps());
  options.validate();

  runtime::Settings settings = runtime::Settings::from_environment();
  frontend::Options lowering = runtime::lowering_options(target, options, settings);
  lowering.debug |= option(kDebug, kernel_.debug ? 1 : 0) != 0;
  const std::vector<frontend::Argument> arguments =
      runtime::Specialization::arguments(key, defaults_.size(), [&](uint32_t id) { return constants_.value_of(id); });
  return std::make_unique<Executable>(frontend::lower(source_->host, kernel_.function, arguments, lowering), options,
                                      target, std::move(settings));
}

Executable& Kernel::dispatch(const Call& call, const Launch& launch, bool run) {
  const auto& [target, gpu] = launch.placement;
  runtime::Specialization specialization;
  ArgumentReader reader(specialization, constants_, target.device == Device::Cuda);
  for (size_t slot = 0; slot < rules_.size(); ++slot) {
    if (call.slots_[slot] == nullptr) continue;
    if (slot >= defaults_.size()) specialization.add_word(slot);
    reader.read(rules_[slot], *call.slots_[slot]);
  }
  specialization.add_word(target.key());

  std::unique_lock lock(tables_mutex_);
  const std::unique_ptr<Executable>* found = executables_.find(specialization.key());
  lock.unlock();
  if (found == nullptr) {
    std::unique_ptr<Executable> lowered = lower(call, specialization.key(), target);
    if (target.device == Device::Cuda) check_pointers_reach_gpu(lowered->function(), specialization.values());
    const std::scoped_lock relock(tables_mutex_);
    found = &executables_.insert(specialization.key(), std::move(lowered));
  }
  Executable& executable = **found;

  const tilec_launch_config& config = launch.config;
  std::array<int64_t, 3> sides{1, 1, 1};
  if (config.grid_function == nullptr) {
    std::ranges::copy(config.grid, sides.begin());
  } else if (!run && !executable.depends_on_grid()) {
    // The function may have effects, so it is called only where its answer matters.
  } else if (const tilec_meta meta{call}; config.grid_function(config.grid_context, &meta, sides.data()) != TILEC_OK) {
    throw LaunchError(fmt::format("the grid function of {} failed", kernel_.name));
  }
  const runtime::Grid grid = runtime::checked_grid(sides, kernel_.name);
  const std::span<const uint64_t> values = specialization.values();
  if (!run) {
    executable.expect(grid, values, specialization.footprints());
  } else if (target.device == Device::Cuda) {
    executable.launch(gpu, grid, static_cast<cuda::Stream>(config.stream), values, specialization.footprints());
  } else {
    executable.launch({.grid = grid, .arguments = values, .storages = reader.storages()}, specialization.footprints());
  }
  return executable;
}

void Kernel::launch(const tilec_launch_config& config, std::span<const tilec_argument> arguments) {
  const Launch launch{config, selection_of(config).place()};
  Call call(*this, arguments);
  apply_heuristics(call, false);
  complete(call, should_tune(call) ? std::optional(choose_config(call, launch)) : std::nullopt);
  dispatch(call, launch, true);
}

}  // namespace tilec::api
