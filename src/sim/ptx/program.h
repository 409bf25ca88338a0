#pragma once

// A PTX module after decoding: what the interpreter runs.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/ptx/types.h"
#include "sim/simulator.h"

namespace tilec::sim {

class Warp;
struct Instruction;

inline constexpr int kLanes = 32;

/// A set of lanes.
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

/// Carries out an instruction for some lanes of a warp.
using Handler = void (*)(Warp&, const Instruction&, Mask);

/// How an instruction uses an operand, which decides how undefined values spread.
enum class Use : uint8_t {
  Read,           ///< Where it is undefined, so is the same lane of each result.
  Decide,         ///< An address or the like, which must be defined.
  ReadByHandler,  ///< The handler follows its undefined lanes.
  Write,
  WriteByHandler,  ///< The handler says which lanes are defined.
};

/// A register, an immediate or a special register. All three live in rows of 32 words, one word for each lane.
/// A 64-bit value has its high words in the next row, a narrow one is zero-extended, and true is all ones.
struct Operand {
  uint32_t row = 0;
  int32_t offset = 0;  ///< Added to an address.
  uint8_t bits = 0;    ///< 0 if there is no operand.
  Use use = Use::Read;
  bool negated = false;  ///< Of a predicate.

  bool is_result() const { return use >= Use::Write; }
};

/// Which lanes must execute an instruction together.
enum class Convergence : uint8_t {
  None,
  Members,  ///< Those named by the last operand.
  Warp,     ///< All that have not exited.
};

/// The meaning of the fields after `convergence` is up to each family of instructions.
struct Instruction {
  Handler run = nullptr;
  std::vector<Operand> operands;
  Operand guard;
  Convergence convergence = Convergence::None;

  Type type = Type::B32;
  Type source_type = Type::B32;
  Type second_source_type = Type::B32;
  Space space = Space::Generic;
  Round round = Round::NearestEven;
  uint8_t mode = 0;
  uint8_t count = 1;  ///< Of a vector's elements, of matrices or of axes.
  bool flush_subnormals = false;
  bool saturate = false;
  bool relu = false;
  bool acquires = false;
  bool releases = false;
  bool is_strong = false;   ///< A volatile, relaxed, acquiring or releasing access.
  bool is_wgmma = false;    ///< It may name registers that an earlier wgmma still uses.
  Handler inner = nullptr;  ///< What `run` wraps.
  std::array<int32_t, 4> immediates{};
};

/// Where an instruction came from.
struct Provenance {
  std::string_view text;
  uint32_t ptx_line = 0;
  uint32_t file = 0;  ///< This and the next two are from `.loc`; `line` is 0 without one.
  uint32_t line = 0;
  uint32_t column = 0;
  uint32_t function = 0;
};

enum class Special : uint8_t {
  ThreadId,
  BlockSize,
  BlockId,
  GridSize,
  Lane,
  WarpId,
  LanesEqual,
  LanesBelow,
  LanesUpTo,
  LanesAbove,
  LanesFrom,
  Processor,
  ProcessorCount,
  DynamicSharedBytes,
  Zero,
  One,
};

struct SpecialRow {
  uint32_t row = 0;
  Special special = Special::Zero;
  int axis = 0;
};

/// A run of bytes in parameter or local memory.
struct Slot {
  uint32_t offset = 0;
  uint32_t size = 0;
};

struct Function {
  std::string_view name;
  bool is_entry = false;
  bool is_defined = false;
  uint32_t start = 0;
  std::vector<Slot> parameters;  ///< Recursion is refused, so a `.func` has fixed places in local memory.
  std::vector<Slot> results;
  Operand return_address;
  std::array<uint32_t, 3> required_block{};  ///< Zeros if there is no `.reqntid`.
  uint32_t max_threads = 1024;
  uint32_t max_registers = 0;
};

/// Shared addresses start past the kilobyte that the driver keeps, so an offset used as an address is caught.
inline constexpr uint32_t kSharedBase = 1024;

struct Program {
  std::string text;  ///< Every string_view here points into it.
  int capability = 0;
  std::vector<Instruction> code;
  std::vector<Provenance> provenance;  ///< One for each instruction.
  std::vector<Function> functions;

  std::vector<std::string_view> row_names;  ///< One for each row; empty unless a register starts there.
  std::vector<std::pair<uint32_t, uint32_t>> constant_rows;  ///< Each row and its word.
  std::vector<SpecialRow> special_rows;

  uint32_t local_bytes = 0;
  uint32_t dynamic_shared_start = kSharedBase;
  std::vector<std::vector<std::byte>> variable_storage;
  std::vector<MemoryRange> variables;  ///< Those in global and constant memory.
  bool uses_wgmma = false;
  bool has_bulk_stores = false;

  std::vector<std::pair<uint32_t, std::string>> files;
  std::vector<SourceFilePtr> sources;
  SourceLocation default_location;  ///< For instructions with no `.loc`.

  /// The user's line. It may read the file, so it is for reports only.
  SourceLocation locate(const Provenance& from) const;

  /// "PTX line 12: add.s32 ..."
  static std::string quote(const Provenance& from);

  /// The user's line, if known, and the quoted instruction.
  std::string describe(uint32_t pc) const;
};

/// Throws ExecutionError at the first thing that is malformed or unknown.
std::shared_ptr<const Program> parse_program(std::string text, std::vector<SourceFilePtr> sources,
                                             SourceLocation default_location = {});

}  // namespace tilec::sim
