#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cpu/access.h"
#include "cpu/host.h"
#include "cpu/observer.h"
#include "cpu/plan.h"

namespace tilec::cpu {

/// What the programs on one thread share.
struct Workspace {
  BufferPool pool;
  Access access;
  std::vector<Tile> moving;  ///< Values on their way along a control-flow edge.
  /// Called whenever `fuel`, which steps spend, runs out. It may throw to end the launch.
  std::function<void()> refuel;
  int64_t fuel = 0;
};

/// One program of a grid: its values, and where in the plan it has got to. It is reused for the next when it ends.
class Program {
 public:
  enum class State : uint8_t { Running, Waiting, Finished, LeftRegion };

  /// What a While loop remembers from one iteration to the next.
  struct LoopState {
    uint64_t progress = 0;
    uint32_t iterations = 0;
  };

  Program(const Plan& plan, Host& host, Workspace& workspace);

  /// Makes this the program with the given position in the grid, x fastest.
  void start(int64_t number);
  /// Runs until the program has finished, and returns true, or until it waits for another.
  bool run();

  int64_t number() const { return number_; }
  const std::array<int32_t, 3>& id() const { return id_; }
  const ir::Function& function() const { return plan_.function; }
  const Plan& plan() const { return plan_; }
  Host& host() const { return host_; }
  Observer* observer() const { return region_depth_ == 0 ? observer_ : nullptr; }
  Workspace& workspace() const { return workspace_; }
  /// That of the latest load, store or atomic.
  Access& access() const { return workspace_.access; }

  Tile& operator[](ir::Value value) { return tiles_[value.id]; }
  const Tile& operator[](ir::Value value) const { return tiles_[value.id]; }
  const TileType& type(ir::Value value) const { return plan_.types[value.id]; }
  int64_t element(ir::Value value, int lane) const { return tiles_[value.id].element(type(value), lane); }
  Buffer dense(ir::Value value) const { return tiles_[value.id].dense(type(value), workspace_.pool); }
  Buffer allocate(size_t count, int bytes) const { return workspace_.pool.allocate(count * bytes); }
  Buffer allocate(const TileType& type) const { return allocate(type.count, type.bytes); }
  void set_dense(ir::Value value, Buffer elements) { tiles_[value.id].set_dense(std::move(elements), type(value)); }
  /// Assigns all at once, so the two lists may share values.
  void assign(std::span<const ir::Value> targets, std::span<const ir::Value> sources);

  void jump(uint32_t step) { next_step_ = step; }
  void stop(State state) { state_ = state; }
  /// Runs the region that follows `owner`. Its lanewise steps work on arrays of `lanes` elements.
  void run_region(const Step& owner, int lanes);
  void leave_region() { state_ = State::LeftRegion; }
  int lanes() const { return lanes_; }

  /// Counts changes to memory, and loop iterations that were not just waiting.
  uint64_t progress() const { return progress_; }
  void note_progress() { ++progress_; }
  LoopState& loop_state(int slot) { return loops_[slot]; }
  /// Stops to let other programs run.
  void wait_in(const ir::Op& loop);
  const ir::Op& awaited_loop() const { return *awaited_loop_; }

  /// Throws an ExecutionError at `op`, unless the observer takes the fault over.
  void fail(const ir::Op& op, Fault fault, int lane, const std::string& message);
  /// Such as "program (3, 0, 0) of kernel softmax".
  std::string description() const;

 private:
  void run_steps();
  void free_buffers(const ir::Values& values);

  const Plan& plan_;
  Host& host_;
  Workspace& workspace_;
  Observer* observer_;
  std::vector<Tile> tiles_;
  std::vector<LoopState> loops_;
  std::array<int32_t, 3> id_{};
  int64_t number_ = 0;
  uint64_t progress_ = 0;
  const ir::Op* awaited_loop_ = nullptr;
  uint32_t next_step_ = 0;
  int lanes_ = 1;
  int region_depth_ = 0;
  State state_ = State::Finished;
};

/// The coordinates of a row-major position in `shape`.
std::vector<int> lane_coordinates(const ir::Shape& shape, int lane);

/// The result of a Slice or a Concat, with `elements_of` each tile in the place of its own.
Buffer sliced_or_joined(const Program& program, const ir::Op& op, int bytes,
                        const std::function<Buffer(ir::Value)>& elements_of);

/// The first element of a boolean tile that is false, or -1.
int first_false_lane(const Program& program, ir::Value mask);

}  // namespace tilec::cpu
