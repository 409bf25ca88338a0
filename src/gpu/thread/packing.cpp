#include <algorithm>

#include "gpu/thread/builder.h"

namespace tilec::gpu::thread {

std::pair<Operand, int> Builder::locate(Operand element) {
  if (element.is_constant()) return {i32(element.offset & 0xFFFF), 0};
  const RegisterInfo info = registers_[element.reg];
  if (info.word != 0 && element.offset == 0) return {Operand{info.word, Width::B32}, info.byte};
  return {pure("cvt.u32.u16", Width::B32, {element}), 0};
}

Operand Builder::part_of(Operand word, int byte, int bits) {
  if (word.is_constant()) return constant(Width::B16, word.offset >> (8 * byte));
  word = in_register(word);
  Operand part;
  if (bits == 16) {
    part = pure("mov.b32 {$0, $1}, $2", Width::B16, 2, {word});
    part.reg += byte / 2;
  } else {
    part = pure("cvt.u16.u32", Width::B16, {byte == 0 ? word : pure("shr.u32", Width::B32, {word, i32(8 * byte)})});
  }
  registers_[part.reg].word = word.reg;
  registers_[part.reg].byte = byte;
  return part;
}

Operand Builder::extend(Operand element, int bits, bool is_signed) {
  if (bits == 32) return element;
  if (bits == 1) return select(element, i32(is_signed ? -1 : 1), i32(0));
  if (element.is_constant())
    return i32(is_signed ? sign_extend(element.offset, bits) : element.offset & static_cast<int64_t>(low_bits(bits)));
  const auto [word, byte] = locate(element);
  const Operand field = pure(is_signed ? "bfe.s32" : "bfe.u32", Width::B32, {word, i32(8 * byte), i32(bits)});
  return is_signed ? field : with_possible_bits(field, low_bits(bits));
}

Operand Builder::narrow(Operand word, int bits) {
  if (bits == 32) return word;
  return bits == 1 ? compare(ir::Predicate::Ne, bit_and(word, 1), i32(0)) : part_of(word, 0, bits);
}

/// A B32 whose low bytes hold two elements.
Operand Builder::pack_pair(Operand low, Operand high, int bits) {
  const auto mask = static_cast<int64_t>(low_bits(bits));
  if (low.is_constant() && high.is_constant()) return i32((low.offset & mask) | (high.offset & mask) << bits);
  if (bits == 16) {
    const RegisterInfo a = registers_[low.reg];
    const RegisterInfo b = registers_[high.reg];
    if (low.offset == 0 && high.offset == 0 && a.word != 0 && a.word == b.word && a.byte == 0 && b.byte == 2)
      return {a.word, Width::B32};
    return pure("mov.b32 $0, {$1, $2}", Width::B32, {low, high});
  }
  const auto [low_word, low_byte] = locate(low);
  const auto [high_word, high_byte] = locate(high);
  if (low_word == high_word && low_byte == 0 && high_byte == 1) return low_word;
  return pure("prmt.b32", Width::B32, {low_word, high_word, i32(low_byte | (4 + high_byte) << 4)});
}

Operand Builder::pack_word(OperandList elements, int bits) {
  const Operand low = pack_pair(elements[0], elements[1], bits);
  if (bits == 16) return low;
  const auto stays = [&](int byte) { return locate(elements[byte]) == std::pair(low, byte); };
  if (!low.is_constant() && stays(2) && stays(3)) return low;
  const Operand high = pack_pair(elements[2], elements[3], bits);
  if (low.is_constant() && high.is_constant()) return i32((low.offset & 0xFFFF) | high.offset << 16);
  return pure("prmt.b32", Width::B32, {low, high, i32(0x5410)});
}

Operands Builder::pack(OperandList elements, int bits) {
  if (bits == 1) {
    Operands bytes;
    for (const Operand& element : elements) bytes.push_back(narrow(extend(element, 1, false), 8));
    return pack(bytes, 8);
  }
  if (bits >= 32 || elements.size() == 1) return {elements.begin(), elements.end()};
  if (elements.size() * bits == 16) return {part_of(pack_pair(elements[0], elements[1], bits), 0, 16)};
  Operands words;
  for (size_t i = 0; i < elements.size(); i += 32 / bits)
    words.push_back(pack_word(elements.subspan(i, 32 / bits), bits));
  return words;
}

Operands Builder::unpack(OperandList packed, int bits, size_t count) {
  if (bits == 1) {
    Operands elements = unpack(packed, 8, count);
    for (Operand& element : elements) element = compare(ir::Predicate::Ne, extend(element, 8, false), i32(0));
    return elements;
  }
  if (bits >= 32 || (count == 1 && packed[0].width == Width::B16))
    return {packed.begin(), packed.begin() + static_cast<ptrdiff_t>(count)};
  Operands elements;
  for (size_t byte = 0; elements.size() < count; byte += bits / 8) {
    const auto [word, start] = packed[0].width == Width::B16 ? locate(packed[0]) : std::pair(packed[byte / 4], 0);
    elements.push_back(part_of(word, start + static_cast<int>(byte % 4), bits));
  }
  return elements;
}

}  // namespace tilec::gpu::thread
