#include "tilecc/signature.h"

#include <fmt/core.h>

#include <charconv>

#include "support/bits.h"

namespace tilec::aot {

using frontend::Argument;
using frontend::KernelParameter;
using frontend::Value;

namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\r\f\v";
  const size_t start = text.find_first_not_of(kSpace);
  return start == std::string_view::npos ? "" : text.substr(start, text.find_last_not_of(kSpace) + 1 - start);
}

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

[[noreturn]] void refuse(std::string_view entry, const KernelParameter& parameter, std::string_view problem) {
  throw Error(fmt::format("the signature gives `{}` for parameter `{}`, {}", entry, parameter.name, problem));
}

Argument parse_descriptor(std::string_view entry, const KernelParameter& parameter) {
  constexpr std::string_view kExpected = "but a descriptor is spelled as in tensordesc<fp16[64,64]>";
  const size_t start = entry.find('<') + 1;
  const size_t bracket = entry.find('[');
  const size_t close = entry.find(']', bracket);
  if (close == std::string_view::npos || trimmed(entry.substr(close + 1)) != ">") refuse(entry, parameter, kExpected);
  const std::optional<frontend::DType> element = frontend::dtype_named(trimmed(entry.substr(start, bracket - start)));
  ir::Shape block;
  for (const std::string_view side : split_list(entry.substr(bracket + 1, close - bracket - 1))) {
    block.push_back(parse_number<int>(side).value_or(0));
    if (block.back() <= 0) refuse(entry, parameter, "but each side of a block must be positive");
  }
  if (!element || block.empty() || block.size() > 5) refuse(entry, parameter, kExpected);
  return Argument::descriptor(*element, std::move(block));
}

Argument parse_entry(std::string_view entry, const KernelParameter& parameter) {
  if (const std::optional<Value> constant = parse_constant(entry)) return Argument::constant(*constant);
  const std::string_view spelled = trimmed(entry.substr(0, entry.find(':')));
  const bool has_hint = entry.find(':') != std::string_view::npos;
  const int hint = has_hint ? parse_number<int>(trimmed(entry.substr(entry.find(':') + 1))).value_or(0) : 1;
  std::optional<frontend::Type> type = frontend::type_from_signature(spelled);

  if (has_hint && hint == 1 && type && type->is_integer()) return Argument::constant(Value::integer(1));
  if (parameter.is_constexpr) {
    // A bare "i32" here is more likely a mistake than a dtype, so a dtype must be spelled as kernels spell it.
    if (entry.starts_with("tl.")) type = frontend::type_from_signature(entry.substr(3));
    if (!entry.starts_with("tl.") || !type) refuse(entry, parameter, "which is a tl.constexpr and needs a value");
    return Argument::constant(*type);
  }
  if (entry.starts_with("tensordesc<")) return parse_descriptor(entry, parameter);
  if (!type || type->is(frontend::DType::Void)) {
    refuse(entry, parameter, "which is neither a type, such as *fp32 or i32, nor a constant");
  }
  if (!is_power_of_two(hint) || (has_hint && type->is_float())) {
    refuse(entry, parameter, "but only a pointer or an integer takes a hint, which is a power of 2");
  }
  if (parameter.type && (parameter.type->dtype != type->dtype || parameter.type->is_pointer() != type->is_pointer())) {
    refuse(entry, parameter, "which is annotated as " + parameter.type->to_string());
  }
  type->is_const |= parameter.is_const && type->is_pointer();
  return Argument::scalar(*type, hint);
}

void add_entry(std::string_view whole, const KernelParameter& parameter, Signature& signature) {
  std::string_view entry = whole;
  bool is_alone = false;
  bool is_large = false;
  for (size_t colon = 0; (colon = entry.rfind(':')) != std::string_view::npos;
       entry = trimmed(entry.substr(0, colon))) {
    const std::string_view promise = trimmed(entry.substr(colon + 1));
    if (promise != "noalias" && promise != "large") break;
    (promise == "large" ? is_large : is_alone) = true;
  }
  const Argument& argument = signature.arguments.emplace_back(parse_entry(entry, parameter));
  if (argument.form == Argument::Form::Descriptor || argument.type.is_pointer()) {
    const uint64_t place = is_alone ? signature.arguments.size() : 0;
    signature.footprints.push_back({place, place + 1, is_large ? ~uint64_t{0} : 0});
  } else if (is_alone || is_large) {
    refuse(whole, parameter, "but only a pointer or a descriptor can be `noalias` or `large`");
  }
}

}  // namespace

std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> parts;
  if (trimmed(text).empty()) return parts;
  size_t start = 0;
  int depth = 0;
  char quote = '\0';
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quote != '\0') {
      if (c == quote) quote = '\0';
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (c == '[' || c == ']') {
      depth += c == '[' ? 1 : -1;
    } else if (c == ',' && depth == 0) {
      parts.push_back(trimmed(text.substr(start, at - start)));
      start = at + 1;
    }
  }
  parts.push_back(trimmed(text.substr(start)));
  return parts;
}

std::optional<Value> parse_constant(std::string_view text) {
  if (text == "None") return Value();
  if (text == "True" || text == "False") return Value::boolean(text == "True");
  if (text.size() >= 2 && (text[0] == '\'' || text[0] == '"') && text.back() == text[0]) {
    return Value::string(std::string(text.substr(1, text.size() - 2)));
  }
  if (const auto number = parse_number<int64_t>(text)) return Value::integer(*number);
  if (const auto number = parse_number<uint64_t>(text)) return Value::integer(*number);
  if (const auto number = parse_number<double>(text)) return Value::real(*number);
  return std::nullopt;
}

Signature parse_signature(std::string_view text, const frontend::NativeKernel& kernel) {
  const std::vector<std::string_view> entries = split_list(text);
  Signature signature;
  std::vector<Argument>& arguments = signature.arguments;
  for (const KernelParameter& parameter : kernel.parameters) {
    if (arguments.size() < entries.size()) {
      add_entry(entries[arguments.size()], parameter, signature);
    } else if (parameter.fallback) {
      arguments.push_back(Argument::constant(*parameter.fallback));
    } else if (parameter.fallback_error) {
      std::rethrow_exception(parameter.fallback_error);
    } else {
      break;
    }
  }
  if (arguments.size() < kernel.parameters.size() || entries.size() > kernel.parameters.size()) {
    std::string names;
    for (const KernelParameter& parameter : kernel.parameters) names += (names.empty() ? "" : ", ") + parameter.name;
    throw Error(fmt::format("the signature has {} entries, and {} has {} parameters: {}", entries.size(), kernel.name,
                            kernel.parameters.size(), names));
  }
  return signature;
}

}  // namespace tilec::aot
