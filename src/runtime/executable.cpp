#include "runtime/executable.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <optional>

#include "gpu/schedule/programs.h"
#include "passes/passes.h"
#include "runtime/variant.h"

namespace tilec::runtime {
namespace {

bool is_empty(const Grid& grid) { return grid[0] == 0 || grid[1] == 0 || grid[2] == 0; }

int64_t count_of(const Grid& grid) { return int64_t{grid[0]} * grid[1] * grid[2]; }

/// For a launch on the CPU: so few that small tests give a block several programs, and a program several blocks.
constexpr int kSimulatedMultiprocessors = 4;

LaunchFacts as_guess(LaunchFacts facts) {
  facts.conditions = 0;
  facts.is_guess = true;
  facts.parts = 1;
  facts.is_one_wave = false;
  return facts;
}

/// The CPU executor has no threads.
Destination able_to_run(const ir::Function& function, Destination target) {
  if (function.is_thread_level() && target.device == Device::Cpu) target.device = Device::Sim;
  return target;
}

bool contains(const cpu::Storage& storage, uint64_t address) { return address - storage.address < storage.bytes; }

/// The launch's storages, each under the name of the first argument that points into it.
std::vector<sim::MemoryRange> named_memory(const ir::Function& function, const cpu::Launch& launch) {
  std::vector<sim::MemoryRange> memory;
  for (const cpu::Storage& storage : launch.storages) {
    sim::MemoryRange& range = memory.emplace_back(sim::MemoryRange{storage.address, storage.bytes});
    for (size_t i = 0; i < launch.arguments.size() && range.name.empty(); ++i) {
      if (function.type(function.body().arguments[i]).pointer && contains(storage, launch.arguments[i])) {
        range.name = function.parameters()[i].name;
      }
    }
  }
  return memory;
}

}  // namespace

Grid checked_grid(const std::array<int64_t, 3>& sides, const std::string& kernel) {
  constexpr int64_t kMostRows = int64_t{gpu::kLongestSide} * gpu::kLongestSide;
  if (std::ranges::min(sides) <= 0) return {0, 1, 1};
  Grid grid;
  for (size_t axis = 0; axis < 3; ++axis) {
    if (sides[axis] > INT32_MAX) {
      throw LaunchError(fmt::format("the grid of {} is too large on axis {}: {} programs, and the limit is {}", kernel,
                                    axis, sides[axis], INT32_MAX))
          .with_help("give each program more of the work");
    }
    grid[axis] = static_cast<int32_t>(sides[axis]);
  }
  if (sides[1] * sides[2] > kMostRows) {
    throw LaunchError(
        fmt::format("the grid of {} is too large on axes 1 and 2 together: {} programs, and the limit is {}", kernel,
                    sides[1] * sides[2], kMostRows));
  }
  return grid;
}

frontend::Options lowering_options(const Destination& target, const KernelOptions& options, const Settings& settings) {
  frontend::Options lowering;
  lowering.capability = target.capability;
  lowering.has_fp8 = gpu::target_of(target.capability).has_fp8;
  lowering.num_warps = options.num_warps;
  lowering.num_threads = options.num_threads.value_or(0);
  lowering.debug = settings.debug;
  lowering.default_dot_precision = settings.default_dot_precision;
  return lowering;
}

/// The function for a grid that has to be folded.
struct Executable::Folded {
  Folded(ir::Function source, int capability)
      : function((gpu::fold_grid(source), std::move(source))), analysis(function, capability) {}

