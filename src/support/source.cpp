#include "support/source.h"

#include <fmt/core.h>

#include <algorithm>

namespace tilec {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; }

size_t count_characters(std::string_view text) { return std::count_if(text.begin(), text.end(), starts_character); }

}  // namespace

std::string_view SourceFile::line(uint32_t number) const {
  if (number < first_line) return {};
  std::string_view rest = text;
  for (uint32_t at = first_line; at < number; ++at) {
    const size_t end = rest.find_first_of("\r\n");
    if (end == std::string_view::npos) return {};
    rest.remove_prefix(end + (rest.substr(end, 2) == "\r\n" ? 2 : 1));
  }
  return rest.substr(0, rest.find_first_of("\r\n"));
}

uint32_t SourceLocation::character_column() const {
  const std::string_view text = file ? file->line(span.line) : std::string_view();
  if (text.empty() || span.column == 0) return span.column;
  return static_cast<uint32_t>(count_characters(text.substr(0, span.column - 1))) + 1;
}

std::string SourceLocation::to_string() const {
  if (!file) return "<unknown>";
  return fmt::format("{}:{}:{}", file->path, span.line, character_column());
}

std::string SourceLocation::excerpt() const {
  const std::string_view text = file ? file->line(span.line) : std::string_view();
  const size_t indent = text.find_first_not_of(" \t");
  if (indent == std::string_view::npos) return {};
  const size_t start = std::clamp<size_t>(span.column, indent + 1, text.size()) - 1;
  const size_t end = span.end_line == span.line ? std::max<size_t>(span.end_column, start + 2) - 1 : text.size();
  const std::string gap(count_characters(text.substr(indent, start - indent)), ' ');
  const std::string carets(count_characters(text.substr(start, end - start)), '^');
  return fmt::format("    {}\n    {}{}", text.substr(indent), gap, carets);
}

}  // namespace tilec
