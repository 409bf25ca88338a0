#include "sim/ptx/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace tilec::sim {

uint64_t literal_bits(const Literal& literal, Type type) {
  if (literal.kind == Literal::Kind::Integer) {
    if (is_float(type)) throw SyntaxError{fmt::format("an integer literal cannot be a .{} operand", name_of(type))};
    return literal.bits;
  }
  const bool is_single = literal.kind == Literal::Kind::Single;
  if (bits_of(type) == 32 && !is_pair(type)) {
    return is_single ? literal.bits : std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(literal.bits)));
  }
  if (bits_of(type) == 64) {
    const double widened = std::bit_cast<float>(static_cast<uint32_t>(literal.bits));
    return is_single ? std::bit_cast<uint64_t>(widened) : literal.bits;
  }
  throw SyntaxError{fmt::format("a floating-point literal cannot be a .{} operand", name_of(type))};
}

Decoder::Decoder(Program& program, Symbols& symbols, Statement& statement)
    : program_(program), symbols_(symbols), statement_(statement) {
  if (statement.guard) instruction.guard = resolve(*statement.guard, Type::Pred, Use::Decide, Width::Exact);
}

bool Decoder::take(std::string_view suffix) {
  const auto found = std::ranges::find(statement_.suffixes, suffix);
  if (found == statement_.suffixes.end()) return false;
  statement_.suffixes.erase(found);
  return true;
}

void Decoder::expect(std::string_view suffix) {
  if (!take(suffix)) fail(fmt::format("it needs .{}", suffix));
}

std::optional<int> Decoder::take_one_of(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return static_cast<int>(&choice - choices.begin());
  }
  return std::nullopt;
}

int Decoder::expect_one_of(std::initializer_list<std::string_view> choices) {
  const std::optional<int> choice = take_one_of(choices);
  if (!choice) fail_unknown();
  return *choice;
}

std::optional<std::string_view> Decoder::take_prefixed(std::string_view prefix) {
  for (const std::string_view suffix : statement_.suffixes) {
    if (!suffix.starts_with(prefix)) continue;
    take(suffix);
    return suffix.substr(prefix.size());
  }
  return std::nullopt;
}

std::optional<Type> Decoder::peek_type() const {
  for (const std::string_view suffix : statement_.suffixes) {
    if (const std::optional<Type> type = type_named(suffix)) return type;
  }
  return std::nullopt;
}

Type Decoder::expect_type() {
  const std::optional<Type> type = peek_type();
  if (!type) fail_unknown();
  take(name_of(*type));
  return *type;
}

Type Decoder::expect_type(std::initializer_list<Type> allowed) {
  const Type type = expect_type();
  if (std::ranges::find(allowed, type) == allowed.end()) fail(fmt::format("it does not take .{}", name_of(type)));
  return type;
}

Space Decoder::take_space() {
  if (take_one_of({"global", "const"})) return Space::Global;
  if (take_one_of({"shared", "shared::cta", "shared::cluster"})) return Space::Shared;
  if (take("local")) return Space::Local;
  return take_one_of({"param", "param::entry", "param::func"}) ? Space::Param : Space::Generic;
}

int Decoder::take_vector() { return 1 << (take_one_of({"v2", "v4", "v8"}).value_or(-1) + 1); }

void Decoder::take_ordering() {
  take("weak");
  take_one_of({"cta", "cluster", "gpu", "sys"});
  const bool both = take("acq_rel");
  instruction.acquires = both || take("acquire");
  instruction.releases = both || take("release");
  instruction.is_strong = instruction.acquires || instruction.releases || take_one_of({"relaxed", "volatile"});
}

