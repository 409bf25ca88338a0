#include "check/symbolic/prover.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/arithmetic.h"
#include "check/symbolic/model.h"
#include "check/symbolic/solver.h"
#include "cpu/memory_operands.h"
#include "ir/view_access.h"

namespace tilec::check {
namespace {

using ir::OpKind;
using Outcome = Solution::Outcome;

/// In boxes. Bisecting the variables seldom settles a question about data, so little is spent on that.
constexpr int kBudget = 4000;
constexpr int kDataBudget = 200;

class Prover {
 public:
  Prover(const ir::Function& function, const KernelFacts& facts, std::array<int32_t, 3> grid,
         std::span<const uint64_t> arguments, std::span<const Tensor> tensors, const SmtSolver& solver)
      : function_(function), tensors_(tensors), solver_(solver), model_(function, facts, grid, arguments) {}

  /// Judges the accesses of `block`, which runs under `path`. Returns the condition that it does not end the program.
  Term visit(const ir::Block& block, Term path) {
    Term survives = Terms::kTrue;
    for (const ir::Op* op : block.ops) {
      survives = terms_.all(survives, visit(*op, terms_.all(path, survives)));
    }
    return survives;
  }

  std::vector<AccessVerdict> verdicts;

 private:
  /// One lane of an access, in every program.
  struct Site {
    const ir::Op& op;
    Index lane;
    Element address;
    Term active;
    int bytes;
  };

  Term visit(const ir::Op& op, Term path) {
    if (op.is(ir::ReadsGlobal | ir::WritesGlobal)) add_verdict(site_of(op, path));
    if (op.kind == OpKind::Slice && op.operands.size() > 1) judge_start(op, path);
    if (op.kind == OpKind::Exit) return Terms::kFalse;
    if (op.kind == OpKind::If) {
      const Term condition = model_.element(op.operands[0]).value;
      const Term opposite = terms_.negate(condition);
      const Term after_then = visit(op.regions[0], terms_.all(path, condition));
      const Term after_else = visit(op.regions[1], terms_.all(path, opposite));
      return terms_.all(terms_.any(opposite, after_then), terms_.any(condition, after_else));
    }
    return op.is(ir::Structured) ? visit_loop(op, path) : Terms::kTrue;
  }

  /// A float minimum or maximum is two integer atomics, one for each sign, which are judged as the one that was
  /// written.
  void add_verdict(Site site) {
    if (previous_ && site.op.kind == OpKind::Atomic && previous_->op.kind == OpKind::Atomic &&
        previous_->op.location == site.op.location && previous_->address.value == site.address.value &&
        previous_->address.root == site.address.root) {
      site.active = terms_.any(previous_->active, site.active);
      verdicts.pop_back();
    }
    verdicts.push_back(judge(site));
    previous_.emplace(std::move(site));
  }

  void judge_start(const ir::Op& slice, Term path) {
    const Term start = model_.element(slice.operands[1]).value;
    AccessVerdict& result = verdicts.emplace_back(AccessVerdict{&slice});
    previous_.reset();
    const auto witness = refute(terms_.all(path, terms_.outside(start, {0, ir::last_start(function_, slice)})), result);
    if (!witness) return;
    result.witness = finding_at({slice}, Kind::BadIndex, *witness);
    result.witness->message =
        bad_index_message(function_, slice, static_cast<int64_t>(evaluate(terms_, start, *witness).low));
  }

  Term visit_loop(const ir::Op& loop, Term path) {
    // Whether an earlier iteration has ended the program is not worked out.
    Term survives = Terms::kTrue;
    for (const ir::Block& region : loop.regions) {
      ir::walk(region, [&](const ir::Op& op) {
        const auto exits = [](const ir::Block& side) {
          return std::ranges::count(side.ops, OpKind::Exit, &ir::Op::kind) != 0;
        };
        if (op.kind != OpKind::If || std::ranges::none_of(op.regions, exits)) return;
        survives = terms_.all(survives, model_.opaque_condition(op.operands[0]));
      });
    }
    path = terms_.all(path, survives);
    if (loop.kind == OpKind::While) visit(loop.regions[0], terms_.all(path, model_.tests_while(loop)));
    const Term last = visit(loop.regions.back(), terms_.all(path, model_.enter_loop(loop)));
    return last == Terms::kFalse ? terms_.leaf(TermKind::Unknown, {0, 1}) : survives;
  }

