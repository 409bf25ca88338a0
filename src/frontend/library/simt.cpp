// `tilec.simt`: what the threads of a thread-level kernel know of each other, and do together.

#include "frontend/evaluator.h"
#include "frontend/library/call.h"
#include "frontend/library/registry.h"
#include "ir/all_reduce.h"

namespace tilec::frontend {
namespace {

using ir::AllReduceShape;
using ir::OpKind;

constexpr int kWarp = AllReduceShape::kWarp;

/// The threads in a block. It refuses the call in a tile kernel.
int block_threads(const Call& call) {
  if (!call.emit.function().is_thread_level()) {
    throw error("{} is only for thread-level kernels", call.name())
        .with_help("decorate the kernel that is launched with @simt.jit");
  }
  return call.emit.function().threads();
}

Value thread_id(Call& call) {
  block_threads(call);
  return call.emit.make(OpKind::ThreadId, {}, Type::of(DType::Int32));
}

Value part_of_thread_id(Call& call) {
  return call.emit.binary(call.detail<Operator>(), thread_id(call), Value::integer(kWarp));
}

Value shared(Call& call) {
  block_threads(call);
  const Type element = call.type("dtype");
  if (element.is_pointer() || element.is_tile() || element.is(DType::Void))
    throw call.bad_argument("dtype", "a number type such as tl.float32");
  call.emit.check_supported(element);
  const int count = call.integer("n");
  if (count < 1 || count > ir::kMaxTileElements)
    throw call.bad_argument("n", fmt::format("a length from 1 to {}", ir::kMaxTileElements));
  return call.emit.make(OpKind::SharedArray, {}, Type::pointer_to(element.dtype), {.dims = {count}});
}

Value syncthreads(Call& call) {
  block_threads(call);
  call.emit.builder().op(OpKind::Barrier, {});
  return {};
}

// ---- Warps

ir::Value word(Call& call, std::string_view parameter) {
  const Tensor value = call.tensor(parameter);
  if (!value.type.is_integer() || value.type.is_tile()) throw call.bad_argument(parameter, "an integer");
  return call.emit.cast(value, DType::Int32).id;
}

ir::Value members(Call& call) {
  block_threads(call);
  return call.has("mask") ? word(call, "mask") : call.emit.constant(-1, Type::of(DType::Int32)).id;
}

Value syncwarp(Call& call) {
  call.emit.builder().op(OpKind::WarpBarrier, {members(call)});
  return {};
}

Value shuffle(Call& call) {
  static constexpr std::pair<const char*, const char*> kModes[] = {
      {"idx", "lane"}, {"up", "delta"}, {"down", "delta"}, {"bfly", "lane_mask"}};
  const auto [mode, parameter] = kModes[call.detail<int>()];
  const ir::Value lanes = members(call);
  const int width = call.integer("width", kWarp);
  if (width > kWarp || !is_power_of_two(width)) throw call.bad_argument("width", "a power of two up to 32");
  const Tensor value = call.tensor("value");
  return call.emit.make(OpKind::Shuffle, {value.id, word(call, parameter), lanes}, value.type,
                        {.pack = width, .text = mode});
}

Value vote(Call& call) {
  static constexpr const char* kModes[] = {"ballot", "all", "any"};
  const ir::Value lanes = members(call);
  return call.emit.make(OpKind::Vote, {call.emit.condition(call.tensor("condition")).id, lanes},
                        Type::of(call.detail<int>() == 0 ? DType::UInt32 : DType::Int1),
                        {.text = kModes[call.detail<int>()]});
}

// ---- All-reduce

AllReduceShape shape_of(const Call& call) {
  const int block = block_threads(call);
  const auto read = [&](std::string_view parameter, int least, int fallback) {
    const int value = parameter == "threads" ? call.integer(parameter) : call.integer(parameter, fallback);
    if (value < least) throw error("{} needs {} to be at least {}, got {}", call.name(), parameter, least, value);
    return value;
  };
  const AllReduceShape shape{read("threads", 1, 1), read("scale", 1, 1), read("thread_offset", 0, 0),
                             read("scratch_offset", 0, 0)};
  if (shape.threads % shape.scale != 0) {
    throw error("{} needs threads to be divisible by scale, got threads={} and scale={}", call.name(), shape.threads,
                shape.scale);
  }
  if (shape.threads > block - shape.thread_offset) {
    throw error("{} has a group that does not fit the block: threads={} from thread_offset={}, with num_threads={}",
                call.name(), shape.threads, shape.thread_offset, block);
  }
  return shape;
}

/// The SharedArray behind `scratch`. Constants that were added to it move to `shape.scratch_offset`.
ir::Value scratch_array(Call& call, DType dtype, AllReduceShape& shape) {
  const ir::Function& function = call.emit.function();
  const Value& scratch = call["scratch"];
  const ir::Op* array = scratch.is_tensor() ? function.definition(scratch.tensor().id) : nullptr;
  Integer first = shape.scratch_offset;
  while (array != nullptr && array->kind == OpKind::AddPtr && function.constant_int(array->operands[1])) {
    first += *function.constant_int(array->operands[1]);
    array = function.definition(array->operands[0]);
  }
  if (array == nullptr || array->kind != OpKind::SharedArray) {
    throw call.bad_argument("scratch", "the result of simt.shared")
        .with_help("scratch_offset chooses a part of an array");
  }
  if (scratch.tensor().type.dtype != dtype) {
    throw error("{} has a value of type {}, but scratch of type {}", call.name(), name_of(dtype),
                name_of(scratch.tensor().type.dtype));
  }
  const int block = block_threads(call);
  const int length = array->attributes.dims[0];
  if (first < 0 || first + shape.scratch_elements(block) > length) {
    throw error("{} has scratch that is too small: it needs {} elements from offset {}, and there are {} in all",
                call.name(), shape.scratch_elements(block), first, length)
        .with_note(fmt::format("with threads={}, scale={}, thread_offset={} and num_threads={}", shape.threads,
                               shape.scale, shape.thread_offset, block));
  }
  shape.scratch_offset = static_cast<int>(first);
  return array->result();
}

enum class Reducer : uint8_t { Sum, Max, Min };

ir::Block combiner(Call& call, const Type& type) {
  Emitter& emit = call.emit;
  ir::Block region;
  const ir::Value left = emit.function().add_argument(region, type.lowered());
  const ir::Value right = emit.function().add_argument(region, type.lowered());
  static constexpr OpKind kKinds[][3] = {{OpKind::FAdd, OpKind::FMax, OpKind::FMin},
                                         {OpKind::Add, OpKind::MaxS, OpKind::MinS},
                                         {OpKind::Add, OpKind::MaxU, OpKind::MinU}};
  const int family = type.is_float() ? 0 : (type.is_signed() ? 1 : 2);
  call.evaluator.in_region(
      region, [&] { emit.builder().yield({emit.builder().binary(kKinds[family][call.detail<int>()], left, right)}); });
  return region;
}

Value all_reduce(Call& call) {
  AllReduceShape shape = shape_of(call);
  const Tensor value = call.tensor("value");
  const Type& type = value.type;
  if (type.is_pointer() || type.is_tile() || type.bits() < (type.is_float() ? 16 : 32))
    throw call.bad_argument("value", "a float of 16 bits or more, or an integer of 32 or 64 bits");
  const ir::Value scratch = call.has("scratch") ? scratch_array(call, type.dtype, shape) : ir::Value{};
  if (shape.threads == shape.scale) return value;

  const Tensor wide = type.bits() == 16 ? call.emit.cast(value, DType::Fp32) : value;
  ir::Values operands{wide.id};
  if (scratch && shape.strategy() != AllReduceShape::Strategy::WithinWarp) operands.push_back(scratch);
  const ir::Op* op = call.emit.builder().op(OpKind::AllReduce, std::move(operands), {wide.type.lowered()},
                                            {.dims = shape.dims()}, {combiner(call, wide.type)});
  return call.emit.cast({op->result(), wide.type}, type);
}

constexpr std::string_view kAllReduceSignature = "value threads scale? thread_offset? scratch? scratch_offset?";

constexpr BuiltinSpec kBuiltins[] = {
    {"simt.allreduce_max", kAllReduceSignature, all_reduce, detail(Reducer::Max)},
    {"simt.allreduce_min", kAllReduceSignature, all_reduce, detail(Reducer::Min)},
    {"simt.allreduce_sum", kAllReduceSignature, all_reduce, detail(Reducer::Sum)},
    {"simt.ballot", "condition mask?", vote, 0},
    {"simt.lane_id", "", part_of_thread_id, detail(Operator::Mod)},
    {"simt.shared", "dtype n", shared},
    {"simt.shuffle", "value lane width? mask?", shuffle, 0},
    {"simt.shuffle_down", "value delta width? mask?", shuffle, 2},
    {"simt.shuffle_up", "value delta width? mask?", shuffle, 1},
    {"simt.shuffle_xor", "value lane_mask width? mask?", shuffle, 3},
    {"simt.syncthreads", "", syncthreads},
    {"simt.syncwarp", "mask?", syncwarp},
    {"simt.thread_id", "", thread_id},
    {"simt.vote_all", "condition mask?", vote, 1},
    {"simt.vote_any", "condition mask?", vote, 2},
    {"simt.warp_id", "", part_of_thread_id, detail(Operator::FloorDiv)},
};

}  // namespace

BuiltinTable simt_builtins() { return kBuiltins; }

}  // namespace tilec::frontend
