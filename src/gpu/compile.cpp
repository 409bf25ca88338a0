#include "gpu/compile.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "gpu/fast_paths.h"
#include "gpu/lower/ops.h"
#include "gpu/module.h"
#include "gpu/plan.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "ir/view_access.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;

/// Far more than fits in registers, and past what the assembler finishes in minutes.
constexpr int64_t kMostElementsPerThread = 8192;

void check_supported(const ir::Function& function, const Options& options) {
  if (options.capability < 80)
    throw LaunchError(fmt::format("tilec needs sm_80 or later, not sm_{}", options.capability));
  if (!is_power_of_two(options.num_warps))
    throw LaunchError(fmt::format("num_warps must be a power of two, got {}", options.num_warps));
  if (options.num_warps > 32) throw OutOfResources("threads", int64_t{32} * options.num_warps, 1024);
  ir::walk(function.body(), [&](const Op& op) {
    for (const ir::Value result : op.results) {
      const ir::Type& type = function.type(result);
      if (!analysis::has_index_bits(type.shape)) {
        throw function.error_at(
            op, fmt::format("on a GPU every extent of a tile must be a power of two, got {}", type.to_string()));
      }
      if (type.size() > kMostElementsPerThread * 32 * options.num_warps) {
        OutOfResources error("elements of one tile in each thread", type.size() / 32 / options.num_warps,
                             kMostElementsPerThread);
        error.set_location(function.location(op.location).source);
        throw std::move(error).with_help("use a smaller tile or more warps");
      }
    }
  });
}

/// Expands the view accesses that the copy engine cannot take, or would not speed up.
void expand_views(ir::Function& function, const Options& options, std::vector<Remark>& remarks) {
  const analysis::Uses uses(function);
  const analysis::FactTable facts(function);
  const analysis::Aliasing aliasing(function);
  std::vector<bool> keep(function.op_count());
  ir::walk(function.body(), [&](const Op& op) {
    if (!ir::is_view_access(op.kind) || !has_copy_engine(options)) return;
    const bool pays = op.attributes.is_descriptor ||
                      (op.kind == OpKind::ViewLoad && uses.parent(op) != nullptr && feeds_dot(uses, op.result()));
    std::variant<TensorCopy, std::string> outcome = "it is no faster outside a loop of dots";
    if (pays)
      outcome = must_stay_in_order(function, uses, aliasing, op)
                    ? kMustStayInOrder
                    : plan_tensor_copy(function, facts, op, options.capability);
    keep[op.id] = std::holds_alternative<TensorCopy>(outcome);
    if (!keep[op.id])
      remarks.push_back(
          {function.location(op.location).source, "tma", "through pointers: " + std::get<std::string>(outcome)});
  });
  passes::expand_views(function, [&](const Op& op) { return keep[op.id]; });
}

void clean_up(ir::Function& function) {
  passes::simplify(function);
  passes::remove_dead_code(function);
}

void optimise(ir::Function& function, const Options& options, std::vector<Remark>& remarks) {
  const int64_t threads = int64_t{32} * options.num_warps;
  bool has_views = false;
  passes::drop_ignored_hints(function);
  passes::rewrite_ops(function, [&](ir::Builder&, const Op& op) {
    has_views |= ir::is_view_access(op.kind);
    return op.kind != OpKind::Assume && op.kind != OpKind::CheckDescriptor;  // They are for the sanitizer.
  });
  clean_up(function);
  passes::carry_offsets(function, threads);
  passes::expand_dots(function, options.capability >= 89);
  if (has_views) expand_views(function, options, remarks);
  passes::hoist_invariants(function);
  clean_up(function);
  if (add_fast_paths(function, options, remarks)) clean_up(function);
  passes::advance_loads(function, 16 * threads, 64 * threads);
  passes::flatten_scalings(function, threads * 128 * 4);  // Half of the registers.
  ir::verify(function);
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
      : plan(function, options, extra_slots), context(plan) {
    lower_kernel(context);
    thread::remove_dead_instructions(context.b.program());
    shared_bytes = thread::allocate_shared_memory(context.b.program());
  }

  Plan plan;
  Context context;
  int shared_bytes = 0;
};

int limit_of(const Options& options) {
  return options.shared_memory_limit != 0 ? options.shared_memory_limit : shared_memory_limit(options.capability);
}

/// How many programs share a multiprocessor, if a thread has the 128 registers that a loop of dots is likely to take.
/// Beyond four, another is worth less than a deeper ring.
int resident_programs(const Plan& plan, int shared_bytes, int limit) {
  constexpr int kReserved = 1024;
  return std::min((limit + kReserved) / (shared_bytes + kReserved), std::clamp(512 / plan.threads, 1, 4));
}

OutOfResources too_large(Attempt& attempt) {
  const Plan& plan = attempt.plan;
  const thread::Buffer largest = std::ranges::max(attempt.context.b.program().buffers, {}, &thread::Buffer::bytes);
  OutOfResources error("shared memory", attempt.shared_bytes, limit_of(plan.options));
  error.set_location(plan.function.location(largest.location).source);
  error.add_help(plan.function.is_thread_level() ? "use smaller shared arrays"
                                                 : "use smaller tiles or a lower num_stages");
  error.add_note(fmt::format("this line takes most, {} bytes", largest.bytes));
  plan.function.add_call_notes(error, largest.location);
  return error;
}

