#include <algorithm>
#include <utility>

#include "gpu/thread/program.h"
#include "support/interrupt.h"

namespace tilec::gpu::thread {
namespace {

using Kind = Instruction::Kind;
using Space = Access::Space;
using Accesses = std::vector<Access>;

bool add_to(Accesses& set, const Access& access) {
  const bool is_new = std::ranges::find(set, access) == set.end();
  if (is_new) set.push_back(access);
  return is_new;
}

/// The accesses that may not be ordered yet, on some path to a point.
struct Pending {
  Accesses since_barrier;
  Accesses since_fence;        ///< Ordinary shared accesses that no proxy fence has followed.
  Accesses fenced;             ///< Those that one has followed, but no barrier since.
  Accesses unfenced_global;    ///< Ordinary global accesses that no proxy fence has followed.
  Accesses unfinished_writes;  ///< The copy engine's, which nothing has waited for.

  /// Once a fence or a wait has completed these for one thread, the others need a barrier.
  void complete(Accesses& accesses) {
    for (const Access& access : std::exchange(accesses, {})) add_to(since_barrier, access);
  }

  bool merge(const Pending& other) {
    bool grew = false;
    for (const auto set : {&Pending::since_barrier, &Pending::since_fence, &Pending::fenced, &Pending::unfenced_global,
                           &Pending::unfinished_writes}) {
      for (const Access& access : other.*set) grew |= add_to(this->*set, access);
    }
    return grew;
  }
};

class BarrierInserter {
 public:
  explicit BarrierInserter(Program& program) : program_(program), loop_entries_(program.blocks.size()) {
    program.walk(0, [&](uint32_t index) {
      const Instruction& instruction = program.instructions[index];
      if (instruction.kind != Kind::Access) return;
      has_async_ |= program.accesses[instruction.index].space == Space::SharedAsync;
      has_global_async_ |= program.accesses[instruction.index].space == Space::GlobalAsync;
    });
  }

  /// Follows `pending` through a block. `leaving` collects its state at each Break.
  void visit(BlockId block, Pending& pending, Pending* leaving) {
    for (size_t at = 0; at < program_.blocks[block].size(); ++at) {
      poll_interrupt(at);
      const Instruction instruction = program_.instructions[program_.blocks[block][at]];
      if (instruction.kind == Kind::Access) {
        const Access& access = program_.accesses[instruction.index];
        if (const Kind needed = missing_before(access, pending); needed != Kind::Plain) {
          insert(needed, instruction.location, block, at--);
          continue;
        }
        record(access, pending);
      }
      if (instruction.kind == Kind::Barrier) {
        pending.since_barrier.clear();
        pending.fenced.clear();
      }
      if (instruction.kind == Kind::ProxyFence) {
        for (const Access& access : pending.since_fence) add_to(pending.fenced, access);
        pending.since_fence.clear();
      }
      if (instruction.kind == Kind::GlobalProxyFence) pending.complete(pending.unfenced_global);
      if (instruction.kind == Kind::StoreWait) pending.complete(pending.unfinished_writes);
      if (instruction.kind == Kind::Break) leaving->merge(pending);
      if (instruction.kind == Kind::If) {
        Pending otherwise = pending;
        visit(instruction.index, pending, nullptr);
        visit(instruction.index + 1, otherwise, nullptr);
        pending.merge(otherwise);
      }
      if (instruction.kind != Kind::Loop) continue;
      // What only the first iteration needs is better done once.
      if (const Kind needed = missing_before_loop(instruction, pending); needed != Kind::Plain) {
        insert(needed, instruction.location, block, at--);
        continue;
      }
      visit_loop(instruction, pending);
    }
  }

 private:
  void visit_loop(const Instruction& loop, Pending& pending) {
    Pending& entry = loop_entries_[loop.index];
    entry.merge(pending);
    Pending leaving;
    for (bool grew = true; grew;) {
      Pending state = entry;
      leaving = {};
      visit(loop.index, state, &leaving);
      grew = entry.merge(state);
    }
    if (loop.guard == kTrue) pending = {};
    pending.merge(leaving);
  }

