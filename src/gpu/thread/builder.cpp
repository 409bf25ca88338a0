#include "gpu/thread/builder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/interrupt.h"

namespace tilec::gpu::thread {
namespace {

using Kind = Instruction::Kind;

constexpr std::array<const char*, 4> kMoves = {"mov.pred", "mov.b16", "mov.b32", "mov.b64"};
constexpr std::array<const char*, 4> kAdds = {"", "add.s16", "add.s32", "add.s64"};

Opcode describe(std::string_view text) {
  Opcode opcode{std::string(text), text.find_first_of("$ ") != std::string_view::npos};
  const bool on_floats = text.find(".f") != std::string_view::npos || text.find(".bf") != std::string_view::npos;
  const bool wide_floats = (text.ends_with(".f32") || text.ends_with(".f64")) && !text.starts_with("cvt");
  if (opcode.is_template || on_floats) {
    opcode.constants =
        wide_floats && !opcode.is_template ? Opcode::Constants::AsFloats : Opcode::Constants::InRegisters;
  }
  return opcode;
}

}  // namespace

std::string placeholders(size_t first, size_t count, bool braced) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += (i == 0 ? "$" : ", $") + std::to_string(first + i);
  return count > 1 || braced ? "{" + text + "}" : text;
}

Builder::Builder() : numbering_(512) {
  scopes_.push_back({new_block(), false});
  open_[0] = true;
  new_register(Width::Pred, 0);
  registers_[0].possible = 0;
}

uint32_t Builder::intern(std::string_view opcode) {
  if (const auto found = opcode_ids_.find(opcode); found != opcode_ids_.end()) return found->second;
  program_.opcodes.push_back(describe(opcode));
  return opcode_ids_[std::string(opcode)] = static_cast<uint32_t>(program_.opcodes.size() - 1);
}

Operand Builder::new_register(Width width, uint32_t depth) {
  program_.registers.push_back(width);
  registers_.push_back({depth, low_bits(bit_count(width))});
  return {static_cast<uint32_t>(registers_.size() - 1), width};
}

uint32_t Builder::append(Instruction instruction, BlockId block) {
  poll_interrupt(program_.instructions.size());
  instruction.location = location_;
  program_.instructions.push_back(instruction);
  return program_.blocks[block].emplace_back(static_cast<uint32_t>(program_.instructions.size() - 1));
}

Operand Builder::in_register(Operand value) {
  const auto width = static_cast<size_t>(value.width);
  if (value.is_constant()) return with_possible_bits(pure(kMoves[width], value.width, {value}), possible_bits(value));
  if (value.offset == 0) return value;
  if (value.width == Width::Pred) return pure("not.pred", Width::Pred, {value.base()});
  const Operand sum = pure(kAdds[width], value.width, {value.base(), constant(value.width, value.offset)});
  return with_possible_bits(sum, possible_bits(value));
}

Operand Builder::address(Operand value) {
  if (value.is_constant() || value.offset != static_cast<int32_t>(value.offset)) value = in_register(value);
  value.is_address = true;
  return value;
}

Operand Builder::legalize(Operand operand, uint32_t opcode) {
  if (operand.is_address || (operand.offset == 0 && !operand.is_constant())) return operand;
  const Opcode& info = program_.opcodes[opcode];
  const bool is_immediate = operand.is_constant() && info.constants != Opcode::Constants::InRegisters &&
                            (operand.width != Width::Pred || info.text == kMoves[0]);
  return is_immediate ? operand : in_register(operand);
}

/// The depth of the outermost scope that has all the operands. Leaving a branch is only worth it to leave a loop.
uint32_t Builder::home_depth(OperandList operands) const {
  uint32_t depth = 0;
  for (const Operand& operand : operands) depth = std::max(depth, registers_[operand.reg].depth);
  while (depth + 1 < scopes_.size() && !scopes_[depth + 1].is_loop) ++depth;
  return depth;
}

/// The slot that holds this computation, whether or not its block is still open, or else an empty one.
Builder::Numbered& Builder::numbering_slot(uint64_t hash, uint32_t opcode, OperandList operands) {
  for (size_t slot = hash >> 32;; ++slot) {
    Numbered& entry = numbering_[slot & (numbering_.size() - 1)];
    if (entry.hash == 0) return entry;
    if (entry.hash != hash) continue;
    const Instruction& earlier = program_.instructions[entry.instruction];
    if (earlier.index == opcode &&
        std::ranges::equal(program_.operands_of(earlier).subspan(earlier.result_count), operands)) {
      return entry;
    }
  }
}

