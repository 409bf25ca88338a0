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

/// The configs of one launch.
class Kernel::Tuner final : public runtime::Contest {
 public:
  Tuner(Kernel& owner, const Call& call, const Launch& launch)
      : owner_(owner),
        tuning_(*owner.tuning_),
        call_(call),
        launch_(launch),
        stream_(static_cast<cuda::Stream>(launch.config.stream)),
        device_(launch.placement.target.device) {
    kernel = owner.kernel_.name;
    stream = stream_;
    recalls_winner = tuning_.cache_results || tuning_.reset_to_zero.empty();
    entrants_ = owner.source_->host.prune(tuning_, owner.known_values(call));
    for (const size_t config : entrants_) {
      std::string& text = configs.emplace_back();
      for (const auto& [label, value] : owner.configs_[config]) text += spell(label, value);
    }
    // The tensors' dtypes are part of the key too, and the executables' ids cover those.
    for (const std::string& label : tuning_.key) {
      if (const tilec_argument* argument = call.find(label)) key += spell(label, *argument);
    }
    for (size_t slot = 0; slot < owner.defaults_.size(); ++slot) {
      const tilec_argument* argument = call.slots_[slot];
      if (argument != nullptr && is_tensor(*argument))
        sizes.push_back(region_of(*argument, owner.rules_[slot].name).bytes);
      if (argument != nullptr && argument->kind == TILEC_INTEGER) sizes.push_back(argument->as.integer);
    }
    if (launch.config.grid_function == nullptr) std::ranges::copy(launch.config.grid, std::back_inserter(sizes));
  }

  /// The config to use, and whether later launches should use it too.
  std::pair<size_t, bool> choose() {
    const runtime::Choice choice = runtime::choose(*this, device_);
    if (!copies_.empty()) cuda::synchronize(stream_);  // They are about to be freed.
    if (choice.needs_reset) reset_to_zero();
    if (runtime::Settings::from_environment().print_autotuning) {
      std::printf("tilec tuned %s for %s: %s\n", kernel.c_str(), key.c_str(), configs[choice.config].c_str());
    }
    return {entrants_[choice.config], choice.is_final};
  }

  Executable* lower(size_t config) override { return &dispatch(config, false); }

  void launch(size_t config) override {
    const std::vector<Region> restored = regions_of(tuning_.restore_value);
    for (size_t i = copies_.size(); i < restored.size(); ++i) {
      cuda::copy(copies_.emplace_back(restored[i].bytes).address(), restored[i].start, restored[i].bytes, stream_);
    }
    reset_to_zero();
    dispatch(config, true);
    for (size_t i = 0; i < restored.size(); ++i) {
      cuda::copy(restored[i].start, copies_[i].address(), restored[i].bytes, stream_);
    }
  }

 private:
  Executable& dispatch(size_t config, bool run) {
    Call call(call_);
    owner_.complete(call, entrants_[config]);
    return owner_.dispatch(call, launch_, run);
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
                        kernel, each));
      }
    }
    return regions;
  }

  void reset_to_zero() const {
    for (const Region& region : regions_of(tuning_.reset_to_zero)) {
      if (device_ == runtime::Device::Cuda) {
        cuda::fill_zero(region.start, region.bytes, stream_);
      } else if (region.bytes > 0) {
        std::memset(reinterpret_cast<void*>(region.start), 0, region.bytes);
      }
    }
  }

  std::string spell(const std::string& label, const tilec_argument& argument) const {
    return fmt::format("{}={} ", label, owner_.constants_.to_value(argument).repr());
  }

  Kernel& owner_;
  const frontend::Tuning& tuning_;
  const Call& call_;
  const Launch& launch_;
  cuda::Stream stream_;
  runtime::Device device_;
  std::vector<size_t> entrants_;  ///< The configs that pruning leaves.
  std::deque<cuda::Buffer> copies_;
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
