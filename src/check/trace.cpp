#include "check/trace.h"

#include <algorithm>

#include "analysis/uses.h"
#include "cpu/elements/rearrange.h"
#include "cpu/memory_operands.h"
#include "ir/view_access.h"

namespace tilec::check {
namespace {

using ir::OpKind;

constexpr int kMaxDepth = 6;
constexpr size_t kMaxEntries = 16;
constexpr size_t kMaxExpression = 72;

/// The source text of a location, or the start of it.
std::string expression_at(const SourceLocation& where) {
  if (!where.file) return {};
  std::string_view text = where.file->line(where.span.line);
  const bool continues = where.span.end_line > where.span.line;
  if (!continues) text = text.substr(0, std::max(where.span.end_column, 1U) - 1);
  text.remove_prefix(std::min<size_t>(std::max(where.span.column, 1U) - 1, text.size()));
  size_t length = std::min(text.size(), kMaxExpression);
  while (length < text.size() && (text[length] & 0xC0) == 0x80) ++length;
  return std::string(text.substr(0, length)) + (continues || length < text.size() ? " ..." : "");
}

class Tracer {
 public:
  Tracer(const cpu::Program& program, const Regions& regions)
      : program_(program), function_(program.function()), regions_(regions) {}

  void trace(ir::Value value, int lane, int depth, const SourceLocation* user = nullptr) {
    const ir::Op* op = function_.definition(value);
    for (; op != nullptr && is_transparent(*op); op = function_.definition(value)) {
      lane = source_lane(*op, lane);
      value = op->operands[0];
    }
    const cpu::Tile& tile = program_[value];
    const bool is_available = !function_.type(value).is_float() && (tile.form != cpu::Form::Dense || tile.data);
    if (!is_available || entries.size() == kMaxEntries || (op != nullptr && op->kind == OpKind::Constant)) return;
    if (op == nullptr) return trace_argument(value, lane, depth);

    // One expression often makes several operations, of which the last has its value.
    const SourceLocation& where = function_.location(op->location).source;
    if (user == nullptr || user->span != where.span || user->file != where.file) {
      entries.push_back({depth++, op->location, expression_at(where), value_text(value, lane)});
    }
    if (!op->is(ir::Elementwise) || depth > kMaxDepth) return;
    for (const ir::Value operand : op->operands) trace(operand, lane, depth, &where);
  }

  std::vector<TraceEntry> entries;

 private:
  static bool is_transparent(const ir::Op& op) {
    return op.kind == OpKind::Broadcast || op.kind == OpKind::Reshape || op.kind == OpKind::Trans ||
           op.kind == OpKind::Hint || op.kind == OpKind::ExtS;
  }

  int source_lane(const ir::Op& op, int lane) const {
    if (op.kind != OpKind::Broadcast && op.kind != OpKind::Trans) return lane;
    const ir::Shape& from = function_.type(op.operands[0]).shape;
    const std::vector<int> index = cpu::lane_coordinates(function_.type(op.result()).shape, lane);
    int source = 0;
    for (int axis = 0; axis < std::ssize(from); ++axis) {
      const cpu::AxisView view(from, op.kind == OpKind::Trans ? op.attributes.dims[axis] : axis);
      source += index[axis] % view.extent * view.inner;
    }
    return source;
  }

  void trace_argument(ir::Value value, int lane, int depth) {
    const ir::Values& parameters = function_.body().arguments;
    const auto parameter = std::ranges::find(parameters, value);
    if (parameter == parameters.end()) {
      trace_loop_variable(value, lane, depth);
    } else if (!function_.type(value).pointer) {
      entries.push_back(
          {depth, 0, function_.parameters()[parameter - parameters.begin()].name, value_text(value, lane)});
    }
  }

  void trace_loop_variable(ir::Value value, int lane, int depth) {
    const analysis::Uses uses(function_);
    const ir::Op& loop = *uses.parent(value);
    if (loop.kind == OpKind::For && value == loop.regions[0].arguments[0]) {
      entries.push_back({depth, loop.location, "the loop's index", value_text(value, lane)});
      return;
    }
    entries.push_back({depth, loop.location, "a value that the loop carries and updates", value_text(value, lane)});
    const size_t first = entries.size();
    trace(analysis::sources_of(function_, uses, value).front(), lane, depth + 1);
    if (first < entries.size()) entries[first].expression.insert(0, "at first, ");
  }

  /// Labels are freed early, so a pointer's region is looked for in the pointers that it derives from.
  Label region_label(ir::Value pointer) const {
    while (program_[pointer].labels || regions_.find(program_[pointer].label) == nullptr) {
      const ir::Op* op = function_.definition(pointer);
      if (op == nullptr || op->operands.empty() || !function_.type(op->operands[0]).pointer) return 0;
      pointer = op->operands[0];
    }
    return program_[pointer].label;
  }

  std::string value_text(ir::Value value, int lane) const {
    const ir::Type& type = function_.type(value);
    const int64_t element = program_.element(value, lane);
    if (type.pointer) return regions_.pointer_text(region_label(value), element, ir::byte_width(type.scalar));
    if (type.is_bool()) return element != 0 ? "True" : "False";
    return std::to_string(element);
  }

  const cpu::Program& program_;
  const ir::Function& function_;
  const Regions& regions_;
};

}  // namespace

std::vector<TraceEntry> trace_address(const cpu::Program& program, const Regions& regions, const ir::Op& access,
                                      int lane) {
  Tracer tracer(program, regions);
  if (!cpu::MemoryOperands(access).is_view) {
    tracer.trace(access.operands[0], lane, 0);
    return tracer.entries;
  }
  const ir::ViewAccess view(access);
  const int row = cpu::lane_coordinates(program.type(view.block).full->shape, lane)[0];
  tracer.trace(view.base, 0, 0);
  for (const ir::Value offset : view.offsets) tracer.trace(offset, program.type(offset).rank > 0 ? row : 0, 0);
  return tracer.entries;
}

}  // namespace tilec::check
