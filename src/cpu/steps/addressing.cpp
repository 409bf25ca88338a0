#include "cpu/steps/addressing.h"

#include <fmt/core.h>

#include "cpu/memory_operands.h"
#include "ir/view_access.h"

namespace tilec::cpu {
namespace {

/// One axis of a rectangular access.
struct Axis {
  int begin;
  int end;
  int lane_stride;
  uint64_t byte_stride;
};

[[gnu::always_inline]] inline void add_row(Access& access, const Axis& axis, uint64_t address, int lane) {
  address += axis.begin * axis.byte_stride;
  lane += axis.begin * axis.lane_stride;
  if (axis.byte_stride == static_cast<uint64_t>(access.element_bytes()) && axis.begin < axis.end) {
    return access.add(address, lane, axis.end - axis.begin);
  }
  for (int index = axis.begin; index < axis.end; ++index, address += axis.byte_stride, lane += axis.lane_stride) {
    access.add(address, lane, 1);
  }
}

void add_axes(Access& access, std::span<const Axis> axes, uint64_t address, int lane) {
  if (axes.empty()) return access.add(address, lane, 1);
  if (axes.size() == 1) return add_row(access, axes[0], address, lane);
  const Axis outer = axes[0];
  const Axis inner = axes[1];
  for (int index = outer.begin; index < outer.end; ++index) {
    if (axes.size() == 2) {
      add_row(access, inner, address + index * outer.byte_stride, lane + index * outer.lane_stride);
    } else {
      add_axes(access, axes.subspan(1), address + index * outer.byte_stride, lane + index * outer.lane_stride);
    }
  }
}

/// Starts an access whose runs follow whichever axis is contiguous in memory.
void set_rectangle(Access& access, int bytes, uint64_t base, std::span<Axis> axes) {
  for (size_t i = axes.size(); i-- > 0;) {
    if (axes[i].byte_stride != static_cast<uint64_t>(bytes) || axes[i].end - axes[i].begin <= 1) continue;
    std::swap(axes[i], axes.back());
    break;
  }
  access.reset(bytes, axes.empty() ? 1 : axes.back().lane_stride);
  add_axes(access, axes, base, 0);
}

void set_affine(Access& access, int bytes, const Affine& pointers, const Box& box, const TileType& type) {
  PerAxis<Axis> axes;
  int lane_stride = type.count;
  for (int axis = 0; axis < type.rank; ++axis) {
    lane_stride /= type.extents[axis];
    axes[axis] = {box.begin[axis], box.end[axis], lane_stride, static_cast<uint64_t>(pointers.strides[axis])};
  }
  set_rectangle(access, bytes, pointers.base, std::span(axes).first(type.rank));
}

void set_pointers(Program& program, const MemoryOperands& operands, Access& access) {
  const TileType& type = program.type(operands.elements);
  const Tile& pointers = program[operands.pointers];
  const Tile* mask = operands.mask ? &program[operands.mask] : nullptr;
  if (mask != nullptr && mask->is_uniform() && mask->scalar() == 0) return access.reset(type.bytes);
  if (mask != nullptr && mask->form != Form::Box && first_false_lane(program, operands.mask) < 0) mask = nullptr;
  if (pointers.is_linear() && type.rank <= kMaxSymbolicRank && (mask == nullptr || mask->form == Form::Box)) {
    return set_affine(access, type.bytes, pointers.affine, mask != nullptr ? mask->box : whole_box(type), type);
  }
  const Buffer active = mask != nullptr ? program.dense(operands.mask) : Buffer();
  const Buffer written_out = program.dense(operands.pointers);
  const uint64_t* addresses = written_out.data<uint64_t>();
  // Gathered rows are often loaded transposed, and then the runs go down the columns.
  const int width = type.rank >= 2 ? type.full->shape.back() : type.count;
  const bool goes_down =
      width < type.count && addresses[width] == addresses[0] + type.bytes && addresses[1] != addresses[0] + type.bytes;
  access.reset(type.bytes, goes_down ? width : 1);
  access.scatter(addresses, active ? active.data<uint8_t>() : nullptr, type.count);
}

void set_view(Program& program, const ir::Op& op, Access& access) {
  const ir::ViewAccess view(op);
  const TileType& type = program.type(view.block);
  const auto is_checked = [&](int axis) { return std::ranges::count(op.attributes.dims, axis) != 0; };
  const bool gathers = program.type(view.offsets[0]).rank > 0;
  std::vector<Axis> axes;
  uint64_t base = program[view.base].scalar();
  int lane_stride = type.count;
  for (int i = 0; i < view.rank(); ++i) {
    const int extent = type.full->shape[i];
    lane_stride /= extent;
    Axis& axis = axes.emplace_back(
        Axis{0, extent, lane_stride, static_cast<uint64_t>(program[view.strides[i]].scalar()) * type.bytes});
    if (i == 0 && gathers) continue;
    const __int128_t offset = program[view.offsets[i]].scalar();
    base += static_cast<uint64_t>(offset) * axis.byte_stride;
    if (!is_checked(i)) continue;
    axis.begin = static_cast<int>(std::clamp<__int128_t>(-offset, 0, extent));
    axis.end = static_cast<int>(std::clamp<__int128_t>(program[view.extents[i]].scalar() - offset, 0, extent));
  }
  if (!gathers) return set_rectangle(access, type.bytes, base, axes);

  access.reset(type.bytes);
  for (int row = 0; row < axes[0].end; ++row) {
    const int64_t index = program.element(view.offsets[0], row);
    if (is_checked(0) && (index < 0 || index >= program[view.extents[0]].scalar())) continue;
    add_axes(access, std::span(axes).subspan(1), base + index * axes[0].byte_stride, row * axes[0].lane_stride);
  }
}

bool is_inside(const Access& access, const MemoryMap& memory) {
  if (access.runs().empty() || memory.holds(access.lowest(), access.end())) return true;
  return std::ranges::all_of(
      access.runs(), [&](const Run& run) { return memory.holds(run.address, run.address + access.bytes_of(run)); });
}

void drop_strays(Program& program, const ir::Op& op, Access& access) {
  const MemoryMap& memory = program.host().all_memory();
  const size_t dropped_before = access.dropped().size();
  access.drop_if([&](uint64_t address, int) { return !memory.holds(address, address + access.element_bytes()); });
  const SourceLocation& where = program.function().location(op.location).source;
  if (access.dropped().size() == dropped_before || !program.plan().is_first_warning(where)) return;
  std::string excerpt = where.excerpt();
  if (!excerpt.empty() && !excerpt.ends_with('\n')) excerpt += '\n';
  program.host().warn(
      fmt::format("{}: warning: this {} reaches outside every live tensor in {}; {} there\n{}"
                  "  help: `tilec check` shows the lane, the tensor and how the address came about",
                  where.to_string(), access_noun(op), program.description(),
                  op.is(ir::WritesGlobal) ? "nothing is written" : "it gives zero", excerpt));
}

}  // namespace

Access& resolve_access(Program& program, const ir::Op& op) {
  Access& access = program.access();
  const MemoryOperands operands(op);
  if (operands.is_view) {
    set_view(program, op, access);
  } else {
    set_pointers(program, operands, access);
  }
  if (Observer* observer = program.observer()) observer->access(program, op, access);
  if (!is_inside(access, program.host().memory())) drop_strays(program, op, access);
  return access;
}

}  // namespace tilec::cpu
