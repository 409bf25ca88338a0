#include "check/symbolic/model.h"

#include <algorithm>

#include "support/bits.h"

namespace tilec::check {
namespace {

using ir::OpKind;
using ir::Predicate;

Interval range_of_type(const ir::Type& type) {
  return type.is_bool() ? Interval{0, 1} : Interval::of_signed(type.bits());
}

Wide number_of(const ir::Type& type, uint64_t bits) {
  return type.is_bool() ? static_cast<int64_t>(bits & 1) : sign_extend(bits, type.bits());
}

std::vector<bool> find_memory_dependence(const ir::Function& function) {
  std::vector<bool> depends(function.value_count());
  for (bool changed = true; changed;) {
    changed = false;
    ir::walk(function.body(), [&](const ir::Op& op) {
      const auto any = [&](const ir::Values& values) {
        return std::ranges::any_of(values, [&](ir::Value value) { return depends[value.id]; });
      };
      const auto mark = [&](const ir::Values& values) {
        for (const ir::Value value : values) {
          changed = changed || !depends[value.id];
          depends[value.id] = true;
        }
      };
      if (!op.is(ir::ReadsGlobal) && !any(op.operands) &&
          std::ranges::none_of(op.regions, [&](const ir::Block& region) { return any(region.yielded()); })) {
        return;
      }
      mark(op.results);
      for (const ir::Block& region : op.regions) {
        const bool counts = op.kind == OpKind::For && !any({op.operands[0], op.operands[2]});
        mark({region.arguments.begin() + (counts ? 1 : 0), region.arguments.end()});
      }
    });
  }
  return depends;
}

size_t position_in(const ir::Values& values, ir::Value value) {
  return std::ranges::find(values, value) - values.begin();
}

}  // namespace

LaunchModel::LaunchModel(const ir::Function& function, const KernelFacts& facts, std::array<int32_t, 3> grid,
                         std::span<const uint64_t> arguments)
    : function_(function),
      facts_(facts),
      uses_(function),
      grid_(grid),
      arguments_(arguments),
      depends_on_memory_(find_memory_dependence(function)) {
  for (int axis = 0; axis < 3; ++axis) program_id_[axis] = terms_.leaf(TermKind::Variable, {0, grid[axis] - 1});
}

Index LaunchModel::lanes(const ir::Shape& shape) {
  const auto [found, is_new] = lanes_.try_emplace(shape);
  for (size_t axis = 0; is_new && axis < shape.size(); ++axis) {
    found->second.push_back(terms_.leaf(TermKind::Variable, {0, shape[axis] - 1}));
  }
  return found->second;
}

Element LaunchModel::element(ir::Value value, const Index& index) {
  constexpr int kMaxDepth = 1000;
  if (const auto found = elements_.find({value.id, index}); found != elements_.end()) return found->second;
  ++depth_;
  const Element result = depth_ > kMaxDepth || function_.type(value).is_float() ? opaque(value) : compute(value, index);
  --depth_;
  return elements_[{value.id, index}] = result;
}

Element LaunchModel::opaque(ir::Value value) {
  const TermKind kind = depends_on_memory_[value.id] ? TermKind::Data : TermKind::Unknown;
  return {terms_.leaf(kind, range_of_type(function_.type(value)))};
}

Term LaunchModel::opaque_condition(ir::Value value) {
  return terms_.leaf(depends_on_memory_[value.id] ? TermKind::Data : TermKind::Unknown, {0, 1});
}

Element LaunchModel::compute(ir::Value value, const Index& index) {
  const ir::Op* op = function_.definition(value);
  if (op == nullptr) return of_argument(value, index);
  const size_t position = position_in(op->results, value);
  switch (op->kind) {
    case OpKind::Constant: return {terms_.constant(number_of(function_.type(value), op->attributes.bits))};
    case OpKind::Hint: return element(op->operands[0], index);
    case OpKind::Arange: return {index[0]};
    case OpKind::ProgramId: return {program_id_[op->attributes.axis]};
    case OpKind::NumPrograms: return {terms_.constant(grid_[op->attributes.axis])};
    case OpKind::If: {
      const Term condition = element(op->operands[0]).value;
      const auto side = [&](int region) { return element(op->regions[region].yielded()[position], index); };
      if (condition <= Terms::kTrue) return side(condition == Terms::kTrue ? 0 : 1);
      return choose(condition, side(0), side(1));
    }
    case OpKind::For: enter_loop(*op); return of_induction(*op, position, loops_.at(op).trips, index);
    case OpKind::Broadcast:
    case OpKind::Reshape:
    case OpKind::Trans:
    case OpKind::Join:
    case OpKind::Split:
    case OpKind::Slice:
    case OpKind::Concat:
    case OpKind::Gather: return of_rearrangement(*op, value, index);
    default: break;
  }
  const bool is_integer_arithmetic =
      op->is(ir::Elementwise) && op->is(ir::Pure) && op->kind != OpKind::Libdevice &&
      std::ranges::none_of(op->operands, [&](ir::Value operand) { return function_.type(operand).is_float(); });
  return is_integer_arithmetic ? of_arithmetic(*op, index) : opaque(value);
}

Element LaunchModel::of_argument(ir::Value value, const Index& index) {
  const ir::Op* loop = uses_.parent(value);
  if (loop == nullptr) {
    const size_t parameter = position_in(function_.body().arguments, value);
    if (function_.type(value).pointer) return {.root = terms_.constant(parameter + 1)};
    return {terms_.constant(number_of(function_.type(value), arguments_[parameter]))};
  }
  const Term iteration = loops_.at(loop).iteration;
  const size_t position =
      std::min(position_in(loop->regions.front().arguments, value), position_in(loop->regions.back().arguments, value));
  if (loop->kind == OpKind::While) return of_induction(*loop, position, iteration, index);
  if (position > 0) return of_induction(*loop, position - 1, iteration, index);
  const Element start = element(loop->operands[0]);
  return {terms_.add(start.value, terms_.mul(iteration, element(loop->operands[2]).value)), start.wrap};
}

bool LaunchModel::is_invariant(ir::Value value, const ir::Op& loop) const {
  std::vector<ir::Value> pending = {value};
  for (int budget = 256; !pending.empty(); --budget) {
    const ir::Value next = pending.back();
    pending.pop_back();
    if (!uses_.is_inside(next, loop)) continue;
    const ir::Op* op = function_.definition(next);
    if (budget <= 0 || op == nullptr || !op->is(ir::Pure) || !op->regions.empty()) return false;
    pending.insert(pending.end(), op->operands.begin(), op->operands.end());
  }
  return true;
}

bool LaunchModel::sum_inner_loop(const ir::Op& loop, const ir::Op& inner, size_t position, const Index& index,
                                 Steps& sum) {
  const ir::Block& body = inner.regions[0];
  Steps each;
  if (!std::ranges::all_of(std::span(inner.operands).first(3),
                           [&](ir::Value bound) { return is_invariant(bound, loop); }) ||
      !sum_steps(loop, body.arguments[position + 1], body.yielded()[position], index, each)) {
    return false;
  }
  enter_loop(inner);
  const Term trips = loops_.at(&inner).trips;
  sum.total = terms_.add(sum.total, terms_.mul(trips, each.total));
  sum.wrap = terms_.any(sum.wrap, terms_.all(terms_.less(Terms::kFalse, trips), each.wrap));
  if (each.addition != nullptr) sum.addition = each.addition;
  return true;
}

bool LaunchModel::sum_steps(const ir::Op& loop, ir::Value argument, ir::Value value, const Index& index, Steps& sum) {
  while (value != argument) {
    const ir::Op* op = function_.definition(value);
    if (op == nullptr || op->operands.empty() || !uses_.is_inside(value, loop)) return false;
    if (op->kind == OpKind::For) {
      const size_t position = position_in(op->results, value);
      if (!sum_inner_loop(loop, *op, position, index, sum)) return false;
      value = op->operands[position + 3];
      continue;
    }
    value = op->operands[0];
    if (op->kind == OpKind::Hint) continue;
    if (op->kind != OpKind::Add && op->kind != OpKind::Sub && op->kind != OpKind::AddPtr) return false;
    ir::Value step = op->operands[1];
    if (op->kind == OpKind::Add && is_invariant(value, loop)) std::swap(step, value);
    if (!is_invariant(step, loop)) return false;
    const Element added = element(step, index);
    const int scale = op->kind == OpKind::AddPtr ? ir::byte_width(function_.type(value).scalar) : 1;
    sum.total = terms_.add(sum.total, terms_.scale(added.value, op->kind == OpKind::Sub ? -1 : scale));
    sum.wrap = terms_.any(sum.wrap, added.wrap);
    sum.addition = op;
  }
  return true;
}

Element LaunchModel::of_induction(const ir::Op& loop, size_t position, Term iterations, const Index& index) {
  const bool is_for = loop.kind == OpKind::For;
  const ir::Block& body = loop.regions.back();
  const ir::Value argument = body.arguments[position + (is_for ? 1 : 0)];
  Steps step;
  if (function_.type(argument).is_bool() || !sum_steps(loop, argument, body.yielded()[position], index, step)) {
    return opaque(argument);
  }
  Element result = element(loop.operands[position + (is_for ? 3 : 0)], index);
  if (step.addition == nullptr) return result;
  const Term exact = terms_.add(result.value, terms_.mul(iterations, step.total));
  result.wrap = terms_.any(result.wrap, terms_.all(terms_.less(Terms::kFalse, iterations), step.wrap));
  result = fit(*step.addition, exact, result);
  // A While has no bound on its iterations but its condition, which a wrapped counter would satisfy again and again.
  if (!is_for) result.value = exact;
  return result;
}

Term LaunchModel::enter_loop(const ir::Op& loop) {
  if (loop.kind == OpKind::While) {
    constexpr Wide kMaxIterations = Wide{1} << 40;
    if (!loops_.contains(&loop)) loops_[&loop].iteration = terms_.leaf(TermKind::Variable, {0, kMaxIterations});
    const Term iteration = loops_[&loop].iteration;
    const ir::Value test = loop.regions[0].yielded()[0];
    const Term condition = element(test).value;
    // A convex condition that holds now and at the start has held all along.
    const Term at_start = terms_.substitute(condition, iteration, Terms::kFalse);
    const Term both = terms_.all(at_start, condition);
    return is_convex(condition, iteration) ? both : terms_.all(both, opaque_condition(test));
  }
  const Term start = element(loop.operands[0]).value;
  const Term stop = element(loop.operands[1]).value;
  const Term step = terms_.make(TermKind::Max, element(loop.operands[2]).value, Terms::kTrue);
  if (!loops_.contains(&loop)) {
    const Term rounded_up = terms_.add(terms_.sub(stop, start), terms_.sub(step, Terms::kTrue));
    const Term trips = terms_.make(TermKind::Max, terms_.make(TermKind::FloorDiv, rounded_up, step), Terms::kFalse);
    loops_[&loop] = {terms_.leaf(TermKind::Variable, {0, std::max<Wide>(terms_.range(trips).high - 1, 0)}), trips};
  }
  return terms_.less(element(loop.regions[0].arguments[0]).value, stop);
}

Term LaunchModel::tests_while(const ir::Op& loop) {
  const Term runs = enter_loop(loop);
  const Term iteration = loops_[&loop].iteration;
  const Term ran_before = terms_.substitute(runs, iteration, terms_.sub(iteration, Terms::kTrue));
  return terms_.any(terms_.less(iteration, Terms::kTrue), ran_before);
}

bool LaunchModel::is_convex(Term condition, Term variable) {
  std::unordered_map<Term, bool> varies;
  for (const Term term : terms_.slice(condition)) {
    const TermNode& node = terms_[term];
    const auto count = std::ranges::count_if(node.operands, [&](Term operand) { return varies[operand]; });
    varies[term] = term == variable || count > 0;
    const bool keeps_linear = node.kind == TermKind::Add || (node.kind == TermKind::Mul && count == 1);
    if (count > 0 && !keeps_linear && node.kind != TermKind::Less && node.kind != TermKind::All) return false;
  }
  return true;
}

Element LaunchModel::choose(Term condition, const Element& a, const Element& b) {
  return {terms_.select(condition, a.value, b.value), terms_.select(condition, a.wrap, b.wrap),
          terms_.select(condition, a.root, b.root)};
}

Element LaunchModel::of_rearrangement(const ir::Op& op, ir::Value result, const Index& index) {
  const ir::Shape& from = function_.type(op.operands[0]).shape;
  const ir::Shape& to = function_.type(result).shape;
  Index source(from.size());
  if (op.kind == OpKind::Broadcast) {
    for (size_t axis = 0; axis < from.size(); ++axis) source[axis] = from[axis] == 1 ? Terms::kFalse : index[axis];
  } else if (op.kind == OpKind::Trans) {
    for (size_t axis = 0; axis < from.size(); ++axis) source[op.attributes.dims[axis]] = index[axis];
  } else if (op.kind == OpKind::Join) {
    source.assign(index.begin(), index.end() - 1);
    return choose(terms_.less(index.back(), Terms::kTrue), element(op.operands[0], source),
                  element(op.operands[1], source));
  } else if (op.kind == OpKind::Split) {
    std::ranges::copy(index, source.begin());
    source.back() = terms_.constant(position_in(op.results, result));
  } else if (op.kind == OpKind::Slice) {
    Term first = terms_.constant(op.attributes.dims[0]);
    if (op.operands.size() > 1) {
      const Term start = element(op.operands[1]).value;
      const Term last = terms_.constant(ir::last_start(function_, op));
      first = terms_.select(terms_.less(start, first), first, terms_.select(terms_.less(last, start), last, start));
    }
    source = index;
    source[op.attributes.axis] = terms_.add(first, terms_.scale(index[op.attributes.axis], op.attributes.dims[1]));
  } else if (op.kind == OpKind::Concat) {
    source = index;
    Element picked;
    int first = 0;
    for (const ir::Value part : op.operands) {
      source[op.attributes.axis] = terms_.sub(index[op.attributes.axis], terms_.constant(first));
      const Element own = element(part, source);
      picked = first == 0 ? own : choose(terms_.less(source[op.attributes.axis], Terms::kFalse), picked, own);
      first += function_.type(part).shape[op.attributes.axis];
    }
    return picked;
  } else if (op.kind == OpKind::Gather) {
    const int extent = from[op.attributes.axis];
    const Term picked = element(op.operands[1], index).value;
    source = index;
    source[op.attributes.axis] =
        terms_.sub(picked, terms_.scale(terms_.make(TermKind::FloorDiv, picked, terms_.constant(extent)), extent));
    if (is_power_of_two(extent)) source[op.attributes.axis] = terms_.wrap(picked, {0, extent - 1});
  } else {
    Term position = Terms::kFalse;
    for (size_t axis = 0; axis < to.size(); ++axis)
      position = terms_.add(terms_.scale(position, to[axis]), index[axis]);
    for (size_t axis = from.size(); axis-- > 0;) {
      const Term extent = terms_.constant(from[axis]);
      source[axis] = terms_.make(TermKind::Rem, position, extent);
      position = terms_.make(TermKind::Div, position, extent);
    }
  }
  return element(op.operands[0], source);
}

Term LaunchModel::comparison(const ir::Op& op, Term a, Term b) {
  const ir::Type& type = function_.type(op.operands[0]);
  const Predicate predicate = op.attributes.predicate;
  if (predicate >= Predicate::LtU) {
    a = as_unsigned(a, type.bits());
    b = as_unsigned(b, type.bits());
  } else if (type.is_bool()) {
    std::swap(a, b);  // Read as signed, true is the lesser.
  }
  switch (predicate) {
    case Predicate::Eq: return terms_.equal(a, b);
    case Predicate::Ne: return terms_.negate(terms_.equal(a, b));
    case Predicate::Lt:
    case Predicate::LtU: return terms_.less(a, b);
    case Predicate::Le:
    case Predicate::LeU: return terms_.at_most(a, b);
    case Predicate::Gt:
    case Predicate::GtU: return terms_.less(b, a);
    case Predicate::Ge:
    case Predicate::GeU: return terms_.at_most(b, a);
  }
  TILEC_UNREACHABLE();
}

Term LaunchModel::exact_result(const ir::Op& op, Term a, Term b) {
  const ir::Type& type = function_.type(op.operands[0]);
  const int bits = type.bits();
  const auto on_unsigned = [&](TermKind kind) { return terms_.make(kind, as_unsigned(a, bits), as_unsigned(b, bits)); };
  const auto power = [&] {
    return terms_.make(TermKind::Pow2, terms_.make(TermKind::Min, as_unsigned(b, bits), terms_.constant(bits)));
  };
  switch (op.kind) {
    case OpKind::Add: return terms_.add(a, b);
    case OpKind::Sub: return terms_.sub(a, b);
    case OpKind::Mul: return terms_.mul(a, b);
    case OpKind::MulHiU:
      return terms_.make(TermKind::FloorDiv, on_unsigned(TermKind::Mul), terms_.constant(Wide{1} << bits));
    case OpKind::DivS: return terms_.make(TermKind::Div, a, b);
    case OpKind::RemS: return terms_.make(TermKind::Rem, a, b);
    case OpKind::DivU: return on_unsigned(TermKind::Div);
    case OpKind::RemU: return on_unsigned(TermKind::Rem);
    case OpKind::And: return terms_.make(type.is_bool() ? TermKind::All : TermKind::BitAnd, a, b);
    case OpKind::Or: return terms_.make(type.is_bool() ? TermKind::Any : TermKind::BitOr, a, b);
    case OpKind::Xor:
      if (!type.is_bool()) return terms_.make(TermKind::BitXor, a, b);
      return terms_.any(terms_.all(a, terms_.negate(b)), terms_.all(terms_.negate(a), b));
    case OpKind::Shl: return terms_.mul(a, power());
    case OpKind::ShrS: return terms_.make(TermKind::FloorDiv, a, power());
    case OpKind::ShrU: return terms_.make(TermKind::FloorDiv, as_unsigned(a, bits), power());
    case OpKind::MinS: return terms_.make(type.is_bool() ? TermKind::Any : TermKind::Min, a, b);
    case OpKind::MaxS: return terms_.make(type.is_bool() ? TermKind::All : TermKind::Max, a, b);
    case OpKind::MinU: return on_unsigned(TermKind::Min);
    case OpKind::MaxU: return on_unsigned(TermKind::Max);
    case OpKind::AbsS: return terms_.make(TermKind::Max, a, terms_.scale(a, -1));
    case OpKind::CmpI: return comparison(op, a, b);
    case OpKind::ExtS: return type.is_bool() ? terms_.scale(a, -1) : a;
    case OpKind::ExtU: return as_unsigned(a, bits);
    case OpKind::Trunc:
    case OpKind::Bitcast: return a;
    case OpKind::AddPtr: return terms_.add(a, terms_.scale(b, ir::byte_width(type.scalar)));
    default: TILEC_UNREACHABLE();
  }
}

Element LaunchModel::fit(const ir::Op& op, Term exact, Element operands) {
  const ir::Type& type = function_.type(op.result());
  if (const WrapWatch watch = facts_.wrap_watch(op); watch != WrapWatch::None) {
    const Interval bounds = watch == WrapWatch::Signed ? Interval::of_signed(32) : Interval::of_unsigned(32);
    const Term own = terms_.outside(exact, bounds);
    wraps_.emplace(own, &op);
    operands.wrap = terms_.any(operands.wrap, own);
  }
  return {type.pointer ? exact : terms_.wrap(exact, range_of_type(type)), operands.wrap, operands.root};
}

Element LaunchModel::of_arithmetic(const ir::Op& op, const Index& index) {
  const ir::Type& from = function_.type(op.operands[0]);
  Element a = element(op.operands[0], index);
  Element b = op.operands.size() > 1 ? element(op.operands[1], index) : Element{};
  if (op.kind == OpKind::Select) return choose(a.value, b, element(op.operands[2], index));
  const bool needs_address = from.pointer != function_.type(op.result()).pointer &&
                             (op.kind != OpKind::CmpI || a.root != b.root || a.root == Terms::kFalse);
  if (needs_address || (op.kind == OpKind::MulHiU && from.bits() == 64)) return opaque(op.result());
  if (facts_.wrap_watch(op) == WrapWatch::Unsigned && op.kind != OpKind::Trunc) {
    a.value = as_unsigned(a.value, 32);
    b.value = as_unsigned(b.value, 32);
  }
  const Term wrap = passes_wraps(op) ? terms_.any(a.wrap, b.wrap) : Terms::kFalse;
  return fit(op, exact_result(op, a.value, b.value), {0, wrap, op.kind == OpKind::CmpI ? Terms::kFalse : a.root});
}

}  // namespace tilec::check
