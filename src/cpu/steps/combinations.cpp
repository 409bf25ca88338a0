// Reductions and scans. Both combine whole rows at a time, in a tree, so sums are as accurate as the GPU's.

#include <cstring>

#include "cpu/elements/isa.h"
#include "cpu/elements/rearrange.h"
#include "cpu/program.h"
#include "cpu/steps.h"

namespace tilec::cpu {
namespace {

/// A tile with the combined axis outermost, so that each position along it is one contiguous row.
struct Rows {
  Buffer elements;
  int bytes;     ///< Of an element.
  size_t width;  ///< Elements in a row.

  size_t row_bytes() const { return width * bytes; }
  std::byte* row(int index) const { return elements.data() + index * row_bytes(); }
};

AxisView axis_view(const Program& program, const ir::Op& op) {
  return {program.type(op.operands[0]).full->shape, op.attributes.axis};
}

/// A copy of `value` as rows, last first if `reverse`.
Rows to_rows(Program& program, ir::Value value, const AxisView& view, bool reverse = false) {
  const TileType& type = program.type(value);
  const Buffer source = program.dense(value);
  const size_t first = reverse ? static_cast<size_t>(view.extent - 1) * view.inner : 0;
  const CopyAxis axes[] = {
      {view.extent, reverse ? -view.inner : view.inner}, {view.outer, view.extent * view.inner}, {view.inner, 1}};
  Rows rows{program.allocate(type), type.bytes, static_cast<size_t>(view.outer) * view.inner};
  copy_strided(rows.row(0), source.data() + first * type.bytes, type.bytes, axes);
  return rows;
}

/// Undoes to_rows.
void set_from_rows(Program& program, ir::Value value, const Rows& rows, const AxisView& view, bool reverse) {
  const auto width = static_cast<int>(rows.width);
  const CopyAxis axes[] = {{view.outer, view.inner}, {view.extent, reverse ? -width : width}, {view.inner, 1}};
  Buffer result = program.allocate(program.type(value));
  copy_strided(result.data(), rows.row(reverse ? view.extent - 1 : 0), rows.bytes, axes);
  program.set_dense(value, std::move(result));
}

/// Combines `count` rows into the first row of `scratch`, which has room for half of them and may be `source`.
void fold_rows(ElementLoop loop, std::byte* scratch, const std::byte* source, size_t count, size_t width, int bytes) {
  const size_t row_bytes = width * bytes;
  for (; count > 1; count = (count + 1) / 2, source = scratch) {
    const size_t pairs = count / 2;
    const void* halves[] = {source, source + (count - pairs) * row_bytes};
    loop(scratch, halves, pairs * width);
    if (count % 2 != 0) std::memmove(scratch + pairs * row_bytes, source + pairs * row_bytes, row_bytes);
  }
}

void run_simple_reduce(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const AxisView view = axis_view(program, op);
  const int bytes = program.type(op.result()).bytes;
  if (view.extent == 1) return program.set_dense(op.result(), program.dense(op.operands[0]));

  // Many short slabs are cheaper to transpose once than to fold one by one.
  constexpr int kShortSlab = 128;
  if (view.outer > 1 && view.extent * view.inner < kShortSlab) {
    const Rows rows = to_rows(program, op.operands[0], view);
    fold_rows(step.loop, rows.row(0), rows.row(0), view.extent, rows.width, bytes);
    return program.set_dense(op.result(), rows.elements);
  }
  const size_t row_bytes = static_cast<size_t>(view.inner) * bytes;
  const Buffer source = program.dense(op.operands[0]);
  const Buffer scratch = program.allocate(static_cast<size_t>(view.extent + 1) / 2 * view.inner, bytes);
  Buffer result = program.allocate(program.type(op.result()));
  for (size_t slab = 0; slab < static_cast<size_t>(view.outer); ++slab) {
    fold_rows(step.loop, scratch.data(), source.data() + slab * view.extent * row_bytes, view.extent, view.inner,
              bytes);
    std::memcpy(result.data() + slab * row_bytes, scratch.data(), row_bytes);
  }
  program.set_dense(op.result(), std::move(result));
}

/// A running sum along the last axis. Floats accumulate in double, which is at least as accurate as a tree.
template <class T, class Sum>
void run_cumulative_sum(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const AxisView view = axis_view(program, op);
  const Buffer source = program.dense(op.operands[0]);
  Buffer result = program.allocate(program.type(op.result()));
  const ptrdiff_t direction = op.attributes.reverse ? -1 : 1;
  for (ptrdiff_t row = 0; row < view.outer; ++row) {
    ptrdiff_t at = row * view.extent + (op.attributes.reverse ? view.extent - 1 : 0);
    const T* in = source.data<T>();
    T* out = result.data<T>();
    Sum sum = out[at] = in[at];
    for (int i = 1; i < view.extent; ++i) {
      at += direction;
      sum += in[at];
      out[at] = static_cast<T>(sum);
    }
  }
  program.set_dense(op.result(), std::move(result));
}

/// Applies the combiner of a Reduce or Scan to arrays, one on each side for each of its tiles.
class Combiner {
 public:
  Combiner(Program& program, const Step& step) : program_(program), step_(step), region_(step.op->regions[0]) {}

  /// `sides` has the left arrays and then the right, each of `count` elements. Returns an array for each tile.
  std::vector<Buffer> apply(const std::vector<Buffer>& sides, int count) {
    std::vector<Buffer> results;
    for (const ir::Value value : region_.yielded()) results.push_back(program_.allocate(count, bytes_of(value)));
    if (step_.loop != nullptr) {
      const void* operands[] = {sides[0].data(), sides[1].data()};
      step_.loop(results[0].data(), operands, count);
    } else if (step_.detail->is_lanewise) {
      apply_to_arrays(sides, count, results);
    } else {
      for (int lane = 0; lane < count; ++lane) apply_to_lane(sides, lane, results);
    }
    return results;
  }