  Site site_of(const ir::Op& op, Term path) {
    const cpu::MemoryOperands operands(op);
    const ir::Type& type = function_.type(operands.elements);
    Site site{op, model_.lanes(type.shape), {}, path, type.bytes()};
    if (!operands.is_view) {
      site.address = model_.element(operands.pointers, site.lane);
      if (operands.mask) site.active = terms_.all(path, model_.element(operands.mask, site.lane).value);
      return site;
    }
    const ir::ViewAccess view(op);
    site.address = model_.element(view.base);
    for (int axis = 0; axis < view.rank(); ++axis) {
      const bool gathers = function_.type(view.offsets[axis]).is_tile();
      const Element offset = model_.element(view.offsets[axis], gathers ? Index{site.lane[0]} : Index{});
      const Element stride = model_.element(view.strides[axis]);
      const Term index = gathers ? offset.value : terms_.add(offset.value, site.lane[axis]);
      site.address.value = terms_.add(site.address.value, terms_.scale(terms_.mul(index, stride.value), site.bytes));
      site.address.wrap = terms_.any(site.address.wrap, terms_.any(offset.wrap, stride.wrap));
      if (std::ranges::count(op.attributes.dims, axis) == 0) continue;
      // As when the kernel runs, an offset that has wrapped is a fault even where it falls outside the view.
      const Term inside = terms_.all(terms_.at_most(Terms::kFalse, index),
                                     terms_.less(index, model_.element(view.extents[axis]).value));
      site.active = terms_.all(site.active, terms_.any(inside, offset.wrap));
    }
    return site;
  }

  AccessVerdict judge(const Site& site) {
    AccessVerdict result{&site.op};
    if (const auto witness = refute(terms_.all(site.active, site.address.wrap), result)) {
      result.witness = overflow_finding(site, *witness);
      return result;
    }
    const Interval roots = terms_.range(site.address.root);
    for (Wide root = roots.low; root <= roots.high && !result.witness; ++root) {
      const Term is_root = terms_.equal(site.address.root, terms_.constant(root));
      const Term active = terms_.all(terms_.all(site.active, is_root), terms_.negate(site.address.wrap));
      const auto tensor = std::ranges::find(tensors_, root - 1, &Tensor::parameter);
      if (tensor != tensors_.end()) {
        judge_bounds(site, active, *tensor, result);
      } else if (solve(terms_, active, kDataBudget).outcome != Outcome::Impossible) {
        const bool has_data = terms_[site.address.value].has_data;
        result.verdict = std::max(result.verdict, has_data ? Verdict::DataDependent : Verdict::Undecided);
      }
    }
    return result;
  }

  void judge_bounds(const Site& site, Term active, const Tensor& tensor, AccessVerdict& result) {
    const Term offset = site.address.value;
    const Wide first = Wide{tensor.storage.address} - tensor.address;
    const Term strays = terms_.outside(offset, {first, first + tensor.storage.bytes - site.bytes});
    if (const auto witness = refute(terms_.all(active, strays), result)) {
      result.witness = bounds_finding(site, Kind::OutOfBounds, tensor, *witness);
      return;
    }
    const ViewBytes view(tensor);
    const Term from_start = terms_.sub(offset, terms_.constant(static_cast<int64_t>(view.begin() - tensor.address)));
    Term rest = from_start;
    Term leaves = terms_.less(from_start, Terms::kFalse);
    for (const ViewBytes::Axis& axis : view.axes()) {
      const Term stride = terms_.constant(axis.stride);
      leaves = terms_.any(leaves, terms_.at_most(terms_.scale(stride, axis.extent), rest));
      rest = terms_.make(TermKind::Rem, rest, stride);
    }
    leaves = terms_.any(leaves, terms_.less(terms_.constant(Wide{view.chunk()} - site.bytes), rest));
    if (view.axes().empty() && view.chunk() == tensor.storage.bytes) return;
    if (const auto witness = refute(terms_.all(active, leaves), result)) {
      result.witness = bounds_finding(site, Kind::OutsideView, tensor, *witness);
    }
  }

