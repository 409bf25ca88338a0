#include "gpu/compile.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "gpu/lower/ops.h"
#include "gpu/module.h"
#include "gpu/optimise.h"
#include "gpu/schedule/fit.h"
#include "gpu/schedule/programs.h"
#include "ir/text.h"
#include "passes/passes.h"

namespace tilec::gpu {
namespace {

using ir::Op;

/// Far more than fits in registers, and past what the assembler finishes in minutes.
constexpr int64_t kMostElementsPerThread = 8192;

void check_supported(const ir::Function& function, const Options& options) {
  if (!is_power_of_two(options.num_warps))
    throw LaunchError(fmt::format("num_warps must be a power of two, got {}", options.num_warps));
  if (options.num_warps > 32) throw OutOfResources("threads", int64_t{32} * options.num_warps, 1024);
  ir::walk(function.body(), [&](const Op& op) {
    for (const ir::Value result : op.results) {
      const ir::Type& type = function.type(result);
      const int64_t most = std::min(kMostElementsPerThread, ir::kMaxTileElements / 32 / options.num_warps);
      if (type.size() > most * 32 * options.num_warps) {
        OutOfResources error("elements of one tile in each thread", type.size() / 32 / options.num_warps, most);
        error.set_location(function.location(op.location).source);
        throw std::move(error).with_help("use a smaller tile or more warps");
      }
    }
  });
}

std::string print_layouts(const Plan& plan) {
  return ir::print(plan.function, true, [&](ir::Value value) -> std::string {
    const ir::Type& type = plan.function.type(value);
    if (!type.is_tile()) return {};
    if (plan.residence[value.id] == Residence::Recomputed) return "recomputed";
    const Op* definition = plan.function.definition(value);
    if (const AsyncCopy* copy = definition != nullptr ? plan.copy_of(*definition) : nullptr)
      return copy->tensor ? "shared, by TMA" : "shared, by cp.async";
    return plan.layouts[value.id].to_string(type.shape);
  });
}

/// One attempt at a kernel, which may turn out to need too much shared memory.
struct Attempt {
  Attempt(const ir::Function& function, const Options& options, int extra_slots)
      : plan(function, options, extra_slots), context(plan, plan.schedule.warps) {
    lower_kernel(context);
    thread::remove_dead_instructions(context.b.program());
    shared_bytes = thread::allocate_shared_memory(context.b.program());
  }

  Plan plan;
  Context context;
  int shared_bytes = 0;
};

OutOfResources too_large(Attempt& attempt) {
  const Plan& plan = attempt.plan;
  const thread::Buffer largest = std::ranges::max(attempt.context.b.program().buffers, {}, &thread::Buffer::bytes);
  OutOfResources error("shared memory", attempt.shared_bytes, plan.options.target.shared_bytes);
  error.set_location(plan.function.location(largest.location).source);
  error.add_help(plan.function.is_thread_level() ? "use smaller shared arrays"
                                                 : "use smaller tiles or a lower num_stages");
  error.add_note(fmt::format("this line takes most, {} bytes", largest.bytes));
  plan.function.add_call_notes(error, largest.location);
  return error;
}

/// The attempts at one function, by how many slots its rings have beyond those asked for.
class Attempts {
 public:
  Attempts(ir::Function function, const Options& options) : function_(std::move(function)), options_(options) {}

  Attempt& with(int extra_slots) {
    return made_.try_emplace(extra_slots, function_, options_, extra_slots).first->second;
  }
  Measured measure(int extra_slots) { return {&with(extra_slots).plan, with(extra_slots).shared_bytes}; }
  Attempt& best() {
    return with(choose_extra_slots([this](int extra_slots) { return measure(extra_slots); }));
  }