  ir::Function function;
  LaunchAnalysis analysis;
};

/// The function as it is for one set of facts, and its builds.
struct Executable::Version {
  Version(Executable& owner, const LaunchFacts& known)
      : facts(known), function(owner.analysis(facts.is_folded).specialise(facts)), settings(owner.settings_) {
    KernelOptions options = owner.options_;
    if (facts.winner != 0) {
      const Winner& winner = owner.winners_[facts.winner - 1];
      options.num_warps = winner.num_warps;
      options.num_stages = winner.num_stages;
      options.max_registers = winner.max_registers;
      options.validate();
      settings.optimisations.keep_only(winner.optimisations);
    }
    options.is_alone = facts.parts > options.num_ctas || facts.is_one_wave;
    const bool on_gpu = owner.target_.device == Device::Cuda;
    const auto make = [&](Stage stage, bool use_tensor_maps) {
      const cuda::Assembler assembler = on_gpu ? cuda::Assembler::Driver : cuda::Assembler::JitLink;
      return std::make_unique<Variant>(
          BuildRequest{function, options, owner.target_, stage, use_tensor_maps, assembler, facts.is_guess}, settings);
    };
    for (size_t stage = 0; stage < stages.size(); ++stage) stages[stage] = make(static_cast<Stage>(stage), true);
    without_maps = make(owner.last_stage(), false);
  }

  Variant& at(Stage stage) const { return *stages[static_cast<size_t>(stage)]; }
  /// What the latest launch ran. `last` is the target's last stage.
  Variant& launched(Stage last) const { return fell_back ? *without_maps : at(last); }

