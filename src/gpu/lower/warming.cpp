// See Warming.

#include <fmt/core.h>

#include "gpu/lower/errand_runner.h"
#include "gpu/lower/mbarriers.h"
#include "gpu/lower/tensor_transfer.h"
#include "gpu/lower/vector_access.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::Predicate;

/// For all blocks together: a third of the cache, and what memory brings during a few short launches.
constexpr int kMostBytes = 16 << 20;
constexpr int kMostTrips = 16;

class Warmer : public ErrandRunner {
 public:
  Warmer(Context& context, const Warming& warming, Operand trips)
      : ErrandRunner(context, warming.errand), warming_(warming), trips_(trips) {}

 private:
  Operands enter(const Op& loop) override { return &loop == warming_.loop ? Operands{i32(0)} : Operands{}; }

  Next end_trip(const Op& loop, const Operands& state) override {
    if (state.empty()) return {{}, context_.plan.uses.is_inside(warming_.loads[0]->result(), loop) ? kFalse : kTrue};
    for (const Op* load : warming_.loads) {
      b_.set_location(load->location);
      prefetch(*load);
    }
    return {{state[0].plus(1)}, b_.compare(Predicate::LtU, state[0].plus(1), trips_)};
  }

  void prefetch(const Op& load) {
    if (context_.plan.copy_of(load)->tensor)
      return in_copy_thread(context_, [&] { TensorTransfer(context_, load).start_prefetch(); });
    const VectorAccess access(context_, load);
    for (size_t i = 0; i < access.count(); ++i)
      b_.effect("prefetch.global.L2", {}, {b_.address(access.pointers[i])}, access.masks[i]);
  }

  const Warming& warming_;
  Operand trips_;
};

}  // namespace

void warm_cache(Context& context, const Warming& warming) {
  thread::Builder& b = context.b;
  int bytes = 0;
  for (const Op* load : warming.loads) bytes += bytes_of(context.type(load->result()));
  Operand trips = i32((getenv("X_WARM32") ? 2 : 1) * kMostBytes / bytes);
  for (const char axis : {'x', 'y', 'z'})
    trips = b.divide(trips, b.pure(fmt::format("mov.u32 $0, %nctaid.{}", axis), Width::B32, {}), false);
  trips = b.pure("min.u32", Width::B32, {trips, i32(kMostTrips)});
  b.branch(b.compare(Predicate::Ne, trips, i32(0)), [&] { Warmer(context, warming, trips).run(); });
}

}  // namespace tilec::gpu
