#include "gpu/layout/conversion.h"

namespace tilec::gpu {

std::vector<int> choosing_bits(const Layout& from, const Layout& to) {
  std::vector<int> bits;
  for (int bit = 0; bit < to.thread_bits(); ++bit) {
    if ((to.threads.images[bit] & from.register_mask()) != 0) bits.push_back(bit);
  }
  return bits;
}

bool stays_in_lane(const Layout& from, const Layout& to) {
  for (int bit = 0; bit < kLaneBits; ++bit) {
    if (from.threads.images[bit] != 0 && from.threads.images[bit] != to.threads.images[bit]) return false;
  }
  return true;
}

bool converts_within_warps(const Layout& from, const Layout& to) {
  for (int bit = kLaneBits; bit < from.thread_bits(); ++bit) {
    if (from.threads.images[bit] != 0 && from.threads.images[bit] != to.threads.images[bit]) return false;
  }
  // Each choice doubles the shuffles, which soon cost more than shared memory.
  const size_t choices = choosing_bits(from, to).size();
  return stays_in_lane(from, to) ? choices <= 3 : choices <= 1 || to.register_count() << choices <= 8;
}

}  // namespace tilec::gpu
