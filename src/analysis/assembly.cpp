#include "analysis/assembly.h"

#include <algorithm>
#include <cctype>
#include <string_view>

namespace tilec::analysis {
namespace {

/// Whether one of `words` stands in the text, other than as the end of a longer one.
bool mentions(const ir::Op& op, std::initializer_list<std::string_view> words) {
  const std::string& text = op.attributes.text;
  const auto is_there = [&](std::string_view word) {
    for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
      if (at == 0 || std::isalpha(static_cast<unsigned char>(text[at - 1])) == 0) return true;
    }
    return false;
  };
  return op.kind == ir::OpKind::InlineAsm && std::ranges::any_of(words, is_there);
}

}  // namespace

bool names_thread(const ir::Op& op) { return mentions(op, {"%tid", "%laneid", "%lanemask", "%warpid", "elect.sync"}); }

bool sees_threads(const ir::Op& op) { return names_thread(op) || mentions(op, {"%ntid"}); }

bool sees_layout(const ir::Op& op) {
  return sees_threads(op) || mentions(op, {"sync", "bar.", "barrier.", "mbarrier.", "activemask", "shared"});
}

bool relates_elements(const ir::Op& op) {
  return sees_layout(op) || (op.kind == ir::OpKind::InlineAsm && op.attributes.pack > 1);
}

bool tells_warps_apart(const ir::Op& op) { return mentions(op, {"%tid", "%ntid", "%warpid", "shared"}); }

bool fetches_atomically(const ir::Op& op) { return mentions(op, {"atom."}); }

bool samples_world(const ir::Op& op) {
  return mentions(op, {"ld.", "%clock", "%globaltimer"}) && !sees_layout(op) && !fetches_atomically(op);
}

bool only_updates_memory(const ir::Op& op) {
  return op.attributes.is_volatile && mentions(op, {"atom.", "red."}) && !sees_layout(op) &&
         !mentions(op, {"fence.", "membar.", "bra ", "bra."});
}

}  // namespace tilec::analysis
