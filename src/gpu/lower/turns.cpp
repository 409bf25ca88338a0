#include "gpu/lower/turns.h"

namespace tilec::gpu {
namespace {

constexpr std::string_view kTrailerWaits = "bar.sync 1, 256";
constexpr std::string_view kLeaderPasses = "bar.arrive 1, 256";
constexpr std::string_view kLeaderWaits = "bar.sync 2, 256";
constexpr std::string_view kTrailerPasses = "bar.arrive 2, 256";

}  // namespace

Turns::Turns(Context& context, bool has_running_dots)
    : b_(context.b),
      has_running_dots_(has_running_dots),
      trails_(b_.compare(ir::Predicate::Lt, context.warp_id(), i32(4))) {}

void Turns::begin_iteration(Operand is_first) {
  emit(kTrailerWaits, has_running_dots_ ? b_.bit_and(is_first, trails_) : trails_);
  if (!has_running_dots_) emit(kLeaderWaits, b_.bit_and(is_first.negated(), trails_.negated()));
}

void Turns::take(Operand goes_on) {
  // The assembler moves nothing across this. Left free, it may wait before the arithmetic, which then overlaps nothing.
  emit("pmevent 0", kTrue);
  emit(kTrailerWaits, b_.bit_and(goes_on, trails_));
  emit(kLeaderWaits, trails_.negated());
}

void Turns::pass() {
  emit(kTrailerPasses, trails_);
  emit(kLeaderPasses, trails_.negated());
  record_.loop = b_.scope();
}

void Turns::finish() {
  if (!has_running_dots_) emit(kLeaderWaits, trails_.negated());
  b_.program().turn_takings.push_back(record_);
}

void Turns::emit(std::string_view instruction, Operand guard) {
  if (guard == kFalse) return;
  b_.effect(instruction, {}, {}, guard);
  record_.instructions.push_back(static_cast<uint32_t>(b_.program().instructions.size() - 1));
}

}  // namespace tilec::gpu