void Builder::grow_numbering() {
  for (const Numbered& entry : std::exchange(numbering_, std::vector<Numbered>(numbering_.size() * 4))) {
    size_t slot = entry.hash >> 32;
    while (entry.hash != 0 && numbering_[slot & (numbering_.size() - 1)].hash != 0) ++slot;
    if (entry.hash != 0) numbering_[slot & (numbering_.size() - 1)] = entry;
  }
}

Operand Builder::pure(std::string_view opcode, Width result, OperandList operands) {
  return pure(opcode, result, 1, operands);
}

Operand Builder::pure(std::string_view opcode, Width result, int count, OperandList operands) {
  const uint32_t id = intern(opcode);
  std::array<Operand, 4> storage;
  TILEC_ASSERT(operands.size() <= storage.size());
  uint64_t hash = id;
  for (size_t i = 0; i < operands.size(); ++i) {
    storage[i] = legalize(operands[i], id);
    hash = (hash * 31 + storage[i].reg) * 0x9E3779B97F4A7C15 + storage[i].offset;
  }
  hash = (hash * 0x9E3779B97F4A7C15) | 1;
  const OperandList legal(std::span<const Operand>(storage.data(), operands.size()));

  if (2 * numbered_count_ > numbering_.size()) grow_numbering();
  Numbered& entry = numbering_slot(hash, id, legal);
  if (entry.hash != 0 && open_[entry.block])
    return program_.operands[program_.instructions[entry.instruction].first_operand];
  if (entry.hash == 0) ++numbered_count_;

  const uint32_t depth = home_depth(legal);
  const auto first = static_cast<uint32_t>(program_.operands.size());
  for (int i = 0; i < count; ++i) program_.operands.push_back(new_register(result, depth));
  program_.operands.insert(program_.operands.end(), legal.begin(), legal.end());
  const Instruction instruction{Kind::Plain, false, static_cast<uint16_t>(count),
                                id,          first, static_cast<uint32_t>(count + legal.size())};
  entry = {hash, append(instruction, scopes_[depth].block), scopes_[depth].block};
  return program_.operands[first];
}

void Builder::emit(std::string_view opcode, OperandList results, OperandList operands, Operand guard, bool has_effect) {
  if (guard == kFalse) return;
  const uint32_t id = intern(opcode);
  Operands all(results.begin(), results.end());
  for (const Operand& operand : operands) all.push_back(legalize(operand, id));
  const auto first = static_cast<uint32_t>(program_.operands.size());
  program_.operands.insert(program_.operands.end(), all.begin(), all.end());
  append({Kind::Plain, has_effect, static_cast<uint16_t>(results.size()), id, first, static_cast<uint32_t>(all.size()),
          0, guard},
         scope());
}

void Builder::read(std::string_view opcode, OperandList results, OperandList operands, Operand guard) {
  emit(opcode, results, operands, guard, false);
}

Operand Builder::read(std::string_view opcode, Width result, OperandList operands) {
  const Operand value = variable(result);
  read(opcode, {value}, operands);
  return value;
}

void Builder::effect(std::string_view opcode, OperandList results, OperandList operands, Operand guard) {
  emit(opcode, results, operands, guard, true);
}

Operand Builder::variable(Width width) { return new_register(width, static_cast<uint32_t>(scopes_.size() - 1)); }

Operands Builder::variables(Width width, size_t count) {
  Operands result(count);
  for (Operand& one : result) one = variable(width);
  return result;
}

Operand Builder::copy(Operand value) {
  const Operand result = variable(value.width);
  assign(result, value);
  return result;
}

Operands Builder::copies(Operands values) {
  for (Operand& value : values) value = copy(value);
  return values;
}

void Builder::assign(Operand variable, Operand value) {
  if (variable != value) read(kMoves[static_cast<size_t>(variable.width)], {variable}, {value});
}

