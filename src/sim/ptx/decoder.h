#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/ptx/lexer.h"
#include "sim/ptx/program.h"
#include "sim/ptx/symbols.h"

namespace tilec::sim {

/// An operand as it is written.
struct Argument {
  enum class Kind : uint8_t {
    Name,     ///< With `value` as an offset.
    Number,   ///< `value`
    Vector,   ///< {items} or (items)
    Pair,     ///< item|item
    Address,  ///< [name + value], or [name, {items}] for a tensor map. The name is empty for an absolute address.
  };
  Kind kind = Kind::Name;
  std::string_view name;
  Literal value;
  bool negated = false;
  std::vector<Argument> items;
};

struct Statement {
  Provenance provenance;
  std::optional<Argument> guard;
  std::string_view mnemonic;  ///< The opcode with its suffixes, for reports.
  std::string_view opcode;
  std::vector<std::string_view> suffixes;
  std::vector<Argument> arguments;
};

/// The bits that a literal has as a value of `type`.
uint64_t literal_bits(const Literal& literal, Type type);

/// Whether a register may be wider than an instruction's type, as for ld, st and cvt.
enum class Width : uint8_t { Exact, AtLeast };

/// Turns one statement into instructions. A family's decoder takes the suffixes and the arguments that it knows, and
/// whatever is left over is an error: nothing is ever skipped. Every failure throws SyntaxError.
class Decoder {
 public:
  Decoder(Program& program, Symbols& symbols, Statement& statement);

  /// The instruction being built.
  Instruction instruction;

  std::string_view opcode() const { return statement_.opcode; }
  Program& program() { return program_; }
  Symbols& symbols() { return symbols_; }
  uint32_t function_index() const { return statement_.provenance.function; }

  // ---- Suffixes, in any order

  bool take(std::string_view suffix);
  void expect(std::string_view suffix);
  /// The index of the choice that is present.
  std::optional<int> take_one_of(std::initializer_list<std::string_view> choices);
  int expect_one_of(std::initializer_list<std::string_view> choices);
  /// Takes the first suffix that starts with `prefix`, and returns the rest of it.
  std::optional<std::string_view> take_prefixed(std::string_view prefix);
  /// Takes the first type suffix.
  Type expect_type();
  Type expect_type(std::initializer_list<Type> allowed);
  /// The first type suffix, left in place.
  std::optional<Type> peek_type() const;
  Space take_space();
  /// 1 if there is no .v2, .v4 or .v8.
  int take_vector();
  /// Takes the memory order and scope, and sets `is_strong`, `acquires` and `releases`.
  void take_ordering();
  /// Takes eviction and prefetch hints. Returns whether a cache policy follows the other arguments.
  bool take_cache_hints();

  // ---- Arguments, in order

  size_t arguments_left() const { return statement_.arguments.size() - next_argument_; }
  const Argument& peek_argument() const;
  const Argument& next_argument();
  /// Whether the next argument is a predicate register.
  bool next_is_predicate();

  /// Adds `argument` as an operand.
  void add(const Argument& argument, Type type, Use use, Width width = Width::Exact);
  void add_constant(uint64_t value, Type type);
  /// These add the next argument.
  void result(Type type, Use use = Use::Write) { add(next_argument(), type, use); }
  void source(Type type, Use use = Use::Read) { add(next_argument(), type, use); }
  void sources(Type type, int count);
  /// Adds `d|p` or `d` as two results; a missing predicate is discarded.
  void result_and_predicate(Type type, Use use = Use::Write);
  /// Adds a braced list of `count` operands; a single one needs no braces.
  void vector(int count, Type type, Use use, Width width = Width::Exact);
  /// Adds an address in `space`. Returns the space, which is more exact if the address names a variable.
  Space address(Space space, Use use = Use::Decide);
  /// Adds a tensor map's address and then its coordinates.
  void tensor_address(int coordinates);
  /// The next argument, which must be an integer in this range.
  int32_t immediate(int64_t lowest, int64_t highest);

  // ---- Results

  void require_capability(int capability) const;
  /// Adds the instruction to the program and starts another with the same guard.
  void emit(Handler handler);
  /// Checks that every suffix and argument was used.
  void finish() const;

  [[noreturn]] void fail(std::string_view why) const;
  [[noreturn]] void fail_unknown() const;

 private:
  Operand resolve(const Argument& argument, Type type, Use use, Width width);
  Space add_address(const Argument& argument, Space space, Use use);

  Program& program_;
  Symbols& symbols_;
  Statement& statement_;
  size_t next_argument_ = 0;
};

}  // namespace tilec::sim
