#pragma once

#include <string>
#include <string_view>

#include "gpu/layout/conversion.h"
#include "gpu/lower/context.h"

/// The lowering of each family of operations, and the helpers that the families share.
namespace tilec::gpu {

void lower_kernel(Context& context);
/// Lowers all but the closing Yield.
void lower_block(Context& context, const ir::Block& block);
void lower_op(Context& context, const ir::Op& op);

// ---- Elementwise: from the registers of each operand to those of the result

using Arguments = std::vector<Operands>;

Operands lower_elementwise(Context& context, const ir::Op& op, const Arguments& arguments);
Operand lower_integer(Context& context, const ir::Op& op, Operand x, Operand y);
/// For integers of 32 or 64 bits.
Operands lower_division(Context& context, const ir::Op& op, Operands dividends, Operands divisors);
Operands lower_add_pointer(Context& context, const ir::Op& op, const Layout& layout);
size_t distinct_registers(const Operands& operands);
/// A CmpI on 64 bits.
Operands lower_wide_comparison(Context& context, const ir::Op& op, const Operands& left, const Operands& right);
Operands lower_float(Context& context, const ir::Op& op, const Arguments& arguments);
/// The operations on f32 and f64 alone.
Operand lower_math(Context& context, const ir::Op& op, OperandList operands);
Operands lower_cast(Context& context, const ir::Op& op, const Operands& source);
Operands convert_floats(Context& context, const Operands& source, ir::Scalar from, ir::Scalar to,
                        Rounding rounding = Rounding::NearestEven);

Operand f32(float value);
/// PTX's name for a float type of 16 bits or more.
inline std::string ptx_type(ir::Scalar scalar) { return std::string(ir::name_of(scalar)); }

// ---- Calls

Operand call_function(Context& context, std::string_view name, Width result, OperandList arguments);
Operand call_libdevice(Context& context, const ir::Op& op, std::string symbol, OperandList arguments);
void lower_inline_asm(Context& context, const ir::Op& op);
void lower_print(Context& context, const ir::Op& op);
void lower_assert(Context& context, const ir::Op& op);

// ---- Moving tiles between threads

/// `mode` is PTX's, such as "bfly" or "idx".
Operand shuffle(Context& context, Operand value, int bits, std::string_view mode, Operand lane, int width = 32,
                Operand members = i32(-1));
/// By renaming, by shuffles or through shared memory, whichever serves. The tiles have one layout.
Tiles convert(Context& context, const Tiles& tiles, const Layout& to);
/// Always through shared memory, where only the first copy of each element is written.
Tiles exchange(Context& context, const Tiles& tiles, const Layout& to);

SharedTile allocate_shared(Context& context, const SharedLayout& layout, int bytes, int alignment = 16);
void mark_shared(Context& context, const SharedTile& tile, bool writes, Access::Space space = Access::Space::Shared);
void write_shared(Context& context, const Tile& tile, const SharedTile& to);
/// The elements of `layout`, with `index` added to their index. The layout, `index`'s register and its constant have no
/// bit in common.
Tile read_shared(Context& context, const SharedTile& from, const Layout& layout, int bits, Operand index = i32(0));
/// ".v4.b32" and the like, for registers from Builder::pack that hold `bytes`.
std::string memory_suffix(int bytes, Width width);
/// Fresh registers for loading `bytes` of elements that have `bits`.
Operands load_registers(Context& context, int bytes, int bits);

// ---- Thread-level kernels

/// Any operation with the ThreadLevel trait.
void lower_thread_level(Context& context, const ir::Op& op);
void lower_all_reduce(Context& context, const ir::Op& op);
/// Sets `context.reduction_scratch`, at the start of a kernel.
void allocate_reduction_scratch(Context& context);
/// The shared-memory address of a pointer into a SharedArray.
Operand shared_address(Context& context, Operand pointer);

// ---- Whole operations

void lower_join(Context& context, const ir::Op& op);
void lower_split(Context& context, const ir::Op& op);
void lower_gather(Context& context, const ir::Op& op);
void lower_histogram(Context& context, const ir::Op& op);
void lower_reduce(Context& context, const ir::Op& op);
void lower_scan(Context& context, const ir::Op& op);

/// Declares the global side of an access that has an AsyncCopy.
void mark_copy(Context& context, const ir::Op& op, bool is_completion = false);
void lower_load(Context& context, const ir::Op& op);
void lower_store(Context& context, const ir::Op& op);
void lower_tensor_store(Context& context, const ir::Op& op);
/// After a loop whose store lingers: waits until the last has read its tile.
void await_lingering_store(Context& context);
void lower_atomic(Context& context, const ir::Op& op);
/// One relaxed atomic of `op`'s kind on one element, with no result.
void emit_reduction(Context& context, const ir::Op& op, Operand pointer, Operand value);

/// PTX's name for an operand type of the tensor cores.
std::string multiplier_type(ir::Scalar scalar);
/// The inner axis for an operand that has to be written to shared memory first.
int staging_axis(Context& context, const ir::Op& dot, DotLayout::Side side);
Tiles scales_of(Context& context, const ir::Op& dot);
void lower_mma(Context& context, const ir::Op& dot);
void lower_fma_dot(Context& context, const ir::Op& dot);
void lower_wgmma(Context& context, const ir::Op& dot);
void lower_tcgen05(Context& context, const ir::Op& dot);
/// Puts a sum where an asynchronous dot keeps it, and waits for the dot and brings it back. wgmma's stays in `sum`.
void place_accumulator(Context& context, const ir::Op& dot, const Tile& sum);
void fetch_accumulator(Context& context, const ir::Op& dot, const Tile& variables);
void await_oldest_dots(Context& context, size_t count);
/// Waits for `dot`, and so for all before it, if it is still running.
void await_dot(Context& context, const ir::Op* dot);

/// `index` is the loop's start plus some number of its steps.
void define_index(Context& context, const ir::Op& loop, Operand index);
Operand is_first_iteration(Context& context, const ir::Op& loop);
/// Whether a For goes on after the iteration with this index, even where adding the step would wrap.
Operand has_next_iteration(Context& context, const ir::Op& loop, Operand index);
/// Waits for the running dots before a region that starts its own, since waits count groups along one path.
/// A program must not end with a copy under way either.
void settle_before(Context& context, const ir::Op& op);
/// `condition`, which guards a region of `op`, in a form that the assembler cannot evaluate if the region has wgmma.
/// When it removes such a region, it may remove the accumulator's initial value too.
Operand kept_possible(Context& context, const ir::Op& op, Operand condition);
void lower_if(Context& context, const ir::Op& op);
void lower_for(Context& context, const ir::Op& op);
void lower_while(Context& context, const ir::Op& op);

/// At the start of a kernel that has a producer warp: sets up its rings, and then sends it on its own way.
void open_channels(Context& context, const ProducerSchedule& schedule);
void branch_off_producer(Context& context, const ProducerSchedule& schedule);

Operands concatenated(std::initializer_list<Operands> lists);

/// The variables that hold some of the values which an If or a loop carries.
class CarriedValues {
 public:
  /// In the layouts of `results`. The variables are fresh unless given.
  CarriedValues(Context& context, const ir::Values& results, Operands variables = {});

  const Operands& variables() const { return variables_; }
  Tile tile(size_t index) const;
  /// The registers of `values`, one for each variable.
  Operands gather(const ir::Values& values) const;
  void assign(const ir::Values& values) const { context_.b.assign_all(variables_, gather(values)); }
  void bind(const ir::Values& values) const;

 private:
  /// The layout of `result`, less the registers that are known to equal others.
  Layout distinct(ir::Value result) const;

  Context& context_;
  ir::Values results_;
  Operands variables_;
  std::vector<size_t> starts_;
};

}  // namespace tilec::gpu
