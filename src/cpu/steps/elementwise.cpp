#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "analysis/assembly.h"
#include "analysis/dealing.h"
#include "analysis/index_map.h"
#include "cpu/elements/rearrange.h"
#include "cpu/program.h"
#include "cpu/steps.h"

namespace tilec::cpu {
namespace {

constexpr size_t kMaxOperands = 3;

void run_constant(Program& program, const Step& step) {
  program[step.op->result()].set_uniform(step.op->attributes.bits, program.type(step.op->result()).bytes);
}

void run_arange(Program& program, const Step& step) {
  program[step.op->result()].set_affine({0, {program.type(step.op->result()).count > 1 ? 1 : 0}});
}

void run_program_id(Program& program, const Step& step) {
  program[step.op->result()].set_uniform(program.id()[step.op->attributes.axis], 4);
}

void run_num_programs(Program& program, const Step& step) {
  program[step.op->result()].set_uniform(program.host().launch().grid[step.op->attributes.axis], 4);
}

void run_dense(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const TileType& type = program.type(op.result());
  const int count = step.is_lanewise ? program.lanes() : type.count;
  Buffer written_out[kMaxOperands];
  const void* operands[kMaxOperands] = {};
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const Tile& tile = program[op.operands[i]];
    if (tile.is_uniform()) {
      const int bytes = program.type(op.operands[i]).bytes;
      written_out[i] = program.allocate(count, bytes);
      fill_elements(written_out[i].data(), tile.scalar(), bytes, count);
    } else if (tile.form != Form::Dense) {
      written_out[i] = program.dense(op.operands[i]);
    }
    operands[i] = (written_out[i] ? written_out[i] : tile.data).data();
  }
  Tile& result = program[op.result()];
  result.data = program.allocate(count, type.bytes);
  result.form = Form::Dense;
  step.loop(result.data.data(), operands, count);
}

void run_elementwise(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const void* scalars[kMaxOperands] = {};
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const Tile& tile = program[op.operands[i]];
    if (!tile.is_uniform()) {
      if (step.symbolic == nullptr || !step.symbolic(program, op)) run_dense(program, step);
      return;
    }
    scalars[i] = &tile.affine.base;
  }
  uint64_t bits = 0;
  step.loop(&bits, scalars, 1);
  program[op.result()].set_uniform(bits, program.type(op.result()).bytes);
}

void run_libdevice(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const TileType& type = program.type(op.result());
  Buffer result = program.allocate(type);
  LibdeviceOperands operands{};
  for (int lane = 0; lane < type.count; ++lane) {
    for (size_t i = 0; i < op.operands.size(); ++i) operands[i] = program.element(op.operands[i], lane);
    const uint64_t bits = step.detail->libdevice(operands);
    if (type.bytes == 4) {
      result.data<uint32_t>()[lane] = static_cast<uint32_t>(bits);
    } else {
      result.data<uint64_t>()[lane] = bits;
    }
  }
  program.set_dense(op.result(), std::move(result));
}

/// The positions of a tile's elements, pack by pack and then lane by lane; or none if that is row-major.
std::vector<int> pack_order(const ir::Function& function, const ir::Op& op) {
  const ir::Type& type = function.type(op.results[0]);
  if (type.size() == 1 || !analysis::has_index_bits(type.shape) || !analysis::relates_elements(op)) return {};
  auto [bits, within_thread] = analysis::dealing_of(function, analysis::FactTable(function), op);
  const auto at = [&bits = bits](int place) { return bits.begin() + std::min<ptrdiff_t>(place, std::ssize(bits)); };
  std::rotate(at(std::countr_zero<unsigned>(op.attributes.pack)), at(within_thread), bits.end());
  const analysis::LinearMap position{bits};
  std::vector<int> order(std::ranges::is_sorted(bits) ? 0 : type.size());
  for (uint32_t i = 0; i < order.size(); ++i) order[i] = static_cast<int>(position(i));
  return order;
}