 private:
  ir::Function function_;
  const Options& options_;
  std::map<int, Attempt> made_;
};

/// Whether the persistent form starts each program's loads during the one before, and keeps what made `plain` fast.
bool improves_on(const Attempt& persistent, const Attempt& plain) {
  const auto& rings = persistent.plan.schedule.rings;
  const auto overlaps = [](const auto& ring) { return ring.second.outer != nullptr && ring.second.slots >= 3; };
  return persistent.shared_bytes <= plain.plan.options.target.shared_bytes && std::ranges::any_of(rings, overlaps) &&
         persistent.plan.tensor_maps == plain.plan.tensor_maps;
}

/// Whether the form with a producer warp has one, and fits with rings that are no shorter.
bool keeps_its_rings(const Attempt& fed, const Attempt& alone) {
  const Schedule& schedule = fed.plan.schedule;
  return schedule.producer && fed.shared_bytes <= alone.plan.options.target.shared_bytes &&
         schedule.ring_bytes.largest >= alone.plan.schedule.ring_bytes.largest;
}

bool has_instruction_for_scales(const ir::Function& function, const Options& options) {
  return std::ranges::none_of(
      lay_out_dots(function, analysis::Uses(function), options, kLaneBits + log2_of(options.num_warps)),
      [](const auto& dot) { return dot.second.is_scaled() && dot.second.unit() == DotLayout::Unit::Fma; });
}

Kernel compile_supported(const ir::Function& source, const Options& options) {
  Kernel kernel;
  ir::Function optimised = source.clone();
  const bool has_scales =
      passes::choose_scaled_form(optimised, options.has(Optimisation::BlockScales) &&
                                                (options.target.has_tensor_memory || options.target.has_scaled_mma));
  optimise(optimised, options, kernel);
  if (has_scales && !has_instruction_for_scales(optimised, options)) {
    Options widening = options;
    widening.optimisations.turn_off(Optimisation::BlockScales);
    return compile_supported(source, widening);
  }

  Attempts plain(std::move(optimised), options);
  if (is_hopeless(source, plain.measure(0))) throw too_large(plain.with(0));
  Attempt& usual = plain.best();
  std::optional<Attempts> persistent;
  if (options.has(Optimisation::Persistence) && !options.is_alone &&
      gains_from_persistence(usual.plan, usual.shared_bytes)) {
    persistent.emplace(persistent_form(usual.plan.function, options), options);
    kernel.is_persistent = improves_on(persistent->best(), usual);
  }
  Attempt& alone = kernel.is_persistent ? persistent->best() : usual;
  Options with_producer = options;
  with_producer.wants_producer = true;
  std::optional<Attempts> fed;
  if (gains_from_producer({&alone.plan, alone.shared_bytes})) fed.emplace(alone.plan.function.clone(), with_producer);
  Attempt& attempt = fed && keeps_its_rings(fed->best(), alone) ? fed->best() : alone;
  const ir::Function& function = attempt.plan.function;
  if (kernel.is_persistent)
    attempt.plan.remark(*function.body().ops.back(), "persistence",
                        "one block on each multiprocessor runs many programs");
  if (attempt.shared_bytes > options.target.shared_bytes) {
    if (options.is_thrifty) throw too_large(attempt);
    Options thrifty = options;
    thrifty.is_thrifty = true;
    for (const Optimisation one : {Optimisation::CopyEngine, Optimisation::AsyncLoads, Optimisation::RunningDots})
      thrifty.optimisations.turn_off(one);
    kernel = compile_supported(source, thrifty);
    kernel.remarks.push_back({too_large(attempt).where(), "shared-memory",
                              "the tiles do not fit together, so they pass through it one at a time"});
    return kernel;
  }
  thread::Program& program = attempt.context.b.program();
  if (!function.is_thread_level()) thread::insert_barriers(program);
  // Portable PTX may be assembled for any later GPU.
  thread::hide_negations(program);

  kernel.entry = entry_name(function.name());
  kernel.target = options.target.name;
  const std::optional<ProducerSchedule>& producer = attempt.plan.schedule.producer;
  kernel.threads = attempt.plan.threads + (producer ? 32 * ProducerSchedule::kWarps : 0);
  kernel.shared_bytes = attempt.shared_bytes;
  kernel.awaits_launch = attempt.plan.schedule.awaits_launch;
  kernel.tensor_maps = attempt.plan.tensor_maps;
  kernel.remarks.insert(kernel.remarks.end(), attempt.plan.remarks.begin(), attempt.plan.remarks.end());
  kernel.layout_text = print_layouts(attempt.plan);
  kernel.schedule_text = print_schedule(attempt.plan);
  kernel.thread_text = thread::print_nested(program);
  kernel.ptx = print_module(kernel, function, options, program, attempt.context.module);
  if (producer && producer->registers_at_start != 0)
    kernel.ptx = with_most_registers(std::move(kernel.ptx), producer->registers_at_start);
  return kernel;
}

}  // namespace

Kernel compile(const ir::Function& source, const Options& options) {
  if (passes::needs_splitting(source)) {
    ir::Function pieces = source.clone();
    passes::choose_scaled_form(pieces, false);
    passes::split_tiles(pieces);
    return compile(pieces, options);
  }
  try {
    check_supported(source, options);
    return compile_supported(source, options);
  } catch (OutOfResources& error) {
    error.add_note(fmt::format("in the kernel {}{}, for sm_{} with num_warps={}, num_stages={}", source.name(),
                               source.constants(), options.target.capability, options.num_warps, options.num_stages));
    throw;
  }
}

}  // namespace tilec::gpu
