#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "support/source.h"

namespace tilec::syntax {

enum class Operator : uint8_t {
  None,
  Add,
  Sub,
  Mul,
  MatMul,
  Div,
  FloorDiv,
  Mod,
  Pow,
  Shl,
  Shr,
  And,
  Or,
  Xor,
  Eq,
  Ne,
  Lt,
  Le,
  Gt,
  Ge,
  Is,
  IsNot,
  In,
  NotIn,
  Plus,
  Minus,
  Invert,
  Not,
};

/// As written in source, such as "//" or "not in".
std::string_view spelling(Operator op);

// Each kind of expression, with its `text` in braces and then its children. A child marked ? may be null.
#define TILEC_EXPRESSION_KINDS(X)                                        \
  X(Name)          /* {identifier} */                                    \
  X(None)          /**/                                                  \
  X(True)          /**/                                                  \
  X(False)         /**/                                                  \
  X(Ellipsis)      /**/                                                  \
  X(Integer)       /* {as written} */                                    \
  X(Real)          /* {as written} */                                    \
  X(Imaginary)     /* {as written} */                                    \
  X(String)        /* {decoded, UTF-8} */                                \
  X(Bytes)         /* {decoded} */                                       \
  X(FString)       /* String or Field... */                              \
  X(Field)         /* {conversion} value, format? */                     \
  X(Tuple)         /* item... */                                         \
  X(List)          /* item... */                                         \
  X(Set)           /* item... */                                         \
  X(Dict)          /* Pair or DoubleStarred... */                        \
  X(Pair)          /* key, value */                                      \
  X(Starred)       /* value */                                           \
  X(DoubleStarred) /* value */                                           \
  X(Attribute)     /* {name} object */                                   \
  X(Subscript)     /* object, index */                                   \
  X(Slice)         /* start?, stop?, step? */                            \
  X(Call)          /* callee, argument... */                             \
  X(Keyword)       /* {name} value */                                    \
  X(Unary)         /* operand */                                         \
  X(Binary)        /* left, right */                                     \
  X(LogicalAnd)    /* operand... */                                      \
  X(LogicalOr)     /* operand... */                                      \
  X(Compare)       /* left, Comparison... */                             \
  X(Comparison)    /* right */                                           \
  X(Conditional)   /* condition, if_true, if_false */                    \
  X(Named)         /* target, value */                                   \
  X(As)            /* value, target?: in `with`, imports and patterns */ \
  X(Lambda)        /* body, Parameter... */                              \
  X(Parameter)     /* {name} annotation?, default? */                    \
  X(ListFor)       /* element, Clause... */                              \
  X(SetFor)        /* element, Clause... */                              \
  X(DictFor)       /* Pair, Clause... */                                 \
  X(Generator)     /* element, Clause... */                              \
  X(Clause)        /* target, iterable, condition... */                  \
  X(Await)         /* value */                                           \
  X(Yield)         /* value? */                                          \
  X(YieldFrom)     /* value */

// Each kind of statement, with its `name` in braces and then the members that it uses.
#define TILEC_STATEMENT_KINDS(X)                                                     \
  X(Expression) /* value */                                                          \
  X(Assign)     /* items are the targets; value */                                   \
  X(AugAssign)  /* target, op, value */                                              \
  X(AnnAssign)  /* target, annotation, value? */                                     \
  X(Return)     /* value? */                                                         \
  X(Pass)       /**/                                                                 \
  X(Break)      /**/                                                                 \
  X(Continue)   /**/                                                                 \
  X(Assert)     /* items: the condition, then any message */                         \
  X(Raise)      /* items: any exception, then any cause */                           \
  X(Delete)     /* items */                                                          \
  X(Global)     /* items */                                                          \
  X(Nonlocal)   /* items */                                                          \
  X(Import)     /* items: As of a dotted Name */                                     \
  X(ImportFrom) /* {module, with its leading dots} items: As of a Name, maybe "*" */ \
  X(TypeAlias)  /* {name} value */                                                   \
  X(If)         /* value, body, otherwise */                                         \
  X(While)      /* value, body, otherwise */                                         \
  X(For)        /* target, value, body, otherwise */                                 \
  X(With)       /* items: As; body */                                                \
  X(Try)        /* body; otherwise holds each Except, then any Else and Finally */   \
  X(Except)     /* {name} value?, body */                                            \
  X(Else)       /* body */                                                           \
  X(Finally)    /* body */                                                           \
  X(Match)      /* value; body holds each Case */                                    \
  X(Case)       /* target is the pattern, as an expression; value? guards; body */   \
  X(Def)        /* {name} decorators; items: Parameter; annotation?, body */         \
  X(Class)      /* {name} decorators; items are the bases; body */

#define TILEC_ENUMERATOR(name) name,
enum class ExpressionKind : uint8_t { TILEC_EXPRESSION_KINDS(TILEC_ENUMERATOR) };
enum class StatementKind : uint8_t { TILEC_STATEMENT_KINDS(TILEC_ENUMERATOR) };
#undef TILEC_ENUMERATOR

/// How a Parameter takes its argument.
enum class Passing : uint8_t { Either, PositionalOnly, KeywordOnly, Rest, RestKeywords };

struct Expression;
struct Statement;
using Expressions = std::span<const Expression* const>;
using Statements = std::span<const Statement* const>;

struct Expression {
  ExpressionKind kind = ExpressionKind::None;
  Operator op = Operator::None;  ///< Of a Unary, Binary or Comparison.
  Passing passing = Passing::Either;
  uint16_t height = 1;  ///< Of the tree under it. The parser bounds it, so that walks may recurse.
  Span span;
  std::string_view text;
  Expressions children;

  bool is(ExpressionKind other) const { return kind == other; }
  const Expression& operator[](size_t index) const { return *children[index]; }
};

struct Statement {
  StatementKind kind = StatementKind::Pass;
  Operator op = Operator::None;
  bool is_async = false;
  Span span;  ///< Of a compound statement, the part before the colon.
  std::string_view name;
  const Expression* target = nullptr;
  const Expression* annotation = nullptr;
  const Expression* value = nullptr;
  Expressions items;
  Expressions decorators;
  Statements body;
  Statements otherwise;

  bool is(StatementKind other) const { return kind == other; }
};

class Arena;

/// Parsed statements, with the text and the memory that they point into.
struct Tree {
  SourceFilePtr file;
  std::shared_ptr<const Arena> arena;
  Statements statements;
};

}  // namespace tilec::syntax
