#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "cpu/program.h"
#include "cpu/steps.h"
#include "support/bits.h"

namespace tilec::cpu {
namespace {

/// How many iterations a polling loop gets before other programs have a turn.
constexpr uint32_t kIterationsPerTurn = 128;

int64_t decide(Program& program, const ir::Op& op, ir::Value value) {
  if (Observer* observer = program.observer()) observer->branch(program, op, value);
  return program[value].scalar();
}

bool are_equal(Program& program, ir::Value first, ir::Value second) {
  if (program[first].is_uniform() && program[second].is_uniform()) {
    return program[first].scalar() == program[second].scalar();
  }
  const TileType& type = program.type(first);
  const size_t bytes = static_cast<size_t>(type.count) * type.bytes;
  return std::memcmp(program.dense(first).data(), program.dense(second).data(), bytes) == 0;
}

/// Finds the carried values of a While loop that matter to it. A count of attempts, say, does not.
class Steering {
 public:
  Steering(const ir::Function& function, const ir::Op& loop) : function_(function), loop_(loop) {
    for (const ir::Block& region : loop.regions) {
      for (size_t i = 0; i < region.arguments.size(); ++i) positions_[region.arguments[i].id] = static_cast<int>(i);
      ir::walk(region, [&](const ir::Op& op) {
        inside_.insert(&op);
        if (!op.is(ir::Pure) && &op != region.ops.back()) need(op.operands);
      });
    }
    need(loop.regions[0].yielded());
  }

  std::vector<int> find() {
    std::vector<int> steering;
    while (!pending_.empty()) {
      const ir::Value value = pending_.back();
      pending_.pop_back();
      if (const auto position = positions_.find(value.id); position != positions_.end()) {
        steering.push_back(position->second);
        need({loop_.regions[1].yielded()[position->second]});
      } else if (const ir::Op* definition = function_.definition(value); inside_.contains(definition)) {
        need(definition->operands);
        for (const ir::Block& region : definition->regions) ir::walk(region, [&](ir::Op& op) { need(op.operands); });
      }
    }
    return steering;
  }

 private:
  void need(const ir::Values& values) {
    for (const ir::Value value : values) {
      if (needed_.insert(value.id).second) pending_.push_back(value);
    }
  }

  const ir::Function& function_;
  const ir::Op& loop_;
  std::unordered_map<uint32_t, int> positions_;
  std::unordered_set<const ir::Op*> inside_;
  std::unordered_set<uint32_t> needed_;
  ir::Values pending_;
};

}  // namespace

WaitInfo analyze_wait(const ir::Function& function, const ir::Op& loop) {
  WaitInfo wait{.steering = Steering(function, loop).find()};
  for (const ir::Block& region : loop.regions) {
    ir::walk(region, [&](const ir::Op& op) { wait.polls |= ir::reads_afresh(op); });
  }
  return wait;
}

void enter_if(Program& program, const Step& step) {
  if (decide(program, *step.op, step.op->operands[0]) == 0) program.jump(step.target);
}

void leave_branch(Program& program, const Step& step) {
  program.assign(step.op->results, step.block->yielded());
  program.jump(step.target);
}

void enter_for(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const std::span<const ir::Value> arguments = op.regions[0].arguments;
  const auto initial = std::span(op.operands).subspan(3);
  const int64_t start = decide(program, op, op.operands[0]);
  if (start >= decide(program, op, op.operands[1])) {
    program.assign(op.results, initial);
    return program.jump(step.target);
  }
  if (decide(program, op, op.operands[2]) == 0) {
    program.fail(op, Fault::Deadlock, 0, "this loop never ends: its step is 0");
    return program.stop(Program::State::Finished);
  }
  program[arguments[0]] = program[op.operands[0]];
  program.assign(arguments.subspan(1), initial);
}

void repeat_for(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  const std::span<const ir::Value> arguments = step.block->arguments;
  const auto index = static_cast<uint64_t>(program[arguments[0]].scalar());
  const uint64_t stride = program[op.operands[2]].scalar() & low_bits(8 * program.type(arguments[0]).bytes);
  if (stride >= program[op.operands[1]].scalar() - index) return program.assign(op.results, step.block->yielded());
  program.assign(arguments.subspan(1), step.block->yielded());
  program[arguments[0]].affine.base = static_cast<int64_t>(index + stride);
  program.jump(step.target);
}

void enter_while(Program& program, const Step& step) {
  program.assign(step.op->regions[0].arguments, step.op->operands);
  program.loop_state(step.detail->wait.slot) = {program.progress(), 0};
}

void test_while(Program& program, const Step& step) {
  const ir::Op& op = *step.op;
  if (decide(program, op, step.block->yielded()[0]) != 0) {
    return program.assign(op.regions[1].arguments, step.block->arguments);
  }
  program.assign(op.results, step.block->arguments);
  program.jump(step.target);
}

void repeat_while(Program& program, const Step& step) {
  const WaitInfo& wait = step.detail->wait;
  const ir::Block& body = *step.block;
  Program::LoopState& state = program.loop_state(wait.slot);
  // An iteration that changed nothing would repeat forever, unless another program changes what it reads.
  const bool is_idle = state.progress == program.progress() && std::ranges::all_of(wait.steering, [&](int position) {
                         return are_equal(program, body.arguments[position], body.yielded()[position]);
                       });
  program.assign(step.op->regions[0].arguments, body.yielded());
  program.jump(step.target);
  if (!is_idle) program.note_progress();
  state.progress = program.progress();
  const bool turn_is_over = wait.polls && ++state.iterations % kIterationsPerTurn == 0;
  if (wait.may_suspend && (is_idle || turn_is_over)) program.wait_in(*step.op);
}

}  // namespace tilec::cpu
