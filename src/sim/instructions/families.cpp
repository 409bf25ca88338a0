#include "sim/instructions/families.h"

#include <unordered_map>

namespace tilec::sim {
namespace {

struct Decoders {
  void (*usual)(Decoder&) = nullptr;
  void (*for_floats)(Decoder&) = nullptr;
};

std::unordered_map<std::string_view, Decoders> make_table() {
  std::unordered_map<std::string_view, Decoders> table;
  for (const auto family : {integer_opcodes, bitwise_opcodes, select_opcodes, convert_opcodes, memory_opcodes,
                            atomic_opcodes, control_opcodes, collective_opcodes, barrier_opcodes, mbarrier_opcodes,
                            copy_opcodes, tensor_map_opcodes, mma_opcodes, wgmma_opcodes, tensor_memory_opcodes}) {
    for (const Opcode& opcode : family()) table[opcode.name].usual = opcode.decode;
  }
  for (const Opcode& opcode : float_opcodes()) table[opcode.name].for_floats = opcode.decode;
  return table;
}

}  // namespace

void decode_instruction(Decoder& decoder) {
  static const std::unordered_map<std::string_view, Decoders> table = make_table();
  const auto found = table.find(decoder.opcode());
  if (found == table.end()) decoder.fail_unknown();
  if (decoder.take("f32x2")) return decode_float_pairs(decoder);
  const auto [usual, for_floats] = found->second;
  const bool wants_floats = for_floats != nullptr && is_float(decoder.peek_type().value_or(Type::B32));
  (wants_floats || usual == nullptr ? for_floats : usual)(decoder);
}

}  // namespace tilec::sim
