// tcgen05.mma, which one thread issues. Its operands stay off limits until a commit's mbarrier has been waited on.

#include <fmt/core.h>

#include "sim/instructions/families.h"
#include "sim/instructions/shared_operand.h"
#include "sim/machine/block.h"

namespace tilec::sim {
namespace {

/// An instruction's `mode`. Its `count` is how many scales each line has, and its first immediate is 1 if A is in
/// tensor memory. The operands are D, A, B, the instruction descriptor, any scales of A and B, and whether to add.
enum Kind : uint8_t { F16, Tf32, F8, I8, ScaledF8, ScaledF4, ScaledNvF4 };
constexpr const char* kKinds[] = {"f16", "tf32", "f8f6f4", "i8", "mxf8f6f4", "mxf4", "mxf4nvf4"};

class Dot {
 public:
  Dot(Warp& warp, const Instruction& instruction, int lane)
      : warp_(warp),
        memory_(warp.block().tensor_memory),
        instruction_(instruction),
        lane_(lane),
        kind_(static_cast<Kind>(instruction.mode)),
        descriptor_(warp.get(instruction.operands[3], lane)),
        m_(field(24, 5) * 16),
        n_(field(17, 6) * 8),
        time_(++warp.tensor_dots) {
    // Sparsity, saturation, shifts, and sums of 16 bits are what no calibrated kernel has.
    const uint32_t unknown = is_scaled() ? 0x8000'004F : 0xE080'004F;
    const bool is_shape = m_ == 128 ? n_ % 16 == 0 : m_ == 64 && !is_scaled();
    if ((descriptor_ & unknown) != 0 || !is_shape || n_ == 0 || n_ > 256 ||
        (!is_scaled() && field(4, 2) != (kind_ == I8 ? 2 : 1)))
      refuse();
    note(fmt::format("m{}n{}", m_, n_));
  }

  void run() {
    const Multiplicand a = operand(0);
    Multiplicand b = operand(1);
    const TensorMemory::Address d = address(0);
    const Operand& adds = instruction_.operands.back();
    const bool accumulates = (warp_.get(adds, lane_) != 0) != adds.negated;
    const Instruction sums{.type = kind_ == I8 ? Type::S32 : Type::F32};
    const Multiplicand unscaled = b;
    for (int line = 0; line < m_; ++line) {
      // Each quarter of the rows has its own copy of B's scales.
      if (is_scaled() && line % kLanes == 0) {
        b = unscaled;
        for (int column = 0; column < n_; ++column) scale(b, 1, column, line);
      }
      const uint32_t row = d.row + row_of(line);
      if (line % TensorMemory::kBand == 0) touch(TensorMemory::Work::DotWrite, row, d.column, n_);
      for (int column = 0; column < n_; ++column) {
        TensorMemory::Cell& cell = memory_.at(row, d.column + column);
        cell = {static_cast<uint32_t>(add_product(sums, a, line, b, column, accumulates ? cell.word : 0)),
                (cell.is_defined || !accumulates) && !a.is_undefined(line) && !b.is_undefined(column)};
      }
    }
    warp_.block().charge(int64_t{n_} * a.k());
  }

 private:
  int field(int start, int bits) const { return static_cast<int>(descriptor_ >> start & ((1U << bits) - 1)); }
  bool is_scaled() const { return kind_ >= ScaledF8; }
  /// 64 rows take half of each quarter.
  uint32_t row_of(int line) const { return m_ == 128 ? line : line / 16 * 32 + line % 16; }
  Agent agent() const { return warp_agent(warp_.index(), WarpAgent::Wgmmas); }
  TensorMemory::Address address(size_t index) const {
    return TensorMemory::Address(warp_.address(instruction_.operands[index], lane_));
  }
  void touch(TensorMemory::Work work, uint32_t row, uint32_t column, uint32_t columns) {
    memory_.touch(warp_, {work, agent(), time_, warp_.pc()}, row, column, columns);
  }
  void note(std::string_view what) const { note_form(fmt::format("mma {} {}", kKinds[kind_], what)); }

  [[noreturn]] void refuse() const {
    throw warp_.fault(FaultKind::InvalidOperand,
                      fmt::format("the simulator knows no kind::{} dot with the instruction descriptor {:#010x}",
                                  kKinds[kind_], descriptor_));
  }

  Type type_of(int side) const {
    const int code = field(7 + 3 * side, 3);
    if (kind_ == Tf32 ? code != 2 : kind_ >= ScaledF4 ? code != 1 : code > 1) refuse();
    switch (kind_) {
      case F16: return code == 0 ? Type::F16 : Type::BF16;
      case Tf32: return Type::TF32;
      case I8: return code == 0 ? Type::U8 : Type::S8;
      case F8:
      case ScaledF8: return code == 0 ? Type::E4M3 : Type::E5M2;
      default: return Type::E2M1;
    }
  }

