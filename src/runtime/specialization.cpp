#include "runtime/specialization.h"

#include <fmt/core.h>

#include "support/bits.h"

namespace tilec::runtime {

using frontend::Argument;
using frontend::DType;
using frontend::Value;

namespace {

constexpr size_t kMaxDescriptorRank = 5;

int bytes_of(DType dtype) { return (frontend::bit_width(dtype) + 7) / 8; }

template <class... Values>
[[noreturn]] void refuse_descriptor(std::string_view name, fmt::format_string<Values...> rule, Values&&... values) {
  throw LaunchError(fmt::format("tensor descriptor{}{}: {}", name.empty() ? "" : " ", name,
                                fmt::format(rule, std::forward<Values>(values)...)));
}

void validate_block(const DescriptorView& view, std::string_view name) {
  int64_t elements = 1;
  for (const int64_t side : view.block_shape) {
    if (side <= 0) refuse_descriptor(name, "each side of the block must be positive, got {}", side);
    if (side > ir::kMaxTileElements || (elements *= side) > ir::kMaxTileElements) {
      refuse_descriptor(name, "a block holds at most {} elements, which a side of {} passes", ir::kMaxTileElements,
                        side);
    }
  }
  if (const int64_t bytes = view.block_shape.back() * bytes_of(view.element); bytes < 16) {
    refuse_descriptor(name, "the block's last side must span at least 16 bytes, got {}", bytes);
  }
}

}  // namespace

ParameterRule ParameterRule::pinned_to(const Argument& argument) const {
  ParameterRule rule = *this;
  for (const Argument& member : argument.members) rule.members.push_back(pinned_to(member));
  if (argument.form != Argument::Form::Scalar) return rule;
  rule.is_pinned = !is_annotated() || type.is_pointer();
  rule.type = argument.type;
  rule.specialize = argument.non_negative;
  rule.specialize_alignment = argument.divisibility > 1;
  return rule;
}

void validate(const DescriptorView& view, std::string_view name) {
  const size_t rank = view.shape.size();
  if (rank == 0 || rank > kMaxDescriptorRank) refuse_descriptor(name, "the rank must be 1 to 5, got {}", rank);
  if (view.strides.size() != rank || view.block_shape.size() != rank) {
    refuse_descriptor(name, "rank mismatch: the shape has {} axes, the strides {} and the block shape {}", rank,
                      view.strides.size(), view.block_shape.size());
  }
  if (view.address % 16 != 0) {
    refuse_descriptor(name, "the base must be 16-byte aligned, and {:#x} is {} bytes past that", view.address,
                      view.address % 16);
  }
  if (view.strides.back() != 1) {
    refuse_descriptor(name, "the last dimension must be contiguous, and its stride is {}", view.strides.back());
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    if (view.shape[axis] < 0) refuse_descriptor(name, "axis {} has the negative extent {}", axis, view.shape[axis]);
    const auto bytes = static_cast<int64_t>(static_cast<uint64_t>(view.strides[axis]) * bytes_of(view.element));
    if (axis + 1 < rank && bytes % 16 != 0) {
      refuse_descriptor(name, "strides must be 16-byte aligned, and that of axis {} is {} bytes", axis, bytes);
    }
  }
  if (view.rounds_to_tf32 && view.element != DType::Fp32) {
    refuse_descriptor(name, "round_f32_to_tf32 needs a float32 tensor, got {}", frontend::name_of(view.element));
  }
  if (view.padding == ir::Padding::Nan && !frontend::is_float(view.element)) {
    refuse_descriptor(name, "padding with NaN needs a floating-point tensor, got {}", frontend::name_of(view.element));
  }
}

void Specialization::add_descriptor(const ParameterRule& rule, const DescriptorView& view, const Footprint& footprint) {
  validate(view, rule.name);
  validate_block(view, rule.name);
  add(Tag::Descriptor, static_cast<unsigned>(view.element) | view.shape.size() << 8 |
                           static_cast<unsigned>(view.padding) << 16 | unsigned{view.rounds_to_tf32} << 24);
  for (const int64_t side : view.block_shape) key_.push_back(side);
  values_.push_back(view.address);
  footprints_.push_back(footprint);
  for (const int64_t extent : view.shape) values_.push_back(extent);
  for (const int64_t stride : view.strides.first(view.strides.size() - 1)) values_.push_back(stride);
}

void Specialization::add_annotated(const ParameterRule& rule, int64_t number, bool is_large) {
  const frontend::Type& type = rule.type;
  if (type.is_pointer()) return add_pointer(rule, number, Footprint::unknown(), type.dtype);
  if (type.is_bool()) return add_scalar(DType::Int1, 0, number != 0 ? 1 : 0);
  if (type.is_float()) {
    return add_annotated(rule, is_large ? static_cast<double>(static_cast<uint64_t>(number)) : number);
  }
  // Either reading of the bits will do: seeds and masks are often passed with the other sign.
  const int bits = type.bits();
  if (bits < 64 && (is_large || number < -(int64_t{1} << (bits - 1)) || number >= int64_t{1} << bits)) {
    refuse(rule, is_large ? std::to_string(static_cast<uint64_t>(number)) : std::to_string(number));
  }
  const int64_t as_signed = sign_extend(number, bits);
  add_scalar(type.dtype, integer_facts(rule, as_signed), as_signed);
}

void Specialization::add_annotated(const ParameterRule& rule, double number) {
  if (!rule.type.is_float() || rule.type.is_fp8()) refuse(rule, fmt::format("the float {}", number));
  add_scalar(rule.type.dtype, 0, ir::float_bits(frontend::scalar_of(rule.type.dtype), number));
}

void Specialization::refuse(const ParameterRule& rule, const std::string& what) {
  throw LaunchError(
      fmt::format("parameter `{}` is annotated as {}, which cannot hold {}", rule.name, rule.type.to_string(), what));
}

class Specialization::Decoder {
 public:
  Decoder(Key key, const ObjectOf& object_of) : key_(key), object_of_(object_of) {}

