#include "check/sanitizer.h"

#include "check/access_checks.h"
#include "check/arithmetic.h"
#include "check/journal.h"
#include "check/nans.h"

namespace tilec::check {
namespace {

using ir::OpKind;

Kind kind_of(cpu::Fault fault) {
  switch (fault) {
    case cpu::Fault::Assert: return Kind::Assert;
    case cpu::Fault::BadDescriptor: return Kind::BadDescriptor;
    case cpu::Fault::Misaligned: return Kind::Misaligned;
    case cpu::Fault::Deadlock: return Kind::Deadlock;
  }
  TILEC_UNREACHABLE();
}

class Sanitizer final : public cpu::Observer {
 public:
  Sanitizer(const ir::Function& function, const KernelFacts& facts, std::span<const Tensor> tensors,
            const Options& options)
      : facts_(facts),
        options_(options),
        regions_(function, tensors),
        reporter_(function),
        accesses_(function, facts, tensors, options, regions_, reporter_),
        journal_(options.undo == Options::Undo::OutsideArguments ? tensors : std::span<const Tensor>()) {}

  void finish(std::vector<Finding>& findings) {
    journal_.undo();
    for (Finding& finding : reporter_.take()) findings.push_back(std::move(finding));
  }

  bool retains(ir::Value value) const override { return facts_.feeds_address(value); }

  void enter(cpu::Program& program, bool is_first_time) override {
    if (is_first_time) regions_.label_parameters(program);
    is_early_ = is_first_time && options_.starts_early;
    accesses_.enter(program, is_first_time);
  }

  void branch(cpu::Program& program, const ir::Op& op, ir::Value value) override {
    const Label label = program[value].label;
    if (!is_faulty(label)) return;
    reporter_.report_use(program, op, value, 0, label, "a branch");
    set_label(program[value], make_label(Mark::Reported));
  }

  void access(cpu::Program& program, const ir::Op& op, cpu::Access& access) override {
    if (Finding* finding = is_early_ ? reporter_.report(program, Kind::EarlyAccess, op, {}, 0) : nullptr)
      finding->message = "with launch_pdl, this access comes before gdc_wait(), while the kernel before may still run";
    accesses_.check(program, op, access);
    if (options_.nans && ir::changes_memory(op)) nans_.check_write(program, op, access);
    if (options_.undo != Options::Undo::None && ir::changes_memory(op)) journal_.record(access);
  }

  void after(cpu::Program& program, const ir::Op& op) override {
    label_results(program, op);
    if (op.kind == OpKind::Slice && op.operands.size() > 1) check_start(program, op);
    if (options_.nans) nans_.label_results(program, op);
  }

  void label_results(cpu::Program& program, const ir::Op& op) {
    if (op.kind == OpKind::Assume) return check_promise(program, op);
    is_early_ &= op.kind != OpKind::AwaitLaunch && op.attributes.text.find("griddepcontrol.wait") == std::string::npos;
    if (op.kind == OpKind::InlineAsm) accesses_.pass_inline(op);
    if (op.results.empty()) return;
    if (op.is(ir::ReadsGlobal)) return accesses_.label_result(program, op);
    // The executor has copied a hint's operand, labels and all.
    if (op.kind == OpKind::Hint) return check_promise(program, op);
    propagate_labels(program, op);
    if (const WrapWatch watch = facts_.wrap_watch(op); watch != WrapWatch::None && options_.index_overflow) {
      return label_wraps(program, op, watch);
    }
    switch (op.kind) {
      case OpKind::DivS:
      case OpKind::DivU:
      case OpKind::RemS:
      case OpKind::RemU:
        if (options_.division_by_zero) label_zero_divisors(program, op);
        break;
      case OpKind::Bitcast:
        if (program.type(op.result()).full->pointer && !program.type(op.operands[0]).full->pointer) {
          regions_.label_by_address(program, op.result());
        }
        break;
      default: break;
    }
  }

