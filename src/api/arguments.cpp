#include "api/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "frontend/host.h"

namespace tilec::api {

using frontend::DType;
using frontend::Value;
using runtime::ParameterRule;

namespace {

/// DLPack's DLTensor, whose layout is fixed. Declaring it here spares users and the build its header.
struct DLPackTensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset;
};

[[noreturn]] void refuse(const std::string& name, const std::string& problem) {
  throw LaunchError(fmt::format("argument `{}` {}", name, problem));
}

template <class T>
const T& non_null(const T* pointer, const std::string& name) {
  if (pointer == nullptr) refuse(name, "holds a null pointer where its kind needs a value");
  return *pointer;
}

DType dtype_from(tilec_dtype dtype, const std::string& name) {
  using enum DType;
  constexpr DType kTypes[] = {Int1,  UInt8,   UInt16,  UInt32, UInt64, Int8, Int16, Int32,
                              Int64, Fp8E4M3, Fp8E5M2, Fp16,   Bf16,   Fp32, Fp64};
  const unsigned index = static_cast<unsigned>(dtype) - TILEC_BOOL;
  if (index >= std::size(kTypes)) refuse(name, fmt::format("has the unknown dtype {}", static_cast<int>(dtype)));
  return kTypes[index];
}

DType dtype_from(const DLPackTensor& tensor, const std::string& name) {
  enum { kInt = 0, kUnsigned = 1, kFloat = 2, kBrainFloat = 4, kBool = 6, kE4M3 = 10, kE5M2 = 12 };
  const int bits = tensor.lanes == 1 ? tensor.bits : 0;
  std::optional<DType> dtype;
  if (tensor.code <= kUnsigned && bits >= 8) dtype = frontend::integer_dtype(bits, tensor.code == kInt);
  if (tensor.code == kFloat) dtype = frontend::dtype_named(fmt::format("fp{}", bits));
  if (tensor.code == kBrainFloat && bits == 16) dtype = DType::Bf16;
  if (tensor.code == kBool && bits == 8) dtype = DType::Int1;
  if (tensor.code == kE4M3 && bits == 8) dtype = DType::Fp8E4M3;
  if (tensor.code == kE5M2 && bits == 8) dtype = DType::Fp8E5M2;
  if (!dtype) {
    refuse(name, fmt::format("has the DLPack type {} of {} bits and {} lanes, which kernels do not support",
                             tensor.code, tensor.bits, tensor.lanes));
  }
  return *dtype;
}

Region region_of(const tilec_memory& memory, const std::string& name) {
  const auto address = reinterpret_cast<uint64_t>(memory.data);
  return {address, dtype_from(memory.dtype, name), address, memory.bytes};
}

Region region_of(const DLPackTensor& tensor, const std::string& name) {
  enum { kCpu = 1, kCuda = 2 };
  Region region{reinterpret_cast<uint64_t>(tensor.data) + tensor.byte_offset, dtype_from(tensor, name)};
  if (tensor.device_type == kCpu) region.side = Region::Side::Host;
  if (tensor.device_type == kCuda) region.side = Region::Side::Gpu;
  int64_t count = 1;
  int64_t lowest = 0;
  int64_t highest = 0;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    const int64_t reach = (tensor.shape[axis] - 1) * (tensor.strides != nullptr ? tensor.strides[axis] : count);
    (reach < 0 ? lowest : highest) += reach;
    count *= tensor.shape[axis];
  }
  const int64_t element_bytes = tensor.bits / 8;
  const int64_t spanned = count == 0 ? 0 : highest - lowest + 1;
  region.start = region.address + lowest * element_bytes;
  region.bytes = spanned * element_bytes;
  region.is_dense = spanned == count;
  return region;
}

/// Equal for two constants only if they compile alike. Functions and classes go by identity.
std::string identity_of(const Value& value) {
  std::string text = fmt::format("{}:{}", static_cast<int>(value.kind()), value.repr());
  if (const auto* tuple = value.as<frontend::Tuple>()) {
    for (const Value& item : tuple->items) text += ',' + identity_of(item);
    text += identity_of(tuple->owner);
  } else if (value.kind() >= frontend::Kind::Method) {
    text += fmt::format("@{}", static_cast<const void*>(value.object()));
  }
  return text;
}

}  // namespace

uint32_t Constants::id_of(const Value& value) {
  std::string identity = identity_of(value);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(known_, identity, &std::pair<std::string, Value>::first);
  const auto id = static_cast<uint32_t>(found - known_.begin());
  if (found == known_.end()) known_.emplace_back(std::move(identity), value);
  return id;
}

Value Constants::value_of(uint32_t id) const {
  const std::scoped_lock lock(mutex_);
  return known_.at(id).second;
}

tilec_argument Constants::to_argument(const Value& value) {
  if (value.is_none()) return {};
  if (value.is(frontend::Kind::Real)) return {.kind = TILEC_REAL, .as = {.real = value.real()}};
  if (value.is_integer() && value.integer() == static_cast<int64_t>(value.integer())) {
    const tilec_kind kind = value.is(frontend::Kind::Bool) ? TILEC_TRUTH : TILEC_INTEGER;
    return {.kind = kind, .as = {.integer = static_cast<int64_t>(value.integer())}};
  }
  return {.kind = kStoredConstant, .as = {.integer = id_of(value)}};
}

