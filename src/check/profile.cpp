#include "check/profile.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "check/kernel_facts.h"
#include "cpu/memory_operands.h"
#include "cpu/program.h"
#include "support/bits.h"

namespace tilec::check {
namespace {

using ir::OpKind;

constexpr int kSectorBytes = 32;
constexpr int kWarpLanes = 32;
constexpr int kWidestAccess = 16;
constexpr int64_t kMaxCountedUpdates = 1 << 21;

/// What to count alignment from. A GPU's allocator aligns storages to whole sectors, and the CPU's may not.
uint64_t origin_of(const cpu::Program& program, const cpu::Access& access) {
  const cpu::Storage* storage = program.host().memory().find(access.lowest());
  return storage != nullptr && storage->address % kWidestAccess == 0 ? storage->address % kSectorBytes : 0;
}

/// How many neighbouring elements one thread would move at once.
int vector_length(const cpu::Access& access, int lanes, int threads) {
  int length = std::clamp(lanes / threads, 1, kWidestAccess / access.element_bytes());
  for (const cpu::Run& run : access.runs()) {
    while (run.count % length != 0 || run.address % (static_cast<uint64_t>(length) * access.element_bytes()) != 0)
      length /= 2;
  }
  return length;
}

/// A request is one instruction of one warp: 32 vectors that are neighbours in the tile.
void count_sectors(const cpu::Access& access, uint64_t origin, int request_lanes, int copies, Cost& cost) {
  std::vector<uint64_t> sectors;
  int64_t bytes = 0;
  const auto finish_request = [&] {
    std::ranges::sort(sectors);
    const int64_t distinct = std::unique(sectors.begin(), sectors.end()) - sectors.begin();
    cost.sectors += copies * distinct;
    cost.ideal_sectors += copies * std::min(distinct, ceil_div(std::exchange(bytes, 0), kSectorBytes));
    sectors.clear();
  };
  int request = 0;
  int position = 0;
  for (const cpu::Run& run : access.runs()) {
    // Where runs go down the tile's columns, so do the threads.
    if (access.lane_step() == 1) position = run.lane;
    for (int done = 0; done < run.count;) {
      if (std::exchange(request, position / request_lanes) != position / request_lanes) finish_request();
      const int count = std::min(run.count - done, request_lanes - position % request_lanes);
      const uint64_t first = (access.address_at(run, done) - origin) / kSectorBytes;
      const uint64_t last = (access.address_at(run, done + count) - origin - 1) / kSectorBytes;
      for (uint64_t sector = first; sector <= last; ++sector) sectors.push_back(sector);
      bytes += int64_t{count} * access.element_bytes();
      done += count;
      position += count;
    }
  }
  finish_request();
}

int64_t lane_stride(const cpu::Access& access) {
  const std::span<const cpu::Run> runs = access.runs();
  if (runs.size() < 3 || runs.size() != static_cast<size_t>(access.active_lanes())) return 0;
  const uint64_t stride = runs[1].address - runs[0].address;
  return stride == runs[2].address - runs[1].address ? static_cast<int64_t>(stride) : 0;
}

int64_t flops_of(const cpu::Program& program, const ir::Op& op) {
  if (op.operands.empty() || op.results.empty()) return 0;
  const cpu::TileType& operand = program.type(op.operands[0]);
  const int64_t results = program.type(op.result()).count;
  if (op.kind == OpKind::Dot) return 2 * results * operand.full->shape.back();
  if (!operand.full->is_float()) return 0;
  if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan) return operand.count;
  const bool computes = op.is(ir::Elementwise) && program.type(op.result()).full->is_float() &&
                        op.kind != OpKind::FConvert && op.kind != OpKind::Bitcast && op.kind != OpKind::Hint;
  return computes ? results * (op.kind == OpKind::Fma ? 2 : 1) : 0;
}

class Profiler final : public cpu::Observer {
 public:
  Profiler(const ir::Function& function, std::span<const Tensor> tensors, const ProfileRequest& request)
      : facts_(function), tensors_(tensors), request_(request), pictures_(tensors.begin(), tensors.end()) {
    result.footprints.assign(request.drawn.size(), std::vector<Footprint>(tensors.size()));
  }

