#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "sim/ptx/program.h"

namespace tilec::sim {

/// The carry flag of add.cc and its kin, under a name that no PTX can spell.
inline constexpr std::string_view kCarryRegister = "the carry flag";

/// A variable in memory.
struct Variable {
  Space space = Space::Global;
  uint64_t address = 0;
  uint32_t size = 0;
  bool is_dynamic_shared = false;  ///< Its address is known only once the whole module is read.
};

/// The names in scope while a module is parsed. It gives registers and constants their rows, on first use.
class Symbols {
 public:
  explicit Symbols(Program& program) : program_(program), scopes_(1) { declare_register(kCarryRegister, 32, {}); }

  void open_scope() { scopes_.emplace_back(); }
  /// Resolves the scope's branches, and hands those to labels outside it to the enclosing scope.
  void close_scope();
  size_t depth() const { return scopes_.size(); }

  /// With a `count`, declares name0, name1 and so on.
  void declare_register(std::string_view name, int bits, std::optional<uint32_t> count);
  void declare_variable(std::string_view name, const Variable& variable);
  void declare_label(std::string_view name);

  /// Makes the first immediate of the next instruction the label's place.
  void use_label(std::string_view name);

  std::optional<Operand> find_register(std::string_view name);
  std::optional<Operand> find_special_register(std::string_view name);
  const Variable* find_variable(std::string_view name) const;

  Operand new_register(int bits, std::string_view name = {});
  Operand constant(uint64_t value, int bits);
  Operand address_of(const Variable& variable, int bits);

  /// Fills in the address of dynamic shared memory.
  void finish();

 private:
  struct Family {
    int bits = 0;
    uint32_t count = 0;
  };
  struct Scope {
    std::unordered_map<std::string_view, Operand> registers;
    std::unordered_map<std::string_view, Family> families;
    std::unordered_map<std::string_view, Variable> variables;
    std::unordered_map<std::string_view, uint32_t> labels;
    std::vector<std::pair<std::string_view, uint32_t>> branches;
  };

  Program& program_;
  std::vector<Scope> scopes_;
  std::unordered_map<uint64_t, uint32_t> narrow_constants_;
  std::unordered_map<uint64_t, uint32_t> wide_constants_;
  std::unordered_map<std::string_view, Operand> special_registers_;
  std::optional<Operand> dynamic_shared_;
};

}  // namespace tilec::sim
