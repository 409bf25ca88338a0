#include <fmt/core.h>

#include <type_traits>

#include "ir/text.h"

namespace tilec::ir {
namespace {

std::string in_quotes(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') out += '\\';
    out += c == '\n' ? 'n' : c;
  }
  return out + '"';
}

template <class T>
std::string attribute_text(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return std::string(spelling(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return in_quotes(value);
  } else if constexpr (std::is_same_v<T, std::vector<int>>) {
    std::string text;
    for (const int item : value) text += (text.empty() ? "" : ",") + std::to_string(item);
    return "[" + text + "]";
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return value < 0x10000 ? std::to_string(value) : fmt::format("{:#x}", value);
  } else {
    return std::to_string(value);
  }
}

class Printer {
 public:
  Printer(const Function& function, bool with_lines, const std::function<std::string(Value)>& annotate)
      : function_(function), with_lines_(with_lines), annotate_(annotate), numbers_(function.value_count(), -1) {}

  std::string print() {
    out_ = "kernel " + function_.name();
    out_ += function_.is_thread_level() ? fmt::format("[{}](", function_.threads()) : "(";
    for (size_t i = 0; i < function_.parameters().size(); ++i) {
      const Parameter& parameter = function_.parameters()[i];
      if (i > 0) out_ += ", ";
      print_argument(function_.body().arguments[i]);
      out_ += ' ' + in_quotes(parameter.name);
      if (parameter.divisibility > 1) out_ += fmt::format(" divisible={}", parameter.divisibility);
      if (parameter.non_negative) out_ += " non_negative";
      if (parameter.memory != 0) out_ += fmt::format(" memory={}", parameter.memory);
    }
    out_ += ')';
    print_ops(function_.body(), 0);
    return out_ + '\n';
  }

 private:
  template <class Print>
  void print_list(const Values& values, const Print& print_one) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (i > 0) out_ += ", ";
      print_one(values[i]);
    }
  }

  void print_name(Value value) {
    if (numbers_[value.id] < 0) numbers_[value.id] = next_number_++;
    out_ += '%' + std::to_string(numbers_[value.id]);
  }

  void print_argument(Value value) {
    print_name(value);
    out_ += ": " + function_.type(value).to_string();
  }

  void print_attributes(const Op& op) {
    static const Attributes kDefaults;
    std::string text;
#define TILEC_FIELD(type, name) \
  if (op.attributes.name != kDefaults.name) text += ", " #name "=" + attribute_text(op.attributes.name);
    TILEC_ATTRIBUTES(TILEC_FIELD)
#undef TILEC_FIELD
    if (!text.empty()) out_ += " {" + text.substr(2) + '}';
  }

  void print_op(const Op& op, size_t depth) {
    out_.append(2 * depth, ' ');
    print_list(op.results, [&](Value value) { print_name(value); });
    if (!op.results.empty()) out_ += " = ";
    out_ += info(op.kind).spelling;
    if (!op.operands.empty()) out_ += ' ';
    print_list(op.operands, [&](Value value) { print_name(value); });
    print_attributes(op);
    if (!op.results.empty()) out_ += " : ";
    print_list(op.results, [&](Value value) { out_ += function_.type(value).to_string(); });
    for (const Block& region : op.regions) {
      out_ += " (";
      print_list(region.arguments, [&](Value value) { print_argument(value); });
      out_ += ')';
      print_ops(region, depth);
    }
    if (const SourceLocation& source = function_.location(op.location).source; with_lines_ && source.file) {
      const std::string_view path = source.file->path;
      out_ += fmt::format("  // {}:{}", path.substr(path.rfind('/') + 1), source.span.line);
    }
    for (const Value result : op.results) {
      if (const std::string note = annotate_ ? annotate_(result) : ""; !note.empty()) out_ += "  // " + note;
    }
    out_ += '\n';
  }

  void print_ops(const Block& block, size_t depth) {
    out_ += " {\n";
    for (const Op* op : block.ops) print_op(*op, depth + 1);
    out_.append(2 * depth, ' ');
    out_ += '}';
  }

  const Function& function_;
  bool with_lines_;
  const std::function<std::string(Value)>& annotate_;
  std::vector<int> numbers_;
  int next_number_ = 0;
  std::string out_;
};

}  // namespace

std::string print(const Function& function, bool with_lines, const std::function<std::string(Value)>& annotate) {
  return Printer(function, with_lines, annotate).print();
}

}  // namespace tilec::ir
