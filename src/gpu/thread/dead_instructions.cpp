#include "gpu/thread/program.h"

namespace tilec::gpu::thread {

void remove_dead_instructions(Program& program) {
  constexpr uint32_t kEnd = ~uint32_t{0};
  // The instructions that define each register, as linked lists: a variable has several.
  struct Definition {
    uint32_t instruction;
    uint32_t next;
  };
  std::vector<Definition> definitions;
  std::vector<uint32_t> first_definition(program.registers.size(), kEnd);
  std::vector<bool> live(program.instructions.size());
  std::vector<uint32_t> pending;
  program.walk(0, [&](uint32_t index) {
    const Instruction& instruction = program.instructions[index];
    for (const Operand& result : program.operands_of(instruction).first(instruction.result_count)) {
      definitions.push_back({index, first_definition[result.reg]});
      first_definition[result.reg] = static_cast<uint32_t>(definitions.size() - 1);
    }
    if (instruction.has_effect || instruction.kind == Instruction::Kind::If ||
        instruction.kind == Instruction::Kind::Loop) {
      live[index] = true;
      pending.push_back(index);
    }
  });

  const auto need = [&](uint32_t reg) {
    for (uint32_t at = first_definition[reg]; at != kEnd; at = definitions[at].next) {
      if (!live[definitions[at].instruction]) pending.push_back(definitions[at].instruction);
      live[definitions[at].instruction] = true;
    }
    first_definition[reg] = kEnd;
  };
  while (!pending.empty()) {
    const Instruction& instruction = program.instructions[pending.back()];
    pending.pop_back();
    need(instruction.guard.reg);
    // An effect may update its results in place, as wgmma does.
    const size_t skipped = instruction.has_effect ? 0 : instruction.result_count;
    for (const Operand& operand : program.operands_of(instruction).subspan(skipped)) need(operand.reg);
  }
  for (std::vector<uint32_t>& block : program.blocks)
    std::erase_if(block, [&](uint32_t index) { return !live[index]; });
}

}  // namespace tilec::gpu::thread
