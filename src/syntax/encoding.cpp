#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "support/error.h"
#include "syntax/literals.h"
#include "syntax/parse.h"

namespace tilec::syntax {
namespace {

/// The encoding that a comment on one of the first two lines names, in lower case and without punctuation.
std::string declared_encoding(const SourceFile& file) {
  for (const uint32_t number : {1U, 2U}) {
    std::string_view line = file.line(number);
    line.remove_prefix(std::min(line.find_first_not_of(" \t\f"), line.size()));
    if (!line.empty() && line[0] != '#') break;
    const size_t marker = std::min(line.find("coding:"), line.find("coding="));
    if (marker == std::string_view::npos) continue;
    line.remove_prefix(std::min(line.find_first_not_of(" \t", marker + 7), line.size()));
    std::string name;
    for (const unsigned char c : line) {
      if (c == '-' || c == '_' || c == '.') continue;
      if (std::isalnum(c) == 0) break;
      name += static_cast<char>(std::tolower(c));
    }
    return name;
  }
  return "utf8";
}

}  // namespace

SourceFilePtr decode_source(std::string path, std::string bytes) {
  auto file = std::make_shared<SourceFile>(SourceFile{std::move(path), std::move(bytes)});
  if (file->text.starts_with(kByteOrderMark)) file->text.erase(0, kByteOrderMark.size());
  const std::string encoding = declared_encoding(*file);
  if (encoding.starts_with("utf8") || std::ranges::none_of(file->text, [](char c) { return (c & 0x80) != 0; })) {
    return file;
  }
  if (encoding != "latin1" && encoding != "iso88591" && encoding != "l1") {
    throw CompileError({file, {1, 1, 1, 1}, {}}, fmt::format("the encoding '{}' is not supported", encoding))
        .with_help("save the file as UTF-8");
  }
  std::string text;
  for (const unsigned char c : file->text) append_utf8(text, c);
  file->text = std::move(text);
  return file;
}

}  // namespace tilec::syntax
