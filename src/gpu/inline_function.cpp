#include "gpu/inline_function.h"

#include <fmt/core.h>

#include <algorithm>

namespace tilec::gpu {
namespace {

constexpr int kLongestBody = 120;
constexpr size_t kNone = std::string_view::npos;

std::string_view between(std::string_view text, size_t start, char last) {
  return text.substr(start, text.find(last, start) - start);
}

/// One line of the body, with parameters as registers. None if it uses a parameter in any other way than whole.
std::optional<std::string> rewrite_line(std::string_view line, const std::string& name,
                                        const LibdeviceFunction& function) {
  if (line == "ret;") return "bra inlined_end;";
  if (line.find(".param") == kNone) return std::string(line);
  const std::string_view slot = between(line, line.find('[') + 1, ']');
  const auto has_width = [&](ir::Scalar scalar) {
    return line.substr(sizeof("ld.param.f") - 1, 2) == std::to_string(ir::bit_width(scalar));
  };
  if (line.starts_with("st.param.") && (slot == "func_retval0" || slot == "func_retval0+0") &&
      has_width(function.result)) {
    return fmt::format("mov.b{} inlined_result{}", ir::bit_width(function.result), line.substr(line.find(',')));
  }
  for (size_t i = 0; line.starts_with("ld.param.") && i < function.operands.size(); ++i) {
    if (slot != fmt::format("{}_param_{}", name, i) || !has_width(function.operands[i])) continue;
    return fmt::format("mov.b{} {}, inlined_argument{};", ir::bit_width(function.operands[i]),
                       between(line, line.find('%'), ','), i);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> inline_template(std::string_view module, const LibdeviceFunction& function) {
  const std::string name = "tilec" + function.symbol;
  const size_t open = module.find("\n{", module.find(name + "_param_0"));
  if (open == kNone) return std::nullopt;
  std::string_view body = module.substr(open + 2, module.find("\n}", open) - open - 2);
  if (std::ranges::count(body, '\n') > kLongestBody || body.find("call") != kNone || body.find(".local") != kNone)
    return std::nullopt;

  // The body's registers may have the same names as the kernel's, so operands pass through an outer scope.
  std::string text = fmt::format("{{\n\t.reg .b{} inlined_result;\n", ir::bit_width(function.result));
  for (size_t i = 0; i < function.operands.size(); ++i) {
    text += fmt::format("\t.reg .b{0} inlined_argument{1};\n\tmov.b{0} inlined_argument{1}, ${2};\n",
                        ir::bit_width(function.operands[i]), i, i + 1);
  }
  text += "\t{\n";
  for (size_t start = 0; (start = body.find_first_not_of(" \t\n")) != kNone;) {
    const std::string_view line = between(body, start, '\n');
    const std::optional<std::string> rewritten = rewrite_line(line, name, function);
    if (!rewritten) return std::nullopt;
    text += "\t" + *rewritten + "\n";
    body.remove_prefix(start + line.size());
  }
  return text + fmt::format("inlined_end:\n\t}}\n\tmov.b{} $0, inlined_result;\n\t}}", ir::bit_width(function.result));
}

}  // namespace tilec::gpu
