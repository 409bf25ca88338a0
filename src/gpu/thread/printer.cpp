#include <fmt/core.h>

#include <array>
#include <cctype>
#include <charconv>

#include "gpu/thread/program.h"
#include "support/interrupt.h"

namespace tilec::gpu::thread {
namespace {

using Kind = Instruction::Kind;

constexpr std::array<std::string_view, 4> kRegisterPrefixes = {"%p", "%h", "%r", "%d"};
constexpr std::array<std::string_view, 4> kRegisterTypes = {"pred", "b16", "b32", "b64"};

/// Writes the instructions that do not nest. Registers are numbered in order of appearance.
class StatementWriter {
 public:
  explicit StatementWriter(const Program& program) : program_(program), numbers_(program.registers.size(), -1) {
    out_.reserve(40 * program.instructions.size());
  }

 protected:
  void write_number(int64_t number) {
    std::array<char, 24> digits;
    out_.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  }

  void write_register(const Operand& operand) {
    const auto width = static_cast<size_t>(operand.width);
    if (numbers_[operand.reg] < 0) numbers_[operand.reg] = counts_[width]++;
    out_ += kRegisterPrefixes[width];
    write_number(numbers_[operand.reg]);
  }

  void write_operand(const Operand& operand, const Opcode& opcode) {
    if (operand.is_address) {
      out_ += '[';
      write_register(operand);
      if (operand.offset != 0) {
        out_ += '+';
        write_number(operand.offset);
      }
      out_ += ']';
    } else if (!operand.is_constant()) {
      write_register(operand);
    } else if (opcode.constants != Opcode::Constants::AsFloats) {
      write_number(operand.offset);
    } else if (operand.width == Width::B32) {
      out_ += fmt::format("0f{:08X}", static_cast<uint32_t>(operand.offset));
    } else {
      out_ += fmt::format("0d{:016X}", static_cast<uint64_t>(operand.offset));
    }
  }

  void write_guard(const Operand& guard) {
    if (guard.is_constant()) return;
    out_ += guard.offset != 0 ? "@!" : "@";
    write_register(guard);
    out_ += ' ';
  }

  /// `$N` names an operand, and `$$` is a dollar sign.
  void write_template(const Opcode& opcode, std::span<const Operand> operands) {
    std::string_view text = opcode.text;
    for (size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$')) {
      out_ += text.substr(0, at);
      size_t index = 0;
      const char* end = std::from_chars(text.data() + at + 1, text.data() + text.size(), index).ptr;
      if (end == text.data() + at + 1) {
        out_ += '$';
        end += text.substr(at, 2) == "$$" ? 1 : 0;
      } else {
        write_operand(operands[index], opcode);
      }
      text.remove_prefix(end - text.data());
    }
    out_ += text;
  }

  void write_statement(const Instruction& instruction) {
    const std::span<const Operand> operands = program_.operands_of(instruction);
    write_guard(instruction.guard);
    if (instruction.kind == Kind::Barrier) {
      const Warps& warps = program_.warps;
      out_ += warps.barrier == 0 ? "bar.sync 0" : fmt::format("bar.sync {}, {}", warps.barrier, 32 * warps.count);
    } else if (instruction.kind == Kind::ProxyFence) {
      out_ += "fence.proxy.async.shared::cta";
    } else if (instruction.kind == Kind::GlobalProxyFence) {
      out_ += "fence.proxy.async.global";
    } else if (instruction.kind == Kind::StoreWait) {
      out_ += "cp.async.bulk.wait_group 0";
    } else if (instruction.kind == Kind::BufferAddress) {
      out_ += "mov.u32 ";
      write_register(operands[0]);
      out_ += fmt::format(", {}+{}", kSharedSymbol, program_.buffers[instruction.index].offset);
    } else if (const Opcode& opcode = program_.opcodes[instruction.index]; opcode.is_template) {
      write_template(opcode, operands);
      if (opcode.text.front() == '{') return void(out_ += '\n');
    } else {
      out_ += opcode.text;
      for (size_t i = 0; i < operands.size(); ++i) {
        out_ += i == 0 ? " " : ", ";
        write_operand(operands[i], opcode);
      }
    }
    out_ += ";\n";
  }

  const Program& program_;
  std::vector<int> numbers_;
  std::array<int, 4> counts_{};
  std::string out_;
};

class PtxWriter : StatementWriter {
 public:
  PtxWriter(const Program& program, const ir::Function& function, const std::vector<int>& file_numbers)
      : StatementWriter(program), function_(function), file_numbers_(file_numbers) {}

  std::string write() {
    write_block(0);
    std::string text;
    for (size_t width = 0; width < counts_.size(); ++width) {
      if (counts_[width] > 0)
        text += fmt::format("\t.reg .{} {}<{}>;\n", kRegisterTypes[width], kRegisterPrefixes[width], counts_[width]);
    }
    return text + "\n" + out_ + "\tret;\n";
  }

