#include "sim/instructions/shared_operand.h"

#include "sim/machine/block.h"

namespace tilec::sim {

void read_shared(Multiplicand& matrix, int lines, const Accessor& accessor, const MatrixDescriptor& descriptor,
                 bool is_mn_major) {
  constexpr int kChunk = SharedMemory::kGranule;
  SharedMemory& shared = accessor.warp->block().shared();
  const int per_chunk = matrix.k() * kChunk / kBytesAlongK;
  std::array<std::byte, kChunk> bytes;
  for (int index = 0; index < lines * kBytesAlongK / kChunk; ++index) {
    const int line = is_mn_major ? index / matrix.k() * per_chunk : index / 2;
    const int k = is_mn_major ? index % matrix.k() : index % 2 * per_chunk;
    const uint32_t address =
        is_mn_major ? descriptor.mn_major(line / per_chunk, k) : descriptor.k_major(line, index % 2);
    const UndefinedBytes undefined = shared.read(accessor, address, kChunk, bytes.data());
    matrix.set(line, k, !is_mn_major, bytes.data(), per_chunk);
    for (const int byte : EachLane(undefined.bytes))
      matrix.mark_undefined(line + (is_mn_major ? byte * per_chunk / kChunk : 0), undefined.origin);
  }
}

}  // namespace tilec::sim