void run_inline_asm(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const int count = program.type(op.result()).count;
  std::vector<Buffer> buffers;
  std::vector<void*> results;
  std::vector<const void*> operands;
  for (const ir::Value result : op.results) {
    results.push_back(buffers.emplace_back(program.allocate(program.type(result))).data());
  }
  const std::vector<int>& order = step.detail->pack_order;
  const auto reordered = [&](ir::Value value, const Buffer& from, bool is_back) {
    if (order.empty()) return from;
    Buffer to = program.allocate(program.type(value));
    const size_t bytes = program.type(value).bytes;
    for (int i = 0; i < count; ++i) {
      std::memcpy(to.data<std::byte>() + (is_back ? order[i] : i) * bytes,
                  from.data<std::byte>() + (is_back ? i : order[i]) * bytes, bytes);
    }
    return to;
  };
  for (const ir::Value operand : op.operands)
    operands.push_back(buffers.emplace_back(reordered(operand, program.dense(operand), false)).data());
  std::vector<sim::MemoryRange> memory;
  for (const Storage& storage : program.host().memory().storages()) memory.push_back({storage.address, storage.bytes});

  sim::InlineAsm::Place place{{}, static_cast<uint64_t>(program.number())};
  std::ranges::copy(program.host().launch().grid, place.grid.begin());
  step.detail->inline_asm->run(results, operands, count, memory, place);
  for (size_t i = 0; i < op.results.size(); ++i) {
    if (program.type(op.results[i]).full->is_bool()) {
      for (uint8_t& byte : std::span(buffers[i].data<uint8_t>(), count)) byte &= 1;
    }
    program.set_dense(op.results[i], reordered(op.results[i], buffers[i], true));
  }
  // The snippet may have stored, or read a clock, and either can end a loop.
  if (op.attributes.is_volatile) program.note_progress();
}

}  // namespace

void plan_source(Step& step) {
  switch (step.op->kind) {
    case ir::OpKind::Constant: step.action = run_constant; break;
    case ir::OpKind::Arange: step.action = run_arange; break;
    case ir::OpKind::ProgramId: step.action = run_program_id; break;
    case ir::OpKind::NumPrograms: step.action = run_num_programs; break;
    default: TILEC_UNREACHABLE();
  }
}

void plan_elementwise(Step& step, ElementLoop loop) {
  step.action = run_elementwise;
  step.loop = loop;
  step.symbolic = symbolic_rule(step.op->kind);
}

void plan_libdevice(Step& step, const ir::Function& function) {
  const ir::Op& op = *step.op;
  LibdeviceSignature signature{op.attributes.text, {}, function.type(op.result()).scalar};
  for (const ir::Value operand : op.operands) signature.operands.push_back(function.type(operand).scalar);
  LibdeviceFunction found;
  if (signature.name.starts_with("__nv_") && ir::byte_width(signature.result) >= 4) {
    signature.name.remove_prefix(5);
    found = find_libdevice(signature);
  }
  if (!found) throw function.error_at(op, fmt::format("the CPU has no form of the function {}", op.attributes.text));
  step.action = run_libdevice;
  step.cost *= 100;
  step.detail = std::make_unique<StepDetail>(StepDetail{.libdevice = std::move(found)});
}

void plan_inline_asm(Step& step, const ir::Function& function) {
  const ir::Op& op = *step.op;
  if (analysis::tells_warps_apart(op) && function.type(op.results[0]).size() > 32) {
    throw function.error_at(op, "this assembly depends on the warp that runs it, and the CPU executor has no threads")
        .with_help("run it with `--device sim`");
  }
  sim::InlineAsm::Signature signature{.pack = std::max(op.attributes.pack, 1)};
  for (const ir::Value result : op.results) signature.result_bytes.push_back(function.type(result).bytes());
  for (const ir::Value operand : op.operands) signature.operand_bytes.push_back(function.type(operand).bytes());
  step.action = run_inline_asm;
  step.cost *= 20;
  step.detail = std::make_unique<StepDetail>(StepDetail{.pack_order = pack_order(function, op)});
  try {
    step.detail->inline_asm.emplace(op.attributes.text, op.attributes.constraints, std::move(signature),
                                    function.location(op.location).source);
  } catch (const ExecutionError& error) {
    throw function.error_at(op, error.message());
  }
}

}  // namespace tilec::cpu
