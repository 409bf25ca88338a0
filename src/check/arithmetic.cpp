#include "check/arithmetic.h"

#include <fmt/core.h>

#include "check/label.h"
#include "cpu/elements/rearrange.h"

namespace tilec::check {
namespace {

using cpu::Buffer;
using cpu::Program;
using ir::OpKind;

/// Raises to `label` the elements of the result for which `holds(lane)`.
template <class Holds>
void label_where(Program& program, const ir::Op& op, Label label, const Holds& holds) {
  Buffer labels;
  for (int lane = 0; lane < program.type(op.result()).count; ++lane) {
    if (!holds(lane)) continue;
    if (!labels) labels = copy_labels(program, op.result());
    Label& current = labels.data<Label>()[lane];
    // The first operation to go wrong is the cause.
    if (mark_of(current) < mark_of(label)) current = label;
  }
  if (labels) set_labels(program, op.result(), std::move(labels));
}

/// Whether an operation on integers of type T, which has 32 bits, loses its exact result.
template <class T>
bool wraps(OpKind kind, T a, T b) {
  T result = 0;
  if (kind == OpKind::Add) return __builtin_add_overflow(a, b, &result);
  if (kind == OpKind::Sub) return __builtin_sub_overflow(a, b, &result);
  if (kind == OpKind::Mul) return __builtin_mul_overflow(a, b, &result);
  return __builtin_mul_overflow(a, int64_t{1} << std::min<uint32_t>(b, 32), &result);
}

template <class T>
void label_wraps_as(Program& program, const ir::Op& op) {
  const Label label = make_label(Mark::Wrapped, op.id);
  const cpu::Tile& a = program[op.operands[0]];
  if (op.kind == OpKind::Trunc) {
    const Buffer wide = program.dense(op.operands[0]);
    return label_where(program, op, label, [values = wide.data<int64_t>()](int lane) {
      return values[lane] != static_cast<T>(values[lane]);
    });
  }
  if (const cpu::Tile& b = program[op.operands[1]]; a.is_uniform() && b.is_uniform()) {
    if (wraps<T>(op.kind, a.scalar(), b.scalar())) label_where(program, op, label, [](int) { return true; });
    return;
  }
  const Buffer left = program.dense(op.operands[0]);
  const Buffer right = program.dense(op.operands[1]);
  label_where(program, op, label, [kind = op.kind, x = left.data<T>(), y = right.data<T>()](int lane) {
    return wraps(kind, x[lane], y[lane]);
  });
}

/// Checks the promises of a Hint about its operand.
class HintCheck {
 public:
  HintCheck(const Program& program, const ir::Op& op)
      : program_(program),
        value_(op.operands[0]),
        type_(program.type(value_)),
        promised_(op.attributes.dims),
        unit_(type_.full->pointer ? ir::byte_width(type_.full->scalar) : 1) {}

  /// Only the first element of a run of consecutive values has to be a multiple.
  std::optional<BrokenPromise> multiple_of(int64_t origin) const {
    const int64_t divisor = std::ranges::max(promised_);
    const cpu::Tile& tile = program_[value_];
    const auto keeps_it = [&](int64_t stride) { return stride == unit_ || stride % divisor == 0; };
    const auto excess = [&](int lane) {
      return static_cast<int64_t>(static_cast<uint64_t>(at(lane)) - origin) % divisor;
    };
    if (divisor <= 1) return std::nullopt;
    if (tile.is_linear() && excess(0) == 0 && std::ranges::all_of(tile.affine.strides, keeps_it)) {
      return std::nullopt;
    }
    for (int lane = 0; lane < type_.count; ++lane) {
      if (excess(lane) == 0 || !is_known(lane) || continues_a_run(lane)) continue;
      const std::string got = type_.full->pointer ? fmt::format("the address is {} bytes past one", excess(lane))
                                                  : fmt::format("the value is {}", at(lane));
      return BrokenPromise{lane, fmt::format("tl.multiple_of promises a multiple of {}, but {}", divisor, got)};
    }
    return std::nullopt;
  }

