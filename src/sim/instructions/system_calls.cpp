// The functions that the driver provides: vprintf and __assertfail.

#include <fmt/core.h>
#include <fmt/printf.h>

#include <cstring>

#include "sim/instructions/access.h"
#include "sim/instructions/families.h"
#include "support/bits.h"

namespace tilec::sim {
namespace {

/// One thread's view of memory, through generic addresses.
class ThreadMemory {
 public:
  ThreadMemory(Warp& warp, int lane) : warp_(warp), lane_(lane) {}

  uint64_t read(uint64_t generic_address, uint32_t size) {
    const auto [space, address] = locate_generic(generic_address);
    uint64_t value = 0;
    if (space == Space::Shared) {
      warp_.block().shared().read(Accessor::of_lanes(warp_, AccessKind::Read, lane_bit(lane_)), address, size, &value);
    } else {
      std::memcpy(&value,
                  space == Space::Local ? warp_.local_bytes(address, size, size, lane_)
                                        : warp_.global_bytes(address, size, size, false, lane_),
                  size);
    }
    return value;
  }

  std::string read_string(uint64_t address) {
    if (address == 0) return "(null)";
    std::string text;
    while (const uint64_t letter = read(address++, 1)) text += static_cast<char>(letter);
    return text;
  }

  uint64_t argument(const Instruction& call, size_t index, uint32_t size) {
    return read(kLocalWindow + warp_.get(call.operands[index], lane_), size);
  }

 private:
  Warp& warp_;
  int lane_;
};

/// Formats one conversion, given without its length. Its value is at `next`, which moves past it.
std::string format_value(ThreadMemory& memory, const std::string& spec, std::string_view length, uint64_t& next) {
  const char conversion = spec.back();
  const bool is_integer = std::strchr("diouxXc", conversion) != nullptr;
  const uint32_t size = is_integer && (length.empty() || length[0] == 'h') ? 4 : 8;
  next = (next + size - 1) / size * size + size;
  const uint64_t bits = memory.read(next - size, size);
  const int width = length == "hh" ? 8 : length == "h" ? 16 : static_cast<int>(8 * size);
  switch (conversion) {
    case 'c': return fmt::sprintf(spec, static_cast<char>(bits));
    case 's': return fmt::sprintf(spec, memory.read_string(bits));
    case 'p': return fmt::format("{:#x}", bits);
    case 'd':
    case 'i': return fmt::sprintf(spec, sign_extend(bits, width));
    default:
      return is_integer ? fmt::sprintf(spec, bits & low_bits(width)) : fmt::sprintf(spec, std::bit_cast<double>(bits));
  }
}

std::string format_text(ThreadMemory& memory, std::string_view format, uint64_t arguments) {
  std::string text;
  for (size_t percent = format.find('%'); percent != std::string_view::npos; percent = format.find('%')) {
    text += format.substr(0, percent);
    format.remove_prefix(percent);
    const size_t length_start = format.find_first_not_of("-+ #0123456789.", 1);
    const size_t end = format.find_first_not_of("hlz", length_start);
    if (end == std::string_view::npos) break;
    const std::string spec = std::string(format.substr(0, length_start)) + format[end];
    if (std::strchr("diouxXcspfFeEgGaA", format[end]) != nullptr) {
      text += format_value(memory, spec, format.substr(length_start, end - length_start), arguments);
    } else {
      text += format[end] == '%' ? "%" : format.substr(0, end + 1);
    }
    format.remove_prefix(end + 1);
  }
  return text += format;
}

void run_printf(Warp& warp, const Instruction& call, Mask mask) {
  for (const int lane : EachLane(mask)) {
    ThreadMemory memory(warp, lane);
    const std::string format = memory.read_string(memory.argument(call, 0, 8));
    warp.block().grid().print(format_text(memory, format, memory.argument(call, 1, 8)));
    if (call.operands.size() > 2) {
      std::byte* result = warp.local_bytes(warp.get(call.operands[2], lane), 4, 1, lane);
      std::memset(result, 0, 4);
      std::memset(result + warp.local_flags_distance(), 1, 4);
    }
  }
  // Printing is progress: a loop that does nothing else is not a deadlock.
  warp.block().note_global_write();
}

void run_assert_fail(Warp& warp, const Instruction& call, Mask mask) {
  ThreadMemory memory(warp, first_lane(mask));
  const std::string message = memory.read_string(memory.argument(call, 0, 8));
  Fault fault = warp.fault(FaultKind::Assertion, fmt::format("assertion failed: {}", message), first_lane(mask));
  if (!fault.where().file) {
    fault.add_note(
        fmt::format("at {}:{}", memory.read_string(memory.argument(call, 1, 8)), memory.argument(call, 2, 4)));
  }
  throw fault;
}

}  // namespace

Handler system_call(std::string_view name, size_t arguments) {
  if (name == "vprintf" && arguments == 2) return run_printf;
  return name == "__assertfail" && arguments == 5 ? run_assert_fail : nullptr;
}

}  // namespace tilec::sim
