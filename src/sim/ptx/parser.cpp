// Reads a module's directives and statements, and hands each statement to its family's decoder.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "sim/instructions/families.h"
#include "sim/ptx/decoder.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

using Kind = Token::Kind;

constexpr uint64_t kLargestVariable = uint64_t{1} << 28;
constexpr uint32_t kMostLocalBytes = 512 << 10;

/// What follows the state space in the declaration of a variable.
struct Declaration {
  std::string_view name;
  Type type = Type::B8;
  uint32_t alignment = 1;
  uint32_t size = 0;  ///< 0 for an array of no stated length.
};

std::string unquote(std::string_view quoted) {
  std::string text;
  for (size_t index = 1; index + 1 < quoted.size(); ++index) {
    unsigned code = 0;
    const char* digits = quoted.data() + index + 1;
    if (quoted[index] != '\\') {
      text += quoted[index];
    } else if (index + 4 < quoted.size() && std::from_chars(digits, digits + 3, code, 8).ptr == digits + 3) {
      text += static_cast<char>(code);
      index += 3;
    } else {
      text += quoted[++index];
    }
  }
  return text;
}

class Parser {
 public:
  explicit Parser(Program& program) : program_(program), lexer_(program.text), symbols_(program) {}

  void parse_module() {
    try {
      while (lexer_.peek().kind != Kind::End) parse_module_item();
      program_.dynamic_shared_start = round_up(program_.dynamic_shared_start, dynamic_shared_alignment_);
      symbols_.finish();
      check_calls(program_, place_);
    } catch (const SyntaxError& error) {
      throw ExecutionError(program_.locate(place_), error.message).with_note(Program::quote(place_));
    }
  }

 private:
  /// Notes that an item starts at the next token, for reports.
  void mark_place() {
    const Token& token = lexer_.peek();
    const std::string_view rest = std::string_view(program_.text).substr(token.text.data() - program_.text.data());
    const bool is_instruction = token.kind == Kind::Word || token.text == "@";
    place_.text = rest.substr(0, rest.find(is_instruction ? ';' : '\n'));
    place_.ptx_line = token.line;
  }

  void parse_module_item() {
    mark_place();
    bool is_external = false;
    while (lexer_.accept(".visible") || lexer_.accept(".weak") || lexer_.accept(".common")) continue;
    if (lexer_.accept(".extern")) is_external = true;
    const std::string_view directive = lexer_.expect(Kind::Directive, "a directive");
    if (directive == ".version") {
      lexer_.expect(Kind::Number, "a version");
    } else if (directive == ".target") {
      parse_target();
    } else if (directive == ".address_size") {
      lexer_.expect("64");
    } else if (directive == ".section") {
      while (lexer_.peek().kind != Kind::End && lexer_.next().text != "}") continue;
    } else if (directive == ".entry" || directive == ".func") {
      parse_function(directive == ".entry");
    } else {
      parse_directive(directive, is_external);
    }
  }

  void parse_target() {
    const std::string_view name = lexer_.expect(Kind::Word, "a target");
    if (name.starts_with("sm_")) std::from_chars(name.data() + 3, name.data() + name.size(), program_.capability);
    while (lexer_.accept(",")) lexer_.expect(Kind::Word, "an option");
  }

  /// Those that are allowed both in and out of a function.
  void parse_directive(std::string_view directive, bool is_external) {
    if (directive == ".file") {
      const uint32_t number = lexer_.expect_count();
      program_.files.emplace_back(number, unquote(lexer_.expect(Kind::String, "a path")));
      while (lexer_.accept(",")) lexer_.expect(Kind::Number, "a number");
    } else if (directive == ".pragma") {
      while (lexer_.peek().kind != Kind::End && lexer_.next().text != ";") continue;
    } else if (directive == ".global" || directive == ".const") {
      parse_global_variable(directive == ".global");
    } else if (directive == ".shared") {
      parse_shared_variable(is_external);
    } else {
      throw SyntaxError{fmt::format("the simulator does not know the PTX directive `{}`", directive)};
    }
  }

