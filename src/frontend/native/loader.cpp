#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "frontend/error.h"
#include "frontend/evaluator.h"
#include "frontend/native/known.h"
#include "frontend/native/module.h"
#include "syntax/parse.h"

namespace tilec::frontend {
namespace {

namespace fs = std::filesystem;

std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string bytes;
  std::string block(size_t{1} << 16, '\0');
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block, 0, std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0)
    throw error("cannot read {}: {}", path, std::generic_category().message(errno));
  return bytes;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// The folder that holds the outermost package around `folder`.
fs::path package_root(fs::path folder) {
  while (is_file(folder / "__init__.py") && folder.has_relative_path()) folder = folder.parent_path();
  return folder;
}

}  // namespace

NativeModule& NativeHost::Loader::add(SourceFilePtr file, std::string folder) {
  return *modules_.emplace_back(std::make_unique<NativeModule>(*this, std::move(file), std::move(folder)));
}

NativeModule& NativeHost::Loader::load_file(const std::string& path) {
  std::error_code ignored;
  const fs::path absolute = fs::absolute(path, ignored).lexically_normal();
  NativeModule*& module = by_path_[absolute.string()];
  if (module != nullptr) return *module;
  module = &add(syntax::decode_source(path, read_file(path)), absolute.parent_path().string());
  files_.push_back(absolute.string());
  return *module;
}

NativeModule* NativeHost::Loader::find(const std::string& path) {
  const std::string initializer = path + "/__init__.py";
  if (is_file(initializer)) return &load_file(initializer);
  if (is_file(path + ".py")) return &load_file(path + ".py");
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return nullptr;
  NativeModule*& package = by_path_[initializer];
  if (package == nullptr) package = &add(std::make_shared<SourceFile>(SourceFile{initializer, ""}), path);
  return package;
}

Value NativeHost::Loader::import(std::string_view name, const NativeModule& importer) {
  if (std::optional<Value> known = known_member(name)) return *known;
  const size_t dots = std::min(name.find_first_not_of('.'), name.size());
  std::string relative(name.substr(dots));
  std::ranges::replace(relative, '.', '/');

  std::vector<fs::path> folders;
  if (!importer.folder().empty()) folders.emplace_back(importer.folder());
  if (dots > 0) {
    for (size_t level = 1; level < dots && !folders.empty(); ++level) folders[0] = folders[0].parent_path();
  } else {
    if (!folders.empty()) folders.insert(folders.begin(), package_root(folders[0]));
    folders.insert(folders.end(), search_paths_.begin(), search_paths_.end());
  }
  for (const fs::path& folder : folders) {
    if (NativeModule* module = find((relative.empty() ? folder : folder / relative).string()))
      return std::make_shared<ModuleObject>(*module);
  }
  throw error("the module '{}' is not beside this file or on the search path", name);
}

Value NativeHost::Loader::compute(const std::function<Value(Evaluator&)>& action) {
  // Each level holds an evaluator's whole recursion, so there are few.
  constexpr int kMaxDepth = 64;
  if (depth_ >= kMaxDepth) throw error("globals depend on one another more than {} levels deep", kMaxDepth);
  ++depth_;
  const std::unique_ptr<int, void (*)(int*)> leave(&depth_, [](int* depth) { --*depth; });
  ir::Function scratch;
  const Options options;
  Evaluator evaluator(host_, options, scratch);
  Value value = action(evaluator);
  if (scratch.op_count() != 0) throw error("run-time operations work only inside a kernel");
  return value;
}

}  // namespace tilec::frontend