  void enter(cpu::Program& program, bool) override {
    is_sampled_ = std::ranges::binary_search(request_.sampled, program.number());
    const auto drawn = is_sampled_ ? std::ranges::find(request_.drawn, program.number()) : request_.drawn.end();
    footprints_ = drawn != request_.drawn.end() ? &result.footprints[drawn - request_.drawn.begin()] : nullptr;
  }

  void access(cpu::Program& program, const ir::Op& op, cpu::Access& access) override {
    if (op.is(ir::ReadsGlobal) && op.is(ir::WritesGlobal)) count_contention(op, access);
    if (!is_sampled_) return;
    const cpu::MemoryOperands operands(op);
    const int lanes = program.type(operands.elements).count;
    const int64_t bytes = int64_t{access.active_lanes()} * access.element_bytes();
    Cost& cost = result.costs[op.location];
    (ir::changes_memory(op) ? cost.bytes_stored : cost.bytes_loaded) += bytes;
    cost.lanes += lanes;
    cost.active_lanes += access.active_lanes();
    const int request_lanes = kWarpLanes * vector_length(access, lanes, request_.threads_per_program);
    // Every warp loads its own copy of a tile that is too small to share out.
    const int copies = op.is(ir::WritesGlobal) ? 1 : request_.threads_per_program / std::max(lanes, kWarpLanes);
    count_sectors(access, origin_of(program, access), request_lanes, std::max(copies, 1), cost);
    if (cost.lane_stride == 0) cost.lane_stride = lane_stride(access);
    if (footprints_ != nullptr) draw(program, op, operands, access);
  }

  void after(cpu::Program& program, const ir::Op& op) override {
    const int64_t flops = is_sampled_ ? flops_of(program, op) : 0;
    if (flops == 0) return;
    Cost& cost = result.costs[op.location];
    cost.flops += flops;
    if (op.kind == OpKind::Dot) cost.dot_bit_flops += flops * program.type(op.operands[0]).full->bits();
  }

  Profile result;

 private:
  void count_contention(const ir::Op& op, const cpu::Access& access) {
    Cost& cost = result.costs[op.location];
    if (cost.atomic_updates >= kMaxCountedUpdates) return;
    std::unordered_set<uint64_t>& addresses = atomic_addresses_[op.location];
    for (const cpu::Run& run : access.runs()) {
      for (int i = 0; i < run.count; ++i) addresses.insert(access.address_at(run, i));
    }
    cost.atomic_updates += access.active_lanes();
    cost.atomic_addresses = std::ssize(addresses);
  }

  void draw(const cpu::Program& program, const ir::Op& op, const cpu::MemoryOperands& operands,
            const cpu::Access& access) {
    const int lanes = program.type(operands.elements).count;
    const bool shows_mask = operands.mask && access.active_lanes() < lanes;
    const cpu::Buffer mask = shows_mask ? program.dense(operands.mask) : cpu::Buffer();
    const cpu::Buffer pointers = shows_mask ? program.dense(operands.pointers) : cpu::Buffer();
    const Footprint::Layer layer = ir::changes_memory(op) ? Footprint::Stored : Footprint::Loaded;
    for (size_t t = 0; t < tensors_.size(); ++t) {
      if ((facts_.roots(op) & facts_.root_of(tensors_[t].parameter)) == 0) continue;
      Footprint& footprint = (*footprints_)[t];
      for (const cpu::Run& run : access.runs()) {
        for (int i = 0; i < run.count; ++i) footprint.add(layer, pictures_[t].cell_at(access.address_at(run, i)));
      }
      for (int lane = 0; shows_mask && lane < lanes; ++lane) {
        if (mask.data<uint8_t>()[lane] != 0) continue;
        footprint.add(Footprint::MaskedOff, pictures_[t].cell_at(pointers.data<uint64_t>()[lane]));
      }
    }
  }

  KernelFacts facts_;
  std::span<const Tensor> tensors_;
  const ProfileRequest& request_;
  std::vector<Picture> pictures_;
  std::unordered_map<ir::LocationId, std::unordered_set<uint64_t>> atomic_addresses_;
  bool is_sampled_ = false;
  std::vector<Footprint>* footprints_ = nullptr;
};

}  // namespace

Profile profile(const cpu::Kernel& kernel, cpu::Launch launch, std::span<const Tensor> tensors,
                const ProfileRequest& request) {
  Profiler profiler(kernel.function(), tensors, request);
  launch.observer = &profiler;
  kernel.launch(launch);
  return std::move(profiler.result);
}

}  // namespace tilec::check
