// Autotuning for kernels that are launched through the C interface.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>

#include "api/kernel.h"
#include "runtime/tuning.h"

namespace tilec::api {

using runtime::Executable;

/// One run of the autotuner.
class Kernel::Tuner {
 public:
  Tuner(Kernel& kernel, const Call& call, const Launch& launch)
      : kernel_(kernel),
        call_(call),
        launch_(launch),
        stream_(static_cast<cuda::Stream>(launch.config.stream)),
        on_gpu_(launch.placement.target.device == runtime::Device::Cuda),
        errors_(kernel.configs_.size()),
        executables_(kernel.configs_.size()) {}

  /// The config to use, and whether later launches should use it too.
  std::pair<size_t, bool> choose() {
    const std::pair<size_t, bool> choice = on_gpu_ ? choose_on_gpu() : std::pair(first_that_compiles(), true);
    reset_to_zero();
    if (runtime::Settings::from_environment().print_autotuning) {
      std::printf("tilec tuned %s for %s: %s\n", name().c_str(), problem().c_str(), spell(choice.first).c_str());
    }
    return choice;
  }

 private:
  const std::string& name() const { return kernel_.kernel_.name; }
  size_t count() const { return errors_.size(); }

  /// Takes a step, unless the config is ruled out already, and says whether it is still in.
  template <class Step>
  bool survives(size_t config, const Step& step) {
    try {
      if (!errors_[config]) step();
    } catch (const Error&) {
      rule_out(config, std::current_exception());
    }
    return !errors_[config];
  }

  void rule_out(size_t config, const std::exception_ptr& error) {
    if (!runtime::rules_out_config(error)) std::rethrow_exception(error);
    errors_[config] = error;
  }

  Executable& dispatch(size_t config, bool run) {
    Call call(call_);
    kernel_.complete(call, config);
    return kernel_.dispatch(call, launch_, run);
  }

  size_t first_that_compiles() {
    for (size_t config = 0; config < count(); ++config) {
      if (survives(config, [&] { dispatch(config, false).prepare(); })) return config;
    }
    std::rethrow_exception(errors_.front());
  }

  std::pair<size_t, bool> choose_on_gpu() {
    std::vector<std::string> names;
    for (size_t config = 0; config < count(); ++config) {
      survives(config, [&] { executables_[config] = &dispatch(config, false); });
      names.push_back(spell(config) + (executables_[config] != nullptr ? executables_[config]->id() : ""));
    }
    const runtime::StoredWinner stored(runtime::Settings::from_environment(), name(), *launch_.placement.gpu.device,
                                       problem(), std::move(names));
    if (const std::optional<size_t> known = stored.load()) return {*known, true};

    runtime::TuningProgress progress(name());
    prepare_all(progress);
    const size_t fallback = first_that_compiles();
    if (cuda::is_capturing(stream_)) return {fallback, false};  // Nothing can be timed now.
    const std::optional<size_t> winner = race(progress);
    if (!winner) std::rethrow_exception(errors_[fallback]);
    stored.store(*winner);
    return {*winner, true};
  }

  void prepare_all(runtime::TuningProgress& progress) {
    std::vector<Executable*> lowered = executables_;
    std::erase(lowered, nullptr);
    const std::vector<std::exception_ptr> errors = runtime::prepare_all(lowered, progress);
    for (size_t config = 0, next = 0; config < count(); ++config) {
      if (executables_[config] == nullptr) continue;
      if (const std::exception_ptr& error = errors[next++]) rule_out(config, error);
    }
  }

  std::optional<size_t> race(runtime::TuningProgress& progress) {
    const std::vector<Region> restored = regions_of(kernel_.tuning_->restore_value);
    std::deque<cuda::Buffer> copies;
    for (const Region& region : restored) {
      cuda::copy(copies.emplace_back(region.bytes).address(), region.start, region.bytes, stream_);
    }
    const auto run = [&](size_t config) {
      reset_to_zero();
      const bool ran = survives(config, [&] { dispatch(config, true); });
      for (size_t i = 0; i < copies.size(); ++i) {
        cuda::copy(restored[i].start, copies[i].address(), restored[i].bytes, stream_);
      }
      return ran;
    };
    const std::optional<size_t> winner = runtime::race(count(), run, stream_, progress).winner;
    cuda::synchronize(stream_);  // The copies are about to be freed.
    return winner;
  }

