#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "ir/attributes.h"
#include "ir/op_kind.h"
#include "ir/type.h"
#include "support/error.h"
#include "support/source.h"

namespace tilec::ir {

/// An SSA value. Ids are dense within a function, so side tables are vectors.
struct Value {
  static constexpr uint32_t kNone = ~uint32_t{0};
  uint32_t id = kNone;

  explicit operator bool() const { return id != kNone; }
  auto operator<=>(const Value&) const = default;
};

using Values = std::vector<Value>;

/// An index into a function's locations. 0 is nowhere.
using LocationId = uint32_t;

/// A place in user code and the call that led there, since every call is inlined.
struct Location {
  SourceLocation source;
  LocationId caller = 0;
};

struct Op;

/// A region's one block. It may use any value defined earlier in an enclosing block.
struct Block {
  Values arguments;
  std::vector<Op*> ops;

  /// The operands of the closing Yield.
  Values& yielded();
  const Values& yielded() const;
};

struct Op {
  OpKind kind = OpKind::Yield;
  uint32_t id = 0;  ///< Dense within a function.
  LocationId location = 0;
  Values operands;
  Values results;
  std::vector<Block> regions;
  Attributes attributes;

  Value result() const { return results[0]; }
  /// An optional operand, or none.
  Value operand_or_none(size_t index) const { return index < operands.size() ? operands[index] : Value{}; }
  bool is(unsigned any_trait) const { return has_trait(kind, any_trait); }
};

inline Values& Block::yielded() { return ops.back()->operands; }
inline const Values& Block::yielded() const { return ops.back()->operands; }

/// A run-time argument of a kernel: a scalar, with what the launch was specialised on.
struct Parameter {
  std::string name;
  int divisibility = 1;  ///< A power of two that divides the integer, or the pointer's address in bytes.
  bool non_negative = false;
  int memory = 0;  ///< Nothing that is written through a pointer is reached through one with another number.
};

/// One kernel with every call inlined. It owns its operations, which keep their addresses until it is destroyed.
class Function {
 public:
  explicit Function(std::string name = {}, int threads = 0);
  Function(Function&&) = default;
  Function& operator=(Function&&) = default;
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function() = default;

  /// A deep copy with the same value, operation and location ids.
  Function clone() const;

  const std::string& name() const { return name_; }

  /// For reports: the compile-time arguments, as in " with BLOCK=64". It is not part of the text form.
  const std::string& constants() const { return constants_; }
  void set_constants(std::string text) { constants_ = std::move(text); }

  /// For a thread-level kernel, which each thread runs on scalars of its own, the threads in a block. Otherwise 0.
  int threads() const { return threads_; }
  bool is_thread_level() const { return threads_ != 0; }

  /// The body's arguments are the parameters' values. It has no closing Yield.
  Block& body() { return body_; }
  const Block& body() const { return body_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  Parameter& parameter(size_t index) { return parameters_[index]; }
  Value add_parameter(Parameter parameter, Type type);

  /// An operation that is in no block yet.
  Op* create_op(OpKind kind, Values operands, Attributes attributes = {}, LocationId location = 0);
  Value add_result(Op* op, Type type);
  Value add_argument(Block& block, Type type);
  /// Makes `op` the definition of an existing value, as its next result.
  void adopt_result(Op* op, Value value);

  /// The reference stays valid while values are added.
  const Type& type(Value value) const { return values_[value.id].type; }
  void set_type(Value value, Type type) { values_[value.id].type = std::move(type); }
  /// Null for a block's argument.
  Op* definition(Value value) const { return values_[value.id].definition; }
  /// The definition of `value` if it has this kind, or null.
  Op* defined_by(Value value, OpKind kind) const;
  /// The bit pattern of a Constant, scalar or tile.
  std::optional<uint64_t> constant_bits(Value value) const;
  /// An integer Constant read as signed; true is -1.
  std::optional<int64_t> constant_int(Value value) const;

  uint32_t value_count() const { return static_cast<uint32_t>(values_.size()); }
  uint32_t op_count() const { return static_cast<uint32_t>(ops_.size()); }

  LocationId add_location(Location location);
  const Location& location(LocationId id) const { return locations_[id]; }
  uint32_t location_count() const { return static_cast<uint32_t>(locations_.size()); }

  /// Adds a "called from" note for each call that led to `id`.
  void add_call_notes(Error& error, LocationId id) const;
  /// An error at `op`'s source line, with its chain of calls.
  CompileError error_at(const Op& op, std::string message) const;

 private:
  struct ValueInfo {
    Type type;
    Op* definition = nullptr;
  };

  std::string name_;
  std::string constants_;
  int threads_;
  std::vector<Parameter> parameters_;
  Block body_;
  std::deque<Op> ops_;
  std::deque<ValueInfo> values_;
  std::vector<Location> locations_;
};

/// Calls `visit(Op&)` on every operation under `block`, each before those of its regions.
template <class Visit>
void walk(const Block& block, const Visit& visit) {
  for (Op* op : block.ops) {
    visit(*op);
    for (const Block& region : op->regions) walk(region, visit);
  }
}

/// The ReadsGlobal, WritesGlobal and Observable traits of `op` and of everything in its regions.
unsigned effects_of(const Op& op);

/// Whether `op` is an atomic that only reads. It has the traits of any atomic, so that nothing is moved across it.
inline bool is_atomic_load(const Op& op) {
  return op.kind == OpKind::Atomic && op.attributes.atomic == AtomicKind::Load;
}
/// Whether `op` gets past the L1 cache, and so may see what another program has just written.
inline bool reads_afresh(const Op& op) {
  const CacheModifier cache = op.kind == OpKind::Load ? op.attributes.cache : CacheModifier::None;
  return op.kind == OpKind::Atomic || op.kind == OpKind::AtomicCas || op.attributes.is_volatile ||
         cache == CacheModifier::Cv || cache == CacheModifier::Cg;
}
/// Whether a memory operation can change memory.
inline bool changes_memory(const Op& op) { return op.is(WritesGlobal) && !is_atomic_load(op); }

/// The highest run-time start that keeps a Slice inside its source.
inline int last_start(const Function& function, const Op& slice) {
  const int axis = slice.attributes.axis;
  return function.type(slice.operands[0]).shape[axis] - 1 -
         (function.type(slice.result()).shape[axis] - 1) * slice.attributes.dims[1];
}

/// A Print's text as it stands in each line, between the program's id or the element's index and the value.
std::string print_prefix(const Op& print);

/// For a Reduce, Scan or AllReduce of one value whose region is a single commutative operation on its two arguments,
/// that kind.
std::optional<OpKind> simple_combiner(const Op& op);

/// Whether a region of `op` holds an operation of this kind, at any depth.
bool holds(const Op& op, OpKind kind);

}  // namespace tilec::ir
