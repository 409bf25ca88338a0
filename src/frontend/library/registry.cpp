#include "frontend/library/registry.h"

#include <unordered_map>

#include "frontend/host.h"
#include "syntax/parse.h"

namespace tilec::frontend {
namespace {

constexpr const char* kStandardSource =
#include "standard_source.inc"
    ;

constexpr std::string_view kLibdevice = "extra.libdevice.";

/// Each table is built on first use and never changes, so threads share them.
using Table = std::unordered_map<std::string_view, Value>;

std::optional<Value> find(const Table& table, std::string_view path) {
  const auto found = table.find(path);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

const SourceFilePtr& standard_file() {
  static const SourceFilePtr kFile = std::make_shared<SourceFile>(SourceFile{"<tilec>/standard.py", kStandardSource});
  return kFile;
}

class StandardFunction final : public JitFunction {
 public:
  explicit StandardFunction(const syntax::Statement& statement) : statement_(statement) {}

  std::string repr() const override { return "tl." + std::string(statement_.name); }
  Definition definition() const override { return {standard_file(), &statement_}; }
  std::optional<Value> lookup(std::string_view name) const override;

 private:
  const syntax::Statement& statement_;
};

const Table& standard_functions() {
  static const syntax::Tree kTree = syntax::parse_module(standard_file());
  static const Table kTable = [] {
    Table table;
    for (const syntax::Statement* statement : kTree.statements) {
      if (statement->is(syntax::StatementKind::Def))
        table.emplace(statement->name, std::make_shared<StandardFunction>(*statement));
    }
    return table;
  }();
  return kTable;
}

std::optional<Value> StandardFunction::lookup(std::string_view name) const {
  return name == "tl" ? library_member("") : find(standard_functions(), name);
}

void add_builtins(Table& table, BuiltinTable family) {
  for (const BuiltinSpec& spec : family) table.emplace(spec.path, std::make_shared<Builtin>(spec));
}

const Table& core_members() {
  static const Table kTable = [] {
    Table table;
    for (const BuiltinTable family :
         {python_builtins(), type_builtins(), shape_builtins(), math_builtins(), memory_builtins(), view_builtins(),
          reduction_builtins(), dot_builtins(), program_builtins(), simt_builtins()}) {
      add_builtins(table, family);
    }
    for (int index = 0; index < kDTypeCount; ++index) {
      table.emplace(attribute_name_of(static_cast<DType>(index)), Type::of(static_cast<DType>(index)));
    }
    for (const char* path : {"", "core", "math", "standard", "random", "target_info", "extra", "extra.cuda",
                             "extra.libdevice", "PropagateNan"}) {
      auto module = std::make_shared<Module>();
      module->path = path;
      table.emplace(path, module);
    }
    table.emplace("extra.cuda.libdevice", table.at("extra.libdevice"));
    table.emplace("pi32_t", Type::pointer_to(DType::Int32));
    table.emplace("PropagateNan.NONE", Value::integer(0));
    table.emplace("PropagateNan.ALL", Value::integer(0xFFFF));
    table.emplace("TRITON_MAX_TENSOR_NUMEL", Value::integer(ir::kMaxTileElements));
    return table;
  }();
  return kTable;
}

const Table& libdevice_members() {
  static const Table kTable = [] {
    Table table;
    add_builtins(table, libdevice_builtins());
    return table;
  }();
  return kTable;
}

}  // namespace

bool is_library_source(const SourceFile* file) { return file == standard_file().get(); }

std::optional<Value> library_member(std::string_view path) {
  // These modules differ only in Python; here they share one set of names.
  for (const std::string_view module : {"core.", "math.", "standard.", "random."}) {
    if (path.starts_with(module)) path.remove_prefix(module.size());
  }
  if (std::optional<Value> member = find(core_members(), path)) return member;
  if (path.starts_with(kLibdevice)) return find(libdevice_members(), path);
  return path.find('.') == std::string_view::npos ? find(standard_functions(), path) : std::nullopt;
}

std::vector<std::string> library_names(std::string_view module) {
  const std::string prefix = module.empty() ? "" : std::string(module) + ".";
  std::vector<std::string> names;
  for (const Table* table : {&core_members(), &standard_functions(), &libdevice_members()}) {
    for (const auto& [path, member] : *table) {
      if (!path.starts_with(prefix)) continue;
      const std::string_view name = path.substr(prefix.size());
      if (!name.starts_with('_') && name.find('.') == std::string_view::npos) names.emplace_back(name);
    }
  }
  return names;
}

std::optional<std::string> library_path(const Value& value) {
  if (const auto* builtin = value.as<Builtin>()) return std::string(builtin->spec.path);
  if (const auto* module = value.as<Module>()) return module->path;
  const auto* function = dynamic_cast<const StandardFunction*>(value.as<JitFunction>());
  return function == nullptr ? std::nullopt : std::optional(std::string(function->definition().statement->name));
}

}  // namespace tilec::frontend