bool Decoder::take_cache_hints() {
  take_one_of({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  take_one_of({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  take_one_of({"L2::64B", "L2::128B", "L2::256B"});
  return take("L2::cache_hint");
}

const Argument& Decoder::peek_argument() const {
  if (arguments_left() == 0) fail("it has too few operands");
  return statement_.arguments[next_argument_];
}

const Argument& Decoder::next_argument() {
  const Argument& argument = peek_argument();
  ++next_argument_;
  return argument;
}

bool Decoder::next_is_predicate() {
  const Argument& argument = peek_argument();
  return argument.kind == Argument::Kind::Name && symbols_.find_register(argument.name).value_or(Operand{}).bits == 1;
}

Operand Decoder::resolve(const Argument& argument, Type type, Use use, Width width) {
  const int bits = bits_of(type);
  const bool is_result = use >= Use::Write;
  if (argument.kind == Argument::Kind::Vector && argument.items.size() == 1) {
    return resolve(argument.items[0], type, use, width);
  }
  if (argument.kind == Argument::Kind::Number && !is_result) {
    return symbols_.constant(literal_bits(argument.value, type), bits);
  }
  if (argument.kind != Argument::Kind::Name) fail("an operand has the wrong form");
  if (is_result && argument.name == "_") return symbols_.new_register(bits, "_");

  std::optional<Operand> operand = symbols_.find_register(argument.name);
  if (!operand && !is_result) {
    if (const Variable* variable = symbols_.find_variable(argument.name)) {
      Operand address = symbols_.address_of(*variable, bits);
      if (argument.value.bits == 0) return address;
      if (opcode() != "mov" && opcode() != "cvta") fail("only mov and cvta take a variable with an offset");
      address.offset = static_cast<int32_t>(argument.value.bits);
      return address;
    }
    if (argument.name == "WARP_SZ") return symbols_.constant(kLanes, bits);
    operand = symbols_.find_special_register(argument.name);
  }
  if (!operand) fail(fmt::format("`{}` is not a register that is declared or known", argument.name));
  const bool fits = operand->bits == bits || (width == Width::AtLeast && operand->bits > bits && bits > 1);
  if (!fits) fail(fmt::format("`{}` has {} bits, but is used as .{}", argument.name, operand->bits, name_of(type)));
  if (argument.value.bits != 0 || (argument.negated && bits != 1)) fail("an operand has the wrong form");
  operand->negated = argument.negated;
  return *operand;
}

void Decoder::add(const Argument& argument, Type type, Use use, Width width) {
  instruction.operands.push_back(resolve(argument, type, use, width));
  instruction.operands.back().use = use;
}

void Decoder::add_constant(uint64_t value, Type type) {
  instruction.operands.push_back(symbols_.constant(value, bits_of(type)));
}

void Decoder::sources(Type type, int count) {
  for (int index = 0; index < count; ++index) source(type);
}

void Decoder::result_and_predicate(Type type, Use use) {
  const Argument& argument = next_argument();
  const bool is_pair = argument.kind == Argument::Kind::Pair;
  add(is_pair ? argument.items[0] : argument, type, use);
  add(is_pair ? argument.items[1] : Argument{.name = "_"}, Type::Pred, Use::Write);
}

void Decoder::vector(int count, Type type, Use use, Width width) {
  const Argument& argument = next_argument();
  const std::span items = argument.kind == Argument::Kind::Vector ? std::span(argument.items) : std::span(&argument, 1);
  if (std::ssize(items) != count) fail(fmt::format("a list has {} operands and needs {}", items.size(), count));
  for (const Argument& item : items) add(item, type, use, width);
}

Space Decoder::add_address(const Argument& argument, Space space, Use use) {
  if (argument.kind != Argument::Kind::Address) fail("an address needs brackets");
  auto offset = static_cast<int64_t>(argument.value.bits);
  Operand base;
  if (argument.name.empty()) {
    base = symbols_.constant(std::exchange(offset, 0), 64);
  } else if (const std::optional<Operand> reg = symbols_.find_register(argument.name)) {
    base = *reg;
    if (space == Space::Param && !program_.functions[function_index()].is_entry) space = Space::Local;
    const int fewest_bits = space == Space::Global || space == Space::Generic ? 64 : 32;
    if (base.bits < fewest_bits) fail(fmt::format("`{}` is too narrow for this address", argument.name));
  } else if (const Variable* variable = symbols_.find_variable(argument.name)) {
    const bool is_function_parameter = space == Space::Param && variable->space == Space::Local;
    if (space != Space::Generic && space != variable->space && !is_function_parameter) {
      fail(fmt::format("`{}` is in another state space", argument.name));
    }
    base = symbols_.address_of(*variable, 64);
    space = variable->space;
  } else {
    fail(fmt::format("`{}` is not declared", argument.name));
  }
  if (offset != static_cast<int32_t>(offset)) fail("an address offset must fit in 32 signed bits");
  base.offset = static_cast<int32_t>(offset);
  base.use = use;
  instruction.operands.push_back(base);
  return space;
}

Space Decoder::address(Space space, Use use) {
  if (!peek_argument().items.empty()) fail("an operand has the wrong form");
  return add_address(next_argument(), space, use);
}

void Decoder::tensor_address(int coordinates) {
  const Argument& argument = next_argument();
  instruction.space = add_address(argument, Space::Generic, Use::Decide);
  if (std::ssize(argument.items) != coordinates) fail(fmt::format("it needs {} coordinates", coordinates));
  for (const Argument& item : argument.items) add(item, Type::S32, Use::Decide);
}

int32_t Decoder::immediate(int64_t lowest, int64_t highest) {
  const Argument& argument = next_argument();
  const auto value = static_cast<int64_t>(argument.value.bits);
  if (argument.kind != Argument::Kind::Number || argument.value.kind != Literal::Kind::Integer || value < lowest ||
      value > highest) {
    fail(fmt::format("operand {} must be an integer from {} to {}", next_argument_, lowest, highest));
  }
  return static_cast<int32_t>(value);
}

void Decoder::require_capability(int capability) const {
  if (program_.capability != 0 && program_.capability < capability) {
    fail(fmt::format("it needs sm_{}, and the target is sm_{}", capability, program_.capability));
  }
}

void Decoder::emit(Handler handler) {
  const Operand guard = instruction.guard;
  instruction.run = handler;
  program_.code.push_back(std::exchange(instruction, Instruction{.guard = guard}));
  program_.provenance.push_back(statement_.provenance);
}

void Decoder::finish() const {
  if (!statement_.suffixes.empty()) fail(fmt::format("the simulator does not know .{} here", statement_.suffixes[0]));
  if (arguments_left() != 0) fail("it has too many operands");
}

void Decoder::fail(std::string_view why) const {
  throw SyntaxError{fmt::format("cannot run the PTX instruction `{}`: {}", statement_.mnemonic, why)};
}

void Decoder::fail_unknown() const {
  throw SyntaxError{fmt::format("the simulator does not know the PTX instruction `{}`", statement_.mnemonic)};
}

}  // namespace tilec::sim
