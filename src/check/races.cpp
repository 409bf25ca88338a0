#include "check/races.h"

#include <algorithm>
#include <cstring>

#include "cpu/memory_operands.h"

namespace tilec::check {
namespace {

bool overlap(const cpu::Storage& a, const cpu::Storage& b) {
  return a.address < b.address + b.bytes && b.address < a.address + a.bytes;
}

/// Adds to `roots` the parameters that share memory with one of them. A parameter of unknown storage may share any.
uint64_t with_aliases(uint64_t roots, const KernelFacts& facts, std::span<const Tensor> tensors) {
  uint64_t described = 0;
  uint64_t aliases = roots;
  for (const Tensor& tensor : tensors) {
    described |= facts.root_of(tensor.parameter);
    if ((roots & facts.root_of(tensor.parameter)) == 0) continue;
    for (const Tensor& other : tensors) {
      if (overlap(tensor.storage, other.storage)) aliases |= facts.root_of(other.parameter);
    }
  }
  if ((roots & ~described) != 0) return ~uint64_t{0};
  return roots != 0 ? aliases | ~described : 0;
}

}  // namespace

RaceDetector::RaceDetector(const KernelFacts& facts, const ir::Function& function, std::span<const Tensor> tensors)
    : facts_(facts), is_watched_(function.op_count()), events_(1), latest_events_(function.op_count()) {
  std::array<uint64_t, 4> roots{};
  for (const ir::Op* access : facts.accesses()) roots[static_cast<int>(mode_of(*access))] |= facts.roots(*access);
  const auto touched = [&](Mode mode) { return with_aliases(roots[static_cast<int>(mode)], facts, tensors); };
  const uint64_t contested = touched(Mode::Write) | (touched(Mode::Atomic) & touched(Mode::Read));
  for (const ir::Op* access : facts.accesses()) is_watched_[access->id] = (facts.roots(*access) & contested) != 0;
}

RaceDetector::Mode RaceDetector::mode_of(const ir::Op& op) {
  if (ir::is_atomic_load(op)) return Mode::VolatileRead;
  if (op.is(ir::WritesGlobal)) return op.is(ir::ReadsGlobal) ? Mode::Atomic : Mode::Write;
  return op.attributes.is_volatile || op.attributes.cache == ir::CacheModifier::Cv ? Mode::VolatileRead : Mode::Read;
}

void RaceDetector::enter(const cpu::Program& program, bool is_first_time) {
  now_ = &moments_[&program];
  if (is_first_time) *now_ = 0;
  program_ = program.number();
  order_.restart_search();
}

RaceDetector::Node RaceDetector::now() {
  if (*now_ == 0) *now_ = order_.after(0);
  return *now_;
}

RaceDetector::EventId RaceDetector::event_for(const ir::Op& op) {
  EventId& latest = latest_events_[op.id];
  if (latest == 0 || events_[latest].moment != now()) {
    latest = static_cast<EventId>(events_.size());
    events_.push_back({program_, &op, now(), mode_of(op)});
  }
  return latest;
}

void RaceDetector::acquire(const cpu::Access& access) {
  if (released_inline_ != 0) *now_ = order_.after(now(), released_inline_);
  Node previous = 0;
  for (const cpu::Run& run : access.runs()) {
    for (int i = 0; i < run.count; ++i) {
      const auto found = released_.find(access.address_at(run, i));
      if (found == released_.end() || found->second == previous) continue;
      previous = found->second;
      *now_ = order_.after(now(), previous);
    }
  }
}

void RaceDetector::release(const cpu::Access& access) {
  // Every atomic reads before it writes, so it passes on what earlier ones released there.
  const Node moment = now();
  Node previous = 0;
  Node joined = moment;
  for (const cpu::Run& run : access.runs()) {
    for (int i = 0; i < run.count; ++i) {
      Node& released = released_[access.address_at(run, i)];
      if (released != previous && released != joined) {
        previous = released;
        joined = order_.after(moment, previous);
      }
      released = joined;
    }
  }
  if (facts_.has_inline_acquire()) released_anywhere_ = order_.after(moment, released_anywhere_);
  *now_ = order_.after(moment);
}

void RaceDetector::pass_inline(const ir::Op& op) {
  if (facts_.acquires(op) && released_anywhere_ != 0) *now_ = order_.after(now(), released_anywhere_);
  if (!facts_.releases(op)) return;
  released_inline_ = order_.after(now(), released_inline_);
  released_anywhere_ = order_.after(now(), released_anywhere_);
  *now_ = order_.after(now());
}

std::optional<Race> RaceDetector::record(const cpu::Program& program, const ir::Op& op, const cpu::Access& access) {
  if (access.runs().empty()) return std::nullopt;
  if (facts_.acquires(op)) acquire(access);
  std::optional<Race> race;
  if (is_watched_[op.id]) {
    const cpu::Buffer values =
        mode_of(op) == Mode::Write ? program.dense(cpu::MemoryOperands(op).values) : cpu::Buffer();
    Visit visit{access, nullptr, values ? values.data() : nullptr, event_for(op)};
    for (const cpu::Run& run : access.runs()) {
      visit.run = &run;
      const uint64_t end = run.address + access.bytes_of(run);
      for (uint64_t page = run.address / kPageBytes * kPageBytes; page < end; page += kPageBytes) {
        visit_page(visit, page, static_cast<int>(std::max(run.address, page) - page),
                   static_cast<int>(std::min(end - page, kPageBytes)));
      }
    }
    race = visit.race;
  }
  if (facts_.releases(op)) release(access);
  return race;
}

RaceDetector::Page& RaceDetector::page_at(uint64_t number) {
  constexpr uint64_t kPages = std::tuple_size_v<PageGroup>;
  const uint64_t group = number / kPages;
  if (latest_group_.second == nullptr || latest_group_.first != group) latest_group_ = {group, &groups_[group]};
  return (*latest_group_.second)[number % kPages];
}

void RaceDetector::visit_page(Visit& visit, uint64_t page_address, int begin, int end) {
  Page& page = page_at(page_address / kPageBytes);
  const auto split = [&](Page::iterator range, int at) {
    const auto second = page.insert(range + 1, *range);
    (second - 1)->end = second->begin = static_cast<uint16_t>(at);
    return second;
  };
  auto range = std::ranges::upper_bound(page, begin, {}, [](const Range& other) { return int{other.end}; });
  if (range != page.end() && range->begin < begin) range = split(range, begin);
  for (int at = begin; at < end; at = range++->end) {
    if (range == page.end() || range->begin > at) {
      const int gap_end = range == page.end() ? end : std::min<int>(range->begin, end);
      range = page.insert(range, {static_cast<uint16_t>(at), static_cast<uint16_t>(gap_end)});
    } else if (range->end > end) {
      range = split(range, end) - 1;
    }
    visit_range(visit, page_address, *range);
  }
}

bool RaceDetector::is_unordered(EventId earlier) {
  return earlier != 0 && events_[earlier].program != program_ && !order_.precedes(events_[earlier].moment, *now_);
}

void RaceDetector::visit_range(Visit& visit, uint64_t page_address, Range& range) {
  const Mode mode = events_[visit.event].mode;
  const auto conflicts = [&](EventId id) {
    const Mode other = events_[id].mode;
    return mode == Mode::Write || (mode == Mode::Read && other == Mode::Atomic) ||
           (mode == Mode::Atomic && other == Mode::Read);
  };
  EventId rival = is_unordered(range.write) ? range.write : 0;
  for (const EventId id : range.shared) {
    if (rival == 0 && id != 0 && conflicts(id) && is_unordered(id)) rival = id;
  }

  if (rival != 0 && !visit.race) {
    const uint64_t begin = page_address + range.begin;
    if (const auto address = mode == Mode::Write ? first_change(visit, begin, page_address + range.end) : begin) {
      const auto index = static_cast<int>((*address - visit.run->address) / visit.access.element_bytes());
      visit.race = Race{visit.access.lane_at(*visit.run, index), visit.access.address_at(*visit.run, index),
                        events_[rival].op, events_[rival].program};
    }
  }

  if (mode == Mode::Write) {
    range = {range.begin, range.end, visit.event, {rival, 0}};
    return;
  }
  // Another program's access outlives this program's own, since only it can race with what this program does next.
  const EventId previous = std::exchange(range.shared[1], visit.event);
  if (previous != 0 &&
      (events_[previous].program != program_ || (range.shared[0] == 0 && events_[previous].mode != mode))) {
    range.shared[0] = previous;
  }
}

std::optional<uint64_t> RaceDetector::first_change(const Visit& visit, uint64_t begin, uint64_t end) {
  const uint64_t bytes = visit.access.element_bytes();
  const std::byte* in_order = visit.values + visit.run->lane * bytes + (begin - visit.run->address);
  if (visit.access.lane_step() == 1 && std::memcmp(cpu::memory_at(begin), in_order, end - begin) == 0)
    return std::nullopt;
  for (uint64_t address = begin; address < end; ++address) {
    const uint64_t offset = address - visit.run->address;
    const int lane = visit.access.lane_at(*visit.run, static_cast<int>(offset / bytes));
    if (*cpu::memory_at(address) != visit.values[lane * bytes + offset % bytes]) return address;
  }
  return std::nullopt;
}

}  // namespace tilec::check