Value Constants::to_value(const tilec_argument& argument) const {
  const std::string name = argument.name != nullptr ? argument.name : "";
  switch (argument.kind) {
    case TILEC_NONE: return {};
    case TILEC_TRUTH: return Value::boolean(argument.as.integer != 0);
    case TILEC_INTEGER: return Value::integer(argument.as.integer);
    case TILEC_UNSIGNED: return Value::integer(argument.as.unsigned_integer);
    case TILEC_REAL: return Value::real(argument.as.real);
    case TILEC_STRING: return Value::string(&non_null(argument.as.string, name));
    case TILEC_TYPE: return frontend::Type::of(dtype_from(argument.as.dtype, name));
    case TILEC_MEMORY:
    case TILEC_DLPACK:
    case TILEC_DESCRIPTOR: return frontend::Type::pointer_to(region_of(argument, name).element);
    case TILEC_TUPLE: {
      frontend::Values items;
      for (size_t i = 0; i < argument.as.tuple.count; ++i) items.push_back(to_value(argument.as.tuple.members[i]));
      return Value::tuple(std::move(items));
    }
  }
  if (argument.kind != kStoredConstant) refuse(name, fmt::format("has the unknown kind {}", int{argument.kind}));
  return value_of(argument.as.integer);
}

bool is_tensor(const tilec_argument& argument) {
  return argument.kind == TILEC_MEMORY || argument.kind == TILEC_DLPACK || argument.kind == TILEC_DESCRIPTOR;
}

Region region_of(const tilec_argument& argument, const std::string& name) {
  if (argument.kind == TILEC_MEMORY) return region_of(argument.as.memory, name);
  if (argument.kind == TILEC_DESCRIPTOR) return region_of(non_null(argument.as.descriptor, name).base, name);
  return region_of(non_null(static_cast<const DLPackTensor*>(argument.as.dlpack), name), name);
}

Region ArgumentReader::place(const ParameterRule& rule, const tilec_argument& argument) {
  if (rule.is_constexpr) refuse(rule.name, "is a tl.constexpr, and cannot be a tensor");
  const Region region = region_of(argument, rule.name);
  if (region.side == (on_gpu_ ? Region::Side::Host : Region::Side::Gpu)) {
    refuse(rule.name,
           on_gpu_ ? "is a CPU tensor, and this launch is on a GPU" : "is a GPU tensor, and this launch is on the CPU");
  }
  if (!on_gpu_ && region.address != 0) {
    if (region.bytes == TILEC_UNKNOWN_SIZE) {
      refuse(rule.name, "has no size, which a launch on the CPU needs: pass a span rather than a pointer");
    }
    storages_.push_back({region.start, region.bytes});
  }
  return region;
}

void ArgumentReader::read_descriptor(const ParameterRule& rule, const tilec_argument& argument) {
  const Region base = place(rule, argument);
  const tilec_descriptor& descriptor = *argument.as.descriptor;
  const auto rank = static_cast<size_t>(descriptor.rank);
  if (rank == 0 || rank > std::size(descriptor.shape)) {
    refuse(rule.name, fmt::format("is a tensor descriptor, whose rank must be 1 to 5, got {}", descriptor.rank));
  }
  const ir::Padding padding = descriptor.pads_with_nan != 0 ? ir::Padding::Nan : ir::Padding::Zero;
  out_.add_descriptor(rule,
                      {base.address,
                       base.element,
                       {descriptor.shape, rank},
                       {descriptor.strides, rank},
                       {descriptor.block_shape, rank},
                       padding},
                      base.footprint());
  uint64_t last = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (descriptor.shape[axis] == 0) return;
    last += static_cast<uint64_t>(descriptor.shape[axis] - 1) * descriptor.strides[axis];
  }
  if (const uint64_t end = (last + 1) * ((frontend::bit_width(base.element) + 7) / 8); end > base.bytes) {
    refuse(rule.name, fmt::format("is a tensor descriptor whose shape passes its storage: it reaches byte {} of {}",
                                  end, base.bytes));
  }
}

void ArgumentReader::read(const ParameterRule& rule, const tilec_argument& argument, int depth) {
  const auto& as = argument.as;
  switch (argument.kind) {
    case TILEC_NONE: return out_.add_none();
    case TILEC_TRUTH:
      return rule.is_constexpr ? out_.add_constant(as.integer != 0) : out_.add_bool(rule, as.integer != 0);
    case TILEC_UNSIGNED:
      if (as.unsigned_integer > std::numeric_limits<int64_t>::max()) {
        if (rule.is_constexpr) break;
        return out_.add_large_integer(rule, as.unsigned_integer);
      }
      [[fallthrough]];
    case TILEC_INTEGER: return rule.is_constexpr ? out_.add_constant(as.integer) : out_.add_integer(rule, as.integer);
    case TILEC_REAL: return rule.is_constexpr ? out_.add_constant(as.real) : out_.add_real(rule, as.real);
    case TILEC_MEMORY:
    case TILEC_DLPACK: {
      const Region region = place(rule, argument);
      return out_.add_pointer(rule, region.address, region.footprint(), region.element);
    }
    case TILEC_DESCRIPTOR: return read_descriptor(rule, argument);
    case TILEC_TUPLE:
      if (depth >= frontend::kMaxNesting) refuse(rule.name, "has tuples nested too deeply");
      out_.add_tuple(as.tuple.count);
      for (size_t i = 0; i < as.tuple.count; ++i) read(rule, (&non_null(as.tuple.members, rule.name))[i], depth + 1);
      return;
    case TILEC_STRING:
    case TILEC_TYPE: break;
  }
  tilec_argument named = argument;
  named.name = rule.name.c_str();
  out_.add_object(constants_.id_of(constants_.to_value(named)));
}

}  // namespace tilec::api
