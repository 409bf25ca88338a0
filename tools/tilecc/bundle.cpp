#include "tilecc/bundle.h"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/files.h"
#include "runtime/tensor_maps.h"
#include "support/bits.h"
#include "tilecc/tilec_bundle.h"

namespace tilec::aot {
namespace {

using Step = gpu::LaunchValue::Step;
static_assert(static_cast<int>(Step::Parameter) == TILEC_STEP_PARAMETER &&
              static_cast<int>(Step::Add) == TILEC_STEP_ADD && static_cast<int>(Step::Div) == TILEC_STEP_DIV &&
              static_cast<int>(Step::Wrap32) == TILEC_STEP_WRAP32);

template <class T>
void append(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

/// With a terminating zero, and in whole words.
std::string padded(std::string bytes) {
  bytes.resize(round_up(static_cast<int64_t>(bytes.size()) + 1, 8));
  return bytes;
}

void append_value(std::string& bytes, const gpu::LaunchValue& value) {
  append<uint64_t>(bytes, value.program.size());
  for (const auto& [step, operand] : value.program) {
    TILEC_ASSERT(step <= Step::Wrap32);
    append(bytes, static_cast<uint64_t>(step));
    append(bytes, operand);
  }
}

void append_recipe(std::string& bytes, const gpu::TensorMapRecipe& recipe) {
  // Bound by position, so that a member that the format does not carry is a compile error.
  [[maybe_unused]] const auto& [element, is_unsigned, address, extents, byte_strides, box, swizzle, fill_nan, lower,
                                upper, traversal] = recipe;
  TILEC_ASSERT(lower.empty());  // No signature names an im2col descriptor.
  append(bytes, static_cast<uint64_t>(runtime::map_element_of(recipe)));
  append<uint64_t>(bytes, ir::byte_width(element));
  append<uint64_t>(bytes, extents.size());
  append<uint64_t>(bytes, swizzle == 0 ? 0 : log2_of(swizzle / 16));
  append<uint64_t>(bytes, fill_nan ? 1 : 0);
  for (const int side : box) append<uint64_t>(bytes, side);
  append_value(bytes, address);
  for (const gpu::LaunchValue& extent : extents) append_value(bytes, extent);
  for (const gpu::LaunchValue& stride : byte_strides) append_value(bytes, stride);
}

class Images {
 public:
  /// Each GPU from `capability` to `newest` can run this code: the cubin, or else the PTX.
  void add(const BundledCode& code, int newest, bool as_cubin) {
    const size_t map_count = code.usual.kernel.tensor_maps.size();
    if (map_count > 0 && map_count <= TILEC_BUNDLE_MAX_MAPS) add(code.usual, code.capability, newest, as_cubin);
    add(map_count > 0 ? code.without_tensor_maps : code.usual, code.capability, newest, as_cubin);
  }

  std::string bytes;
  uint64_t count = 0;

 private:
  void add(const runtime::Build& build, uint64_t oldest, uint64_t newest, bool as_cubin) {
    const gpu::Kernel& kernel = build.kernel;
    std::string recipes;
    for (const gpu::TensorMapRecipe& recipe : kernel.tensor_maps) append_recipe(recipes, recipe);
    const std::string entry = padded(kernel.entry);
    const std::string code = padded(as_cubin ? build.assembly.cubin : kernel.ptx);
    append(bytes, tilec_bundle_image{oldest, newest, static_cast<uint64_t>(kernel.threads),
                                     static_cast<uint64_t>(kernel.shared_bytes), kernel.tensor_maps.size(),
                                     recipes.size() / 8, entry.size() / 8, code.size() / 8});
    bytes += recipes + entry + code;
    ++count;
  }
};

}  // namespace

uint64_t Interface::id() const {
  std::string text = name;
  for (const frontend::Argument& argument : arguments) {
    const bool is_constant = argument.form == frontend::Argument::Form::Constant;
    text +=
        fmt::format(",{}:{}", is_constant ? argument.value.repr() : argument.type.to_string(), argument.divisibility);
  }
  return runtime::checksum(text);
}

std::string bundle_bytes(const Interface& interface, std::vector<BundledCode> codes) {
  constexpr int kAnyLaterGpu = 9999;
  std::ranges::sort(codes, std::greater(), &BundledCode::capability);
  Images images;
  // Before sm_90, a cubin serves the rest of its generation and PTX serves every later GPU. From there on, code uses
  // instructions that only its own architecture has.
  for (const BundledCode& code : codes) {
    if (!code.usual.assembly.cubin.empty()) images.add(code, code.capability < 90 ? 89 : code.capability, true);
  }
  for (const BundledCode& code : codes) images.add(code, code.capability < 90 ? kAnyLaterGpu : code.capability, false);

  tilec_bundle_header header{.version = TILEC_BUNDLE_VERSION,
                             .bytes = sizeof(header) + images.bytes.size(),
                             .checksum = tilec_bundle_checksum(images.bytes.data(), images.bytes.size()),
                             .signature = interface.id(),
                             .image_count = images.count};
  std::copy_n(TILEC_BUNDLE_MAGIC, sizeof(header.magic), header.magic);
  std::string bytes;
  append(bytes, header);
  return bytes + images.bytes;
}

}  // namespace tilec::aot