  Multiplicand operand(int side) {
    const Type type = type_of(side);
    const int lines = side == 0 ? m_ : n_;
    const char name = "AB"[side];
    note(fmt::format("{} {}", name, name_of(type)));
    Multiplicand matrix(lines, 8 * kBytesAlongK / bits_of(type), type);
    if (side == 0 && instruction_.immediates[0] != 0) {
      note("A in tensor memory");
      read_rows(matrix);
    } else {
      const uint64_t bits = warp_.get(instruction_.operands[1 + side], lane_);
      if ((bits >> 46 & 0xFFFF) != 1) {
        throw warp_.fault(FaultKind::InvalidOperand, fmt::format("the simulator knows no descriptor {:#018x}", bits));
      }
      const MatrixDescriptor descriptor(bits);
      const bool is_mn_major = field(15 + side, 1) != 0;
      note(fmt::format("{} {}-major, swizzle {}", name, is_mn_major ? "MN" : "K", descriptor.swizzle_bytes()));
      const Accessor accessor = Accessor::of_stream(warp_, AccessKind::DotRead, lane_bit(lane_), agent(), time_);
      read_shared(matrix, lines, accessor, descriptor, is_mn_major);
    }
    if (field(13 + side, 1) != 0) matrix.negate();
    for (int line = 0; side == 0 && is_scaled() && line < m_; ++line) scale(matrix, 0, line, line / kLanes * kLanes);
    return matrix;
  }

  void read_rows(Multiplicand& matrix) {
    constexpr int kWords = kBytesAlongK / 4;
    const TensorMemory::Address first = address(1);
    const int per_word = matrix.k() / kWords;
    for (int line = 0; line < m_; ++line) {
      const uint32_t row = first.row + row_of(line);
      if (line % TensorMemory::kBand == 0) touch(TensorMemory::Work::DotRead, row, first.column, kWords);
      for (int word = 0; word < kWords; ++word) {
        const TensorMemory::Cell& cell = memory_.at(row, first.column + word);
        matrix.set(line, word * per_word, true, &cell.word, per_word);
        if (!cell.is_defined) matrix.mark_undefined(line, {});
      }
    }
  }

  /// A line's scales are bytes of one word: 32 lines to a column, in the rows from `quarter`.
  void scale(Multiplicand& matrix, int side, int line, uint32_t quarter) {
    const TensorMemory::Address first = address(4 + side);
    const uint32_t row = first.row + quarter + line % kLanes;
    const uint32_t column = first.column + line / kLanes;
    const int byte = field(side == 0 ? 29 : 4, 2);
    if (byte % instruction_.count != 0) refuse();
    if (line == 0) note(fmt::format("{} scales from byte {}, format {}", instruction_.count, byte, field(23, 1)));
    if (line % TensorMemory::kBand == 0) touch(TensorMemory::Work::DotRead, row, column, 1);
    const TensorMemory::Cell& cell = memory_.at(row, column);
    matrix.scale(line, cell.word >> (8 * byte), instruction_.count, field(23, 1) != 0);
    if (!cell.is_defined) matrix.mark_undefined(line, {});
  }

  Warp& warp_;
  TensorMemory& memory_;
  const Instruction& instruction_;
  int lane_;
  Kind kind_;
  uint32_t descriptor_;
  int m_;
  int n_;
  Time time_;
};

void run_multiply(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) Dot(warp, instruction, lane).run();
}

}  // namespace

void decode_tensor_memory_dot(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  instruction.mode = decoder.expect_one_of(
      {"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  decoder.address(Space::Shared);
  instruction.immediates[0] = decoder.peek_argument().kind == Argument::Kind::Address ? 1 : 0;
  if (instruction.immediates[0] != 0) decoder.address(Space::Shared);
  if (instruction.immediates[0] == 0) decoder.source(Type::B64, Use::Decide);
  decoder.source(Type::B64, Use::Decide);
  decoder.source(Type::B32, Use::Decide);
  if (instruction.mode >= ScaledF8) {
    instruction.count = decode_scale_count(decoder, instruction.mode == ScaledF8 ? 32 : 64);
    decoder.address(Space::Shared);
    decoder.address(Space::Shared);
  }
  decoder.source(Type::Pred, Use::Decide);
  decoder.emit(run_multiply);
}

}  // namespace tilec::sim