  const LaunchFacts facts;
  const ir::Function function;
  Settings settings;
  std::array<std::unique_ptr<Variant>, 3> stages;
  std::unique_ptr<Variant> without_maps;
  std::atomic<bool> fell_back = false;
};

/// A pointer to the bytes of each of an entry's parameters.
class Executable::Parameters {
 public:
  InlineVector<void*, 104> pointers;
  std::vector<uint64_t> longer_values;  ///< For a function with parameters of the launcher's own.
  TensorMaps maps;
  Grid programs{};
  int32_t count = 0;  ///< How many of those a persistent kernel runs.
  Grid blocks{};      ///< The same as the programs, unless the kernel is persistent.
};

Executable::Executable(ir::Function function, const KernelOptions& options, const Destination& target,
                       Settings settings)
    : function_(std::move(function)),
      options_(options),
      target_(able_to_run(function_, target)),
      settings_(std::move(settings)),
      coverage_(Coverage::instrument(function_, target_.device)),
      analysis_(coverage_ ? coverage_->gpu_function() : function_, target_.capability) {
  options_.validate();
}

Executable::~Executable() = default;

Stage Executable::last_stage() const {
  return target_.device == Device::Cuda ? Stage::Cubin : target_.device == Device::Sim ? Stage::Ptx : Stage::TileIr;
}

const LaunchAnalysis& Executable::analysis(bool is_folded) {
  if (!is_folded) return analysis_;
  std::call_once(folds_, [&] {
    folded_ = std::make_unique<Folded>((coverage_ ? coverage_->gpu_function() : function_).clone(), target_.capability);
  });
  return folded_->analysis;
}

Executable::Version& Executable::find_or_add(const LaunchFacts& facts) {
  const auto fits = [&](const Version& version) { return version.facts == facts; };
  if (Version* found = versions_.find(fits)) return *found;
  if (facts.parts > 1 && !surely_fits()) {
    // A config that is too large must be refused at every size, or a tuner would pick it at a small one.
    LaunchFacts whole = facts;
    whole.parts = 1;
    whole.is_product = false;
    find_or_add(whole).at(Stage::Ptx).build();
  }
  const std::scoped_lock lock(mutex_);
  Version* found = versions_.find(fits);
  return found != nullptr ? *found : versions_.add(std::make_unique<Version>(*this, facts));
}

Executable::Version& Executable::version_for(const LaunchFacts& facts) {
  Version* found = latest_.load(std::memory_order_acquire);
  if (found != nullptr && found->facts == facts) return *found;
  found = &find_or_add(facts);
  latest_.store(found, std::memory_order_release);
  return *found;
}

Executable::Version& Executable::version_for(const Grid& grid, std::span<const uint64_t> values, Footprints footprints,
                                             int multiprocessors, bool is_folded) {
  LaunchFacts facts = analysis(is_folded).facts_of(grid, values, footprints);
  facts.is_folded = is_folded;
  if (!settings_.optimisations.has(gpu::Optimisation::LaunchFacts))
    return version_for({.is_large = facts.is_large, .is_folded = is_folded});
  if (!winners_.empty())
    facts.winner = nearest_winner(winners_, uint64_t{1} * grid[0] * grid[1] * grid[2], bytes_of(footprints));
  if (!analysis_.has_conditions()) return version_for(facts);
  if (latest_.load(std::memory_order_relaxed) == nullptr && !guesses_ && target_.device != Device::Cpu) {
    // Another process may have compiled it for this one.
    const Version guess(*this, as_guess(facts));
    guesses_ = cache_entry_of(guess.at(last_stage()).request(), guess.settings).exists();
  }
  if (guesses_.load(std::memory_order_relaxed)) return version_for(as_guess(std::move(facts)));
  const int64_t count = std::max<int64_t>(count_of(grid), 1);
  const int64_t asked = count < INT32_MAX / options_.num_ctas ? options_.num_ctas : 1;
  facts.parts = parts_for(facts, std::max(multiprocessors / count, asked), grid, values);
  facts.is_one_wave = analysis_.may_deepen_rings() && facts.parts == 1 && multiprocessors / count == 1;
  return version_for(facts);
}

int Executable::parts_for(const LaunchFacts& facts, int64_t wanted, const Grid& grid,
                          std::span<const uint64_t> values) const {
  const bool may_split = settings_.optimisations.has(gpu::Optimisation::SplitPrograms) && facts.knows_memory &&
                         facts.overlaps.empty() && !facts.is_large && !facts.is_folded && !facts.is_guess &&
                         !coverage_ && !options_.cooperative;
  return may_split ? analysis_.parts().at_most(wanted, grid, values) : 1;
}

Executable::Share Executable::last_wave(const Version& version, const Grid& grid, std::span<const uint64_t> values,
                                        int multiprocessors) {
  constexpr int kMostWaves = 8;  // After more, the time that it saves is lost in a second launch.
  const int64_t count = count_of(grid);
  const int64_t rest = count % multiprocessors;
  if (rest == 0 || rest == count || count > int64_t{kMostWaves} * multiprocessors || version.facts.parts > 1 ||
      options_.is_dependent)
    return {};
  const gpu::Kernel& kernel = version.at(last_stage()).build().kernel;
  LaunchFacts facts = version.facts;
  facts.parts = kernel.is_persistent ? parts_for(facts, multiprocessors / rest, grid, values) : 1;
  facts.is_product = kernel.is_reordered;
  if (facts.parts == 1) return {};
  return {&find_or_add(facts), count - rest, rest};
}

Executable::Version& Executable::latest() {
  Version* version = latest_.load(std::memory_order_acquire);
  return version != nullptr ? *version : version_for({});
}

void Executable::expect(const Grid& grid, std::span<const uint64_t> values, Footprints footprints) {
  // Tensors with no memory come with sizes that only stand for others.
  constexpr uint64_t kLeastAddress = 4096;
  bool has_memory = footprints.empty();
  for (size_t i = 0; i < values.size(); ++i)
    has_memory |= function_.type(function_.body().arguments[i]).pointer && values[i] >= kLeastAddress;
  if (!has_memory && latest_ == nullptr) return expect_likeliest();
  if (has_memory) version_for(grid, values, footprints, multiprocessors());
}

void Executable::expect_likeliest() {
  if (!settings_.optimisations.has(gpu::Optimisation::LaunchFacts)) return;
  test_conditions_in_kernel();
  const LaunchFacts facts = analysis_.likeliest_facts();
  version_for(analysis_.has_conditions() ? as_guess(facts) : facts);
}

CacheEntry Executable::cache_entry() { return cache_entry_of(latest().at(last_stage()).request(), latest().settings); }

void Executable::prepare(cuda::Assembler assembler) {
  const Version& version = latest();
  version.at(last_stage()).build(assembler);
  if (target_.device == Device::Cpu) cpu_kernel(version.facts.is_large);
}

bool Executable::surely_fits() const {
  return gpu::surely_fits(analysis_.function(), options_.num_warps, options_.num_stages,
                          gpu::target_of(target_.capability));
}

void Executable::check_fits() {
  if (!surely_fits()) build(Stage::Ptx);
}

int Executable::multiprocessors() const {
  if (target_.device == Device::Cuda) return cuda::current_context().device->multiprocessors;
  return target_.device == Device::Sim ? kSimulatedMultiprocessors : 1;
}

const Build& Executable::build(Stage stage) {
  return (stage > last_stage() ? latest().at(stage) : latest().launched(last_stage())).build();
}

const cpu::Kernel& Executable::cpu_kernel(bool is_large) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<cpu::Kernel>& kernel = cpu_kernels_[is_large ? 1 : 0];
  if (!kernel) {
    ir::Function function = function_.clone();
    if (is_large) passes::widen_indices(function, true);
    kernel = std::make_unique<cpu::Kernel>(function);
  }
  return *kernel;
}

