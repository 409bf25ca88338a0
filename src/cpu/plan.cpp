#include "cpu/plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/assembly.h"
#include "analysis/divergence.h"
#include "cpu/probes.h"
#include "cpu/program.h"
#include "cpu/steps.h"

namespace tilec::cpu {
namespace {

using ir::OpKind;

/// The operations that give the same integers in every program: constants, ranges, and arithmetic on those and on the
/// parameters. They are about a third of a typical kernel.
class Invariants {
 public:
  explicit Invariants(const ir::Function& function) : function_(function), values_(function.value_count()) {
    for (const ir::Value parameter : function.body().arguments) values_[parameter.id] = true;
    ir::walk(function.body(), [&](const ir::Op& op) {
      if (!qualifies(op)) return;
      values_[op.result().id] = true;
      ops.push_back(&op);
    });
  }

  bool contains(const ir::Op& op) const { return !op.results.empty() && values_[op.result().id]; }

  std::vector<const ir::Op*> ops;

 private:
  bool qualifies(const ir::Op& op) {
    // An observer wants to see each hint and slice, and each pointer that is made from an integer.
    const bool is_plain = op.is(ir::Pure) && !op.is(ir::Costly) && op.results.size() == 1 &&
                          op.kind != OpKind::ProgramId && op.kind != OpKind::Hint && op.kind != OpKind::Bitcast &&
                          op.kind != OpKind::Slice;
    if (!is_plain || !std::ranges::all_of(op.operands, [&](ir::Value value) { return values_[value.id]; }))
      return false;
    const ir::Type& type = function_.type(op.result());
    if (op.operands.empty() || (op.kind == OpKind::Broadcast && !function_.type(op.operands[0]).is_tile())) return true;
    if (type.is_float() && op.is(ir::Elementwise)) return false;
    // These live as long as the launch, and may turn out dense.
    budget_ -= type.size() * type.bytes();
    return budget_ > 0 || !type.is_tile();
  }

  const ir::Function& function_;
  std::vector<bool> values_;
  int64_t budget_ = int64_t{4} << 20;
};

/// For each operation, the tiles that nothing needs after it. A use in a region counts as a use by the region's owner.
class LastUses {
 public:
  LastUses(const ir::Function& function, const Invariants& invariants)
      : by_op(function.op_count()),
        invariants_(invariants),
        depth_(function.value_count()),
        last_user_(function.value_count()) {
    visit(function.body());
    for (uint32_t id = 0; id < function.value_count(); ++id) {
      if (last_user_[id] != nullptr && function.type({id}).size() > 1) by_op[last_user_[id]->id].push_back({id});
    }
  }

  std::vector<ir::Values> by_op;

 private:
  /// Block arguments are left alone: the edge that ends their block may have just set them again.
  void visit(const ir::Block& block) {
    enclosing_.push_back(nullptr);
    for (const ir::Op* op : block.ops) {
      if (invariants_.contains(*op)) continue;
      enclosing_.back() = op;
      for (const ir::Value operand : op->operands) {
        if (last_user_[operand.id] != nullptr) last_user_[operand.id] = enclosing_[depth_[operand.id]];
      }
      for (const ir::Block& region : op->regions) visit(region);
      for (const ir::Value result : op->results) {
        depth_[result.id] = enclosing_.size() - 1;
        last_user_[result.id] = op;
      }
    }
    enclosing_.pop_back();
  }

  const Invariants& invariants_;
  std::vector<const ir::Op*> enclosing_;
  std::vector<size_t> depth_;
  std::vector<const ir::Op*> last_user_;
};

class Planner {
 public:
  explicit Planner(Plan& plan)
      : plan_(plan), function_(plan.function), invariants_(plan.function), last_uses_(plan.function, invariants_) {}

  void run() {
    for (const ir::Op* op : invariants_.ops) {
      add_op(*op);
      plan_.steps.back().is_observed = true;
    }
    plan_.first_varying_step = next();
    add_block(function_.body());
    plan_.steps.emplace_back().action = [](Program& program, const Step&) { program.stop(Program::State::Finished); };
  }

 private:
  enum class Context : uint8_t { Kernel, Combiner, LanewiseCombiner };

  uint32_t next() const { return static_cast<uint32_t>(plan_.steps.size()); }

