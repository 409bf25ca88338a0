#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <type_traits>
#include <unordered_map>

#include "ir/text.h"
#include "ir/verifier.h"

namespace tilec::ir {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view text)
      : file_(std::make_shared<SourceFile>(SourceFile{"<ir>", std::string(text)})), text_(file_->text) {}

  Function parse() {
    skip_blank_lines();
    if (word() != "kernel") fail("expected 'kernel'");
    std::string name(word());
    const int threads = accept('[') ? read<int>() : 0;
    if (threads != 0) expect(']');
    function_ = Function(std::move(name), threads);
    expect('(');
    list_until(')', [&] { parse_parameter(); });
    parse_ops(function_.body());
    verify(function_);
    return std::move(function_);
  }

 private:
  SourceLocation here() const {
    const auto column = static_cast<uint32_t>(at_ - line_start_ + 1);
    return {file_, {line_, column, line_, column + 1}, function_.name()};
  }
  [[noreturn]] void fail(std::string message) const { throw CompileError(here(), std::move(message)); }

  /// The next character on this line, after spaces and any comment.
  char peek() {
    while (at_ < text_.size() && text_[at_] == ' ') ++at_;
    if (text_.substr(at_, 2) == "//") at_ = std::min(text_.find('\n', at_), text_.size());
    return at_ < text_.size() ? text_[at_] : '\0';
  }
  bool accept(char c) {
    if (peek() != c) return false;
    ++at_;
    return true;
  }
  void expect(char c) {
    if (!accept(c)) fail(fmt::format("expected '{}'", c));
  }
  void skip_blank_lines() {
    for (; accept('\n'); ++line_) line_start_ = at_;
  }

  std::string_view word() {
    const auto in_word = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.' || c == '-' || c > 127; };
    peek();
    const size_t start = at_;
    while (at_ < text_.size() && in_word(text_[at_])) ++at_;
    if (at_ == start) fail("expected a word");
    return text_.substr(start, at_ - start);
  }

  template <class Item>
  void list_until(char close, const Item& item) {
    if (accept(close)) return;
    do item();
    while (accept(','));
    expect(close);
  }

  template <class T>
  T read() {
    if constexpr (std::is_enum_v<T>) {
      const auto names = spellings(T{});
      const auto found = std::ranges::find(names, word());
      if (found == names.end()) fail("unknown attribute value");
      return static_cast<T>(found - names.begin());
    } else if constexpr (std::is_same_v<T, std::string>) {
      return read_string();
    } else if constexpr (std::is_same_v<T, std::vector<int>>) {
      T items;
      expect('[');
      list_until(']', [&] { items.push_back(read<int>()); });
      return items;
    } else {
      const std::string_view digits = word();
      const bool hex = digits.starts_with("0x");
      std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t> number = 0;
      const auto [end, error] = std::from_chars(digits.data() + (hex ? 2 : 0), digits.end(), number, hex ? 16 : 10);
      if (error != std::errc() || end != digits.end()) fail("expected a number");
      return static_cast<T>(number);
    }
  }

  std::string read_string() {
    expect('"');
    std::string text;
    for (; at_ < text_.size() && text_[at_] != '"'; ++at_) {
      const bool escaped = text_[at_] == '\\' && at_ + 1 < text_.size();
      if (escaped) ++at_;
      text += escaped && text_[at_] == 'n' ? '\n' : text_[at_];
    }
    expect('"');
    return text;
  }

  Type read_type() {
    const bool pointer = accept('*');
    const std::optional<Scalar> scalar = scalar_named(word());
    if (!scalar) fail("unknown type");
    return {*scalar, pointer, peek() == '[' ? read<Shape>() : Shape{}};
  }

  std::string_view read_name() {
    expect('%');
    return word();
  }

  void parse_parameter() {
    const std::string_view name = read_name();
    expect(':');
    Type type = read_type();
    Parameter parameter{peek() == '"' ? read_string() : std::string(name)};
    while (peek() != ',' && peek() != ')') {
      const std::string_view fact = word();
      if (fact == "divisible" && accept('=')) {
        parameter.divisibility = read<int>();
      } else if (fact == "memory" && accept('=')) {
        parameter.memory = read<int>();
      } else if (fact == "non_negative") {
        parameter.non_negative = true;
      } else {
        fail("expected 'divisible=', 'memory=' or 'non_negative'");
      }
    }
    values_[name] = function_.add_parameter(std::move(parameter), std::move(type));
  }

  void parse_attribute(Attributes& attributes) {
    const std::string_view key = word();
    expect('=');
#define TILEC_FIELD(type, name) \
  if (key == #name) return void(attributes.name = read<type>());
    TILEC_ATTRIBUTES(TILEC_FIELD)
#undef TILEC_FIELD
    fail(fmt::format("unknown attribute '{}'", key));
  }

  void parse_region(Block& region) {
    list_until(')', [&] {
      const std::string_view name = read_name();
      expect(':');
      values_[name] = function_.add_argument(region, read_type());
    });
    parse_ops(region);
  }

  Op* parse_op() {
    const LocationId location = function_.add_location({here()});
    std::vector<std::string_view> results;
    if (peek() == '%') list_until('=', [&] { results.push_back(read_name()); });
    const std::optional<OpKind> kind = op_named(word());
    if (!kind) fail("unknown operation");
    Op* op = function_.create_op(*kind, {}, {}, location);
    while (op->operands.empty() ? peek() == '%' : accept(',')) {
      const auto found = values_.find(read_name());
      if (found == values_.end()) fail("unknown value");
      op->operands.push_back(found->second);
    }
    if (accept('{')) list_until('}', [&] { parse_attribute(op->attributes); });
    for (size_t i = 0; i < results.size(); ++i) {
      expect(i == 0 ? ':' : ',');
      values_[results[i]] = function_.add_result(op, read_type());
    }
    while (accept('(')) parse_region(op->regions.emplace_back());
    return op;
  }

  void parse_ops(Block& block) {
    expect('{');
    for (skip_blank_lines(); !accept('}'); skip_blank_lines()) block.ops.push_back(parse_op());
  }

  SourceFilePtr file_;
  std::string_view text_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  uint32_t line_ = 1;
  Function function_;
  std::unordered_map<std::string_view, Value> values_;
};

}  // namespace

Function parse(std::string_view text) { return Parser(text).parse(); }

}  // namespace tilec::ir