std::vector<check::CoverageEvent> Executable::take_coverage() {
  if (!coverage_) return {};
  const std::scoped_lock lock(mutex_);
  std::vector<uint32_t> probes;
  for (const std::unique_ptr<cpu::Kernel>& kernel : cpu_kernels_) {
    if (kernel) std::ranges::copy(kernel->take_probes(), std::back_inserter(probes));
  }
  return coverage_->take_events(probes);
}

const cuda::Function& Executable::load(const cuda::ActiveContext& gpu) {
  return latest().launched(Stage::Cubin).function_in(gpu.context);
}

Variant& Executable::bind(const Share& share, Grid grid, std::span<const uint64_t> values, int multiprocessors,
                          Parameters& parameters) {
  Version& version = *share.version;
  if (const int parts = version.facts.parts; parts > 1) {
    parameters.longer_values.assign(values.begin(), values.end());
    parameters.longer_values.insert(parameters.longer_values.end(), grid.begin(), grid.end());
    parameters.longer_values.push_back(share.first);
    values = parameters.longer_values;
    grid = {static_cast<int32_t>(share.count * parts), 1, 1};
  }
  parameters.blocks = parameters.programs = grid;
  // A parameter narrower than 64 bits is the first bytes of its value, on the little-endian hosts that CUDA has.
  for (const uint64_t& value : values) parameters.pointers.push_back(const_cast<uint64_t*>(&value));
  if (coverage_ && !version.facts.is_folded) parameters.pointers.push_back(&coverage_->flags());
  Variant& usual = version.at(last_stage());
  const gpu::Kernel& kernel = usual.build().kernel;
  const std::vector<gpu::TensorMapRecipe>& recipes = kernel.tensor_maps;
  if (recipes.empty()) return usual;
  const int64_t count = count_of(grid);
  const bool fits = (!kernel.is_persistent || count <= std::numeric_limits<int32_t>::max()) &&
                    usual.recent_maps().encode(version.function, recipes, values, target_.device, parameters.maps);
  version.fell_back.store(!fits, std::memory_order_relaxed);
  if (!fits) return *version.without_maps;
  if (kernel.is_persistent) {
    parameters.count = static_cast<int32_t>(count);
    parameters.blocks = {std::min(parameters.count, multiprocessors), 1, 1};
    for (int32_t& side : parameters.programs) parameters.pointers.push_back(&side);
    parameters.pointers.push_back(&parameters.count);
  }
  for (size_t i = 0; i < recipes.size(); ++i) parameters.pointers.push_back(&parameters.maps[i]);
  return usual;
}