  bool absorbs(cpu::Program& program, const ir::Op& op, cpu::Fault fault, int lane,
               const std::string& message) override {
    // A program that an assertion ended may have held a lock.
    if (fault == cpu::Fault::Deadlock && reporter_.has(Kind::Assert)) return true;
    const bool has_lanes = fault == cpu::Fault::Assert || fault == cpu::Fault::Misaligned;
    const ir::Value tile = has_lanes ? op.operands[0] : ir::Value();
    if (const Label label = fault == cpu::Fault::Assert ? label_at(program[tile], lane) : 0; is_faulty(label)) {
      reporter_.report_use(program, op, tile, lane, label, "an assertion, which fails");
    }
    if (fault == cpu::Fault::BadDescriptor) accesses_.excuse_descriptor(program[op.operands[0]].scalar());
    Finding* finding = reporter_.report(program, kind_of(fault), op, tile, lane);
    if (finding == nullptr) return true;
    finding->message = message;
    const Region* region = fault == cpu::Fault::BadDescriptor ? regions_.find(program[op.operands[0]].label) : nullptr;
    if (region != nullptr && region->tensor != nullptr) finding->parameter = region->tensor->parameter;
    return true;
  }

 private:
  void check_start(cpu::Program& program, const ir::Op& slice) {
    const cpu::Tile& start = program[slice.operands[1]];
    if (!is_defined(start.label) ||
        (start.scalar() >= 0 && start.scalar() <= ir::last_start(program.function(), slice)))
      return;
    if (Finding* finding = reporter_.report(program, Kind::BadIndex, slice, {}, 0))
      finding->message = bad_index_message(program.function(), slice, start.scalar());
    // What was read is of no use, but an assignment leaves the tile itself whole.
    set_label(program[slice.result()], make_label(Mark::Reported));
  }

  void check_promise(cpu::Program& program, const ir::Op& op) {
    if (op.attributes.text.starts_with(ir::kDroppedValue)) {
      Finding* finding = reporter_.report(program, Kind::DroppedValue, op, {}, 0);
      if (finding != nullptr) finding->message = op.attributes.text.substr(ir::kDroppedValue.size());
      return;
    }
    std::optional<BrokenPromise> broken = find_broken_promise(program, op, regions_);
    if (!broken) return;
    Finding* finding = reporter_.report(program, Kind::FalseHint, op, op.operands[0], broken->lane);
    if (finding != nullptr) finding->message = std::move(broken->message);
  }

  const KernelFacts& facts_;
  const Options& options_;
  Regions regions_;
  Reporter reporter_;
  NanTracker nans_{reporter_};
  AccessChecks accesses_;
  Journal journal_;
  bool is_early_ = false;  ///< The program has yet to wait for the launch before.
};

}  // namespace

void sanitize(const cpu::Kernel& kernel, cpu::Launch launch, std::span<const Tensor> tensors, const Options& options,
              std::vector<Finding>& findings) {
  const KernelFacts facts(kernel.function());
  Sanitizer sanitizer(kernel.function(), facts, tensors, options);
  launch.observer = &sanitizer;
  try {
    kernel.launch(launch);
  } catch (...) {
    sanitizer.finish(findings);
    throw;
  }
  sanitizer.finish(findings);
}

void find_overflows(const cpu::Kernel& kernel, cpu::Launch launch, std::span<const Tensor> tensors, Options options,
                    std::vector<Finding>& findings) {
  if (!options.index_overflow) return;
  options.undo = Options::Undo::All;
  options.races = options.nans = false;
  launch.inspect = nullptr;
  launch.print = launch.warn = [](std::string_view) {};
  std::vector<Finding> all;
  sanitize(kernel, std::move(launch), tensors, options, all);
  for (Finding& finding : all) {
    if (finding.kind != Kind::IndexOverflow) continue;
    finding.message += "; tilec widens it for a tensor this large, and Triton does not";
    findings.push_back(std::move(finding));
  }
}

}  // namespace tilec::check
