#include "sim/tensor_map.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sim/simulator.h"

namespace tilec::sim {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(TensorMapTest, RefusesWithTheValueAndTheRule) {
  const MappedTensor good{MapElement::F16, 0x1000, {100, 50}, {208}};
  const auto refuses = [&](const auto& change, const std::vector<uint32_t>& box, const std::string& why) {
    MappedTensor tensor = good;
    change(tensor);
    EXPECT_THAT([&] { encode_tiled(tensor, box); }, ThrowsMessage<LaunchError>(HasSubstr(why)));
  };
  const auto nothing = [](MappedTensor&) {};
  EXPECT_NO_THROW(encode_tiled(good, {64, 256}));
  refuses([](MappedTensor& t) { t.address += 8; }, {64, 8}, "the base 0x1008 must be a multiple of 16");
  refuses([](MappedTensor& t) { t.byte_strides = {200}; }, {64, 8}, "a stride is 200 bytes");
  refuses([](MappedTensor& t) { t.byte_strides = {uint64_t{1} << 40}; }, {64, 8}, "below 2^40");
  refuses([](MappedTensor& t) { t.extents[1] = 0; }, {64, 8}, "an extent is 0");
  refuses([](MappedTensor& t) { t.swizzle_bytes = 64; }, {64, 8}, "128 bytes, and must not pass the swizzle's 64");
  refuses([](MappedTensor& t) { t.element_strides = {1, 9}; }, {64, 8}, "an element stride is 9");
  refuses([](MappedTensor& t) { t.element = MapElement::U16, t.fill_nan = true; }, {64, 8}, "NaN");
  refuses([](MappedTensor& t) { t.element = MapElement::U4Unpacked; }, {128, 8}, "multiple of 32");
  refuses(nothing, {4, 8}, "8 bytes, and must be a multiple of 16");
  refuses(nothing, {64, 257}, "a side of the box is 257");
}

/// Loads ten pixels of four channels from two images of 3 by 4 pixels, from the start of the last row of the first.
std::vector<uint32_t> first_channels(uint32_t stride, const std::string& offsets) {
  alignas(16) std::array<uint32_t, 2 * 3 * 4 * 4> images{};
  for (size_t index = 0; index < images.size(); ++index) images[index] = index / 4 + 1;
  alignas(16) std::array<uint32_t, 10 * 4> pixels{};
  const auto source = reinterpret_cast<uint64_t>(images.data());
  const auto target = reinterpret_cast<uint64_t>(pixels.data());
  const TensorMap map = encode_im2col({MapElement::U32, source, {4, 4, 3, 2}, {16, 64, 192}, {1, stride, stride, 1}},
                                      {{-1, -1}, {-1, -1}, 4, 10});
  const Module module(R"(
      .entry kernel(.param .align 64 .b8 map[128], .param .u64 target) {
        .reg .pred %p; .reg .b64 %map, %target; .shared .align 128 .b8 tile[168];
        mov.b64 %map, map; cvta.param.u64 %map, %map; ld.param.u64 %target, [target];
        mbarrier.init.shared.b64 [tile+160], 1; mbarrier.arrive.expect_tx.shared.b64 _, [tile+160], 160;
        cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes
            [tile], [%map, {0, -1, 1, 0}], [tile+160], )" +
                      offsets + R"(;
        again: mbarrier.try_wait.parity.shared.b64 %p, [tile+160], 0; @!%p bra again;
        cp.async.bulk.global.shared::cta.bulk_group [%target], [tile], 160;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
      })");
  const std::array<const void*, 2> parameters{&map, &target};
  module.run("kernel", {.parameters = parameters, .memory = {{source, sizeof images}, {target, sizeof pixels}}});
  std::vector<uint32_t> channels;
  for (size_t index = 0; index < pixels.size(); index += 4) channels.push_back(pixels[index]);
  return channels;
}

TEST(TensorMapTest, Im2colWalksTheOutputPixelsOfAPaddedConvolution) {
  using Pixels = std::vector<uint32_t>;
  EXPECT_EQ(first_channels(1, "{1, 1}"), (Pixels{9, 10, 11, 12, 13, 14, 15, 16, 17, 18}));
  EXPECT_EQ(first_channels(1, "{0, 2}"), (Pixels{0, 0, 0, 0, 0, 17, 18, 19, 0, 21}));
  EXPECT_EQ(first_channels(2, "{1, 1}"), (Pixels{9, 11, 13, 15, 21, 23, 0, 0, 0, 0}));
}

}  // namespace
}  // namespace tilec::sim
