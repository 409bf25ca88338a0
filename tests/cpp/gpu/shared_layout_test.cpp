#include "gpu/layout/shared_layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace tilec::gpu {
namespace {

TEST(PanelForm, MatchesTheHardwaresSwizzle) {
  const ir::Type type = ir::Type::of(ir::Scalar::F16, {16, 128});
  const SharedLayout layout = PanelForm::of(type, 1).layout(type);
  for (uint32_t row = 0; row < 16; ++row) {
    for (uint32_t column = 0; column < 128; ++column) {
      const uint32_t chunk = (column % 64 / 8) ^ (row % 8);
      ASSERT_EQ(layout.offsets(row * 128 + column), column / 64 * 2048 + row * 128 + chunk * 16 + column % 8 * 2);
    }
  }
}

TEST(ExchangeLayout, IsCompactAndAvoidsBankConflictsBetweenRandomLayouts) {
  constexpr uint32_t kMask = (1U << 11) - 1;
  std::mt19937 generator(1);
  const auto random_layout = [&] {
    IndexBits order = analysis::bits_of(kMask);
    std::shuffle(order.begin(), order.end(), generator);
    return Layout::blocked(order, static_cast<int>(generator() % 4), 7);
  };
  for (int trial = 0; trial < 100; ++trial) {
    const uint32_t bytes = 4U << trial % 2;
    const Layout from = random_layout();
    const Layout to = random_layout();
    const SharedLayout shared = choose_exchange_layout(from, to, kMask, static_cast<int>(bytes), true);
    std::set<uint32_t> offsets;
    for (uint32_t index = 0; index <= kMask; ++index) offsets.insert(shared.offsets(index));
    ASSERT_EQ(offsets.size(), kMask + 1);
    ASSERT_EQ(*offsets.rbegin(), kMask * bytes);
    // A two-way conflict is accepted where it buys wider instructions.
    ASSERT_LE(plan_shared_access(from, shared, true).conflicts * plan_shared_access(to, shared, true).conflicts, 2);
  }
}

}  // namespace
}  // namespace tilec::gpu
