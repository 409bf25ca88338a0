#include <fmt/core.h>

#include "syntax/parse.h"

namespace tilec::syntax {
namespace {

#define TILEC_NAME(name) #name,
constexpr std::string_view kExpressionNames[] = {TILEC_EXPRESSION_KINDS(TILEC_NAME)};
constexpr std::string_view kStatementNames[] = {TILEC_STATEMENT_KINDS(TILEC_NAME)};
#undef TILEC_NAME
constexpr std::string_view kPassingNames[] = {"", "/", "=", "*", "**"};

/// Writes JSON: an expression is [kind, mark, text, line, column, child...], where the mark is its operator or passing,
/// and a statement is [kind, operator, name, line, target, annotation, value, items, decorators, body, otherwise].
/// Each byte of a string is written as the character of that number.
class Dumper {
 public:
  std::string run(Statements statements) && {
    for (const Statement* statement : statements) {
      write(statement);
      out_ += '\n';
    }
    return std::move(out_);
  }

 private:
  void write_head(std::string_view kind, std::string_view mark, std::string_view text, uint32_t line) {
    out_ += fmt::format(R"(["{}","{}",")", kind, mark);
    for (const unsigned char c : text) {
      if (c < ' ' || c >= 0x7F || c == '"' || c == '\\') {
        out_ += fmt::format("\\u{:04x}", c);
      } else {
        out_ += static_cast<char>(c);
      }
    }
    out_ += fmt::format("\",{}", line);
  }

  void write(const Expression* node) {
    if (node == nullptr) {
      out_ += "null";
      return;
    }
    const bool is_parameter = node->is(ExpressionKind::Parameter);
    write_head(kExpressionNames[static_cast<int>(node->kind)],
               is_parameter ? kPassingNames[static_cast<int>(node->passing)] : spelling(node->op), node->text,
               node->span.line);
    out_ += fmt::format(",{}", node->span.column);
    for (const Expression* child : node->children) {
      out_ += ',';
      write(child);
    }
    out_ += ']';
  }

  template <class Node>
  void write_list(std::span<const Node* const> nodes) {
    out_ += ",[";
    for (size_t index = 0; index < nodes.size(); ++index) {
      if (index > 0) out_ += ',';
      write(nodes[index]);
    }
    out_ += ']';
  }

  void write(const Statement* node) {
    write_head(kStatementNames[static_cast<int>(node->kind)], spelling(node->op), node->name, node->span.line);
    for (const Expression* part : {node->target, node->annotation, node->value}) {
      out_ += ',';
      write(part);
    }
    write_list(node->items);
    write_list(node->decorators);
    write_list(node->body);
    write_list(node->otherwise);
    out_ += ']';
  }

  std::string out_;
};

}  // namespace

std::string dump(const Tree& tree) { return Dumper().run(tree.statements); }

}  // namespace tilec::syntax
