#include "runtime/executable.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <optional>

#include "runtime/recent_maps.h"
#include "sim/simulator.h"

namespace tilec::runtime {
namespace {

bool is_empty(const Grid& grid) { return grid[0] == 0 || grid[1] == 0 || grid[2] == 0; }

std::vector<SourceFilePtr> sources_of(const ir::Function& function) {
  std::vector<SourceFilePtr> sources;
  for (ir::LocationId id = 1; id < function.location_count(); ++id) {
    const SourceFilePtr& file = function.location(id).source.file;
    if (file && std::ranges::count(sources, file) == 0) sources.push_back(file);
  }
  return sources;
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
  constexpr std::array<uint64_t, 3> kLimits = {std::numeric_limits<int32_t>::max(), 65535, 65535};
  Grid grid;
  for (size_t axis = 0; axis < 3; ++axis) {
    if (sides[axis] < 0) {
      throw LaunchError(fmt::format("the grid of {} is negative on axis {}: {}", kernel, axis, sides[axis]));
    }
    if (static_cast<uint64_t>(sides[axis]) > kLimits[axis]) {
      throw LaunchError(fmt::format("the grid of {} is too large on axis {}: {} programs, and the limit is {}", kernel,
                                    axis, sides[axis], kLimits[axis]))
          .with_help(axis > 0 ? "put the largest extent on axis 0, which takes 2147483647"
                              : "give each program more of the work");
    }
    grid[axis] = static_cast<int32_t>(sides[axis]);
  }
  return grid;
}

frontend::Options lowering_options(const Target& target, const KernelOptions& options, const Settings& settings) {
  frontend::Options lowering;
  lowering.capability = target.capability;
  lowering.num_warps = options.num_warps;
  lowering.num_threads = options.num_threads.value_or(0);
  lowering.debug = settings.debug;
  lowering.default_dot_precision = settings.default_dot_precision;
  return lowering;
}

/// One build, and what has been made from it to run it.
class Executable::Variant {
 public:
  Variant(const BuildRequest& request, const Settings& settings) : request_(request), settings_(settings) {}

  const BuildRequest& request() const { return request_; }
  RecentMaps& recent_maps() { return recent_maps_; }

  const Build& build(cuda::Assembler assembler) {
    if (!is_built_.load(std::memory_order_acquire)) {
      const std::scoped_lock lock(mutex_);
      if (!is_built_) {
        BuildRequest request = request_;
        request.assembler = assembler;
        build_ = runtime::build(request, settings_);
        is_built_ = true;
      }
    }
    return build_;
  }

  const Build& build() { return build(request_.assembler); }

  const cuda::Function& function_in(cuda::Context context) {
    const cuda::Function* function = find(context);
    return function != nullptr ? *function : load(context);
  }

  const sim::Module& module() {
    const Build& built = build();
    const std::scoped_lock lock(mutex_);
    if (!module_) module_.emplace(built.kernel.ptx, sources_of(request_.function));
    return *module_;
  }

 private:
  /// A list that only grows at its head, so that launches read it with no lock.
  struct Loaded {
    cuda::Function function;
    std::unique_ptr<Loaded> next;
  };

  const cuda::Function* find(cuda::Context context) const {
    for (const Loaded* loaded = head_.load(std::memory_order_acquire); loaded != nullptr; loaded = loaded->next.get()) {
      if (loaded->function.context == context) return &loaded->function;
    }
    return nullptr;
  }

  const cuda::Function& load(cuda::Context context) {
    const Build& built = build();
    const gpu::Kernel& kernel = built.kernel;
    const std::scoped_lock lock(mutex_);
    if (const cuda::Function* function = find(context)) return *function;

    const auto try_load = [&](const std::string& code) {
      return cuda::load_function(code, kernel.entry, kernel.threads, kernel.shared_bytes);
    };
    // Loading PTX makes the driver assemble it as a whole program, as ptxas would, but it keeps the cubin to itself.
    const bool may_assemble = !settings_.require_cache;
    std::optional<cuda::Function> function;
    if (may_assemble && !settings_.assembler && built.has_second_best_cubin()) function = try_load(kernel.ptx);
    if (!function) function = try_load(built.assembly.cubin);
    if (!function && may_assemble) function = try_load(kernel.ptx);  // The cubin is from a newer toolkit.
    if (!function) {
      throw LaunchError(fmt::format("the NVIDIA driver (CUDA {}) is too old to load the machine code of {}",
                                    cuda::version_text(cuda::driver().version), built.name));
    }
    loaded_ = std::make_unique<Loaded>(Loaded{*function, std::move(loaded_)});
    head_.store(loaded_.get(), std::memory_order_release);
    return loaded_->function;
  }