  bool conflicts(const Access& earlier, const Access& later) const {
    if (earlier.is_global() != later.is_global() || earlier.is_shared() != later.is_shared()) return false;
    if (!later.is_shared()) {
      if (later.order == Access::Order::Release || earlier.order == Access::Order::Acquire) return true;
      const bool same_thread = later.owner != 0 && earlier.owner == later.owner;
      return (earlier.writes || later.writes) && (earlier.roots & later.roots) != 0 && !same_thread;
    }
    const Buffer& a = program_.buffers[earlier.buffer];
    const Buffer& b = program_.buffers[later.buffer];
    return (earlier.writes || later.writes) && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
  }

  /// The instruction that must come before `access`, or Plain for none.
  Kind missing_before(const Access& access, const Pending& pending) const {
    if (access.is_completion || access.order == Access::Order::Disown) return Kind::Plain;
    const auto any_conflict = [&](const Accesses& earlier) {
      return std::ranges::any_of(earlier, [&](const Access& other) { return conflicts(other, access); });
    };
    const auto meets = [&](const Access& write) { return access.is_global() && (write.roots & access.roots) != 0; };
    if (std::ranges::any_of(pending.unfinished_writes, meets)) return Kind::StoreWait;
    // A barrier alone does not keep the copy engine's store from overtaking a load.
    const auto needs_fence = [&](const Access& earlier) { return meets(earlier) && (earlier.writes || access.writes); };
    if (access.space == Space::GlobalAsync && std::ranges::any_of(pending.unfenced_global, needs_fence))
      return Kind::GlobalProxyFence;
    if (access.space == Space::SharedAsync && any_conflict(pending.since_fence)) return Kind::ProxyFence;
    if (access.space == Space::SharedAsync && any_conflict(pending.fenced)) return Kind::Barrier;
    return any_conflict(pending.since_barrier) ? Kind::Barrier : Kind::Plain;
  }

  Kind missing_before_loop(const Instruction& loop, const Pending& pending) const {
    Kind needed = Kind::Plain;
    program_.walk(loop.index, [&](uint32_t index) {
      const Instruction& inner = program_.instructions[index];
      if (needed == Kind::Plain && inner.kind == Kind::Access)
        needed = missing_before(program_.accesses[inner.index], pending);
    });
    return needed;
  }

  void record(const Access& access, Pending& pending) const {
    if (access.space == Space::Shared && has_async_) add_to(pending.since_fence, access);
    if (access.order == Access::Order::Disown) {
      for (Access& earlier : pending.since_barrier) {
        if (earlier.is_global() && earlier.owner == access.owner) earlier.owner = 0;
      }
      return;
    }
    if (access.space == Space::GlobalAsync && access.writes) return void(add_to(pending.unfinished_writes, access));
    if (access.space == Space::Global && has_global_async_)
      add_to(pending.unfenced_global, {.space = Space::Global, .writes = access.writes, .roots = access.roots});
    if (access.space == Space::Global) {
      // Owners only matter while they are the same, so a long run of accesses need not be remembered one by one.
      for (Access& earlier : pending.since_barrier) {
        if (earlier.space != Space::Global || earlier.roots != access.roots || earlier.writes != access.writes ||
            earlier.order != access.order)
          continue;
        if (earlier.owner != access.owner) earlier.owner = 0;
        return;
      }
    }
    add_to(pending.since_barrier, access);
  }

  void insert(Kind kind, ir::LocationId location, BlockId block, size_t at) {
    std::vector<uint32_t>& list = program_.blocks[block];
    list.insert(list.begin() + static_cast<ptrdiff_t>(at), static_cast<uint32_t>(program_.instructions.size()));
    program_.instructions.push_back({.kind = kind, .has_effect = true, .location = location});
  }

  Program& program_;
  std::vector<Pending> loop_entries_;  ///< Kept between visits, so that nesting does not multiply the passes.
  bool has_async_ = false;
  bool has_global_async_ = false;
};

}  // namespace

void insert_barriers(Program& program) {
  Pending pending;
  BarrierInserter(program).visit(0, pending, nullptr);

  for (const TurnTaking& turns : program.turn_takings) {
    bool has_barrier = false;
    program.walk(turns.loop, [&](uint32_t index) { has_barrier |= program.instructions[index].kind == Kind::Barrier; });
    if (!has_barrier) continue;
    for (std::vector<uint32_t>& block : program.blocks) {
      std::erase_if(block, [&](uint32_t index) { return std::ranges::count(turns.instructions, index) != 0; });
    }
  }
}

}  // namespace tilec::gpu::thread
