#include <fmt/core.h>
#include <pthread.h>

#include <atomic>
#include <cstring>
#include <limits>
#include <mutex>

#include "cpu/elements/float_math.h"
#include "cpu/elements/isa.h"
#include "cpu/elements/rearrange.h"
#include "cpu/memory_operands.h"
#include "cpu/steps.h"
#include "cpu/steps/addressing.h"

namespace tilec::cpu {
namespace {

using ir::AtomicKind;
using ir::Scalar;

/// Copies between the runs of an access and a dense tile. Addresses need not be aligned.
template <bool kToMemory>
void transfer(const Access& access, std::byte* tile) {
  with_unsigned(access.element_bytes(), [&]<class T>(T) {
    const auto copy = [](std::byte* lanes, std::byte* memory, size_t bytes) {
      std::memcpy(kToMemory ? memory : lanes, kToMemory ? lanes : memory, bytes);
    };
    const size_t step = access.lane_step() * sizeof(T);
    for (const Run run : access.runs()) {
      std::byte* lanes = tile + run.lane * sizeof(T);
      std::byte* memory = memory_at(run.address);
      if (step == sizeof(T) && run.count > 2) {
        copy(lanes, memory, run.count * sizeof(T));
      } else {
        for (int i = 0; i < run.count; ++i) copy(lanes + i * step, memory + i * sizeof(T), sizeof(T));
      }
    }
  });
}

/// Fills in the lanes that a load leaves alone.
void write_padding(Program& program, const ir::Op& op, const Access& access, std::byte* result) {
  const TileType& type = program.type(op.result());
  const ir::Value other = MemoryOperands(op).other;
  if (other && !program[other].is_uniform()) {
    std::memcpy(result, program.dense(other).data(), static_cast<size_t>(type.count) * type.bytes);
  } else if (op.attributes.padding == ir::Padding::Nan && type.full->is_float()) {
    const uint64_t nan = ir::float_bits(type.full->scalar, std::numeric_limits<double>::quiet_NaN());
    fill_elements(result, nan, type.bytes, type.count);
  } else {
    fill_elements(result, other ? program[other].scalar() : 0, type.bytes, type.count);
  }
  for (const size_t lane : access.dropped()) std::memset(result + lane * type.bytes, 0, type.bytes);
}

void run_load(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const TileType& type = program.type(op.result());
  const Access& access = resolve_access(program, op);
  Buffer result = program.allocate(type);
  if (access.active_lanes() < type.count) write_padding(program, op, access, result.data());
  transfer<false>(access, result.data());
  if (type.full->is_bool()) {
    auto* bytes = result.data<uint8_t>();
    const int count = type.count;
#pragma omp simd
    for (int lane = 0; lane < count; ++lane) bytes[lane] = bytes[lane] != 0 ? 1 : 0;
  }
  program.set_dense(op.result(), std::move(result));
}

void run_store(Program& program, const Step& step) {
  const Access& access = resolve_access(program, *step.op);
  if (access.runs().empty()) return;
  transfer<true>(access, program.dense(MemoryOperands(*step.op).values).data());
  program.note_progress();
}

template <class U>
U combine_floats(AtomicKind kind, Scalar scalar, U old, U operand) {
  const auto apply = [kind](auto a, auto b) {
    return kind == AtomicKind::FAdd ? a + b : (kind == AtomicKind::FMin ? min_number(a, b) : max_number(a, b));
  };
  if constexpr (sizeof(U) >= 4) {
    using F = std::conditional_t<sizeof(U) == 4, float, double>;
    return std::bit_cast<U>(apply(std::bit_cast<F>(old), std::bit_cast<F>(operand)));
  } else {
    if (scalar == Scalar::F16) return static_cast<U>(float_to_f16(apply(f16_to_float(old), f16_to_float(operand))));
    return static_cast<U>(float_to_bf16(apply(bf16_to_float(old), bf16_to_float(operand))));
  }
}

template <class U>
U combine(AtomicKind kind, Scalar scalar, U old, U operand) {
  using S = std::make_signed_t<U>;
  switch (kind) {
    case AtomicKind::Add: return old + operand;
    case AtomicKind::MinS: return std::min<S>(old, operand);
    case AtomicKind::MinU: return std::min(old, operand);
    case AtomicKind::MaxS: return std::max<S>(old, operand);
    case AtomicKind::MaxU: return std::max(old, operand);
    case AtomicKind::And: return old & operand;
    case AtomicKind::Or: return old | operand;
    case AtomicKind::Xor: return old ^ operand;
    case AtomicKind::Load: return old;
    case AtomicKind::Store:
    case AtomicKind::Xchg: return operand;
    case AtomicKind::FAdd:
    case AtomicKind::FMin:
    case AtomicKind::FMax: return combine_floats(kind, scalar, old, operand);
  }
  TILEC_UNREACHABLE();
}

/// Every atomic operation in the process holds this. Taking it once for a tile is several times cheaper than a locked
/// instruction for each element.
std::mutex& atomics_mutex() {
  static std::mutex mutex;
  static const int registered = pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  static_cast<void>(registered);
  return mutex;
}

/// Replaces each element of memory by `update(old, lane)`, and returns whether any changed. With `is_exposed`, it is
/// also atomic for those who do not take the lock.
template <class U, class Update>
bool update_atomically(const Access& access, bool is_exposed, U* old_values, const Update& update) {
  const std::lock_guard lock(atomics_mutex());
  const int lane_step = access.lane_step();
  bool changed = false;
  for (const Run run : access.runs()) {
    for (int i = 0, lane = run.lane; i < run.count; ++i, lane += lane_step) {
      const std::atomic_ref<U> cell(memory_at<U>(run.address)[i]);
      U old = cell.load(std::memory_order_relaxed);
      U replacement = update(old, lane);
      // What changes nothing writes nothing, so the memory may be read-only.
      if (is_exposed) {
        while (replacement != old && !cell.compare_exchange_weak(old, replacement)) replacement = update(old, lane);
      } else if (replacement != old) {
        cell.store(replacement, std::memory_order_relaxed);
      }
      changed |= replacement != old;
      old_values[lane] = old;
    }
  }
  return changed;
}

void require_alignment(Program& program, const ir::Op& op, Access& access) {
  const auto is_misaligned = [&](uint64_t address, int = 0) { return (address & (access.element_bytes() - 1)) != 0; };
  const std::span<const Run> runs = access.runs();
  const auto run = std::ranges::find_if(runs, is_misaligned, &Run::address);
  if (run == runs.end()) return;
  program.fail(op, Fault::Misaligned, run->lane,
               fmt::format("an atomic on {0} bytes needs an address that is a multiple of {0}, got {1:#x}",
                           access.element_bytes(), run->address));
  access.drop_if(is_misaligned);
}

void run_atomic(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const MemoryOperands operands(op);
  const TileType& type = program.type(operands.values);
  Access& access = resolve_access(program, op);
  require_alignment(program, op, access);
  const Buffer values = program.dense(operands.values);
  const Buffer expected = operands.expected ? program.dense(operands.expected) : Buffer();
  Buffer result = program.allocate(type);
  if (access.active_lanes() < type.count) fill_elements(result.data(), 0, type.bytes, type.count);
  const AtomicKind kind = op.attributes.atomic;
  const Scalar scalar = type.full->scalar;
  // Another process may share the memory, and inline PTX has atomics of its own.
  const bool is_exposed = op.attributes.scope == ir::Scope::Sys || program.plan().has_inline_asm;
  const bool changed = with_unsigned(type.bytes, [&]<class U>(U) {
    const U* operand = values.data<U>();
    if constexpr (sizeof(U) == sizeof(float)) {
      if (!expected && kind == AtomicKind::FAdd) {
        return update_atomically(access, is_exposed, result.data<U>(), [operand](U old, int lane) {
          return std::bit_cast<U>(std::bit_cast<float>(old) + std::bit_cast<float>(operand[lane]));
        });
      }
    }
    if (expected) {
      return update_atomically(access, is_exposed, result.data<U>(),
                               [&](U old, int lane) { return old == expected.data<U>()[lane] ? operand[lane] : old; });
    }
    return update_atomically(access, is_exposed, result.data<U>(),
                             [=](U old, int lane) { return combine(kind, scalar, old, operand[lane]); });
  });
  if (changed) program.note_progress();
  if (!op.results.empty()) program.set_dense(op.result(), std::move(result));
}

}  // namespace

void plan_memory(Step& step) {
  if (!step.op->is(ir::WritesGlobal)) {
    step.action = run_load;
  } else if (!step.op->is(ir::ReadsGlobal)) {
    step.action = run_store;
  } else {
    step.action = run_atomic;
    step.cost *= 20;
  }
}

}  // namespace tilec::cpu
