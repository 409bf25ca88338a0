#include "sim/inline_asm.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <random>

#include "sim/machine/block.h"

namespace tilec::sim {
namespace {

/// One `$N` of the snippet: which bytes of which array it holds in each instance.
struct Binding {
  bool is_result = false;
  size_t array = 0;
  int instance_bytes = 0;
  int offset = 0;
  int size = 0;
  std::string name;  ///< The register's. An operand that is tied to a result shares its name.
  Operand operand;
};

void add_bindings(std::vector<Binding>& bindings, const std::vector<int>& element_bytes, int pack, bool is_result) {
  for (size_t array = 0; array < element_bytes.size(); ++array) {
    const int total = element_bytes[array] * pack;
    const int size = std::max(element_bytes[array], std::min(total, 4));
    for (int offset = 0; offset < total; offset += size) {
      bindings.push_back({is_result, array, total, offset, std::min(size, total - offset)});
    }
  }
}

/// The constraints, less their `=` and `&` and the clobbers.
std::vector<std::string_view> split_constraints(std::string_view text) {
  std::vector<std::string_view> constraints;
  while (!text.empty()) {
    std::string_view item = text.substr(0, text.find(','));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
    item.remove_prefix(std::min(item.find_first_not_of(" =&"), item.size()));
    item = item.substr(0, item.find(' '));
    if (!item.empty() && item[0] != '~') constraints.push_back(item);
  }
  return constraints;
}

/// 0 for a letter that names no kind of register.
int register_bits(std::string_view constraint) {
  if (constraint == "b") return 1;
  if (constraint == "c" || constraint == "h") return 16;
  if (constraint == "r" || constraint == "f") return 32;
  return constraint == "l" || constraint == "d" ? 64 : 0;
}

/// Names each binding's register, and returns their declarations.
std::string declare_registers(std::vector<Binding>& bindings, std::string_view text, const SourceLocation& where) {
  const std::vector<std::string_view> constraints = split_constraints(text);
  if (constraints.size() != bindings.size()) {
    throw ExecutionError(where, fmt::format("inline assembly has {} constraints, but its results and operands fill {} "
                                            "registers",
                                            constraints.size(), bindings.size()));
  }
  std::string declarations;
  for (size_t index = 0; index < bindings.size(); ++index) {
    Binding& binding = bindings[index];
    const std::string_view constraint = constraints[index];
    size_t tied = index;
    std::from_chars(constraint.data(), constraint.data() + constraint.size(), tied);
    const bool is_tied = tied < index && bindings[tied].is_result && !binding.is_result;
    const int bits = is_tied ? bindings[tied].operand.bits : register_bits(constraint);
    if (std::max(bits, 8) < 8 * binding.size || bits == 0) {
      throw ExecutionError(
          where, fmt::format("the constraint `{}` of inline assembly cannot hold {} bytes", constraint, binding.size));
    }
    binding.name = fmt::format("%operand_{}", is_tied ? tied : index);
    binding.operand.bits = static_cast<uint8_t>(bits);
    if (!is_tied)
      declarations += fmt::format(".reg .{} {}; ", bits == 1 ? "pred" : fmt::format("b{}", bits), binding.name);
  }
  return declarations;
}

/// Replaces `$N` and `${N}` by registers, and `$$` by a dollar.
std::string substitute(std::string_view text, const std::vector<Binding>& bindings, const SourceLocation& where) {
  std::string result;
  for (size_t dollar = text.find('$'); dollar != std::string_view::npos; dollar = text.find('$')) {
    result += text.substr(0, dollar);
    text.remove_prefix(dollar + 1);
    if (text.starts_with('$') || text.starts_with("{:uid}")) {
      result += text.starts_with('$') ? '$' : '0';
      text.remove_prefix(text.starts_with('$') ? 1 : text.find('}') + 1);
      continue;
    }
    const size_t braces = text.starts_with('{') ? 1 : 0;
    size_t index = bindings.size();
    const char* end = std::from_chars(text.data() + braces, text.data() + text.size(), index).ptr;
    if (index >= bindings.size()) {
      throw ExecutionError(where, fmt::format("inline assembly has {} registers, and `${}` is not one of them",
                                              bindings.size(), text.substr(0, end - text.data())));
    }
    result += bindings[index].name;
    text.remove_prefix(std::min<size_t>(end - text.data() + braces, text.size()));
  }
  return result += text;
}

/// The bytes of one instance that a register holds; they are fewer at the end of the array.
std::pair<int64_t, int64_t> byte_range(const Binding& binding, int64_t instance, int64_t count, int pack) {
  const int64_t start = instance * binding.instance_bytes + binding.offset;
  return {start, std::clamp<int64_t>(count * (binding.instance_bytes / pack) - start, 0, binding.size)};
}

}  // namespace

struct InlineAsm::Compiled {
  std::shared_ptr<const Program> program;
  std::vector<Binding> bindings;
  Signature signature;
};

InlineAsm::InlineAsm(std::string_view text, std::string_view constraints, Signature signature,
                     const SourceLocation& where) {
  Compiled compiled{.signature = signature};
  add_bindings(compiled.bindings, signature.result_bytes, signature.pack, true);
  add_bindings(compiled.bindings, signature.operand_bytes, signature.pack, false);
  const std::string declarations = declare_registers(compiled.bindings, constraints, where);
  const std::string body = substitute(text, compiled.bindings, where);
  compiled.program = parse_program(fmt::format(".entry inline_asm() {{ {}{}\n}}", declarations, body), {}, where);
  const std::vector<std::string_view>& names = compiled.program->row_names;
  for (Binding& binding : compiled.bindings) {
    binding.operand.row = static_cast<uint32_t>(std::ranges::find(names, binding.name) - names.begin());
  }
  compiled_ = std::make_shared<const Compiled>(std::move(compiled));
}

void InlineAsm::run(std::span<void* const> results, std::span<const void* const> operands, int64_t count,
                    std::span<const MemoryRange> memory, const Place& place) const {
  const Program& program = *compiled_->program;
  const int pack = compiled_->signature.pack;
  const Launch launch{.grid = place.grid,
                      .block = {kLanes, 1, 1},
                      .memory = {memory.begin(), memory.end()},
                      .is_one_warp_of_many = true};
  Grid grid(program, program.functions.front(), launch);
  Block block(grid);
  Warp& warp = block.warps().front();

  const int64_t instances = (count + pack - 1) / pack;
  for (int64_t first = 0; first < instances; first += kLanes) {
    const auto used = static_cast<int>(std::min<int64_t>(instances - first, kLanes));
    const Mask mask = kAllLanes >> (kLanes - used);
    block.start(place.block);
    warp.exit(~mask);
    for (const Binding& binding : compiled_->bindings) {
      if (binding.is_result) continue;
      for (int lane = 0; lane < used; ++lane) {
        const auto [start, size] = byte_range(binding, first + lane, count, pack);
        uint64_t value = 0;
        if (size > 0) std::memcpy(&value, static_cast<const std::byte*>(operands[binding.array]) + start, size);
        warp.set(binding.operand, lane, binding.operand.bits == 1 && value != 0 ? kAllLanes : value);
      }
      warp.define(binding.operand, mask);
    }
    while (!block.run_slice().is_finished) continue;
    // A snippet that is run for its effects leaves its result unwritten, which is no fault.
    for (const Binding& binding : compiled_->bindings) {
      for (int lane = 0; lane < used && binding.is_result; ++lane) {
        const auto [start, size] = byte_range(binding, first + lane, count, pack);
        const uint64_t value = warp.get(binding.operand, lane) & (binding.operand.bits == 1 ? 1 : UINT64_MAX);
        if (size > 0) std::memcpy(static_cast<std::byte*>(results[binding.array]) + start, &value, size);
      }
    }
  }
}

bool InlineAsm::keeps_positions_apart() const {
  using Array = std::vector<uint8_t>;
  constexpr size_t kStep = 37;
  const Signature& signature = compiled_->signature;
  const size_t count = size_t{8} * kLanes * signature.pack;
  const auto results_of = [&](const std::vector<Array>& operands) {
    std::vector<Array> results;
    std::vector<void*> to;
    std::vector<const void*> from;
    for (const int bytes : signature.result_bytes) to.push_back(results.emplace_back(count * bytes).data());
    for (const Array& operand : operands) from.push_back(operand.data());
    run(to, from, static_cast<int64_t>(count));
    return results;
  };
  // Every element gets another place in its pack, and other neighbours.
  const auto shuffled = [&](std::vector<Array> arrays) {
    for (Array& array : arrays) {
      const Array before = array;
      const size_t bytes = array.size() / count;
      for (size_t i = 0; i < count; ++i)
        std::memcpy(&array[i * bytes], &before[(i * kStep + 1) % count * bytes], bytes);
    }
    return arrays;
  };
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): a kernel must always compile to the same code.
  std::vector<Array> operands;
  for (const int bytes : signature.operand_bytes)
    std::ranges::generate(operands.emplace_back(count * bytes), std::ref(random));
  return results_of(shuffled(operands)) == shuffled(results_of(operands));
}

}  // namespace tilec::sim
