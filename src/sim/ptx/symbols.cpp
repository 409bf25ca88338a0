#include "sim/ptx/symbols.h"

#include <fmt/core.h>

#include <charconv>

#include "sim/ptx/lexer.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

struct SpecialName {
  std::string_view name;
  Special special;
  bool has_axes;
};

// Each block is a cluster of its own.
constexpr std::array<SpecialName, 20> kSpecialNames{{
    {"%tid", Special::ThreadId, true},
    {"%ntid", Special::BlockSize, true},
    {"%ctaid", Special::BlockId, true},
    {"%nctaid", Special::GridSize, true},
    {"%clusterid", Special::BlockId, true},
    {"%nclusterid", Special::GridSize, true},
    {"%cluster_ctaid", Special::Zero, true},
    {"%cluster_nctaid", Special::One, true},
    {"%cluster_ctarank", Special::Zero, false},
    {"%cluster_nctarank", Special::One, false},
    {"%laneid", Special::Lane, false},
    {"%warpid", Special::WarpId, false},
    {"%lanemask_eq", Special::LanesEqual, false},
    {"%lanemask_lt", Special::LanesBelow, false},
    {"%lanemask_le", Special::LanesUpTo, false},
    {"%lanemask_gt", Special::LanesAbove, false},
    {"%lanemask_ge", Special::LanesFrom, false},
    {"%smid", Special::Processor, false},
    {"%nsmid", Special::ProcessorCount, false},
    {"%dynamic_smem_size", Special::DynamicSharedBytes, false},
}};

[[noreturn]] void fail_redeclared(std::string_view name) {
  throw SyntaxError{fmt::format("`{}` is declared twice", name)};
}

}  // namespace

void Symbols::close_scope() {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const auto& [name, pc] : scope.branches) {
    if (const auto label = scope.labels.find(name); label != scope.labels.end()) {
      program_.code[pc].immediates[0] = static_cast<int32_t>(label->second);
    } else if (scopes_.size() > 1) {
      scopes_.back().branches.emplace_back(name, pc);
    } else {
      throw SyntaxError{fmt::format("there is no label `{}`", name)};
    }
  }
}

void Symbols::declare_register(std::string_view name, int bits, std::optional<uint32_t> count) {
  Scope& scope = scopes_.back();
  const bool is_new = count ? scope.families.emplace(name, Family{bits, *count}).second
                            : scope.registers.emplace(name, new_register(bits, name)).second;
  if (!is_new) fail_redeclared(name);
}

void Symbols::declare_variable(std::string_view name, const Variable& variable) {
  if (!scopes_.back().variables.emplace(name, variable).second) fail_redeclared(name);
}

void Symbols::declare_label(std::string_view name) {
  if (!scopes_.back().labels.emplace(name, program_.code.size()).second) fail_redeclared(name);
}

void Symbols::use_label(std::string_view name) { scopes_.back().branches.emplace_back(name, program_.code.size()); }

std::optional<Operand> Symbols::find_register(std::string_view name) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto known = scope->registers.find(name); known != scope->registers.end()) return known->second;
    // A family's own name may end in digits, so every split is tried.
    for (size_t split = digits; split < name.size(); ++split) {
      const auto family = scope->families.find(name.substr(0, split));
      if (family == scope->families.end()) continue;
      uint32_t number = UINT32_MAX;
      std::from_chars(name.data() + split, name.data() + name.size(), number);
      if (number < family->second.count) return scope->registers[name] = new_register(family->second.bits, name);
    }
  }
  return std::nullopt;
}

std::optional<Operand> Symbols::find_special_register(std::string_view name) {
  if (const auto known = special_registers_.find(name); known != special_registers_.end()) return known->second;
  const bool has_axis = name.size() > 2 && name[name.size() - 2] == '.' && name.back() >= 'x' && name.back() <= 'z';
  const std::string_view stem = name.substr(0, name.size() - (has_axis ? 2 : 0));
  for (const SpecialName& candidate : kSpecialNames) {
    if (candidate.name != stem || candidate.has_axes != has_axis) continue;
    const Operand operand = new_register(32);
    program_.special_rows.push_back({operand.row, candidate.special, has_axis ? name.back() - 'x' : 0});
    return special_registers_[name] = operand;
  }
  return std::nullopt;
}

const Variable* Symbols::find_variable(std::string_view name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto known = scope->variables.find(name); known != scope->variables.end()) return &known->second;
  }
  return nullptr;
}

Operand Symbols::new_register(int bits, std::string_view name) {
  const auto row = static_cast<uint32_t>(program_.row_names.size());
  program_.row_names.push_back(name);
  if (bits == 64) program_.row_names.emplace_back();
  return {.row = row, .bits = static_cast<uint8_t>(bits)};
}

Operand Symbols::constant(uint64_t value, int bits) {
  value = bits == 1 ? (value != 0 ? kAllLanes : 0) : value & low_bits(bits);
  const auto [entry, is_new] = (bits == 64 ? wide_constants_ : narrow_constants_).emplace(value, 0);
  if (is_new) {
    entry->second = new_register(bits).row;
    program_.constant_rows.emplace_back(entry->second, static_cast<uint32_t>(value));
    if (bits == 64) program_.constant_rows.emplace_back(entry->second + 1, static_cast<uint32_t>(value >> 32));
  }
  return {.row = entry->second, .bits = static_cast<uint8_t>(bits)};
}

Operand Symbols::address_of(const Variable& variable, int bits) {
  if (!variable.is_dynamic_shared) return constant(variable.address, bits);
  if (!dynamic_shared_) dynamic_shared_ = new_register(64);
  return {.row = dynamic_shared_->row, .bits = static_cast<uint8_t>(bits)};
}

void Symbols::finish() {
  if (!dynamic_shared_) return;
  program_.constant_rows.emplace_back(dynamic_shared_->row, program_.dynamic_shared_start);
  program_.constant_rows.emplace_back(dynamic_shared_->row + 1, 0);
}

}  // namespace tilec::sim
