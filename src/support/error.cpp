#include "support/error.h"

#include <fmt/core.h>

namespace tilec {

Error::Error(std::string message, SourceLocation where) : message_(std::move(message)), where_(std::move(where)) {
  render();
}

void Error::set_location(SourceLocation where) {
  where_ = std::move(where);
  render();
}

void Error::add_help(std::string help) {
  if (help.empty()) return;
  remarks_.push_back("help: " + std::move(help));
  render();
}

void Error::add_note(std::string note) {
  remarks_.push_back("note: " + std::move(note));
  render();
}

void Error::render() {
  report_ = where_.file ? fmt::format("{}: error: {}", where_.to_string(), message_) : message_;
  if (const std::string excerpt = where_.excerpt(); !excerpt.empty()) report_ += "\n" + excerpt;
  for (const std::string& remark : remarks_) report_ += "\n  " + remark;
}

OutOfResources::OutOfResources(std::string resource, int64_t required, int64_t limit)
    : ErrorKind(
          fmt::format("out of resource: {}: the kernel needs {}, and the limit is {}", resource, required, limit)),
      resource_(std::move(resource)),
      required_(required),
      limit_(limit) {}

void fail_internal(const char* file, int line, const char* what) {
  throw InternalError(
      fmt::format("this is a bug in tilec; please report it with the kernel ({}:{}: {})", file, line, what));
}

}  // namespace tilec