  /// Tries to show that `fault` never holds, and worsens the verdict if that fails. Returns a witness if there is one.
  std::optional<Assignment> refute(Term fault, AccessVerdict& result) {
    const bool has_data = terms_[fault].has_data;
    auto [found, is_new] = solutions_.try_emplace(fault);
    Solution& solution = found->second;
    if (is_new) solution = solve(terms_, fault, has_data ? kDataBudget : kBudget);
    if (is_new && solution.outcome == Outcome::Open && solver_ && !has_data && !terms_[fault].has_unknown)
      solution = ask_solver(fault);
    if (solution.outcome == Outcome::Impossible) return std::nullopt;
    if (solution.outcome == Outcome::Open) {
      result.verdict = std::max(result.verdict, has_data ? Verdict::DataDependent : Verdict::Undecided);
      return std::nullopt;
    }
    result.verdict = Verdict::Violated;
    return solution.witness;
  }

  Solution ask_solver(Term fault) const {
    const SmtAnswer answer = solver_(to_smt(terms_, fault));
    if (answer.is_satisfiable == false) return {Outcome::Impossible};
    Assignment witness;
    for (const Term term : terms_.slice(fault)) {
      const auto value = answer.model.find(fmt::format("t{}", term));
      if (terms_[term].kind == TermKind::Variable && value != answer.model.end()) witness[term] = value->second;
    }
    if (evaluate(terms_, fault, witness).low == 0) return {};
    return {Outcome::Found, witness};
  }

  Finding finding_at(const Site& site, Kind kind, const Assignment& witness) const {
    const auto value = [&](Term term) { return static_cast<int32_t>(evaluate(terms_, term, witness).low); };
    Finding finding{.kind = kind, .location = site.op.location};
    std::ranges::transform(model_.program_id(), finding.program_id.begin(), value);
    std::ranges::transform(site.lane, std::back_inserter(finding.lane), value);
    return finding;
  }

  Finding overflow_finding(const Site& site, const Assignment& witness) const {
    Finding finding = finding_at(site, Kind::IndexOverflow, witness);
    finding.message =
        fmt::format("the address of this {} comes from arithmetic that wraps at 32 bits", cpu::access_noun(site.op));
    for (const Term term : terms_.slice(site.address.wrap)) {
      const auto wrap = model_.wraps().find(term);
      if (finding.related || wrap == model_.wraps().end() || evaluate(terms_, term, witness).low == 0) continue;
      finding.related = Related{"this wraps", wrap->second->location};
    }
    const Wide root = evaluate(terms_, site.address.root, witness).low;
    if (std::ranges::count(tensors_, root - 1, &Tensor::parameter) != 0) finding.parameter = static_cast<int>(root - 1);
    return finding;
  }

  Finding bounds_finding(const Site& site, Kind kind, const Tensor& tensor, const Assignment& witness) const {
    Finding finding = finding_at(site, kind, witness);
    const uint64_t address = tensor.address + static_cast<uint64_t>(evaluate(terms_, site.address.value, witness).low);
    finding.parameter = tensor.parameter;
    finding.offset = static_cast<int64_t>(address - tensor.address);
    if (kind == Kind::OutOfBounds) finding.distance = distance_outside(tensor.storage, address, site.bytes);
    const std::string& name = function_.parameters()[tensor.parameter].name;
    finding.message =
        outside_message(site.op, pointer_text(name, tensor.address, address, site.bytes), finding.distance, site.bytes);
    return finding;
  }

  const ir::Function& function_;
  std::span<const Tensor> tensors_;
  const SmtSolver& solver_;
  LaunchModel model_;
  Terms& terms_ = model_.terms();
  std::map<Term, Solution> solutions_;
  std::optional<Site> previous_;
};

}  // namespace

std::vector<AccessVerdict> prove(const ir::Function& function, const KernelFacts& facts, std::array<int32_t, 3> grid,
                                 std::span<const uint64_t> arguments, std::span<const Tensor> tensors,
                                 const SmtSolver& solver) {
  if (std::ranges::min(grid) <= 0) return {};
  Prover prover(function, facts, grid, arguments, tensors, solver);
  prover.visit(function.body(), Terms::kTrue);
  return std::move(prover.verdicts);
}

}  // namespace tilec::check
