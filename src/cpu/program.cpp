#include "cpu/program.h"

#include <fmt/core.h>

#include <cstring>

namespace tilec::cpu {

Program::Program(const Plan& plan, Host& host, Workspace& workspace)
    : plan_(plan),
      host_(host),
      workspace_(workspace),
      observer_(host.launch().observer),
      tiles_(plan.types.size()),
      loops_(plan.while_loops) {
  const ir::Values& parameters = plan.function.body().arguments;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const TileType& parameter = type(parameters[i]);
    const uint64_t bits = host.launch().arguments[i];
    tiles_[parameters[i].id].set_uniform(parameter.full->is_bool() ? bits & 1 : bits, parameter.bytes);
  }
}

void Program::start(int64_t number) {
  const std::array<int32_t, 3>& grid = host_.launch().grid;
  const int64_t row = number / grid[0];
  id_ = {static_cast<int32_t>(number % grid[0]), static_cast<int32_t>(row % grid[1]),
         static_cast<int32_t>(row / grid[1])};
  number_ = number;
  next_step_ = next_step_ == 0 ? 0 : plan_.first_varying_step;
}

bool Program::run() {
  if (observer_ != nullptr) observer_->enter(*this, state_ == State::Finished);
  run_steps();
  return state_ == State::Finished;
}

void Program::run_steps() {
  const Step* const steps = plan_.steps.data();
  state_ = State::Running;
  do {
    const Step& step = steps[next_step_++];
    step.action(*this, step);
    if (observer_ != nullptr && step.is_observed) observer_->after(*this, *step.op);
    if (!step.last_uses.empty()) free_buffers(step.last_uses);
    workspace_.fuel -= step.cost;
    if (workspace_.fuel < 0) workspace_.refuel();
  } while (state_ == State::Running);
}

void Program::free_buffers(const ir::Values& values) {
  for (const ir::Value value : values) {
    Tile& tile = tiles_[value.id];
    if (tile.data && (observer_ == nullptr || !observer_->retains(value))) tile.data.reset();
    tile.labels.reset();
  }
}

void Program::run_region(const Step& owner, int lanes) {
  if (state_ == State::Finished) return;
  const int outer_lanes = std::exchange(lanes_, lanes);
  ++region_depth_;
  next_step_ = static_cast<uint32_t>(&owner - plan_.steps.data()) + 1;
  run_steps();
  if (state_ == State::LeftRegion) state_ = State::Running;
  --region_depth_;
  lanes_ = outer_lanes;
}

void Program::assign(std::span<const ir::Value> targets, std::span<const ir::Value> sources) {
  std::vector<Tile>& moving = workspace_.moving;
  for (const ir::Value source : sources) moving.push_back(tiles_[source.id]);
  for (size_t i = 0; i < targets.size(); ++i) tiles_[targets[i].id] = std::move(moving[i]);
  moving.clear();
}

void Program::wait_in(const ir::Op& loop) {
  awaited_loop_ = &loop;
  state_ = State::Waiting;
}

void Program::fail(const ir::Op& op, Fault fault, int lane, const std::string& message) {
  if (observer_ != nullptr && observer_->absorbs(*this, op, fault, lane, message)) return;
  ExecutionError error(function().location(op.location).source, message);
  error.add_note("in " + description());
  function().add_call_notes(error, op.location);
  throw error;
}

std::string Program::description() const {
  return fmt::format("program ({}, {}, {}) of kernel {}", id_[0], id_[1], id_[2], function().name());
}

std::vector<int> lane_coordinates(const ir::Shape& shape, int lane) {
  std::vector<int> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; lane /= shape[axis]) index[axis] = lane % shape[axis];
  return index;
}

int first_false_lane(const Program& program, ir::Value mask) {
  if (program[mask].is_uniform()) return program[mask].scalar() != 0 ? -1 : 0;
  const Buffer elements = program.dense(mask);
  const void* found = std::memchr(elements.data(), 0, program.type(mask).count);
  return found != nullptr ? static_cast<int>(static_cast<const std::byte*>(found) - elements.data()) : -1;
}

}  // namespace tilec::cpu
