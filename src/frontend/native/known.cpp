#include "frontend/native/known.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "frontend/constants.h"
#include "frontend/error.h"
#include "frontend/lower.h"
#include "frontend/objects.h"

namespace tilec::frontend {
namespace {

constexpr std::string_view kCurrentTarget = "triton.runtime.driver.active.get_current_target";

constexpr std::string_view kPaths[] = {"itertools",
                                       "itertools.product",
                                       "math",
                                       "math.pow",
                                       "triton",
                                       "triton.Config",
                                       "triton.aggregate",
                                       "triton.autotune",
                                       "triton.constexpr_function",
                                       "triton.heuristics",
                                       "triton.jit",
                                       "triton.must_use_result",
                                       "triton.runtime",
                                       "triton.runtime.driver",
                                       "triton.runtime.driver.active",
                                       kCurrentTarget,
                                       "triton.simt",
                                       "triton.simt.jit",
                                       "typing",
                                       "typing.NamedTuple"};

constexpr std::pair<std::string_view, double> kConstants[] = {{"math.e", std::numbers::e},
                                                              {"math.inf", INFINITY},
                                                              {"math.nan", NAN},
                                                              {"math.pi", std::numbers::pi},
                                                              {"math.tau", 2 * std::numbers::pi}};

struct MathFunction {
  std::string_view path;
  double (*function)(double);
  bool gives_integer = false;
};

constexpr MathFunction kMathFunctions[] = {
    {"math.ceil", std::ceil, true}, {"math.cos", std::cos},     {"math.erf", std::erf},
    {"math.exp", std::exp},         {"math.fabs", std::fabs},   {"math.floor", std::floor, true},
    {"math.log", std::log},         {"math.log10", std::log10}, {"math.log2", std::log2},
    {"math.sin", std::sin},         {"math.sqrt", std::sqrt},   {"math.tanh", std::tanh}};

const MathFunction* math_function(std::string_view path) {
  const auto* found = std::ranges::find(kMathFunctions, path, &MathFunction::path);
  return found == std::end(kMathFunctions) ? nullptr : found;
}

Value call_math(std::string_view path, const Values& operands) {
  const bool are_numbers = std::ranges::all_of(operands, &Value::is_number);
  const MathFunction* function = math_function(path);
  double result = 0;
  if (are_numbers && operands.size() == 1 && function != nullptr) {
    if (function->gives_integer && operands[0].is_integer()) return operands[0];
    result = function->function(operands[0].real());
  } else if (are_numbers && operands.size() == 2 && (path == "math.pow" || path == "math.log")) {
    const double x = operands[0].real();
    const double y = operands[1].real();
    result = path == "math.pow" ? std::pow(x, y) : std::log(x) / std::log(y);
  } else {
    throw error("{} cannot take {}", path, Value::tuple(operands).repr());
  }
  const bool gives_integer = function != nullptr && function->gives_integer;
  if (gives_integer ? !(std::abs(result) < 0x1p126) : !std::isfinite(result) && std::isfinite(operands[0].real())) {
    throw error("{}{} has no finite value", path, Value::tuple(operands).repr());
  }
  return gives_integer ? Value::integer(static_cast<Integer>(result)) : Value::real(result);
}

Value product(Host& host, const Values& factors) {
  Values rows{Value::tuple({})};
  for (const Value& factor : factors) {
    const Values items = iterate(host, factor);
    if (rows.size() * items.size() > kMaxOperations) throw error("a tuple holds at most {} items", kMaxOperations);
    Values longer;
    for (const Value& row : rows) {
      for (const Value& item : items) longer.push_back(fold_binary(host, Operator::Add, row, Value::tuple({item})));
    }
    rows = std::move(longer);
  }
  return Value::tuple(std::move(rows));
}

/// A config is a named tuple of its constructor's parameters.
Value config(const CallArguments& arguments) {
  const std::vector<std::string> fields{"kwargs", "num_warps", "num_stages", "num_ctas", "maxnreg", "pre_hook"};
  Values items{{}, Value::integer(4), Value::integer(3), Value::integer(1), {}, {}};
  if (arguments.positional.size() > items.size()) throw error("triton.Config was given too many arguments");
  std::ranges::copy(arguments.positional, items.begin());
  for (const auto& [name, value] : arguments.keywords) {
    const auto field = std::ranges::find(fields, name);
    if (field == fields.end()) throw error("triton.Config has no parameter '{}'", name);
    items[field - fields.begin()] = value;
  }
  if (!is_dictionary(items[0])) throw error("triton.Config needs a dictionary of values, got {}", items[0].describe());
  return Value::tuple(std::move(items), fields);
}

}  // namespace

std::string_view known_path(const Value& value) {
  const auto* known = dynamic_cast<const Known*>(value.as<Foreign>());
  return known != nullptr ? std::string_view(known->path) : "";
}

std::optional<Value> known_member(std::string_view path) {
  if (path == "tilec" || path.starts_with("tilec.")) return known_member("triton" + std::string(path.substr(5)));
  if (path == "triton.runtime.jit") return known_member("triton.jit");
  if (path == "triton.language") return library_member("");
  if (path == "triton.language.core._aggregate") return known_member("triton.aggregate");
  if (path.starts_with("triton.language.")) {
    Value member = *library_member("");
    for (std::string_view rest = path.substr(15); !rest.empty();) {
      const std::string_view name = rest.substr(1, rest.find('.', 1) - 1);
      rest.remove_prefix(name.size() + 1);
      if (!member.is(Kind::Module)) return std::nullopt;
      const std::string& outer = member.as<Module>()->path;
      const std::optional<Value> inner = library_member(outer + (outer.empty() ? "" : ".") + std::string(name));
      if (!inner) return std::nullopt;
      member = *inner;
    }
    return member;
  }
  if (path == "triton.cdiv" || path == "triton.next_power_of_2") return library_member(path.substr(7));
  if (path.starts_with("triton.simt.") && path != "triton.simt.jit") return library_member(path.substr(7));
  if (path == "triton.__version__") return Value::string(std::string(kTritonVersion));
  for (const auto& [name, number] : kConstants) {
    if (name == path) return Value::real(number);
  }
  if (std::ranges::count(kPaths, path) == 0 && math_function(path) == nullptr) return std::nullopt;
  return std::make_shared<Known>(std::string(path));
}

Value call_known(Host& host, std::string_view path, const CallArguments& arguments) {
  if (path == kCurrentTarget)
    return Value::tuple({Value::string("cuda"), Value::integer(32)}, {"backend", "warp_size"});
  if (path == "triton.Config") return config(arguments);
  if (arguments.keywords.empty()) {
    if (path == "itertools.product") return product(host, arguments.positional);
    if (path.starts_with("math.")) return call_math(path, arguments.positional);
    if (path == "triton.constexpr_function" && arguments.positional.size() == 1) return arguments.positional[0];
  }
  throw needs_python(fmt::format("this call of {}", path));
}

CompileError needs_python(std::string_view what) {
  return error("{} needs Python, and this file is being read without it", what)
      .with_help("pass the value to the kernel as a tl.constexpr parameter, or define the name when loading the file");
}

}  // namespace tilec::frontend
