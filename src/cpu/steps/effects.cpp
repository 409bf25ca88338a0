#include <fmt/core.h>

#include <optional>

#include "cpu/probes.h"
#include "cpu/program.h"
#include "cpu/steps.h"
#include "ir/view_access.h"
#include "support/bits.h"

namespace tilec::cpu {
namespace {

/// The coordinates of `lane`, each as wide as its axis's extent.
std::string index_text(const ir::Shape& shape, int lane, bool padded) {
  const std::vector<int> index = lane_coordinates(shape, lane);
  std::string text;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const size_t width = padded ? std::to_string(shape[axis] - 1).size() : 1;
    text += fmt::format("{}{:>{}}", axis == 0 ? "" : ", ", index[axis], width);
  }
  return text;
}

std::string element_text(const ir::Type& type, int64_t element, bool is_signed, bool hex) {
  const uint64_t bits = element & low_bits(8 * type.bytes());
  if (type.pointer) return fmt::format("{:#x}", bits);
  if (hex) return fmt::format("0x{:0{}x}", bits, 2 * type.bytes());
  if (type.is_float()) return fmt::format("{:f}", ir::float_value(type.scalar, bits));
  return is_signed ? std::to_string(element) : std::to_string(bits);
}

/// Writes what Triton's kernels write: "pid (0, 0, 0) idx (3) prefix: value".
void run_print(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const std::string pid = fmt::format("pid ({}, {}, {})", program.id()[0], program.id()[1], program.id()[2]);
  const std::string prefix = ir::print_prefix(op);

  std::string lines = op.operands.empty() ? pid + prefix + "\n" : "";
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const TileType& type = program.type(op.operands[i]);
    const bool is_signed = i < op.attributes.dims.size() && op.attributes.dims[i] != 0;
    const std::string operand = op.operands.size() > 1 ? fmt::format("(operand {}) ", i) : "";
    for (int lane = 0; lane < type.count; ++lane) {
      lines +=
          fmt::format("{} idx ({}){}{}{}\n", pid, index_text(type.full->shape, lane, true), prefix, operand,
                      element_text(*type.full, program.element(op.operands[i], lane), is_signed, op.attributes.hex));
    }
  }
  program.host().print(lines);
}

void run_inspect(Program& program, const Step& step) {
  std::vector<Inspected> operands;
  for (const ir::Value operand : step.op->operands) {
    const TileType& type = program.type(operand);
    operands.emplace_back(type.full->shape, std::string(program.dense(operand).data<char>(),
                                                        static_cast<size_t>(type.count) * type.bytes));
  }
  if (const auto& inspect = program.host().launch().inspect) inspect(step.op->attributes.text, operands, program.id());
}

void run_assert(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const int lane = first_false_lane(program, op.operands[0]);
  if (lane < 0) return;
  const ir::Shape& shape = program.type(op.operands[0]).full->shape;
  std::string message = "device assertion failed";
  if (!shape.empty()) message += fmt::format(" at element [{}]", index_text(shape, lane, false));
  if (!op.attributes.text.empty()) message += ": " + op.attributes.text;
  program.fail(op, Fault::Assert, lane, message);
  program.stop(Program::State::Finished);
}

/// The rule of the tensor memory accelerator that a descriptor breaks, if any.
std::optional<std::string> descriptor_fault(Program& program, const ir::ViewAccess& view) {
  constexpr int64_t kAlignment = 16;
  const int bytes = ir::byte_width(program.type(view.base).full->scalar);
  const auto base = static_cast<uint64_t>(program[view.base].scalar());
  if (base % kAlignment != 0) {
    return fmt::format("a tensor descriptor's base must be a multiple of 16 bytes, but {:#x} is {} past one", base,
                       base % kAlignment);
  }
  __int128_t reach = bytes;
  bool is_empty = false;
  std::string shape;
  std::string strides;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t extent = program[view.extents[axis]].scalar();
    const int64_t stride = program[view.strides[axis]].scalar();
    if (extent < 0 || extent > int64_t{1} << 32) {
      return fmt::format("a tensor descriptor's extents must be from 0 to 2^32, but axis {} has {}", axis, extent);
    }
    if (stride < 0 || stride >= (int64_t{1} << 40) / bytes) {
      return fmt::format("a tensor descriptor's strides must be from 0 to 2^40 bytes, but axis {} has {} elements",
                         axis, stride);
    }
    if (axis == view.rank() - 1 && stride != 1) {
      return fmt::format("a tensor descriptor's last stride must be 1, got {}", stride);
    }
    if (axis < view.rank() - 1 && stride * bytes % kAlignment != 0) {
      return fmt::format(
          "a tensor descriptor's strides must be multiples of 16 bytes, but axis {} has {} elements, "
          "or {} bytes",
          axis, stride, stride * bytes);
    }
    is_empty = is_empty || extent == 0;
    reach += __int128_t{extent - 1} * stride * bytes;
    shape += fmt::format("{}{}", axis == 0 ? "" : ", ", extent);
    strides += fmt::format("{}{}", axis == 0 ? "" : ", ", stride);
  }
  if (is_empty) return std::nullopt;
  const Storage* storage = program.host().find_storage(base);
  if (storage == nullptr) return fmt::format("a tensor descriptor's base, {:#x}, is in no live tensor", base);
  const __int128_t excess = reach - (storage->address + storage->bytes - base);
  if (excess <= 0) return std::nullopt;
  return fmt::format(
      "a tensor descriptor must lie within its storage, but shape [{}] with strides [{}] passes the end "
      "by {} bytes",
      shape, strides, excess);
}

void run_check_descriptor(Program& program, const Step& step) {
  if (const auto fault = descriptor_fault(program, ir::ViewAccess(*step.op))) {
    program.fail(*step.op, Fault::BadDescriptor, 0, *fault);
  }
}

void run_probe(Program& program, const Step& step) {
  // Reading first keeps the flag's cache line shared between threads.
  const std::atomic_ref flag(program.plan().probe_flags[step.op->attributes.bits]);
  if (flag.load(std::memory_order_relaxed) == 0) flag.store(1, std::memory_order_relaxed);
}

}  // namespace

void plan_effect(Step& step) {
  if (probe_number(*step.op)) {
    step.action = run_probe;
    return;
  }
  switch (step.op->kind) {
    case ir::OpKind::CheckDescriptor: step.action = run_check_descriptor; break;
    case ir::OpKind::Assert: step.action = run_assert; break;
    case ir::OpKind::Print: step.action = run_print; break;
    case ir::OpKind::Inspect: step.action = run_inspect; break;
    case ir::OpKind::Exit:
      step.action = [](Program& program, const Step&) { program.stop(Program::State::Finished); };
      break;
    // A program's operations already run in order, and only the sanitizer holds the user to a promise.
    case ir::OpKind::Barrier:
    case ir::OpKind::AwaitLaunch:
    case ir::OpKind::ReleaseLaunch:
    case ir::OpKind::Assume: step.action = [](Program&, const Step&) {}; break;
    default: TILEC_UNREACHABLE();
  }
}

}  // namespace tilec::cpu