 private:
  void write_line_number(ir::LocationId location) {
    if (location == location_ || file_numbers_[location] == 0) return;
    location_ = location;
    const Span& span = function_.location(location).source.span;
    if (span.line == line_ && file_numbers_[location] == file_) return;
    line_ = span.line;
    file_ = file_numbers_[location];
    out_ += fmt::format("\t.loc {} {} {}\n", file_, line_, span.column);
  }

  void write_label(std::string_view role, BlockId block) { out_ += fmt::format("$L_{}{}:\n", role, block); }

  void write_jump(const Operand& guard, std::string_view role, BlockId block) {
    if (guard == kFalse) return;
    out_ += '\t';
    write_guard(guard);
    out_ += fmt::format("bra $L_{}{};\n", role, block);
  }

  void write_if(const Instruction& branch) {
    const BlockId block = branch.index;
    const bool has_else = !program_.blocks[block + 1].empty();
    write_jump(branch.guard.negated(), has_else ? "else" : "end", block);
    write_block(block);
    if (has_else) {
      write_jump(kTrue, "end", block);
      write_label("else", block);
      write_block(block + 1);
    }
    write_label("end", block);
  }

  void write_loop(const Instruction& loop) {
    write_jump(loop.guard.negated(), "end", loop.index);
    write_label("loop", loop.index);
    if (loop.has_effect) out_ += "\t.pragma \"nounroll\";\n";
    write_block(loop.index);
    const std::vector<uint32_t>& body = program_.blocks[loop.index];
    if (body.empty() || program_.instructions[body.back()].kind != Kind::Break) write_jump(kTrue, "loop", loop.index);
    write_label("end", loop.index);
  }

  void write_block(BlockId block) {
    for (const uint32_t index : program_.blocks[block]) {
      poll_interrupt(index);
      const Instruction& instruction = program_.instructions[index];
      if (instruction.kind == Kind::Access) continue;
      write_line_number(instruction.location);
      if (instruction.kind == Kind::If) {
        write_if(instruction);
      } else if (instruction.kind == Kind::Loop) {
        write_loop(instruction);
      } else if (instruction.kind != Kind::Break) {
        out_ += '\t';
        write_statement(instruction);
      } else if (index == program_.blocks[block].back()) {
        write_jump(instruction.guard.negated(), "loop", block);
      } else {
        write_jump(instruction.guard, "end", block);
      }
    }
  }

  const ir::Function& function_;
  const std::vector<int>& file_numbers_;
  ir::LocationId location_ = 0;
  uint32_t line_ = 0;
  int file_ = 0;
};

class NestedWriter : StatementWriter {
 public:
  using StatementWriter::StatementWriter;

  std::string write() {
    for (size_t id = 0; id < program_.buffers.size(); ++id) {
      out_ += fmt::format("buffer {}: {} bytes at {}\n", id, program_.buffers[id].bytes, program_.buffers[id].offset);
    }
    write_block(0, 0);
    return std::move(out_);
  }

 private:
  void write_access(const Access& access) {
    if (access.order == Access::Order::Disown) return void(out_ += "// addresses may change threads\n");
    out_ += access.writes ? "// writes " : "// reads ";
    if (access.space == Access::Space::Tensor) return void(out_ += fmt::format("tensor memory {:#x}\n", access.roots));
    if (access.is_global()) return void(out_ += fmt::format("global memory from {:#b}\n", access.roots));
    out_ += fmt::format("buffer {}{}\n", access.buffer,
                        access.space == Access::Space::SharedAsync ? " asynchronously" : "");
  }

  void write_nested(std::string_view keyword, BlockId block, size_t depth) {
    out_.append(keyword).append(" {\n");
    write_block(block, depth + 1);
    out_.append(2 * depth, ' ') += '}';
  }

  void write_block(BlockId block, size_t depth) {
    for (const uint32_t index : program_.blocks[block]) {
      poll_interrupt(index);
      const Instruction& instruction = program_.instructions[index];
      out_.append(2 * depth, ' ');
      if (instruction.kind == Kind::Access) {
        write_access(program_.accesses[instruction.index]);
      } else if (instruction.kind < Kind::If) {
        write_statement(instruction);
      } else {
        write_guard(instruction.guard);
        if (instruction.kind == Kind::Break) out_ += "break";
        if (instruction.kind != Kind::Break)
          write_nested(instruction.kind == Kind::If ? "if" : "loop", instruction.index, depth);
        if (instruction.kind == Kind::If && !program_.blocks[instruction.index + 1].empty())
          write_nested(" else", instruction.index + 1, depth);
        out_ += '\n';
      }
    }
  }
};

}  // namespace

std::string print_ptx_body(const Program& program, const ir::Function& function, const std::vector<int>& file_numbers) {
  return PtxWriter(program, function, file_numbers).write();
}

std::string print_nested(const Program& program) { return NestedWriter(program).write(); }

}  // namespace tilec::gpu::thread