  /// Within each aligned group, neighbours differ by one element, or if not `consecutive` by nothing.
  std::optional<BrokenPromise> groups(bool consecutive) const {
    const cpu::Tile& tile = program_[value_];
    const int64_t step = consecutive ? unit_ : 0;
    for (int axis = 0; axis < type_.rank; ++axis) {
      const cpu::AxisView view(type_.full->shape, axis);
      if (promised_[axis] <= 1 || (tile.form == cpu::Form::Affine && tile.affine.strides[axis] == step)) continue;
      for (int lane = 0; lane < type_.count; ++lane) {
        if (lane / view.inner % view.extent % promised_[axis] == 0 || follows(lane, view.inner, step)) continue;
        return BrokenPromise{lane,
                             fmt::format("tl.max_{} promises groups of {} {} values on axis {}, but {} follows {}",
                                         consecutive ? "contiguous" : "constancy", promised_[axis],
                                         consecutive ? "consecutive" : "equal", axis, at(lane), at(lane - view.inner))};
      }
    }
    return std::nullopt;
  }

 private:
  int64_t at(int lane) const { return program_.element(value_, lane); }
  bool is_known(int lane) const { return is_defined(label_at(program_[value_], lane)); }

  bool follows(int lane, int distance, int64_t step) const {
    return !is_known(lane) || !is_known(lane - distance) ||
           static_cast<uint64_t>(at(lane)) - at(lane - distance) == static_cast<uint64_t>(step);
  }

  bool continues_a_run(int lane) const {
    for (int axis = 0; axis < type_.rank; ++axis) {
      const cpu::AxisView view(type_.full->shape, axis);
      if (lane / view.inner % view.extent != 0 && follows(lane, view.inner, unit_)) return true;
    }
    return false;
  }

  const Program& program_;
  ir::Value value_;
  const cpu::TileType& type_;
  const std::vector<int>& promised_;
  int64_t unit_;
};

}  // namespace

void label_wraps(Program& program, const ir::Op& op, WrapWatch watch) {
  if (watch == WrapWatch::Unsigned) return label_wraps_as<uint32_t>(program, op);
  // The executor keeps a result affine only if it is exact.
  if (program[op.result()].form != cpu::Form::Affine) label_wraps_as<int32_t>(program, op);
}

std::string bad_index_message(const ir::Function& function, const ir::Op& slice, int64_t start) {
  const int axis = slice.attributes.axis;
  const int extent = function.type(slice.operands[0]).shape[axis];
  const int length = function.type(slice.result()).shape[axis];
  if (start < 0) start -= extent;  // As it was written.
  const std::string what =
      length == 1 ? fmt::format("the index {}", start) : fmt::format("a slice of {} from {}", length, start);
  return fmt::format("{} is out of range for axis {} of a tile, whose extent is {}", what, axis, extent);
}

void label_zero_divisors(Program& program, const ir::Op& op) {
  const cpu::Tile& divisor = program[op.operands[1]];
  if (divisor.is_uniform() && divisor.scalar() != 0) return;
  label_where(program, op, make_label(Mark::ZeroDivisor, op.id), [&](int lane) {
    return program.element(op.operands[1], lane) == 0 && is_defined(label_at(divisor, lane));
  });
}

std::optional<BrokenPromise> find_broken_promise(const Program& program, const ir::Op& op, const Regions& regions) {
  const ir::Value value = op.operands[0];
  if (op.kind == OpKind::Assume) {
    for (int lane = cpu::first_false_lane(program, value); lane >= 0 && lane < program.type(value).count; ++lane) {
      if (program.element(value, lane) == 0 && is_defined(label_at(program[value], lane))) {
        return BrokenPromise{lane, "the condition of tl.assume is false"};
      }
    }
    return std::nullopt;
  }
  if (program.type(value).full->is_float() || op.attributes.dims.empty()) return std::nullopt;
  const HintCheck check(program, op);
  const ir::HintKind hint = op.attributes.hint;
  if (hint == ir::HintKind::MaxContiguous || hint == ir::HintKind::MaxConstancy) {
    return check.groups(hint == ir::HintKind::MaxContiguous);
  }
  if (hint != ir::HintKind::MultipleOf) return std::nullopt;
  // A GPU's allocator aligns storages to 256 bytes or more, and the CPU's only to 16 or 64, so count from the start.
  const Region* region = regions.find(label_at(program[value], 0));
  const bool is_allocated = region != nullptr && region->storage.address % 16 == 0;
  return check.multiple_of(is_allocated ? static_cast<int64_t>(region->storage.address) : 0);
}

}  // namespace tilec::check
