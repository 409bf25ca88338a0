// Arithmetic on two f32 in one 64-bit register.

#include "sim/instructions/families.h"
#include "sim/instructions/float_formats.h"
#include "sim/machine/warp.h"

namespace tilec::sim {
namespace {

enum Operation : uint8_t { Add, Subtract, Multiply, Fuse };

void run_pairs(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const auto flushed = [&](float value) { return instruction.flush_subnormals ? flush_subnormal(value) : value; };
  for (const int lane : EachLane(mask)) {
    uint64_t result = 0;
    for (const int shift : {0, 32}) {
      const auto half = [&](const Operand& operand) {
        return flushed(std::bit_cast<float>(static_cast<uint32_t>(warp.get(operand, lane) >> shift)));
      };
      const float a = half(operands[1]), b = half(operands[2]);
      const float values[] = {a + b, a - b, a * b, std::fma(a, b, half(operands.back()))};
      result |= uint64_t{std::bit_cast<uint32_t>(canonical(flushed(values[instruction.mode])))} << shift;
    }
    warp.set(operands[0], lane, result);
  }
}

}  // namespace

void decode_float_pairs(Decoder& decoder) {
  constexpr std::string_view kOpcodes[] = {"add", "sub", "mul", "fma"};
  const auto* found = std::ranges::find(kOpcodes, decoder.opcode());
  if (found == std::end(kOpcodes)) decoder.fail_unknown();
  decoder.require_capability(100);
  decoder.instruction.mode = found - kOpcodes;
  decoder.instruction.flush_subnormals = decoder.take("ftz");
  decoder.take("rn");
  decoder.result(Type::B64);
  decoder.sources(Type::B64, decoder.instruction.mode == Fuse ? 3 : 2);
  decoder.emit(run_pairs);
}

}  // namespace tilec::sim