  std::vector<Region> regions_of(const std::vector<std::string>& names) const {
    std::vector<Region> regions;
    for (const std::string& each : names) {
      const tilec_argument* argument = call_.find(each);
      if (argument == nullptr || !is_tensor(*argument)) continue;
      const Region& region = regions.emplace_back(region_of(*argument, each));
      if (region.bytes == TILEC_UNKNOWN_SIZE || !region.is_dense) {
        throw LaunchError(
            fmt::format("tuning {} resets or restores `{}`, so that must be a span or a DLPack tensor "
                        "with no gaps",
                        name(), each));
      }
    }
    return regions;
  }

  void reset_to_zero() const {
    for (const Region& region : regions_of(kernel_.tuning_->reset_to_zero)) {
      if (on_gpu_) {
        cuda::fill_zero(region.start, region.bytes, stream_);
      } else if (region.bytes > 0) {
        std::memset(reinterpret_cast<void*>(region.start), 0, region.bytes);
      }
    }
  }

  std::string spell(const std::string& label, const tilec_argument& argument) const {
    return fmt::format("{}={} ", label, kernel_.constants_.to_value(argument).repr());
  }

  std::string spell(size_t config) const {
    std::string text;
    for (const auto& [label, value] : kernel_.configs_[config]) text += spell(label, value);
    return text;
  }

  /// The tensors' dtypes are part of the key too, and the executables' ids cover those.
  std::string problem() const {
    std::string text;
    for (const std::string& label : kernel_.tuning_->key) {
      if (const tilec_argument* argument = call_.find(label)) text += spell(label, *argument);
    }
    return text;
  }

  Kernel& kernel_;
  const Call& call_;
  const Launch& launch_;
  cuda::Stream stream_;
  bool on_gpu_;
  std::vector<std::exception_ptr> errors_;
  std::vector<Executable*> executables_;
};

size_t Kernel::choose_config(const Call& call, const Launch& launch) {
  if (tuning_->has_hooks || std::ranges::any_of(tuning_->configs, &frontend::TuningConfig::has_pre_hook)) {
    throw LaunchError(fmt::format("the autotuner of {} has hooks, which only Python can run", kernel_.name))
        .with_help("pass the tuned values yourself, and do what the hooks would");
  }
  if (configs_.size() == 1) return 0;

  static const runtime::ParameterRule kByValue{.name = "key", .is_constexpr = true};
  runtime::Specialization key;
  ArgumentReader reader(key, constants_, true);
  for (const std::string& name : tuning_->key) {
    const tilec_argument* argument = call.find(name);
    argument != nullptr && !is_tensor(*argument) ? reader.read(kByValue, *argument) : key.add_none();
  }
  for (size_t slot = 0; slot < defaults_.size(); ++slot) {
    const tilec_argument* argument = call.slots_[slot];
    if (argument == nullptr || !is_tensor(*argument)) continue;
    key.add_word(slot << 8 | static_cast<uint64_t>(region_of(*argument, rules_[slot].name).element));
  }
  key.add_word(launch.placement.target.key());

  const auto known = [&]() -> std::optional<size_t> {
    const std::scoped_lock lock(tables_mutex_);
    const size_t* found = choices_.find(key.key());
    return found != nullptr ? std::optional(*found) : std::nullopt;
  };
  if (const std::optional<size_t> config = known()) return *config;

  static std::mutex one_at_a_time;  // Two runs at once would spoil each other's timings.
  const std::scoped_lock tuning_lock(one_at_a_time);
  if (const std::optional<size_t> config = known()) return *config;
  const auto [config, is_final] = Tuner(*this, call, launch).choose();
  const std::scoped_lock lock(tables_mutex_);
  return is_final ? choices_.insert(key.key(), config) : config;
}

}  // namespace tilec::api
