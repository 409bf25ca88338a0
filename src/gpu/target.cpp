#include "gpu/target.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/error.h"

namespace tilec::gpu {
namespace {

constexpr Target with(Target target, std::initializer_list<bool Target::*> features) {
  for (bool Target::*feature : features) target.*feature = true;
  return target;
}

constexpr Target since_hopper(Target target, std::initializer_list<bool Target::*> features = {}) {
  return with(with(target, features), {&Target::has_fp8, &Target::has_bf16_arithmetic, &Target::has_wide_atomics,
                                       &Target::has_stmatrix, &Target::has_dependent_launch, &Target::has_copy_engine});
}

constexpr int kKiB = 1024;

constexpr Target kTargets[] = {
    with({80, "sm_80", 163 * kKiB, "8.0", "8.7"}, {&Target::is_portable}),
    with({86, "sm_86", 99 * kKiB, "8.0", "8.7"}, {&Target::is_portable}),
    with({87, "sm_87", 163 * kKiB, "8.0", "8.7"}, {&Target::is_portable}),
    with({89, "sm_89", 99 * kKiB, "8.0", "8.7"}, {&Target::is_portable, &Target::has_fp8}),
    since_hopper({90, "sm_90a", 227 * kKiB, "8.0", "8.7"}, {&Target::has_clusters, &Target::has_wgmma}),
    since_hopper(
        {100, "sm_100a", 227 * kKiB, "8.7", "8.8"},
        {&Target::has_clusters, &Target::has_row_gather, &Target::has_tensor_memory, &Target::has_tensor_memory_int8}),
    since_hopper({103, "sm_103a", 227 * kKiB, "8.8", "8.8"},
                 {&Target::has_clusters, &Target::has_row_gather, &Target::has_tensor_memory}),
    since_hopper({110, "sm_110a", 227 * kKiB, "9.0", "9.0"}, {&Target::has_clusters}),
    since_hopper({120, "sm_120a", 99 * kKiB, "8.7", "8.8"}, {&Target::has_scaled_mma}),
    since_hopper({121, "sm_121a", 99 * kKiB, "8.8", "8.8"}, {&Target::has_scaled_mma}),
};

}  // namespace

std::span<const Target> targets() { return kTargets; }

const Target* find_target(int capability) {
  const Target* found = std::ranges::find(kTargets, capability, &Target::capability);
  return found != std::end(kTargets) ? found : nullptr;
}

const Target& target_of(int capability) {
  if (const Target* target = find_target(capability)) return *target;
  throw LaunchError(
      fmt::format("tilec does not compile for sm_{}: it needs {} or later", capability, kTargets[0].name));
}

}  // namespace tilec::gpu
