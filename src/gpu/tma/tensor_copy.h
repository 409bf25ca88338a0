#pragma once

#include <string>
#include <variant>
#include <vector>

#include "analysis/aliasing.h"
#include "analysis/facts.h"
#include "analysis/uses.h"
#include "gpu/compile.h"
#include "gpu/layout/shared_layout.h"

namespace tilec::gpu {

/// How the copy engine (TMA) moves one tile. The launcher encodes every tensor map, so a kernel never builds one.
///
/// That takes a map that holds for the whole launch, although bases and bounds often differ between programs:
///
/// - A *floating* map has two more dimensions, with strides of 16 and 2^34 bytes. Their coordinates spell out the
///   distance, modulo 2^64, from the map's base to any aligned address, so only the row strides need be known at
///   launch. The base is one of the kernel's pointers, because the engine touches it for elements that are out of
///   bounds.
/// - A *folded* axis is only as long as the tile, and its offset is part of that address. To mask off its last `c`
///   elements, the copy starts at coordinate `c`, and the address is moved back to make up for it.
struct TensorCopy {
  /// The part of a mask `index < limit` or `index <= limit`, where the index rises by 1 along one axis. For a view, an
  /// offset and an extent that only the kernel knows.
  struct Bound {
    ir::Value index;
    ir::Value limit;
    bool inclusive = false;
    bool is_unsigned = false;
  };
  struct Dimension {
    int axis = 0;
    bool folded = false;
    std::vector<Bound> bounds;
  };

  enum class Mode : uint8_t {
    Tiled,
    Rows,    ///< Gathers or scatters four rows at a time.
    Im2col,  ///< The dimensions are the tile's channels and pixels.
  };

  static constexpr int kLowStrideBits = 4;
  static constexpr int kHighStrideBits = 34;

  Mode mode = Mode::Tiled;

  TensorMapRecipe recipe;
  PanelForm form;
  std::vector<Dimension> dimensions;  ///< Innermost first, without those of a floating map.
  bool floating = false;
  ir::Values conditions;  ///< The parts of a mask that are the same for the whole tile.
};

/// The tile that a load gives, or that a store or a view's atomic takes.
inline ir::Value transferred_tile(const ir::Op& op) {
  if (!op.is(ir::WritesGlobal)) return op.result();
  return op.kind == ir::OpKind::Store ? op.operands[1] : op.operands.back();
}

inline int bytes_of(const ir::Type& tile) { return static_cast<int>(tile.size()) * tile.bytes(); }

inline bool has_copy_engine(const Options& options) {
  return options.target.has_copy_engine && options.has(Optimisation::CopyEngine);
}

inline constexpr const char* kMustStayInOrder = "it must stay in order with another access, a barrier or an atomic";

/// Whether ordering an access with the others is beyond the copy engine, or would cost a fence in every iteration.
bool must_stay_in_order(const ir::Function& function, const analysis::Uses& uses, const analysis::Aliasing& aliasing,
                        const ir::Op& op);

/// For a view access, or a Load or Store whose pointers are affine and whose mask is a rectangle: the copy, or else
/// why there is none. It does not ask whether the access must stay in order with others.
std::variant<TensorCopy, std::string> plan_tensor_copy(const ir::Function& function, const analysis::FactTable& facts,
                                                       const ir::Op& op, const Options& options);

}  // namespace tilec::gpu
