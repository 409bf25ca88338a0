#include "runtime/variant.h"

#include <fmt/core.h>

#include <algorithm>

namespace tilec::runtime {
namespace {

std::vector<SourceFilePtr> sources_of(const ir::Function& function) {
  std::vector<SourceFilePtr> sources;
  for (ir::LocationId id = 1; id < function.location_count(); ++id) {
    const SourceFilePtr& file = function.location(id).source.file;
    if (file && std::ranges::count(sources, file) == 0) sources.push_back(file);
  }
  return sources;
}

}  // namespace

void Variant::make(cuda::Assembler assembler) {
  std::unique_lock lock(mutex_);
  if (is_built_) return;
  BuildRequest request = request_;
  request.assembler = assembler;
  build_ = runtime::build(request, settings_);
  is_built_ = true;
  lock.unlock();
  if (settings_.observer) settings_.observer(BuildEvent::Built, build_);
}

const sim::Module& Variant::module() {
  const Build& built = build();
  const std::scoped_lock lock(mutex_);
  if (!module_) module_.emplace(built.kernel.ptx, sources_of(request_.function));
  return *module_;
}

const cuda::Function& Variant::load(cuda::Context context) {
  const Build& built = build();
  const gpu::Kernel& kernel = built.kernel;
  if (settings_.observer) settings_.observer(BuildEvent::Loading, built);
  std::unique_lock lock(mutex_);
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
  const KernelOptions& options = request_.options;
  function->is_cooperative = options.cooperative;
  function->starts_early = options.is_dependent && gpu::target_of(request_.target.capability).has_dependent_launch;
  function->awaits_launch = kernel.awaits_launch;
  const cuda::Function& loaded = loaded_.add(std::make_unique<cuda::Function>(*function));
  lock.unlock();
  if (settings_.observer) settings_.observer(BuildEvent::Loaded, built);
  return loaded;
}

}  // namespace tilec::runtime