template <class Run>
void Executable::for_each_launch(Grid grid, std::span<const uint64_t> values, Footprints footprints,
                                 int multiprocessors, const Run& run) {
  TILEC_ASSERT(values.size() == function_.parameters().size());
  Parameters parameters;
  const bool is_folded = std::max(grid[1], grid[2]) > gpu::kLongestSide;
  if (is_folded) {
    parameters.longer_values.assign(values.begin(), values.end());
    if (coverage_) parameters.longer_values.push_back(coverage_->flags());
    parameters.longer_values.insert(parameters.longer_values.end(), grid.begin() + 1, grid.end());
    values = parameters.longer_values;
    grid = gpu::folded_grid(grid);
  }
  Version& version = version_for(grid, values, footprints, multiprocessors, is_folded);
  Variant& variant = bind({&version, 0, count_of(grid)}, grid, values, multiprocessors, parameters);
  const Share last = parameters.count != 0 ? last_wave(version, grid, values, multiprocessors) : Share{};
  if (last.version == nullptr) return run(variant, parameters, false);

  Parameters of_last;
  Variant& for_last = bind(last, grid, values, multiprocessors, of_last);
  for_last.build();  // What can fail comes before either launch.
  parameters.count = static_cast<int32_t>(last.first);
  run(variant, parameters, false);
  run(for_last, of_last, true);
}

void Executable::launch(const cuda::ActiveContext& gpu, const Grid& grid, cuda::Stream stream,
                        std::span<const uint64_t> values, Footprints footprints) {
  if (is_empty(grid)) return;
  for_each_launch(
      grid, values, footprints, gpu.device->multiprocessors,
      [&](Variant& variant, Parameters& parameters, bool is_second) {
        const cuda::Status status =
            variant.function_in(gpu.context).launch(parameters.blocks, stream, parameters.pointers.data(), is_second);
        if (status != cuda::kSuccess) cuda::fail(status, "launching " + function_.name());
      });
}

void Executable::launch(const cpu::Launch& launch, Footprints footprints) {
  TILEC_ASSERT(target_.device != Device::Cuda);
  if (is_empty(launch.grid)) return;
  if (target_.device == Device::Sim) return simulate(launch, footprints);
  expect(launch.grid, launch.arguments, footprints);
  prepare();
  cpu_kernel(is_large(footprints)).launch(launch);
}

void Executable::simulate(const cpu::Launch& launch, Footprints footprints,
                          const std::function<void(sim::Launch&)>& adjust) {
  if (is_empty(launch.grid)) return;
  for_each_launch(launch.grid, launch.arguments, footprints, kSimulatedMultiprocessors,
                  [&](Variant& chosen, Parameters& parameters, bool) { simulate(chosen, parameters, launch, adjust); });
}

void Executable::simulate(Variant& chosen, Parameters& parameters, const cpu::Launch& launch,
                          const std::function<void(sim::Launch&)>& adjust) {
  const gpu::Kernel& kernel = chosen.build().kernel;

  sim::Launch simulated;
  std::ranges::copy(parameters.blocks, simulated.grid.begin());
  simulated.block = {static_cast<uint32_t>(kernel.threads), 1, 1};
  simulated.shared_bytes = kernel.shared_bytes;
  simulated.parameters = {parameters.pointers.begin(), parameters.pointers.size()};
  simulated.memory = named_memory(function_, launch);
  if (coverage_) simulated.memory.push_back({coverage_->flags(), coverage_->flag_count()});
  simulated.poll = launch.poll;
  simulated.print = launch.print;
  simulated.threads = launch.threads;
  std::optional<std::vector<cpu::Storage>> others;
  simulated.find_memory = [&](uint64_t address) {
    if (!others) others = launch.more_storages ? launch.more_storages() : std::vector<cpu::Storage>();
    // Storages may nest, and an access must lie within one.
    std::optional<sim::MemoryRange> found;
    for (const cpu::Storage& storage : *others) {
      if (contains(storage, address) && (!found || storage.bytes > found->size)) {
        found = sim::MemoryRange{storage.address, storage.bytes};
      }
    }
    return found;
  };
  if (adjust) adjust(simulated);
  chosen.module().run(kernel.entry, simulated);
}

}  // namespace tilec::runtime