  Step& add(const ir::Op& op, StepAction action = nullptr) {
    Step& step = plan_.steps.emplace_back();
    step.action = action;
    step.op = &op;
    step.cost = 10;
    step.is_lanewise = context_ == Context::LanewiseCombiner;
    for (const ir::Value operand : op.operands) step.cost += plan_.types[operand.id].count / 16;
    return step;
  }

  /// Adds a region's operations, and then `closing` in the place of its Yield. Returns the closing step's number.
  uint32_t add_region(const ir::Op& op, int index, StepAction closing) {
    const ir::Block& block = op.regions[index];
    add_block(block);
    Step& step = add(op, closing);
    step.block = &block;
    step.last_uses = last_uses_.by_op[block.ops.back()->id];
    return next() - 1;
  }

  /// Adds the step where the ways through `op` meet again.
  void add_landing(const ir::Op& op, std::initializer_list<uint32_t> jumps) {
    for (const uint32_t jump : jumps) plan_.steps[jump].target = next();
    add(op, [](Program&, const Step&) {});
  }

  void add_block(const ir::Block& block) {
    for (const ir::Op* op : block.ops) {
      if (op->kind == OpKind::Yield || invariants_.contains(*op)) continue;
      add_op(*op);
      plan_.steps.back().last_uses = last_uses_.by_op[op->id];
      plan_.steps.back().is_observed = context_ == Context::Kernel && !op->is(ir::Structured);
    }
  }

  void add_if(const ir::Op& op) {
    const uint32_t entry = next();
    add(op, enter_if);
    const uint32_t then_end = add_region(op, 0, leave_branch);
    plan_.steps[entry].target = next();
    add_landing(op, {then_end, add_region(op, 1, leave_branch)});
  }

  void add_for(const ir::Op& op) {
    const uint32_t entry = next();
    add(op, enter_for);
    const uint32_t back_edge = add_region(op, 0, repeat_for);
    plan_.steps[back_edge].target = entry + 1;
    add_landing(op, {entry});
  }

  void add_while(const ir::Op& op) {
    WaitInfo wait = analyze_wait(function_, op);
    wait.slot = plan_.while_loops++;
    wait.may_suspend = context_ == Context::Kernel;
    const uint32_t entry = next();
    add(op, enter_while);
    const uint32_t test = add_region(op, 0, test_while);
    const uint32_t back_edge = add_region(op, 1, repeat_while);
    plan_.steps[back_edge].target = entry + 1;
    for (const uint32_t step : {entry, back_edge}) {
      plan_.steps[step].detail = std::make_unique<StepDetail>(StepDetail{.wait = wait});
    }
    add_landing(op, {test});
  }

  bool is_lanewise(const ir::Op& op) const {
    if (op.kind == OpKind::Yield) return true;
    const bool is_arithmetic = op.kind == OpKind::Constant || (op.is(ir::Elementwise) && op.is(ir::Pure));
    return is_arithmetic && op.kind != OpKind::Libdevice && !function_.type(op.result()).is_tile();
  }

  void add_combination(const ir::Op& op) {
    const ir::Block& region = op.regions[0];
    if (ir::simple_combiner(op) && region.ops[0]->is(ir::Elementwise)) {
      const ir::Op& combine = *region.ops[0];
      const bool is_float = function_.type(combine.result()).is_float();
      plan_simple_combination(add(op), function_, (is_float ? float_loop : integer_loop)(function_, combine));
      return;
    }
    const uint32_t entry = next();
    const bool lanewise = std::ranges::all_of(region.ops, [&](const ir::Op* inner) { return is_lanewise(*inner); });
    plan_combination(add(op));
    plan_.steps[entry].detail = std::make_unique<StepDetail>(StepDetail{.is_lanewise = lanewise});
    const Context outer = std::exchange(context_, lanewise ? Context::LanewiseCombiner : Context::Combiner);
    add_region(op, 0, [](Program& program, const Step&) { program.leave_region(); });
    context_ = outer;
    add_landing(op, {entry});
  }