  Type parse_type() {
    const std::optional<Type> type =
        lexer_.peek().kind == Kind::Directive ? type_named(lexer_.peek().text.substr(1)) : std::nullopt;
    if (!type) lexer_.fail_expecting("a type that the simulator knows");
    lexer_.next();
    return *type;
  }

  Declaration parse_declaration() {
    Declaration declaration;
    if (lexer_.accept(".align")) declaration.alignment = lexer_.expect_count();
    declaration.type = parse_type();
    if (lexer_.accept(".ptr")) {
      while (lexer_.accept(".global") || lexer_.accept(".shared") || lexer_.accept(".const")) continue;
      if (lexer_.accept(".align")) lexer_.expect_count();
    }
    declaration.name = lexer_.expect(Kind::Word, "a name");
    uint64_t size = bytes_of(declaration.type);
    declaration.alignment = std::max<uint32_t>(declaration.alignment, size);
    while (lexer_.accept("[")) {
      size *= lexer_.peek().text == "]" ? 0 : lexer_.expect_count();
      if (size > kLargestVariable) throw SyntaxError{fmt::format("`{}` is too large", declaration.name)};
      lexer_.expect("]");
    }
    if (!is_power_of_two(declaration.alignment) || declaration.alignment > kLargestVariable) {
      throw SyntaxError{fmt::format("`{}` has an invalid alignment", declaration.name)};
    }
    declaration.size = static_cast<uint32_t>(size);
    return declaration;
  }

  std::vector<std::byte> parse_initializer(Type type) {
    std::vector<std::byte> bytes;
    do {
      while (lexer_.accept("{")) continue;
      const uint64_t bits = literal_bits(lexer_.expect_literal(), type);
      for (int byte = 0; byte < bytes_of(type); ++byte) bytes.push_back(static_cast<std::byte>(bits >> (8 * byte)));
      while (lexer_.accept("}")) continue;
    } while (lexer_.accept(","));
    return bytes;
  }

  void parse_global_variable(bool writable) {
    const Declaration declaration = parse_declaration();
    const std::vector<std::byte> initial =
        lexer_.accept("=") ? parse_initializer(declaration.type) : std::vector<std::byte>();
    lexer_.expect(";");
    const uint32_t size = std::max<uint32_t>(declaration.size, initial.size());
    std::vector<std::byte>& storage = program_.variable_storage.emplace_back(size + declaration.alignment);
    const auto start = reinterpret_cast<int64_t>(storage.data());
    const int64_t address = round_up(start, declaration.alignment);
    std::ranges::copy(initial, storage.begin() + (address - start));
    program_.variables.push_back({static_cast<uint64_t>(address), size, std::string(declaration.name), writable});
    symbols_.declare_variable(declaration.name, {Space::Global, static_cast<uint64_t>(address), size});
  }

  /// Takes room for a variable at `top`, which it moves on.
  Slot allocate(const Declaration& declaration, Space space, uint32_t& top) {
    const Slot slot{static_cast<uint32_t>(round_up(top, declaration.alignment)), declaration.size};
    top = slot.offset + slot.size;
    if (top > kMostLocalBytes) throw SyntaxError{fmt::format("there is no room for `{}`", declaration.name)};
    symbols_.declare_variable(declaration.name, {space, slot.offset, slot.size});
    return slot;
  }

  Slot parse_local_variable() {
    const Slot slot = allocate(parse_declaration(), Space::Local, local_top_);
    program_.local_bytes = std::max(program_.local_bytes, local_top_);
    return slot;
  }

  void parse_shared_variable(bool is_external) {
    const Declaration declaration = parse_declaration();
    lexer_.expect(";");
    if (is_external) {
      dynamic_shared_alignment_ = std::max(dynamic_shared_alignment_, declaration.alignment);
      symbols_.declare_variable(declaration.name, {.space = Space::Shared, .is_dynamic_shared = true});
    } else {
      allocate(declaration, Space::Shared, program_.dynamic_shared_start);
    }
  }

