#include <fmt/core.h>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using thread::placeholders;

/// One instruction for each group of `access.moved` registers.
class SharedTransfer {
 public:
  SharedTransfer(Context& context, const SharedTile& shared, const Layout& layout, bool has_matrix_instruction,
                 Operand index)
      : b_(context.b),
        shared_(shared),
        access_(plan_shared_access(layout, shared.layout, has_matrix_instruction)),
        ordered_(layout.with_leading_registers(access_.moved)) {
    if (access_.conflicts > 1 && index.offset == 0)
      context.remark("bank-conflicts", fmt::format("{}-way conflicts in shared memory", access_.conflicts));
    // The index's constant is applied with each register's, so that all of them share the thread's part.
    fixed_ = static_cast<uint32_t>(index.offset);
    thread_part_ =
        b_.bit_xor(context.thread_offset(access_.addresses), context.apply(shared.layout.offsets, index.base()));
  }

  const Layout& ordered() const { return ordered_; }
  size_t length() const { return size_t{1} << access_.moved.size(); }
  int bytes() const { return static_cast<int>(length()) * shared_.layout.element_bytes; }

  Operand address(size_t first_register) const {
    const uint32_t offset = shared_.layout.offsets(ordered_.registers(first_register) ^ fixed_);
    return b_.address(b_.add(shared_.address, b_.bit_xor(thread_part_, i32(offset))));
  }

  /// `direction` is "ld" or "st".
  std::string mnemonic(std::string_view direction, Width width) const {
    if (!is_matrix()) return fmt::format("{}.shared{}", direction, memory_suffix(bytes(), width));
    const bool transposed = access_.kind == SharedAccess::Kind::TransposedMatrix;
    return fmt::format("{}matrix.sync.aligned.m8n8.x{}{}.shared.b16", direction, bytes() / 4,
                       transposed ? ".trans" : "");
  }
  bool is_matrix() const { return access_.kind != SharedAccess::Kind::Vector; }

 private:
  thread::Builder& b_;
  const SharedTile& shared_;
  SharedAccess access_;
  Layout ordered_;
  uint32_t fixed_ = 0;
  Operand thread_part_;
};

}  // namespace

std::string memory_suffix(int bytes, Width width) {
  const int each = std::min(bytes * 8, thread::bit_count(width));
  return bytes * 8 == each ? fmt::format(".b{}", each) : fmt::format(".v{}.b{}", bytes * 8 / each, each);
}

Operands load_registers(Context& context, int bytes, int bits) {
  const Width width = bits == 64 ? Width::B64 : thread::width_for(std::min(8 * bytes, 32));
  return context.b.variables(width, std::max(8 * bytes / thread::bit_count(width), 1));
}

SharedTile allocate_shared(Context& context, const SharedLayout& layout, int bytes, int alignment) {
  const thread::BufferId buffer = context.b.new_buffer(bytes, alignment);
  return {context.b.buffer_address(buffer), layout, buffer};
}

void mark_shared(Context& context, const SharedTile& tile, bool writes, Access::Space space) {
  if (tile.buffer) context.b.mark({.space = space, .writes = writes, .buffer = *tile.buffer});
}

void write_shared(Context& context, const Tile& tile, const SharedTile& to) {
  thread::Builder& b = context.b;
  const uint32_t replicas = tile.layout.replica_bits();
  const SharedTransfer transfer(context, to, tile.layout, context.target.has_stmatrix && replicas % 32 == 0, i32(0));
  const Tile ordered = tile.arranged(transfer.ordered());
  std::string opcode;
  for (size_t first = 0; first < ordered.registers.size(); first += transfer.length()) {
    Operands operands = b.pack(std::span(ordered.registers).subspan(first, transfer.length()), tile.bits);
    if (first == 0)
      opcode =
          transfer.mnemonic("st", operands[0].width) + " $0, " + placeholders(1, operands.size(), transfer.is_matrix());
    operands.insert(operands.begin(), transfer.address(first));
    b.effect(opcode, {}, operands, context.is_first_of(replicas));
  }
}

Tile read_shared(Context& context, const SharedTile& from, const Layout& layout, int bits, Operand index) {
  mark_shared(context, from, false);
  const SharedTransfer transfer(context, from, layout, true, index);
  Tile tile{transfer.ordered(), {}, bits};
  std::string opcode;
  for (size_t first = 0; first < static_cast<size_t>(layout.register_count()); first += transfer.length()) {
    const Operands words = load_registers(context, transfer.bytes(), bits);
    if (first == 0) {
      opcode = fmt::format("{} {}, ${}", transfer.mnemonic("ld", words[0].width),
                           placeholders(0, words.size(), transfer.is_matrix()), words.size());
    }
    context.b.read(opcode, words, {transfer.address(first)});
    for (const Operand& element : context.b.unpack(words, bits, transfer.length())) tile.registers.push_back(element);
  }
  return tile.arranged(layout);
}

}  // namespace tilec::gpu
