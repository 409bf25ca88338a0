#include "sim/ptx/program.h"

#include <fmt/core.h>

#include <cctype>
#include <cstdio>

namespace tilec::sim {
namespace {

/// The file's text, or none of it if it cannot be read.
SourceFilePtr read_source(const std::string& path) {
  constexpr size_t kMostBytes = size_t{16} << 20;
  SourceFile source{.path = path};
  if (std::FILE* file = std::fopen(path.c_str(), "rb")) {
    std::array<char, 4096> chunk{};
    while (source.text.size() < kMostBytes) {
      const size_t count = std::fread(chunk.data(), 1, chunk.size(), file);
      if (count == 0) break;
      source.text.append(chunk.data(), count);
    }
    std::fclose(file);
  }
  return std::make_shared<const SourceFile>(std::move(source));
}

}  // namespace

SourceLocation Program::locate(const Provenance& from) const {
  for (const auto& [number, path] : files) {
    if (number != from.file || from.line == 0) continue;
    SourceLocation where{.span = {.line = from.line, .column = from.column}};
    if (from.function < functions.size()) where.function = functions[from.function].name;
    for (const SourceFilePtr& source : sources) {
      if (source && source->path == path && !source->line(from.line).empty()) where.file = source;
    }
    if (!where.file) where.file = read_source(path);
    return where;
  }
  return default_location;
}

std::string Program::quote(const Provenance& from) {
  constexpr size_t kHead = 110;
  constexpr size_t kTail = 50;
  std::string text;
  for (const char letter : from.text) {
    const bool is_space = std::isspace(static_cast<unsigned char>(letter)) != 0;
    if (!is_space || (!text.empty() && text.back() != ' ')) text += is_space ? ' ' : letter;
  }
  if (text.size() > kHead + kTail) text.replace(kHead, text.size() - kHead - kTail, " ... ");
  return fmt::format("PTX line {}: {}", from.ptx_line, text);
}

std::string Program::describe(uint32_t pc) const {
  const SourceLocation where = locate(provenance[pc]);
  const std::string quoted = quote(provenance[pc]);
  return where.file ? fmt::format("{} ({})", where.to_string(), quoted) : quoted;
}

}  // namespace tilec::sim