  const BuildRequest request_;
  const Settings& settings_;
  std::mutex mutex_;
  std::atomic<bool> is_built_ = false;
  Build build_;
  std::optional<sim::Module> module_;
  RecentMaps recent_maps_;
  std::unique_ptr<Loaded> loaded_;
  std::atomic<const Loaded*> head_ = nullptr;
};

/// A pointer to the bytes of each of an entry's parameters.
class Executable::Parameters {
 public:
  InlineVector<void*, 104> pointers;
  TensorMaps maps;
};

Executable::Executable(ir::Function function, const KernelOptions& options, const Target& target, Settings settings)
    : function_(std::move(function)), options_(options), target_(target), settings_(std::move(settings)) {
  options_.validate();
  if (function_.is_thread_level() && target_.device == Device::Cpu) target_.device = Device::Sim;
  coverage_ = Coverage::instrument(function_, target_.device);
  const cuda::Assembler assembler = target.device == Device::Cuda ? cuda::Assembler::Driver : cuda::Assembler::JitLink;
  for (size_t i = 0; i < variants_.size(); ++i) {
    const bool use_tensor_maps = i + 1 < variants_.size();
    const Stage stage = use_tensor_maps ? static_cast<Stage>(i) : last_stage();
    variants_[i] = std::make_unique<Variant>(BuildRequest{coverage_ ? coverage_->gpu_function() : function_, options_,
                                                          target_, stage, use_tensor_maps, assembler},
                                             settings_);
  }
}

Executable::~Executable() = default;

Stage Executable::last_stage() const {
  return target_.device == Device::Cuda ? Stage::Cubin : target_.device == Device::Sim ? Stage::Ptx : Stage::TileIr;
}

Executable::Variant& Executable::variant(Stage stage, bool use_tensor_maps) {
  return use_tensor_maps ? *variants_[static_cast<size_t>(stage)] : *variants_.back();
}

std::string Executable::id() const {
  return cache_entry_of(variants_[static_cast<size_t>(last_stage())]->request(), settings_).id();
}

void Executable::prepare(cuda::Assembler assembler) {
  variant(last_stage()).build(assembler);
  if (target_.device == Device::Cpu) cpu_kernel();
}

const Build& Executable::build(Stage stage) {
  return (stage > last_stage() ? variant(stage) : variant(last_stage(), !fell_back_)).build();
}

const cpu::Kernel& Executable::cpu_kernel() {
  const std::scoped_lock lock(cpu_mutex_);
  if (!cpu_kernel_) cpu_kernel_ = std::make_unique<cpu::Kernel>(function_);
  return *cpu_kernel_;
}

std::vector<check::CoverageEvent> Executable::take_coverage() {
  const std::scoped_lock lock(cpu_mutex_);
  return coverage_ ? coverage_->take_events(cpu_kernel_.get()) : std::vector<check::CoverageEvent>();
}

const cuda::Function& Executable::load(const cuda::ActiveContext& gpu) {
  return variant(Stage::Cubin, !fell_back_).function_in(gpu.context);
}

Executable::Variant& Executable::bind(std::span<const uint64_t> values, Parameters& parameters) {
  TILEC_ASSERT(values.size() == function_.parameters().size());
  // A parameter narrower than 64 bits is the first bytes of its value, on the little-endian hosts that CUDA has.
  for (const uint64_t& value : values) parameters.pointers.push_back(const_cast<uint64_t*>(&value));
  if (coverage_) parameters.pointers.push_back(&coverage_->flags());
  Variant& usual = variant(last_stage());
  const std::vector<gpu::TensorMapRecipe>& recipes = usual.build().kernel.tensor_maps;
  if (recipes.empty()) return usual;
  const bool has_maps = usual.recent_maps().encode(function_, recipes, values, target_.device, parameters.maps);
  fell_back_.store(!has_maps, std::memory_order_relaxed);
  if (!has_maps) return variant(last_stage(), false);
  for (size_t i = 0; i < recipes.size(); ++i) parameters.pointers.push_back(&parameters.maps[i]);
  return usual;
}

void Executable::launch(const cuda::ActiveContext& gpu, const Grid& grid, cuda::Stream stream,
                        std::span<const uint64_t> values) {
  if (is_empty(grid)) return;
  Parameters parameters;
  const cuda::Function& function = bind(values, parameters).function_in(gpu.context);
  const cuda::Status status = function.launch(grid, stream, parameters.pointers.data(), options_.cooperative);
  if (status != cuda::kSuccess) cuda::fail(status, "launching " + function_.name());
}

void Executable::launch(const cpu::Launch& launch) {
  TILEC_ASSERT(target_.device != Device::Cuda);
  if (is_empty(launch.grid)) return;
  prepare();
  if (target_.device == Device::Sim) return simulate(launch);
  cpu_kernel().launch(launch);
}

void Executable::simulate(const cpu::Launch& launch, const std::function<void(sim::Launch&)>& adjust) {
  if (is_empty(launch.grid)) return;
  Parameters parameters;
  Variant& chosen = bind(launch.arguments, parameters);
  const gpu::Kernel& kernel = chosen.build().kernel;

  sim::Launch simulated;
  std::ranges::copy(launch.grid, simulated.grid.begin());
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
