#include <algorithm>
#include <unordered_map>
#include <utility>

#include "gpu/thread/program.h"

namespace tilec::gpu::thread {
namespace {

using Kind = Instruction::Kind;

class NegationHider {
 public:
  explicit NegationHider(Program& program) : program_(program) {}

  void run() {
    if (std::ranges::none_of(program_.opcodes, is_extremum)) return;
    std::vector<uint32_t> extrema;
    program_.walk(0, [&](uint32_t index) {
      const Instruction& instruction = program_.instructions[index];
      if (instruction.kind != Kind::Plain || instruction.result_count != 1) return;
      definitions_[program_.operands_of(instruction)[0].reg].push_back(index);
      if (is_extremum(program_.opcodes[instruction.index])) extrema.push_back(index);
    });
    is_chained_.resize(program_.instructions.size());
    for (const uint32_t outer : extrema) {
      for (const Operand& operand : program_.operands_of(program_.instructions[outer]).subspan(1)) {
        for (const uint32_t inner : sources_of(operand)) {
          if (program_.instructions[inner].index == program_.instructions[outer].index)
            is_chained_[inner] = is_chained_[outer] = true;
        }
      }
    }
    for (std::vector<uint32_t>& block : program_.blocks) {
      for (const uint32_t index : std::exchange(block, {})) {
        if (is_chained_[index]) hide_operands(index, block);
        block.push_back(index);
      }
    }
    program_.blocks[0].insert(program_.blocks[0].begin(), opening_.begin(), opening_.end());
  }

 private:
  static bool is_extremum(const Opcode& opcode) {
    return opcode.text == "min.s32" || opcode.text == "max.s32" || opcode.text == "min.u32" || opcode.text == "max.u32";
  }

  bool is_any_of(uint32_t index, std::initializer_list<std::string_view> prefixes) const {
    const std::string& text = program_.opcodes[program_.instructions[index].index].text;
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
  }

  /// The instructions whose result `operand` may be, through moves and selections.
  std::vector<uint32_t> sources_of(const Operand& operand) {
    std::vector<uint32_t> found = definitions_[operand.reg];
    for (size_t i = 0; i < found.size(); ++i) {
      if (!is_any_of(found[i], {"mov.b32", "selp."})) continue;
      for (const Operand& source : program_.operands_of(program_.instructions[found[i]]).subspan(1)) {
        for (const uint32_t index : definitions_[source.reg]) {
          if (std::ranges::count(found, index) == 0) found.push_back(index);
        }
      }
    }
    return found;
  }

  void hide_operands(uint32_t index, std::vector<uint32_t>& block) {
    const Instruction extremum = program_.instructions[index];
    for (uint32_t at = extremum.first_operand + 1; at < extremum.first_operand + extremum.operand_count; ++at) {
      const auto may_negate = [&](uint32_t source) { return is_any_of(source, {"add.", "sub.", "mul.lo", "mad.lo"}); };
      if (std::ranges::none_of(sources_of(program_.operands[at]), may_negate)) continue;
      if (opening_.empty()) zero_ = add("shr.u32", {add("mov.u32 $0, %nctaid.x", {}, opening_), i32(31)}, opening_);
      const Operand hidden = add("xor.b32", {program_.operands[at], zero_}, block, extremum.location);
      program_.operands[at] = hidden;
    }
  }

  Operand add(const std::string& text, const Operands& operands, std::vector<uint32_t>& block,
              ir::LocationId location = 0) {
    const Operand result{static_cast<uint32_t>(program_.registers.size()), Width::B32};
    program_.registers.push_back(Width::B32);
    block.push_back(static_cast<uint32_t>(program_.instructions.size()));
    program_.instructions.push_back({.result_count = 1,
                                     .index = static_cast<uint32_t>(program_.opcodes.size()),
                                     .first_operand = static_cast<uint32_t>(program_.operands.size()),
                                     .operand_count = static_cast<uint32_t>(1 + operands.size()),
                                     .location = location});
    program_.opcodes.push_back({text, operands.empty()});
    program_.operands.push_back(result);
    program_.operands.insert(program_.operands.end(), operands.begin(), operands.end());
    return result;
  }

  Program& program_;
  std::unordered_map<uint32_t, std::vector<uint32_t>> definitions_;  ///< By register.
  std::vector<bool> is_chained_;                                     ///< By instruction.
  std::vector<uint32_t> opening_;
  Operand zero_;  ///< One that the assembler does not know.
};

}  // namespace

void hide_negations(Program& program) { NegationHider(program).run(); }

}  // namespace tilec::gpu::thread
