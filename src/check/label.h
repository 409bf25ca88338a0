#pragma once

#include <cstdint>

#include "cpu/program.h"

namespace tilec::check {

/// What a label says about an element. Where two meet, the later in this list wins.
enum class Mark : uint8_t {
  Region,       ///< Nothing is wrong. For a pointer, the index says where it came from.
  Wrapped,      ///< The rest have the id of the operation at fault as their index.
  Nan,          ///< See NanTracker for its index.
  MaskedLane,   ///< Loaded under a false mask, with no `other`.
  ZeroDivisor,  ///< An integer quotient or remainder by zero.
  Unwritten,    ///< Loaded from memory that was never written.
  Reported,     ///< The consequence of a fault that has been reported already.
};

/// A mark and an index. Labels combine by their maximum, and 0 is clean.
using Label = uint32_t;

inline constexpr int kLabelIndexBits = 28;

constexpr Label make_label(Mark mark, uint32_t index = 0) {
  return static_cast<Label>(mark) << kLabelIndexBits | index;
}
constexpr Mark mark_of(Label label) { return static_cast<Mark>(label >> kLabelIndexBits); }
constexpr uint32_t index_of(Label label) { return label & ((1U << kLabelIndexBits) - 1); }

/// Whether the element has a value that the kernel may rely on.
constexpr bool is_defined(Label label) { return label < make_label(Mark::MaskedLane); }
/// Whether using the element is a finding.
constexpr bool is_faulty(Label label) { return !is_defined(label) && label < make_label(Mark::Reported); }

inline Label label_at(const cpu::Tile& tile, int lane) {
  return tile.labels ? tile.labels.data<Label>()[lane] : tile.label;
}

inline void set_label(cpu::Tile& tile, Label label) {
  tile.label = label;
  tile.labels.reset();
}

/// A label for each element of `value`, which may be shared and so must not be written.
cpu::Buffer dense_labels(const cpu::Program& program, ir::Value value);
/// The same in a new buffer.
cpu::Buffer copy_labels(const cpu::Program& program, ir::Value value);
/// Keeps a single label if all are equal.
void set_labels(cpu::Program& program, ir::Value value, cpu::Buffer labels);

/// Labels the results of an operation that touches no memory, from the labels of its operands.
void propagate_labels(cpu::Program& program, const ir::Op& op);

}  // namespace tilec::check