  void add_op(const ir::Op& op) {
    using enum ir::OpKind;
    // clang-format off
    switch (op.kind) {
      case Constant: case Arange: case ProgramId: case NumPrograms:
        return plan_source(add(op));
      case Add: case Sub: case Mul: case MulHiU: case DivS: case DivU: case RemS: case RemU: case And: case Or:
      case Xor: case Shl: case ShrS: case ShrU: case MinS: case MinU: case MaxS: case MaxU: case AbsS: case CmpI:
      case Select: case AddPtr:
        return plan_elementwise(add(op), integer_loop(function_, op));
      case FAdd: case FSub: case FMul: case Fma: case FNeg: case FAbs: case FMin: case FMax: case FMinNan: case FMaxNan:
      case CmpF: case FDiv: case FDivRn: case FRem: case Exp: case Exp2: case Log: case Log2: case Sin: case Cos:
      case Sqrt: case SqrtRn: case Rsqrt: case Erf: case Floor: case Ceil:
        return plan_elementwise(add(op), float_loop(function_, op));
      case Trunc: case ExtS: case ExtU: case FConvert: case FloatToS: case FloatToU: case SToFloat: case UToFloat:
        return plan_elementwise(add(op), conversion_loop(function_, op));
      case Libdevice:
        return plan_libdevice(add(op), function_);
      case InlineAsm:
        plan_.has_inline_asm = true;
        return plan_inline_asm(add(op), function_);
      case Bitcast: case Hint: case Broadcast: case Reshape: case Trans: case Join: case Split: case Gather:
      case Histogram: case Slice: case Concat:
        return plan_rearrangement(add(op));
      case Reduce: case Scan:
        return add_combination(op);
      case Dot:
        return plan_dot(add(op), function_);
      case Load: case Store: case Atomic: case AtomicCas: case ViewLoad: case ViewStore: case ViewAtomic:
        return plan_memory(add(op));
      case CheckDescriptor: case Barrier: case Exit: case Assert: case Assume: case Print:
      case AwaitLaunch: case ReleaseLaunch:
        if (const auto probe = probe_number(op); probe >= plan_.probe_flags.size()) plan_.probe_flags.resize(*probe + 1);
        return plan_effect(add(op));
      case Inspect:
        plan_.inspects = true;
        return plan_effect(add(op));
      case If: return add_if(op);
      case For: return add_for(op);
      case While: return add_while(op);
      case ThreadId: case SharedArray: case Shuffle: case Vote: case WarpBarrier: case AllReduce:
      case Yield: break;  // Thread-level kernels run in the simulator.
    }
    // clang-format on
    TILEC_UNREACHABLE();
  }

  Plan& plan_;
  const ir::Function& function_;
  Invariants invariants_;
  LastUses last_uses_;
  Context context_ = Context::Kernel;
};

/// A program here is one thread. That is enough to choose who signals, but not to share work out.
void refuse_work_by_thread(const ir::Function& function) {
  bool sees_threads = false;
  ir::walk(function.body(), [&](const ir::Op& op) { sees_threads |= analysis::sees_threads(op); });
  if (!sees_threads) return;
  const analysis::Uses uses(function);
  ir::walk(function.body(), [&](const ir::Op& op) {
    if (!op.regions.empty() || (ir::effects_of(op) & ir::WritesGlobal) == 0) return;
    // On a GPU too, only the first thread stores a scalar.
    ir::Values addresses = op.operands;
    std::erase_if(addresses, [&](ir::Value value) {
      const ir::Type& type = function.type(value);
      return op.kind == OpKind::InlineAsm ? type.bits() < 64 : !type.is_tile();
    });
    if (const ir::Op* assembly = analysis::thread_behind(function, uses, addresses)) {
      throw function
          .error_at(op, "this access depends on the thread that makes it, and the CPU executor has no threads")
          .with_note(fmt::format("line {} asks for the thread", function.location(assembly->location).source.span.line))
          .with_help("run it with `--device sim`");
    }
  });
}

}  // namespace

Plan::Plan(const ir::Function& source) : function(source.clone()) {
  refuse_work_by_thread(function);
  types.reserve(function.value_count());
  for (uint32_t id = 0; id < function.value_count(); ++id) types.emplace_back(function.type({id}));
  Planner(*this).run();
}

bool Plan::is_first_warning(const SourceLocation& where) const {
  const std::lock_guard lock(warned_mutex_);
  return warned_.emplace(where.file ? where.file->path : "", where.span.line).second;
}

}  // namespace tilec::cpu