  Argument next() {
    const uint64_t word = take();
    const uint64_t payload = word >> 8;
    switch (static_cast<Tag>(word & 0xFF)) {
      case Tag::None: return Argument::constant({});
      case Tag::Bool: return Argument::constant(Value::boolean(payload != 0));
      case Tag::Integer: return Argument::constant(Value::integer(static_cast<int64_t>(take())));
      case Tag::Real: return Argument::constant(Value::real(std::bit_cast<double>(take())));
      case Tag::Object: return Argument::constant(object_of_(payload));
      case Tag::Tuple: return tuple(payload & low_bits(24), payload >> 24);
      case Tag::Scalar: return scalar(static_cast<DType>(payload & 0xFF), payload >> 8);
      case Tag::Descriptor: return descriptor(payload);
    }
    TILEC_UNREACHABLE();
  }

 private:
  uint64_t take() {
    TILEC_ASSERT(position_ < key_.size());
    return key_[position_++];
  }

  static Argument scalar(DType dtype, unsigned facts) {
    const frontend::Type type{dtype, static_cast<uint8_t>(facts / kIndirection), (facts & kConst) != 0, {}};
    return Argument::scalar(type, (facts & kAligned) != 0 ? 16 : 1, (facts & kNonNegative) != 0);
  }

  Argument tuple(size_t size, uint32_t class_id) {
    Argument result = Argument::tuple({});
    for (size_t i = 0; i < size; ++i) result.members.push_back(next());
    if (class_id != 0) {
      result.value = object_of_(class_id);
      const auto* named = result.value.as<frontend::Class>();
      TILEC_ASSERT(named != nullptr);
      result.fields = named->fields;
    }
    return result;
  }

  Argument descriptor(uint64_t payload) {
    ir::Shape block_shape((payload >> 8) & 0xFF);
    for (int& side : block_shape) side = static_cast<int>(take());
    Argument result = Argument::descriptor(static_cast<DType>(payload & 0xFF), std::move(block_shape),
                                           static_cast<ir::Padding>(payload >> 16 & 0xFF));
    result.rounds_to_tf32 = payload >> 24 != 0;
    return result;
  }

  Key key_;
  size_t position_ = 0;
  const ObjectOf& object_of_;
};

std::vector<Argument> Specialization::arguments(Key key, size_t count, const ObjectOf& object_of) {
  Decoder decoder(key, object_of);
  std::vector<Argument> arguments;
  for (size_t i = 0; i < count; ++i) arguments.push_back(decoder.next());
  return arguments;
}

}  // namespace tilec::runtime
