#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "sim/machine/knowledge.h"
#include "sim/machine/lanes.h"

namespace tilec::sim {

class Fault;
class Warp;

enum class AccessKind : uint8_t {
  Read,
  Write,
  Atomic,     ///< Also volatile accesses and mbarrier operations. These do not race with each other.
  WarpRead,   ///< By ldmatrix, which no one lane makes.
  WarpWrite,  ///< By stmatrix.
  CopyWrite,  ///< By cp.async.
  // The rest go through the async proxy.
  BulkWrite,
  BulkRead,
  WgmmaRead,
  DotRead,  ///< By tcgen05.mma.
};

/// Who makes an access, and when.
struct Accessor {
  Warp* warp = nullptr;
  AccessKind kind = AccessKind::Read;
  Mask lanes = 0;  ///< Those that make it or issue it.
  Agent agent = 0;
  Time time = 0;
  const Knowledge* knowledge = nullptr;

  /// An access that these lanes make themselves, now.
  static Accessor of_lanes(Warp& warp, AccessKind kind, Mask lanes);
  /// An access by the piece of asynchronous work that `agent` numbers `time`.
  static Accessor of_stream(Warp& warp, AccessKind kind, Mask lanes, Agent agent, Time time);
};

/// The undefined bytes of one access, lowest address in the lowest bit.
struct UndefinedBytes {
  uint16_t bytes = 0;
  Origin origin;
};

/// A block's shared memory, with the history that finds races in it.
///
/// Each 16-byte granule remembers the accesses that a later one must still be ordered after: the last write of each
/// byte, and the reads since then that no later read stands for. Asynchronous work moves its data when it is issued,
/// but is recorded at a time that only a wait puts in anyone's past. So touching its bytes early is a race.
class SharedMemory {
 public:
  static constexpr uint32_t kGranule = 16;

  /// Addresses run from kSharedBase to `end`.
  SharedMemory(uint32_t dynamic_start, uint32_t end);

  void reset(bool to_zero);

  // An access has 1 to 16 bytes and is aligned to its size. Each of these throws Fault.

  UndefinedBytes read(const Accessor& accessor, uint32_t address, uint32_t size, void* into);
  void write(const Accessor& accessor, uint32_t address, uint32_t size, const void* from,
             const UndefinedBytes& undefined = {});
  /// Checks and records an access, and moves no data.
  void touch(const Accessor& accessor, uint32_t address, uint32_t size);

  /// The bytes at an address that has been checked.
  std::byte* bytes(uint32_t address) { return data_.data() + (address - kSharedBase); }

  std::string describe(uint32_t address) const;
  uint64_t fingerprint() const;

 private:
  struct Record {
    Time time = 0;
    Mask lanes = 0;
    uint32_t pc = 0;
    Agent agent = 0;
    uint16_t bytes = 0;
    AccessKind kind = AccessKind::Read;
    uint8_t warp = 0;
  };
  struct Granule {
    std::vector<Record> records;
    uint16_t defined = 0;
    Origin origin;  ///< Of an undefined value that was stored here.
  };

  Granule& check_range(const Accessor& accessor, uint32_t address, uint32_t size);
  /// `unchanged` names the bytes that a write leaves as they were.
  void record(const Accessor& accessor, Granule& granule, uint32_t address, uint16_t bytes, uint16_t unchanged) const;
  static bool is_before(const Record& earlier, const VectorClock& clock);
  static bool is_ordered(const Record& earlier, const Accessor& accessor);
  Fault race(const Record& earlier, const Accessor& accessor, uint32_t address) const;
  [[noreturn]] void fail_unfenced(const Record& earlier, const Accessor& accessor, uint32_t address) const;

  uint32_t dynamic_start_;
  uint32_t end_;
  std::vector<std::byte> data_;
  std::vector<Granule> granules_;
};

}  // namespace tilec::sim
