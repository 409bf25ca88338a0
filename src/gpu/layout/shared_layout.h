#pragma once

#include <optional>

#include "gpu/layout/layout.h"

namespace tilec::gpu {

/// A tile's place in shared memory: a linear map from an element's index to its byte offset. A swizzle is an index bit
/// with more than one offset bit.
struct SharedLayout {
  LinearMap offsets;
  int element_bytes = 1;

  /// Row-major, with no swizzle.
  static SharedLayout plain(const ir::Type& type);

  /// The index bit that moves exactly `offset` bytes, or 0.
  uint32_t bit_at(uint32_t offset) const;
  /// The same memory, indexed through `source`.
  SharedLayout through(const LinearMap& source) const;

  bool operator==(const SharedLayout&) const = default;
};

/// The arrangement that wgmma and the copy engine understand. The inner axis is cut into panels of `row_bytes`; each
/// panel holds all rows (the other axes, row-major) one after another.
struct PanelForm {
  int inner_axis = 0;
  int row_bytes = 0;
  /// The 16-byte chunks of a row are permuted by the row number, so that a column of chunks covers all banks.
  bool swizzled = false;

  /// The widest swizzle that the tile allows.
  static PanelForm of(const ir::Type& type, int inner_axis);

  SharedLayout layout(const ir::Type& type) const;
  int alignment() const { return swizzled ? 8 * row_bytes : 128; }
};

/// The instructions that move a tile between registers and shared memory.
struct SharedAccess {
  enum class Kind : uint8_t {
    Vector,            ///< ld.shared and st.shared
    Matrix,            ///< ldmatrix and stmatrix
    TransposedMatrix,  ///< The same with .trans
  };

  Kind kind = Kind::Vector;
  IndexBits moved;      ///< The register bits that one instruction covers, in the order of its operands.
  LinearMap addresses;  ///< From a thread's number to the byte offset that it supplies.
  int conflicts = 1;    ///< How many addresses of a phase share a bank.
  int cost = 0;         ///< Roughly in cycles for each warp, bank conflicts included.
};

/// The cheapest way to access `shared` from registers laid out as `layout`.
SharedAccess plan_shared_access(const Layout& layout, const SharedLayout& shared, bool has_matrix_instruction);

/// A compact shared layout for the index bits in `mask`, through which a tile goes from one register layout to
/// another with wide accesses and few bank conflicts. Other index bits map to 0.
SharedLayout choose_exchange_layout(const Layout& from, const Layout& to, uint32_t mask, int element_bytes,
                                    bool has_stmatrix);

}  // namespace tilec::gpu