  std::vector<Slot> parse_parameters(bool is_entry) {
    std::vector<Slot> slots;
    if (!lexer_.accept("(") || lexer_.accept(")")) return slots;
    uint32_t top = 0;
    do {
      lexer_.expect(".param");
      slots.push_back(is_entry ? allocate(parse_declaration(), Space::Param, top) : parse_local_variable());
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return slots;
  }

  std::array<uint32_t, 3> parse_extents() {
    std::array<uint32_t, 3> extents{1, 1, 1};
    for (uint32_t& extent : extents) {
      extent = lexer_.expect_count();
      if (!lexer_.accept(",")) break;
    }
    return extents;
  }

  void parse_attributes(Function& function) {
    while (lexer_.peek().kind == Kind::Directive) {
      mark_place();
      const std::string_view directive = lexer_.next().text;
      if (directive == ".reqntid") {
        function.required_block = parse_extents();
      } else if (directive == ".maxntid") {
        const auto [x, y, z] = parse_extents();
        function.max_threads = std::min(function.max_threads, x * y * z);
      } else if (directive == ".maxnreg") {
        function.max_registers = lexer_.expect_count();
      } else if (directive == ".minnctapersm") {
        lexer_.expect_count();
      } else if (directive == ".reqnctapercluster") {
        if (parse_extents() != std::array<uint32_t, 3>{1, 1, 1}) throw SyntaxError{"the simulator has no clusters"};
      } else if (directive != ".noreturn" && directive != ".explicitcluster") {
        parse_directive(directive, false);
      }
    }
  }

  void parse_function(bool is_entry) {
    symbols_.open_scope();
    local_top_ = program_.local_bytes;
    place_.line = 0;
    Function function{.is_entry = is_entry};
    if (!is_entry) function.results = parse_parameters(false);
    function.name = lexer_.expect(Kind::Word, "a function's name");
    function.parameters = parse_parameters(is_entry);
    parse_attributes(function);
    function.is_defined = !lexer_.accept(";");
    function.start = static_cast<uint32_t>(program_.code.size());
    function.return_address = symbols_.new_register(32);

    auto known = std::ranges::find(program_.functions, function.name, &Function::name);
    if (known == program_.functions.end()) {
      known = program_.functions.insert(known, function);
    } else if (function.is_defined) {
      if (known->is_defined) throw SyntaxError{fmt::format("`{}` is defined twice", function.name)};
      *known = function;
    }
    place_.function = static_cast<uint32_t>(known - program_.functions.begin());
    if (function.is_defined) parse_body();
    symbols_.close_scope();
  }

  void parse_body() {
    lexer_.expect("{");
    std::vector<uint32_t> outer_local_tops;
    while (true) {
      mark_place();
      if (lexer_.accept("{")) {
        symbols_.open_scope();
        outer_local_tops.push_back(local_top_);
      } else if (lexer_.accept("}")) {
        if (outer_local_tops.empty()) break;
        symbols_.close_scope();
        local_top_ = std::max(outer_local_tops.back(), lasting_local_top_);
        outer_local_tops.pop_back();
      } else if (lexer_.peek().kind == Kind::Directive) {
        parse_body_directive();
      } else if (!lexer_.accept(";")) {
        parse_statement();
      }
    }
    Statement implicit_return{.provenance = place_, .mnemonic = "ret", .opcode = "ret"};
    decode(implicit_return);
  }

  void parse_body_directive() {
    const Token token = lexer_.next();
    if (token.text == ".loc") {
      const uint32_t file = lexer_.expect_count();
      const uint32_t line = lexer_.expect_count();
      const uint32_t column = lexer_.expect_count();
      if (line != 0) std::tie(place_.file, place_.line, place_.column) = std::tuple(file, line, column);
      if (lexer_.accept(",")) lexer_.skip_line(token.line);
    } else if (token.text == ".reg") {
      parse_registers();
    } else if (token.text == ".local" || token.text == ".param") {
      parse_local_variable();
      if (token.text == ".local") lasting_local_top_ = local_top_;
      lexer_.expect(";");
    } else {
      parse_directive(token.text, false);
    }
  }

  void parse_registers() {
    const int bits = bits_of(parse_type());
    do {
      const std::string_view name = lexer_.expect(Kind::Word, "a register's name");
      std::optional<uint32_t> count;
      if (lexer_.accept("<")) {
        count = lexer_.expect_count();
        lexer_.expect(">");
      }
      symbols_.declare_register(name, bits, count);
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  /// A number, or a name with an offset.
  Argument parse_scalar() {
    Argument argument{.negated = lexer_.accept("!")};
    if (lexer_.peek().kind == Kind::Word) {
      argument.name = lexer_.next().text;
      if (lexer_.peek().text == "+" || lexer_.peek().text == "-") argument.value = lexer_.expect_literal();
    } else {
      argument.kind = Argument::Kind::Number;
      argument.value = lexer_.expect_literal();
    }
    return argument;
  }

  std::vector<Argument> parse_list(std::string_view closer) {
    std::vector<Argument> items;
    if (lexer_.accept(closer)) return items;
    do items.push_back(parse_scalar());
    while (lexer_.accept(","));
    lexer_.expect(closer);
    return items;
  }

  Argument parse_argument(bool is_call) {
    if (lexer_.accept("{")) return {.kind = Argument::Kind::Vector, .items = parse_list("}")};
    if (is_call && lexer_.accept("(")) return {.kind = Argument::Kind::Vector, .items = parse_list(")")};
    if (lexer_.accept("[")) {
      Argument address = parse_scalar();
      address.kind = Argument::Kind::Address;
      if (lexer_.accept(",")) {
        lexer_.expect("{");
        address.items = parse_list("}");
      }
      lexer_.expect("]");
      return address;
    }
    Argument first = parse_scalar();
    if (!lexer_.accept("|")) return first;
    return {.kind = Argument::Kind::Pair, .items = {std::move(first), parse_scalar()}};
  }

  void parse_statement() {
    Statement statement{.provenance = place_};
    if (lexer_.accept("@")) statement.guard = parse_scalar();
    statement.mnemonic = lexer_.expect(Kind::Word, "an instruction");
    if (!statement.guard && lexer_.accept(":")) return symbols_.declare_label(statement.mnemonic);

    std::string_view rest = statement.mnemonic;
    statement.opcode = rest.substr(0, rest.find('.'));
    for (rest.remove_prefix(statement.opcode.size()); !rest.empty();) {
      statement.suffixes.push_back(rest.substr(1, rest.find('.', 1) - 1));
      rest.remove_prefix(statement.suffixes.back().size() + 1);
    }
    while (lexer_.peek().kind == Kind::Directive) statement.suffixes.push_back(lexer_.next().text.substr(1));
    if (!lexer_.accept(";")) {
      do statement.arguments.push_back(parse_argument(statement.opcode == "call"));
      while (lexer_.accept(","));
      lexer_.expect(";");
    }
    decode(statement);
  }

  void decode(Statement& statement) {
    Decoder decoder(program_, symbols_, statement);
    decode_instruction(decoder);
    decoder.finish();
  }

  Program& program_;
  Lexer lexer_;
  Symbols symbols_;
  Provenance place_;
  uint32_t local_top_ = 0;
  /// A `.param` variable's bytes are reused after its scope, but those of a `.local` last as long as its function.
  uint32_t lasting_local_top_ = 0;
  uint32_t dynamic_shared_alignment_ = 16;
};

}  // namespace

std::shared_ptr<const Program> parse_program(std::string text, std::vector<SourceFilePtr> sources,
                                             SourceLocation default_location) {
  auto program = std::make_shared<Program>();
  program->text = std::move(text);
  program->sources = std::move(sources);
  program->default_location = std::move(default_location);
  Parser(*program).parse_module();
  return program;
}

}  // namespace tilec::sim
