#include "runtime/build.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "cuda/ptxas.h"
#include "gpu/module.h"
#include "ir/text.h"
#include "ir/view_access.h"
#include "runtime/libdevice.h"
#include "runtime/selftest_record.h"

namespace tilec::runtime {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kManyRegisters = 64;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// What the PTX's `.loc` lines come from, beyond the lines that the printed IR shows.
std::string positions_of(const ir::Function& function, bool with_folders) {
  std::string text = "positions:";
  const SourceFile* file = nullptr;
  for (ir::LocationId id = 1; id < function.location_count(); ++id) {
    const auto& [source, caller] = function.location(id);
    if (source.file && source.file.get() != file) {
      file = source.file.get();
      text += '\n' + (with_folders ? file->path : file->path.substr(file->path.rfind('/') + 1));
    }
    text += fmt::format(" {}:{}<{}", source.span.line, source.span.column, caller);
  }
  return text + '\n';
}

gpu::Optimisations optimisations_of(const BuildRequest& request, const Settings& settings) {
  gpu::Optimisations chosen = settings.optimisations;
  if (!request.use_tensor_maps) chosen.turn_off(gpu::Optimisation::CopyEngine);
  if (request.options.is_dependent || request.options.cooperative) chosen.turn_off(gpu::Optimisation::DependentLaunch);
  if (request.options.cooperative) {
    chosen.turn_off(gpu::Optimisation::ProgramOrder);
    chosen.turn_off(gpu::Optimisation::Persistence);
  }
  const gpu::Target& target = gpu::target_of(request.target.capability);
  bool is_only_simulated = false;
  ir::walk(request.function.body(), [&](const ir::Op& op) {
    is_only_simulated |= op.kind == ir::OpKind::Dot && (target.has_tensor_memory || target.has_scaled_mma);
    is_only_simulated |= ir::is_view_access(op.kind) && target.has_row_gather &&
                         request.function.type(ir::ViewAccess(op).offsets[0]).is_tile();
  });
  if (is_only_simulated && !uses_blackwell_code(request.target, settings)) {
    chosen.turn_off(gpu::Optimisation::TensorMemory);
    chosen.turn_off(gpu::Optimisation::BlockScales);
    chosen.turn_off(gpu::Optimisation::RowGather);
  }
  return chosen;
}

CacheEntry entry_of(const BuildRequest& request, const Settings& settings, const std::string& tile_text) {
  const KernelOptions& options = request.options;
  std::string key = fmt::format("tilec {}", build_identity());
  if (request.last_stage >= Stage::Ptx) {
    key += fmt::format(
        " sm_{} num_warps={} num_stages={} maxnreg={} fusion={} ftz={} tensor_maps={} off={} guess={} shared={} "
        "alone={}",
        request.target.capability, options.num_warps, options.num_stages, options.max_registers,
        options.fuse_multiply_add, options.flush_subnormals, request.use_tensor_maps,
        optimisations_of(request, settings).to_string(), request.is_guess, options.least_shared_bytes,
        options.is_alone);
  }
  std::string tools;
  if (request.last_stage == Stage::Cubin) {
    const cuda::AssemblerOptions& assembler = settings.assembler_options;
    tools = cuda::assembler_versions(assembler);
    key += fmt::format(" cubin=sm_{} line_info={}", request.target.gpu_capability, assembler.line_info);
    for (const std::string& option : assembler.ptxas_options) key += ' ' + option;
    if (settings.assembler) key += fmt::format(" assembler={}", static_cast<int>(*settings.assembler));
  }
  // The simulator's reports quote the paths in the PTX. Otherwise a cache must serve a copy of the sources elsewhere.
  key += '\n' + tile_text + positions_of(request.function, request.last_stage == Stage::Ptx);
  return {settings, request.function.name(), std::move(key), std::move(tools)};
}

void compile_to_ptx(Build& result, const BuildRequest& request, const Settings& settings) {
  const Clock::time_point start = Clock::now();
  gpu::Options options;
  options.target = gpu::target_of(request.target.capability);
  options.num_warps = request.options.num_warps;
  options.num_stages = request.options.num_stages;
  options.max_registers = request.options.max_registers;
  options.fuse_multiply_add = request.options.fuse_multiply_add;
  options.flush_subnormals = request.options.flush_subnormals;
  options.is_alone = request.options.is_alone;
  options.optimisations = optimisations_of(request, settings);
  if (settings.prints_passes) {
    options.after_pass = [](std::string_view pass, const ir::Function& function) {
      fmt::print(stderr, "// after {}\n{}\n", pass, ir::print(function));
    };
  }
  options.libdevice = libdevice_provider(settings, options.flush_subnormals);
  result.kernel = gpu::compile(request.function, options);
  result.kernel.shared_bytes = std::max(result.kernel.shared_bytes, request.options.least_shared_bytes);
  if (result.kernel.shared_bytes > options.target.shared_bytes)
    throw OutOfResources("shared memory", result.kernel.shared_bytes, options.target.shared_bytes);
  if (!request.use_tensor_maps) {
    result.remarks = fmt::format(
        "{}: tma: not used, since a launch had an empty extent, or a base or a stride that no "
        "tensor map can hold\n",
        result.name);
  }
  for (const gpu::Remark& remark : std::exchange(result.kernel.remarks, {})) {
    result.remarks += fmt::format("{}: {}: {}\n", remark.where.to_string(), remark.topic, remark.message);
  }
  result.compile_ms = milliseconds_since(start);
}

/// Whether relocatable code is likely to be slower: the kernel has latency to hide, calls to inline, or so many
/// threads or instructions that its registers decide how many blocks share a multiprocessor.
bool needs_whole_program(const gpu::Kernel& kernel) {
  constexpr int kManyThreads = 512;
  constexpr int kManyLines = 700;
  const auto has = [&](const char* text) { return kernel.ptx.find(text) != std::string::npos; };
  return kernel.threads >= kManyThreads || std::ranges::count(kernel.ptx, '\n') >= kManyLines || has("$L_loop") ||
         has(".func");
}

/// ptxas may answer a kernel that cannot fit its registers by taking very few, and spilling nearly everything.
bool has_given_up(const gpu::Kernel& kernel, const cuda::Assembly& assembly) {
  constexpr int kManySpilledBytes = 1024;
  constexpr int kRegistersOfBlock = 65536;
  return assembly.spill_bytes >= kManySpilledBytes && assembly.registers <= kManyRegisters &&
         2 * assembly.registers * kernel.threads <= kRegistersOfBlock &&
         kernel.ptx.find(".maxnreg") == std::string::npos;
}

/// With this many registers a multiprocessor holds three blocks of 256 threads, not two.
constexpr int kRegistersOfThree = 80;

/// ptxas does not always see that a third block is within reach. It would reach it by serialising wgmma, too.
bool nearly_fits_three(const gpu::Kernel& kernel, const cuda::Assembly& assembly) {
  const auto has = [&](const char* text) { return kernel.ptx.find(text) != std::string::npos; };
  return kernel.threads == 256 && assembly.registers > kRegistersOfThree && assembly.registers <= 116 &&
         kernel.shared_bytes <= 32 * 1024 && !has(".maxnreg") && !has("wgmma") && !has("tcgen05");
}

std::optional<cuda::Assembly> assemble_whole(const gpu::Kernel& kernel, const std::string& machine,
                                             const cuda::AssemblerOptions& options) {
  std::optional<cuda::Assembly> first = cuda::assemble_with_ptxas(kernel.ptx, machine, options);
  if (first && nearly_fits_three(kernel, *first)) {
    std::optional<cuda::Assembly> lean =
        cuda::assemble_with_ptxas(gpu::with_most_registers(kernel.ptx, kRegistersOfThree), machine, options);
    if (lean && lean->spill_bytes <= first->spill_bytes + 16) return lean;
  }
  if (!first || !has_given_up(kernel, *first)) return first;
  std::optional<cuda::Assembly> second =
      cuda::assemble_with_ptxas(gpu::with_all_registers(kernel.ptx), machine, options);
  return second && second->spill_bytes < first->spill_bytes ? std::move(second) : std::move(first);
}

/// Small kernels are assembled in this process, where they lose nothing and save the time to start ptxas.
cuda::Assembly assemble_well(const gpu::Kernel& kernel, const std::string& machine, cuda::Assembler in_process,
                             const cuda::AssemblerOptions& options) {
  const auto with_ptxas = [&] { return assemble_whole(kernel, machine, options); };
  const bool is_sensitive = needs_whole_program(kernel) || options.names_ptxas(machine);
  std::optional<cuda::Assembly> whole = is_sensitive ? with_ptxas() : std::nullopt;
  if (whole) return std::move(*whole);
  cuda::prefetch_ptxas();  // A later kernel is likely to need it.
  cuda::Assembly quick = cuda::assemble(kernel.ptx, machine, in_process, options);
  if (!is_sensitive && !quick.is_whole_program && quick.registers > kManyRegisters) whole = with_ptxas();
  return std::move(whole).value_or(std::move(quick));
}

void assemble(Build& result, const BuildRequest& request, const Settings& settings) {
  const Clock::time_point start = Clock::now();
  const Destination& target = request.target;
  const std::string machine =
      target.gpu_capability == target.capability ? result.kernel.target : fmt::format("sm_{}", target.gpu_capability);
  try {
    result.assembly = settings.assembler
                          ? cuda::assemble(result.kernel.ptx, machine, *settings.assembler, settings.assembler_options)
                          : assemble_well(result.kernel, machine, request.assembler, settings.assembler_options);
  } catch (cuda::AssemblerError& error) {
    const CacheEntry refused(settings, result.name + "_refused", result.kernel.ptx);
    if (refused.store({{"ptx", result.kernel.ptx}})) error.add_note("the PTX is in " + refused.folder());
    throw;
  }
  result.assemble_ms = milliseconds_since(start);
}

}  // namespace

bool Build::has_second_best_cubin() const {
  return !assembly.is_whole_program && (needs_whole_program(kernel) || assembly.registers > kManyRegisters);
}

CacheEntry cache_entry_of(const BuildRequest& request, const Settings& settings) {
  return entry_of(request, settings, ir::print(request.function, true));
}

Build build(const BuildRequest& request, const Settings& settings) {
  Build result{.name = request.function.name(), .tile_text = ir::print(request.function, true)};
  const CacheEntry entry = entry_of(request, settings, result.tile_text);
  if (std::optional<Files> files = entry.load()) {
    result = from_files(std::move(*files));
    result.folder = entry.folder();
    result.from_cache = true;
    return result;
  }
  if (request.last_stage >= Stage::Ptx) compile_to_ptx(result, request, settings);
  if (request.last_stage == Stage::Cubin) assemble(result, request, settings);
  if (entry.store(to_files(result, request))) result.folder = entry.folder();
  return result;
}

}  // namespace tilec::runtime
