#include "check/label.h"

#include <cstring>

#include "check/kernel_facts.h"
#include "cpu/elements/isa.h"
#include "cpu/elements/rearrange.h"

namespace tilec::check {
namespace {

using cpu::Buffer;
using cpu::Program;
using ir::OpKind;

constexpr int kBytes = sizeof(Label);

struct Raise {
  static void run(Label* labels, const Label* others, int count) {
#pragma omp simd
    for (int i = 0; i < count; ++i) labels[i] = labels[i] > others[i] ? labels[i] : others[i];
  }
};

void raise(Label* labels, const Label* others, int count) { cpu::best_build<Raise>()(labels, others, count); }

Label highest(const Label* labels, int count) {
  Label top = 0;
#pragma omp simd reduction(max : top)
  for (int i = 0; i < count; ++i) top = top > labels[i] ? top : labels[i];
  return top;
}

/// The labels that a result of `op` keeps: all from this one up.
Label lowest_kept(const Program& program, const ir::Op& op, ir::Value result) {
  if (program.type(result).full->pointer) return 0;
  return make_label(passes_wraps(op) ? Mark::Wrapped : Mark::Nan);
}

/// For each element, the highest label of the operands, which have one shape.
Buffer highest_of_operands(const Program& program, const ir::Op& op) {
  Buffer labels = copy_labels(program, op.operands[0]);
  for (const ir::Value operand : std::span(op.operands).subspan(1)) {
    if (!program[operand].labels && program[operand].label == 0) continue;
    raise(labels.data<Label>(), dense_labels(program, operand).data<Label>(), program.type(operand).count);
  }
  return labels;
}

/// Whether one operand of `op` can decide the result whatever the other holds, as in `0 & x`.
bool has_absorbing_value(const ir::Op& op) {
  return op.kind == OpKind::And || op.kind == OpKind::Or || op.kind == OpKind::Mul;
}

void clear_absorbed(const Program& program, const ir::Op& op, Label* labels) {
  const cpu::TileType& type = program.type(op.result());
  const uint64_t all_ones = type.full->is_bool() ? 1 : ~uint64_t{0};
  for (const ir::Value operand : op.operands) {
    const Buffer values = program.dense(operand);
    const Buffer own = dense_labels(program, operand);
    cpu::with_unsigned(type.bytes, [&]<class U>(U) {
      const auto absorbing = static_cast<U>(op.kind == OpKind::Or ? all_ones : 0);
      for (int i = 0; i < type.count; ++i) {
        if (values.data<U>()[i] == absorbing && is_defined(own.data<Label>()[i])) labels[i] = own.data<Label>()[i];
      }
    });
  }
}

Buffer select_labels(const Program& program, const ir::Op& op) {
  const int count = program.type(op.result()).count;
  const Buffer condition = program.dense(op.operands[0]);
  const Buffer if_true = dense_labels(program, op.operands[1]);
  Buffer result = copy_labels(program, op.operands[2]);
  const auto* picks = condition.data<uint8_t>();
  const auto* picked = if_true.data<Label>();
  auto* labels = result.data<Label>();
#pragma omp simd
  for (int i = 0; i < count; ++i) labels[i] = (picked[i] & -Label{picks[i]}) | (labels[i] & (Label{picks[i]} - 1));
  raise(labels, dense_labels(program, op.operands[0]).data<Label>(), count);
  return result;
}

Buffer combined_labels(const Program& program, const ir::Op& op) {
  const cpu::AxisView view(program.type(op.operands[0]).full->shape, op.attributes.axis);
  Buffer all = highest_of_operands(program, op);
  Buffer reduced = program.allocate(static_cast<size_t>(view.outer) * view.inner, kBytes);
  const ptrdiff_t step = op.attributes.reverse ? -view.inner : view.inner;
  for (ptrdiff_t slab = 0; slab < view.outer; ++slab) {
    Label* row = all.data<Label>() + (slab * view.extent + (step < 0 ? view.extent - 1 : 0)) * view.inner;
    for (int position = 1; position < view.extent; ++position, row += step) {
      for (int i = 0; i < view.inner; ++i) row[step + i] = std::max(row[step + i], row[i]);
    }
    std::copy_n(row, view.inner, reduced.data<Label>() + slab * view.inner);
  }
  return op.kind == OpKind::Scan ? all : reduced;
}

/// A product's element depends on one row of the left operand and one column of the right.
Buffer dot_labels(const Program& program, const ir::Op& op) {
  const cpu::TileType& type = program.type(op.result());
  const int columns = type.full->shape.back();
  const int rows = type.full->shape[type.rank - 2];
  const int depth = program.type(op.operands[0]).full->shape.back();
  const Buffer a = dense_labels(program, op.operands[0]);
  const Buffer b = dense_labels(program, op.operands[1]);
  Buffer result = copy_labels(program, op.operands[2]);
  std::vector<Label> of_column(columns);
  for (ptrdiff_t batch = 0; batch < type.count / (rows * columns); ++batch) {
    std::ranges::fill(of_column, 0);
    for (int k = 0; k < depth; ++k) raise(of_column.data(), b.data<Label>() + (batch * depth + k) * columns, columns);
    for (ptrdiff_t row = batch * rows; row < (batch + 1) * rows; ++row) {
      Label* labels = result.data<Label>() + row * columns;
      raise(labels, of_column.data(), columns);
      const Label of_row = highest(a.data<Label>() + row * depth, depth);
      for (int column = 0; of_row != 0 && column < columns; ++column) labels[column] = std::max(labels[column], of_row);
    }
  }
  return result;
}

Buffer histogram_labels(const Program& program, const ir::Op& op) {
  const ir::Value mask = op.operand_or_none(1);
  Label top = 0;
  for (int lane = 0; lane < program.type(op.operands[0]).count; ++lane) {
    if (mask) top = std::max(top, label_at(program[mask], lane));
    if (!mask || program.element(mask, lane) != 0) top = std::max(top, label_at(program[op.operands[0]], lane));
  }
  Buffer labels = program.allocate(program.type(op.result()).count, kBytes);
  cpu::fill_elements(labels.data(), top, kBytes, program.type(op.result()).count);
  return labels;
}

/// Moves labels as the operation moves elements.
Buffer rearranged_labels(const Program& program, const ir::Op& op, size_t result_index) {
  const cpu::TileType& to = program.type(op.result());
  const ir::Shape& from = program.type(op.operands[0]).full->shape;
  const Buffer source = dense_labels(program, op.operands[0]);
  Buffer result = program.allocate(to.count, kBytes);
  if (op.kind == OpKind::Broadcast) {
    cpu::broadcast_elements(result.data(), source.data(), kBytes, from, to.full->shape);
  } else if (op.kind == OpKind::Trans) {
    cpu::transpose_elements(result.data(), source.data(), kBytes, from, op.attributes.dims);
  } else if (op.kind == OpKind::Join) {
    cpu::join_elements(result.data(), source.data(), dense_labels(program, op.operands[1]).data(), kBytes,
                       to.count / 2);
  } else if (op.kind == OpKind::Split) {
    const cpu::CopyAxis every_other{to.count, 2};
    cpu::copy_strided(result.data(), source.data<Label>() + result_index, kBytes, {&every_other, 1});
  } else {
    cpu::gather_elements(result.data(), source.data(), kBytes, program.dense(op.operands[1]).data<int32_t>(),
                         {from, op.attributes.axis}, to.full->shape[op.attributes.axis]);
    raise(result.data<Label>(), dense_labels(program, op.operands[1]).data<Label>(), to.count);
  }
  return result;
}

Buffer sliced_labels(const Program& program, const ir::Op& op) {
  Buffer result =
      cpu::sliced_or_joined(program, op, kBytes, [&](ir::Value tile) { return dense_labels(program, tile); });
  const Label of_start = op.kind == OpKind::Slice ? program[op.operands.back()].label : 0;
  for (int lane = 0; of_start != 0 && lane < program.type(op.result()).count; ++lane)
    result.data<Label>()[lane] = std::max(result.data<Label>()[lane], of_start);
  return result;
}

/// In a new buffer.
Buffer result_labels(const Program& program, const ir::Op& op, size_t result_index) {
  switch (op.kind) {
    case OpKind::Select: return select_labels(program, op);
    case OpKind::Reduce:
    case OpKind::Scan: return combined_labels(program, op);
    case OpKind::Dot: return dot_labels(program, op);
    case OpKind::Histogram: return histogram_labels(program, op);
    case OpKind::Slice:
    case OpKind::Concat: return sliced_labels(program, op);
    case OpKind::Broadcast:
    case OpKind::Trans:
    case OpKind::Join:
    case OpKind::Split:
    case OpKind::Gather: return rearranged_labels(program, op, result_index);
    default: break;
  }
  Buffer labels = highest_of_operands(program, op);
  if (has_absorbing_value(op)) clear_absorbed(program, op, labels.data<Label>());
  return labels;
}

/// Whether the labels of the results vary, although each operand has just one.
bool picks_among_operands(const ir::Op& op) {
  return op.kind == OpKind::Select || op.kind == OpKind::Join || op.kind == OpKind::Concat ||
         op.kind == OpKind::Histogram || has_absorbing_value(op);
}

}  // namespace

Buffer dense_labels(const Program& program, ir::Value value) {
  return program[value].labels ? program[value].labels : copy_labels(program, value);
}

Buffer copy_labels(const Program& program, ir::Value value) {
  const cpu::Tile& tile = program[value];
  const size_t count = program.type(value).count;
  Buffer labels = program.allocate(count, kBytes);
  if (tile.labels) {
    std::memcpy(labels.data(), tile.labels.data(), count * kBytes);
  } else {
    cpu::fill_elements(labels.data(), tile.label, kBytes, count);
  }
  return labels;
}

void set_labels(Program& program, ir::Value value, Buffer labels) {
  const Label* first = labels.data<Label>();
  const size_t count = program.type(value).count;
  if (std::memcmp(first, first + 1, (count - 1) * kBytes) == 0) return set_label(program[value], *first);
  program[value].label = 0;
  program[value].labels = std::move(labels);
}

void propagate_labels(Program& program, const ir::Op& op) {
  Label top = 0;
  bool varies = false;
  for (const ir::Value operand : op.operands) {
    const cpu::Tile& tile = program[operand];
    top = std::max(top, tile.label);
    varies = varies || tile.labels;
  }
  if (!varies && (top == 0 || !picks_among_operands(op))) {
    for (const ir::Value result : op.results) {
      set_label(program[result], top != 0 && top >= lowest_kept(program, op, result) ? top : 0);
    }
    return;
  }
  for (size_t i = 0; i < op.results.size(); ++i) {
    Buffer result = result_labels(program, op, i);
    const Label lowest = lowest_kept(program, op, op.results[i]);
    const int count = program.type(op.results[i]).count;
    auto* labels = result.data<Label>();
#pragma omp simd
    for (int lane = 0; lane < count; ++lane) labels[lane] = labels[lane] >= lowest ? labels[lane] : 0;
    set_labels(program, op.results[i], std::move(result));
  }
}

}  // namespace tilec::check
