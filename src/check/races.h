#pragma once

#include <array>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "check/kernel_facts.h"
#include "check/tensor.h"
#include "cpu/program.h"
#include "support/happens_before.h"

namespace tilec::check {

/// An access that conflicts with an earlier one by another program, with nothing to order the two.
struct Race {
  int lane;
  uint64_t address;
  const ir::Op* other;
  int64_t other_program;
};

/// Finds the races of one launch.
///
/// It remembers, for ranges of bytes, the last write and two later reads or atomics. A range takes 16 bytes, however
/// long, and tensors that the kernel only reads, or only updates atomically, take none.
class RaceDetector {
 public:
  RaceDetector(const KernelFacts& facts, const ir::Function& function, std::span<const Tensor> tensors);

  void enter(const cpu::Program& program, bool is_first_time);
  /// Records an access that is about to happen, and returns its first race.
  std::optional<Race> record(const cpu::Program& program, const ir::Op& op, const cpu::Access& access);
  /// Follows inline PTX, whose addresses are not known: what acquires takes every release so far, and what releases is
  /// taken by every later acquire.
  void pass_inline(const ir::Op& op);

 private:
  using Node = HappensBefore::Node;
  /// An index into `events_`. 0 is none.
  using EventId = uint32_t;

  enum class Mode : uint8_t { Read, VolatileRead, Atomic, Write };

  /// The accesses by one operation of one program between two synchronisations.
  struct Event {
    int64_t program;
    const ir::Op* op;
    Node moment;
    Mode mode;
  };

  struct Range {
    uint16_t begin;
    uint16_t end;
    EventId write = 0;
    EventId shared[2] = {0, 0};  ///< Of different programs. A write that was equal to the last also ends up here.
  };

  /// Ordered and disjoint.
  using Page = std::vector<Range>;
  static constexpr uint64_t kPageBytes = 4096;
  /// Neighbouring pages share an entry of the table, which keeps that within the caches.
  using PageGroup = std::array<Page, 16>;

  /// The access that is being recorded.
  struct Visit {
    const cpu::Access& access;
    const cpu::Run* run;
    const std::byte* values;  ///< What a write stores, by lane.
    EventId event;
    std::optional<Race> race;
  };

  static Mode mode_of(const ir::Op& op);
  Node now();
  EventId event_for(const ir::Op& op);
  void acquire(const cpu::Access& access);
  void release(const cpu::Access& access);

  Page& page_at(uint64_t number);
  void visit_page(Visit& visit, uint64_t page_address, int begin, int end);
  void visit_range(Visit& visit, uint64_t page_address, Range& range);
  bool is_unordered(EventId earlier);
  /// The first address in [begin, end) whose byte a write changes.
  static std::optional<uint64_t> first_change(const Visit& visit, uint64_t begin, uint64_t end);

  const KernelFacts& facts_;
  std::vector<bool> is_watched_;  ///< By operation.
  HappensBefore order_;
  std::unordered_map<uint64_t, Node> released_;  ///< By address.
  Node released_inline_ = 0;
  Node released_anywhere_ = 0;  ///< Kept only if inline PTX acquires.
  std::unordered_map<const cpu::Program*, Node> moments_;
  Node* now_ = nullptr;  ///< Of the running program; 0 until it first needs one.
  int64_t program_ = 0;
  std::vector<Event> events_;
  std::vector<EventId> latest_events_;  ///< By operation.
  std::unordered_map<uint64_t, PageGroup> groups_;
  std::pair<uint64_t, PageGroup*> latest_group_{0, nullptr};
};

}  // namespace tilec::check