/// `num_stages` is a request. A ring loses slots until the kernel fits, or if it would keep out a program that Triton
/// has room for. It gains one if the memory would otherwise lie idle because no second program fits on the
/// multiprocessor. The result may still not fit. A config that cannot fit under Triton is refused, so that tuners skip
/// it here too.
std::unique_ptr<Attempt> fit_shared_memory(const ir::Function& function, const Options& options, bool is_like_triton) {
  const int limit = limit_of(options);
  auto attempt = std::make_unique<Attempt>(function, options, 0);
  const int requested = attempt->shared_bytes;
  const Plan& plan = attempt->plan;
  if (requested > limit && ((is_like_triton && plan.least_triton_bytes > limit) || function.is_thread_level()))
    throw too_large(*attempt);
  const auto programs = [&](int bytes) { return resident_programs(plan, bytes, limit); };
  if (programs(requested - plan.ring_bytes + plan.expected_ring_bytes) > programs(requested)) {
    auto tighter = std::make_unique<Attempt>(function, options, -1);
    if (programs(tighter->shared_bytes) > programs(requested)) return tighter;
  }
  if (2 * requested > limit && plan.slot_bytes > 0 && plan.ring_bytes < 4 * plan.slot_bytes &&
      requested + plan.slot_bytes <= limit) {
    if (auto deeper = std::make_unique<Attempt>(function, options, 1); deeper->shared_bytes <= limit) return deeper;
  }
  for (int extra_slots = -1; attempt->shared_bytes > limit && !attempt->plan.pipelines.empty(); --extra_slots)
    attempt = std::make_unique<Attempt>(function, options, extra_slots);
  return attempt;
}

Kernel compile_supported(const ir::Function& source, const Options& options) {
  Kernel kernel;
  ir::Function function = source.clone();
  optimise(function, options, kernel.remarks);
  bool has_descriptors = false;
  ir::walk(source.body(), [&](const Op& op) { has_descriptors |= op.attributes.is_descriptor; });

  const std::unique_ptr<Attempt> attempt =
      fit_shared_memory(function, options, options.capability >= 90 || !has_descriptors);
  if (attempt->shared_bytes > limit_of(options)) {
    if (options.is_thrifty) throw too_large(*attempt);
    Options thrifty = options;
    thrifty.is_thrifty = true;
    thrifty.use_tensor_maps = false;
    kernel = compile_supported(source, thrifty);
    kernel.remarks.push_back({too_large(*attempt).where(), "shared-memory",
                              "the tiles do not fit together, so they pass through it one at a time"});
    return kernel;
  }
  thread::Program& program = attempt->context.b.program();
  if (!function.is_thread_level()) thread::insert_barriers(program);
  // Portable PTX may be assembled for any later GPU.
  thread::hide_negations(program);

  kernel.entry = entry_name(function.name());
  kernel.target = target_name(options.capability);
  kernel.threads = attempt->plan.threads;
  kernel.shared_bytes = attempt->shared_bytes;
  kernel.tensor_maps = attempt->plan.tensor_maps;
  kernel.remarks.insert(kernel.remarks.end(), attempt->plan.remarks.begin(), attempt->plan.remarks.end());
  kernel.layout_text = print_layouts(attempt->plan);
  kernel.thread_text = thread::print_nested(program);
  kernel.ptx = print_module(kernel, function, options, program, attempt->context.module);
  return kernel;
}

}  // namespace

int shared_memory_limit(int capability) {
  if (capability == 80 || capability == 87) return 163 * 1024;
  return capability >= 90 && capability < 120 ? 227 * 1024 : 99 * 1024;
}

bool surely_fits(const ir::Function& function, int num_warps, int num_stages, int capability) {
  // Beside the rings, tiles can pass through shared memory one at a time.
  int64_t largest = 0;
  int64_t operands = 0;
  int stages = std::max(num_stages, 1);
  ir::walk(function.body(), [&](const Op& op) {
    stages = std::max(stages, op.attributes.num_stages);
    for (const ir::Value result : op.results) {
      const ir::Type& type = function.type(result);
      const int64_t bytes = type.size() * (type.pointer ? 1 : type.bytes());
      largest = std::max(largest, bytes);
      if (op.is(ir::ReadsGlobal)) operands += bytes;
    }
  });
  const bool has_dot = std::ranges::any_of(
      function.body().ops, [](const Op* op) { return op->kind == OpKind::Dot || ir::holds(*op, OpKind::Dot); });
  const int limit = shared_memory_limit(capability);
  return num_warps <= 32 && 2 * largest <= limit && (!has_dot || operands * stages <= limit);
}

Kernel compile(const ir::Function& source, const Options& options) {
  try {
    check_supported(source, options);
    return compile_supported(source, options);
  } catch (OutOfResources& error) {
    error.add_note(fmt::format("in the kernel {}{}, for sm_{} with num_warps={}, num_stages={}", source.name(),
                               source.constants(), options.capability, options.num_warps, options.num_stages));
    throw;
  }
}

}  // namespace tilec::gpu
