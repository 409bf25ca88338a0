#include <cstring>

#include "cpu/elements/rearrange.h"
#include "cpu/program.h"
#include "cpu/steps.h"

namespace tilec::cpu {
namespace {

/// For each axis of a result, the axis of the operand that it comes from, or kNewAxis if it repeats.
using AxisSources = PerAxis<int>;
constexpr int kNewAxis = -1;
constexpr AxisSources kAllNew = {kNewAxis, kNewAxis, kNewAxis, kNewAxis, kNewAxis};

bool can_stay_symbolic(Program& program, const ir::Op& op) {
  return program[op.operands[0]].form != Form::Dense && program.type(op.result()).rank <= kMaxSymbolicRank;
}

void move_axes(Program& program, const ir::Op& op, const AxisSources& sources) {
  const Tile& source = program[op.operands[0]];
  const TileType& type = program.type(op.result());
  Affine affine{source.affine.base};
  Box box = whole_box(type);
  for (int axis = 0; axis < type.rank; ++axis) {
    if (sources[axis] == kNewAxis) continue;
    affine.strides[axis] = source.affine.strides[sources[axis]];
    box.begin[axis] = source.box.begin[sources[axis]];
    box.end[axis] = source.box.end[sources[axis]];
  }
  if (source.form == Form::Box) return program[op.result()].set_box(box, type);
  program[op.result()].set_affine(affine);
}

/// A uniform tile is the same in every shape.
bool keep_uniform(Program& program, const ir::Op& op) {
  const Tile& source = program[op.operands[0]];
  if (!source.is_uniform()) return false;
  for (const ir::Value result : op.results) program[result].set_uniform(source.scalar(), sizeof(int64_t));
  return true;
}

void run_bitcast(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  if (program[op.operands[0]].form == Form::Affine && program.type(op.result()).full->is_float()) {
    return program.set_dense(op.result(), program.dense(op.operands[0]));
  }
  program[op.result()] = program[op.operands[0]];
}

void run_broadcast(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  if (keep_uniform(program, op)) return;
  const TileType& from = program.type(op.operands[0]);
  const TileType& to = program.type(op.result());
  if (can_stay_symbolic(program, op)) {
    AxisSources sources = kAllNew;
    for (int axis = 0; axis < to.rank; ++axis) sources[axis] = from.extents[axis] > 1 ? axis : kNewAxis;
    return move_axes(program, op, sources);
  }
  Buffer result = program.allocate(to);
  broadcast_elements(result.data(), program.dense(op.operands[0]).data(), to.bytes, from.full->shape, to.full->shape);
  program.set_dense(op.result(), std::move(result));
}

/// Matches up the axes, if the shapes differ only in axes of extent 1.
bool match_axes(const TileType& from, const TileType& to, AxisSources& sources) {
  int source = 0;
  for (int axis = 0; axis < to.rank; ++axis) {
    if (to.extents[axis] == 1) continue;
    while (from.extents[source] == 1) ++source;
    if (from.extents[source] != to.extents[axis]) return false;
    sources[axis] = source++;
  }
  return true;
}

void run_reshape(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  if (keep_uniform(program, op)) return;
  AxisSources sources = kAllNew;
  if (can_stay_symbolic(program, op) && match_axes(program.type(op.operands[0]), program.type(op.result()), sources)) {
    return move_axes(program, op, sources);
  }
  program.set_dense(op.result(), program.dense(op.operands[0]));
}

void run_trans(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  if (keep_uniform(program, op)) return;
  if (can_stay_symbolic(program, op)) {
    AxisSources sources = kAllNew;
    std::ranges::copy(op.attributes.dims, sources.begin());
    return move_axes(program, op, sources);
  }
  const TileType& from = program.type(op.operands[0]);
  Buffer result = program.allocate(from);
  transpose_elements(result.data(), program.dense(op.operands[0]).data(), from.bytes, from.full->shape,
                     op.attributes.dims);
  program.set_dense(op.result(), std::move(result));
}

void run_join(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const TileType& half = program.type(op.operands[0]);
  Buffer result = program.allocate(program.type(op.result()));
  join_elements(result.data(), program.dense(op.operands[0]).data(), program.dense(op.operands[1]).data(), half.bytes,
                half.count);
  program.set_dense(op.result(), std::move(result));
}

void run_split(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  if (keep_uniform(program, op)) return;
  const TileType& half = program.type(op.result());
  Buffer first = program.allocate(half);
  Buffer second = program.allocate(half);
  split_elements(first.data(), second.data(), program.dense(op.operands[0]).data(), half.bytes, half.count);
  program.set_dense(op.results[0], std::move(first));
  program.set_dense(op.results[1], std::move(second));
}

void run_gather(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  if (keep_uniform(program, op)) return;
  const TileType& type = program.type(op.result());
  const AxisView from(program.type(op.operands[0]).full->shape, op.attributes.axis);
  Buffer result = program.allocate(type);
  gather_elements(result.data(), program.dense(op.operands[0]).data(), type.bytes,
                  program.dense(op.operands[1]).data<int32_t>(), from, type.full->shape[op.attributes.axis]);
  program.set_dense(op.result(), std::move(result));
}

void run_slice_or_concat(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const auto elements_of = [&](ir::Value tile) { return program.dense(tile); };
  program.set_dense(op.result(), sliced_or_joined(program, op, program.type(op.result()).bytes, elements_of));
}

void run_histogram(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const TileType& bins = program.type(op.result());
  const Buffer values = program.dense(op.operands[0]);
  const Buffer mask = op.operands.size() > 1 ? program.dense(op.operands[1]) : Buffer();
  Buffer counts = program.allocate(bins);
  fill_elements(counts.data(), 0, bins.bytes, bins.count);
  for (int lane = 0; lane < program.type(op.operands[0]).count; ++lane) {
    const int32_t bin = values.data<int32_t>()[lane];
    if (bin >= 0 && bin < bins.count && (!mask || mask.data<uint8_t>()[lane] != 0)) ++counts.data<int32_t>()[bin];
  }
  program.set_dense(op.result(), std::move(counts));
}

}  // namespace

Buffer sliced_or_joined(const Program& program, const ir::Op& op, int bytes,
                        const std::function<Buffer(ir::Value)>& elements_of) {
  const int axis = op.attributes.axis;
  const ir::Shape& shape = program.type(op.result()).full->shape;
  Buffer result = program.allocate(program.type(op.result()).count, bytes);
  if (op.kind == ir::OpKind::Slice) {
    const int64_t first = op.operands.size() == 1 ? op.attributes.dims[0]
                                                  : std::clamp<int64_t>(program[op.operands[1]].scalar(), 0,
                                                                        ir::last_start(program.function(), op));
    slice_elements(result.data(), elements_of(op.operands[0]).data(), bytes,
                   {program.type(op.operands[0]).full->shape, axis}, static_cast<int>(first), op.attributes.dims[1],
                   shape[axis]);
    return result;
  }
  int first = 0;
  for (const ir::Value part : op.operands) {
    const int length = program.type(part).full->shape[axis];
    insert_elements(result.data(), elements_of(part).data(), bytes, {shape, axis}, first, length);
    first += length;
  }
  return result;
}

void plan_rearrangement(Step& step) {
  switch (step.op->kind) {
    case ir::OpKind::Hint:
    case ir::OpKind::Bitcast: step.action = run_bitcast; break;
    case ir::OpKind::Broadcast: step.action = run_broadcast; break;
    case ir::OpKind::Reshape: step.action = run_reshape; break;
    case ir::OpKind::Trans: step.action = run_trans; break;
    case ir::OpKind::Join: step.action = run_join; break;
    case ir::OpKind::Split: step.action = run_split; break;
    case ir::OpKind::Slice:
    case ir::OpKind::Concat: step.action = run_slice_or_concat; break;
    case ir::OpKind::Gather: step.action = run_gather; break;
    case ir::OpKind::Histogram: step.action = run_histogram; break;
    default: TILEC_UNREACHABLE();
  }
}

}  // namespace tilec::cpu