void Builder::assign_all(const Operands& variables, Operands values) {
  std::vector<uint32_t> targets;
  for (const Operand& one : variables) targets.push_back(one.reg);
  std::ranges::sort(targets);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].is_constant() || values[i] == variables[i]) continue;
    values[i] = in_register(values[i]);
    if (std::ranges::binary_search(targets, values[i].reg)) values[i] = copy(values[i]);
  }
  for (size_t i = 0; i < values.size(); ++i) assign(variables[i], values[i]);
}

BlockId Builder::new_block() {
  program_.blocks.emplace_back();
  open_.push_back(false);
  return static_cast<BlockId>(open_.size() - 1);
}

void Builder::build_block(BlockId block, bool is_loop, const Body& body) {
  const ir::LocationId location = location_;
  scopes_.push_back({block, is_loop});
  open_[block] = true;
  if (body) body();
  open_[block] = false;
  scopes_.pop_back();
  location_ = location;
}

void Builder::branch(Operand condition, const Body& taken, const Body& otherwise) {
  const BlockId first = new_block();
  const BlockId second = new_block();
  if (condition.is_constant()) condition = in_register(condition);
  build_block(first, false, taken);
  build_block(second, false, otherwise);
  append({.kind = Kind::If, .index = first, .guard = condition}, scope());
}

void Builder::loop(Operand enter, const Operands& carried, const Body& body, bool may_unroll) {
  const BlockId block = new_block();
  if (enter == kFalse) enter = in_register(enter);
  std::vector<uint32_t> depths;
  for (const Operand& one : carried) depths.push_back(std::exchange(registers_[one.reg].depth, scopes_.size()));
  build_block(block, true, body);
  for (size_t i = 0; i < carried.size(); ++i) registers_[carried[i].reg].depth = depths[i];
  append({.kind = Kind::Loop, .has_effect = !may_unroll, .index = block, .guard = enter}, scope());
}

void Builder::leave_if(Operand condition) {
  TILEC_ASSERT(scopes_.back().is_loop);
  if (condition != kFalse) append({.kind = Kind::Break, .has_effect = true, .guard = condition}, scope());
}

void Builder::count(Operand start, Operand stop, int step, const Operands& carried,
                    const std::function<void(Operand)>& body) {
  const Operand index = copy(start);
  Operands all = carried;
  all.push_back(index);
  const auto iterate = [&] {
    body(index);
    const Operand done = compare(ir::Predicate::Ge, index.plus(step), stop);
    assign(index, index.plus(step));
    leave_if(done);
  };
  loop(compare(ir::Predicate::Lt, start, stop), all, iterate, false);
}

void Builder::in_scope(BlockId block, const Body& body) {
  const auto inner = std::ranges::find(scopes_, block, &Scope::block) + 1;
  const std::vector<Scope> suspended(inner, scopes_.end());
  scopes_.erase(inner, scopes_.end());
  for (const Scope& scope : suspended) open_[scope.block] = false;
  body();
  for (const Scope& scope : suspended) open_[scopes_.emplace_back(scope).block] = true;
}

BufferId Builder::new_buffer(int bytes, int alignment, bool is_permanent) {
  const auto buffer = static_cast<BufferId>(program_.buffers.size());
  program_.buffers.push_back({bytes, alignment, is_permanent, location_});
  const Operand address = with_possible_bits(new_register(Width::B32, 0), 0x3FFFF & -alignment);
  program_.operands.push_back(address);
  append({Kind::BufferAddress, false, 1, buffer, static_cast<uint32_t>(program_.operands.size() - 1), 1}, 0);
  buffer_addresses_.push_back(address);
  return buffer;
}

Operand Builder::buffer_address(BufferId buffer) { return buffer_addresses_[buffer]; }

void Builder::divergent(const Body& body) {
  constexpr Access kAnything{.space = Access::Space::Global, .writes = true, .roots = ~uint64_t{0}};
  mark(kAnything);
  const bool was_divergent = std::exchange(is_divergent_, true);
  body();
  is_divergent_ = was_divergent;
  mark(kAnything);
}

void Builder::mark(const Access& access) {
  if (is_divergent_ && access.is_global()) return;
  program_.accesses.push_back(access);
  append({.kind = Kind::Access, .has_effect = true, .index = static_cast<uint32_t>(program_.accesses.size() - 1)},
         scope());
}

}  // namespace tilec::gpu::thread
