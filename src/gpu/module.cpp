#include "gpu/module.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "gpu/inline_function.h"

namespace tilec::gpu {
namespace {

/// The oldest that has what the kernel uses, so that older drivers serve. Inline assembly may use all that Triton's
/// has.
std::string_view ptx_version(const Target& target, const ir::Function& function, const thread::Program& program) {
  bool has_assembly = false;
  ir::walk(function.body(), [&](const ir::Op& op) { has_assembly |= op.kind == ir::OpKind::InlineAsm; });
  const auto uses = [&](std::string_view start, std::string_view part) {
    return std::ranges::any_of(program.opcodes, [&](const thread::Opcode& opcode) {
      return opcode.text.starts_with(start) && opcode.text.find(part) != std::string::npos;
    });
  };
  if (has_assembly) return target.full_ptx;
  if (target.least_ptx > "8.4") return target.least_ptx;
  if (uses("mma.", ".e4m3") || uses("mma.", ".e5m2")) return "8.4";
  return uses("cvt.", "e4m3x2") || uses("cvt.", "e5m2x2") || uses("red.", ".v") || uses("atom.", ".v")
             ? "8.1"
             : target.least_ptx;
}

/// `.file` takes printable ASCII and has no escapes.
std::string file_directive(size_t number, std::string path) {
  std::ranges::replace_if(
      path, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '_');
  return fmt::format(".file {} \"{}\"\n", number, path);
}

int64_t largest_tile(const ir::Function& function) {
  int64_t largest = 0;
  ir::walk(function.body(), [&](const ir::Op& op) {
    for (const ir::Value result : op.results) largest = std::max(largest, function.type(result).size());
  });
  return largest;
}

std::string print_parameters(const Kernel& kernel, const ir::Function& function) {
  std::string text;
  const auto add = [&](const std::string& declaration) {
    text += (text.empty() ? "\n\t.param " : ",\n\t.param ") + declaration;
  };
  for (size_t i = 0; i < function.parameters().size(); ++i) {
    add(fmt::format(".b{} {}", 8 * function.type(function.body().arguments[i]).bytes(), parameter_name(i)));
  }
  for (size_t i = 0; i < kernel.tensor_maps.size(); ++i) add(fmt::format(".align 64 .b8 {}[128]", tensor_map_name(i)));
  return text;
}

}  // namespace

void ModuleSymbols::require(std::string_view definition) {
  if (std::ranges::find(definitions_, definition) == definitions_.end()) definitions_.emplace_back(definition);
}

void ModuleSymbols::require(LibdeviceFunction function, const ir::Op& caller) {
  if (libdevice_.empty()) first_libdevice_caller_ = &caller;
  if (std::ranges::find(libdevice_, function.symbol, &LibdeviceFunction::symbol) == libdevice_.end())
    libdevice_.push_back(std::move(function));
}

std::string ModuleSymbols::string_constant(std::string_view text) {
  std::string name = fmt::format("tilec_text{}", definitions_.size());
  std::string bytes;
  for (const char c : text) bytes += fmt::format("{}, ", static_cast<unsigned char>(c));
  definitions_.push_back(fmt::format(".global .align 1 .b8 {}[{}] = {{{}0}};\n", name, text.size() + 1, bytes));
  return name;
}

std::string ModuleSymbols::link(const ir::Function& function, const Options& options, thread::Program& program) const {
  std::string text;
  for (const std::string& definition : definitions_) text += definition;
  if (libdevice_.empty()) return text;
  try {
    if (!options.libdevice) throw Error("libdevice is not available");
    text += options.libdevice(libdevice_);
  } catch (const Error& error) {
    throw function.error_at(*first_libdevice_caller_,
                            fmt::format("cannot call {}: {}", libdevice_[0].symbol, error.what()));
  }
  for (const LibdeviceFunction& callee : libdevice_) {
    const std::optional<std::string> body = inline_template(text, callee);
    for (thread::Opcode& opcode : program.opcodes) {
      if (body && opcode.text.find(", tilec" + callee.symbol + ",") != std::string::npos) opcode.text = *body;
    }
  }
  return text;
}

std::string entry_name(std::string_view name) {
  std::string entry(name);
  std::ranges::replace_if(
      entry, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  const bool reserved = entry.empty() || entry == "_" || entry == "WARP_SZ" || entry == "vprintf" ||
                        entry == "function_name" || entry == "inlined_at" || entry.starts_with("tilec_") ||
                        std::isdigit(entry[0]) != 0;
  return reserved ? "kernel_" + entry : entry;
}

std::string parameter_name(size_t index) { return fmt::format("tilec_param{}", index); }
std::string tensor_map_name(size_t index) { return fmt::format("tilec_map{}", index); }

std::string with_all_registers(std::string ptx) {
  constexpr std::string_view kDirective = ".minnctapersm 1\n";
  if (ptx.find(kDirective) == std::string::npos) ptx.insert(ptx.rfind(".reqntid"), kDirective);
  return ptx;
}

std::string with_most_registers(std::string ptx, int count) {
  return ptx.insert(ptx.rfind(".reqntid"), fmt::format(".maxnreg {}\n", count));
}

std::string print_module(const Kernel& kernel, const ir::Function& function, const Options& options,
                         thread::Program& program, const ModuleSymbols& symbols) {
  std::vector<std::string_view> paths;
  std::vector<int> file_numbers(function.location_count());
  for (ir::LocationId id = 0; id < function.location_count(); ++id) {
    const SourceFilePtr& file = function.location(id).source.file;
    if (!file) continue;
    file_numbers[id] = static_cast<int>(std::ranges::find(paths, file->path) - paths.begin()) + 1;
    if (file_numbers[id] > std::ssize(paths)) paths.emplace_back(file->path);
  }

  std::string text = fmt::format("// Generated by tilec\n\n.version {}\n.target {}\n.address_size 64\n\n",
                                 ptx_version(options.target, function, program), kernel.target);
  for (size_t i = 0; i < paths.size(); ++i) text += file_directive(i + 1, std::string(paths[i]));
  if (!program.buffers.empty()) text += fmt::format(".extern .shared .align 1024 .b8 {}[];\n", thread::kSharedSymbol);
  text += symbols.link(function, options, program);
  text += fmt::format("\n.visible .entry {}({}\n)\n.reqntid {}\n", kernel.entry, print_parameters(kernel, function),
                      kernel.threads);
  // Left to aim for occupancy, the assembler may answer a tile that overflows the registers by spilling nearly all.
  if (largest_tile(function) >= int64_t{128} * 32 * program.warps.count) text = with_all_registers(std::move(text));
  if (options.max_registers > 0) text += fmt::format(".maxnreg {}\n", options.max_registers);
  return text + "{\n" + thread::print_ptx_body(program, function, file_numbers) + "}\n";
}

}  // namespace tilec::gpu