  /// Moves the program past the region's steps, if it has any.
  void finish() {
    if (step_.loop == nullptr) program_.jump(step_.target);
  }

 private:
  int bytes_of(ir::Value value) const { return program_.type(value).bytes; }

  void apply_to_arrays(const std::vector<Buffer>& sides, int count, std::vector<Buffer>& results) {
    for (size_t i = 0; i < sides.size(); ++i) {
      program_[region_.arguments[i]].form = Form::Dense;
      program_[region_.arguments[i]].data = sides[i];
    }
    program_.run_region(step_, count);
    for (size_t i = 0; i < results.size(); ++i) {
      const ir::Value value = region_.yielded()[i];
      if (program_[value].is_uniform()) {
        fill_elements(results[i].data(), program_[value].scalar(), bytes_of(value), count);
      } else {
        results[i] = program_[value].data;
      }
    }
  }

  void apply_to_lane(const std::vector<Buffer>& sides, size_t lane, std::vector<Buffer>& results) {
    for (size_t i = 0; i < sides.size(); ++i) {
      const int bytes = bytes_of(region_.arguments[i]);
      uint64_t bits = 0;
      std::memcpy(&bits, sides[i].data() + lane * bytes, bytes);
      program_[region_.arguments[i]].set_uniform(bits, bytes);
    }
    program_.run_region(step_, 1);
    for (size_t i = 0; i < results.size(); ++i) {
      const ir::Value value = region_.yielded()[i];
      std::memcpy(results[i].data() + lane * bytes_of(value), &program_[value].affine.base, bytes_of(value));
    }
  }

  Program& program_;
  const Step& step_;
  const ir::Block& region_;
};

/// Combines row `i * stride` with row `i * stride + distance` into row `i + destination`, for `i` below `count`.
void combine_rows(Program& program, Combiner& combiner, const std::vector<Rows>& tiles, int count, int stride,
                  int distance, int destination) {
  const auto width = static_cast<int>(tiles[0].width);
  const CopyAxis axes[] = {{count, stride * width}, {width, 1}};
  std::vector<Buffer> sides;
  for (const int first : {0, distance}) {
    for (const Rows& rows : tiles) {
      const Buffer& side = sides.emplace_back(program.allocate(count * rows.width, rows.bytes));
      copy_strided(side.data(), rows.row(first), rows.bytes, axes);
    }
  }
  const std::vector<Buffer> results = combiner.apply(sides, count * width);
  for (size_t i = 0; i < tiles.size(); ++i) {
    std::memcpy(tiles[i].row(destination), results[i].data(), count * tiles[i].row_bytes());
  }
}

/// Pairs neighbours, so that a combiner which does not commute still sees its operands in order.
void run_reduce(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const AxisView view = axis_view(program, op);
  std::vector<Rows> tiles;
  for (const ir::Value operand : op.operands) tiles.push_back(to_rows(program, operand, view));
  Combiner combiner(program, step);
  for (int count = view.extent; count > 1; count = (count + 1) / 2) {
    combine_rows(program, combiner, tiles, count / 2, 2, 1, 0);
    if (count % 2 == 0) continue;
    for (const Rows& rows : tiles) std::memcpy(rows.row(count / 2), rows.row(count - 1), rows.row_bytes());
  }
  for (size_t i = 0; i < tiles.size(); ++i) program.set_dense(op.results[i], tiles[i].elements);
  combiner.finish();
}

/// Doubles the length of the prefix that each row covers, until it covers all.
void run_scan(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const AxisView view = axis_view(program, op);
  const bool reverse = op.attributes.reverse;
  std::vector<Rows> tiles;
  for (const ir::Value operand : op.operands) tiles.push_back(to_rows(program, operand, view, reverse));
  Combiner combiner(program, step);
  for (int distance = 1; distance < view.extent; distance *= 2) {
    combine_rows(program, combiner, tiles, view.extent - distance, 1, distance, distance);
  }
  for (size_t i = 0; i < tiles.size(); ++i) set_from_rows(program, op.results[i], tiles[i], view, reverse);
  combiner.finish();
}

StepAction simple_scan_action(const ir::Op& op, const ir::Type& type) {
  const ir::OpKind kind = op.regions[0].ops[0]->kind;
  if ((kind != ir::OpKind::Add && kind != ir::OpKind::FAdd) || AxisView(type.shape, op.attributes.axis).inner != 1) {
    return run_scan;
  }
  switch (type.scalar) {
    case ir::Scalar::I32: return run_cumulative_sum<uint32_t, uint32_t>;
    case ir::Scalar::I64: return run_cumulative_sum<uint64_t, uint64_t>;
    case ir::Scalar::F32: return run_cumulative_sum<float, double>;
    default: return run_scan;
  }
}

}  // namespace

void plan_simple_combination(Step& step, const ir::Function& function, ElementLoop loop) {
  const ir::Op& op = *step.op;
  step.loop = loop;
  step.action = op.kind == ir::OpKind::Reduce ? run_simple_reduce : simple_scan_action(op, function.type(op.result()));
}

void plan_combination(Step& step) {
  step.action = step.op->kind == ir::OpKind::Reduce ? run_reduce : run_scan;
  step.cost *= 20;
}

}  // namespace tilec::cpu
