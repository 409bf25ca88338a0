// Branches, calls and the other instructions that steer a thread.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/instructions/families.h"
#include "sim/machine/block.h"

namespace tilec::sim {
namespace {

void run_branch(Warp& warp, const Instruction& instruction, Mask mask) { warp.branch(mask, instruction.immediates[0]); }

void run_uniform_branch(Warp& warp, const Instruction& instruction, Mask mask) {
  // Paths that have joined here by chance owe each other nothing, so only a whole warp is held to the promise.
  if (warp.active_lanes() == warp.live_lanes() && mask != warp.live_lanes()) {
    throw warp.fault(FaultKind::BarrierDivergence,
                     fmt::format("bra.uni promises that a warp stays together, but only lanes {:#010x} take it", mask));
  }
  run_branch(warp, instruction, mask);
}

void decode_branch(Decoder& decoder) {
  const bool is_uniform = decoder.take("uni");
  const Argument& target = decoder.next_argument();
  if (target.kind != Argument::Kind::Name) decoder.fail("it needs a label");
  decoder.symbols().use_label(target.name);
  decoder.emit(is_uniform ? run_uniform_branch : run_branch);
}

void run_exit(Warp& warp, const Instruction& /*instruction*/, Mask mask) { warp.exit(mask); }

// ---- Calls. The first immediate is the function's index, and the operands are the local addresses of the caller's
// `.param` variables.

const Function& function_of(Warp& warp, const Instruction& instruction) {
  return warp.block().program().functions[instruction.immediates[0]];
}

void copy_local(Warp& warp, Mask mask, uint64_t to, uint64_t from, uint32_t size) {
  for (const int lane : EachLane(mask)) {
    std::byte* target = warp.local_bytes(to, size, 1, lane);
    const std::byte* source = warp.local_bytes(from, size, 1, lane);
    std::memmove(target, source, size);
    std::memmove(target + warp.local_flags_distance(), source + warp.local_flags_distance(), size);
  }
}

void run_call(Warp& warp, const Instruction& instruction, Mask mask) {
  const Function& callee = function_of(warp, instruction);
  for (size_t index = 0; index < callee.parameters.size(); ++index) {
    const Slot& slot = callee.parameters[index];
    copy_local(warp, mask, slot.offset, warp.get(instruction.operands[index], 0), slot.size);
  }
  for (const int lane : EachLane(mask)) warp.set(callee.return_address, lane, warp.pc() + 1);
  warp.branch(mask, callee.start);
}

void run_collect_results(Warp& warp, const Instruction& instruction, Mask mask) {
  const Function& callee = function_of(warp, instruction);
  for (size_t index = 0; index < callee.results.size(); ++index) {
    const Slot& slot = callee.results[index];
    copy_local(warp, mask, warp.get(instruction.operands[index], 0), slot.offset, slot.size);
  }
}

void run_return(Warp& warp, const Instruction& instruction, Mask mask) {
  const Operand& return_address = function_of(warp, instruction).return_address;
  const uint64_t target = warp.get(return_address, first_lane(mask));
  Mask returning = 0;
  for (const int lane : EachLane(mask)) returning |= warp.get(return_address, lane) == target ? lane_bit(lane) : 0;
  // Lanes that came from another call stay behind, and return on their own turn.
  warp.hold_back(mask & ~returning);
  warp.branch(returning, target);
}

void add_parameters(Decoder& decoder, const std::vector<Argument>& names) {
  for (const Argument& name : names) {
    const Variable* variable = decoder.symbols().find_variable(name.name);
    if (variable == nullptr || variable->space != Space::Local) decoder.fail("its operands must be .param variables");
    decoder.add_constant(variable->address, Type::U32);
  }
}

void decode_call(Decoder& decoder) {
  decoder.take("uni");
  const auto optional_list = [&] {
    const bool is_present = decoder.arguments_left() != 0 && decoder.peek_argument().kind == Argument::Kind::Vector;
    return is_present ? decoder.next_argument().items : std::vector<Argument>();
  };
  const std::vector<Argument> results = optional_list();
  const std::string_view name = decoder.next_argument().name;
  const std::vector<Argument> arguments = optional_list();

  const std::vector<Function>& functions = decoder.program().functions;
  const auto callee = std::ranges::find(functions, name, &Function::name);
  if (callee == functions.end() || callee->is_entry) decoder.fail(fmt::format("`{}` is not a declared .func", name));
  if (arguments.size() != callee->parameters.size() || results.size() != callee->results.size()) {
    decoder.fail(fmt::format("`{}` takes {} arguments and gives {} results", name, callee->parameters.size(),
                             callee->results.size()));
  }
  add_parameters(decoder, arguments);
  if (const Handler handler = system_call(name, arguments.size()); handler != nullptr && !callee->is_defined) {
    add_parameters(decoder, results);
    return decoder.emit(handler);
  }
  const auto index = static_cast<int32_t>(callee - functions.begin());
  decoder.instruction.immediates[0] = index;
  decoder.emit(run_call);
  decoder.instruction.immediates[0] = index;
  add_parameters(decoder, results);
  decoder.emit(run_collect_results);
}

void decode_return(Decoder& decoder) {
  decoder.take("uni");
  const bool ends_thread = decoder.opcode() == "exit" || decoder.program().functions[decoder.function_index()].is_entry;
  decoder.instruction.immediates[0] = static_cast<int32_t>(decoder.function_index());
  decoder.emit(ends_thread ? run_exit : run_return);
}

// ---- The rest

void run_trap(Warp& warp, const Instruction& /*instruction*/, Mask mask) {
  throw warp.fault(FaultKind::Assertion, "the kernel trapped", first_lane(mask));
}

void decode_trap(Decoder& decoder) { decoder.emit(run_trap); }

void run_sleep(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) { warp.yield(); }

void decode_sleep(Decoder& decoder) {
  decoder.source(decoder.expect_type({Type::U32}));
  decoder.emit(run_sleep);
}

void decode_profiler_event(Decoder& decoder) {
  decoder.immediate(0, 15);
  decoder.emit(do_nothing);
}

/// Launches never overlap, so there is nothing to wait for.
void decode_grid_dependency(Decoder& decoder) {
  decoder.expect_one_of({"wait", "launch_dependents"});
  decoder.emit(do_nothing);
}

/// What each thread starts with: ptxas takes all that `.maxnreg` or the block's size allows.
int initial_register_budget(const Grid& grid) {
  constexpr int kRegisterFile = 65536;
  constexpr int kGroupThreads = kWarpsPerGroup * kLanes;
  const int groups = (grid.threads_per_block() + kGroupThreads - 1) / kGroupThreads;
  const int most = std::min(kRegisterFile / (groups * kGroupThreads) / 8 * 8, 256);
  return grid.entry.max_registers == 0 ? most : std::min<int>(most, (grid.entry.max_registers + 7) / 8 * 8);
}

/// An increase waits until other warps have given up enough. `mode` is 1 for one.
void run_set_register_budget(Warp& warp, const Instruction& instruction, Mask /*mask*/) {
  Block& block = warp.block();
  const int budget = warp.register_budget != 0 ? warp.register_budget : initial_register_budget(block.grid());
  const int change = instruction.immediates[0] - budget;
  if (instruction.mode != 0 ? change < 0 : change > 0) {
    throw warp.fault(FaultKind::InvalidOperand,
                     fmt::format("setmaxnreg goes the wrong way: each thread has {} registers", budget));
  }
  if (change > block.spare_registers) return warp.retry();
  block.spare_registers -= change;
  warp.register_budget = instruction.immediates[0];
}

void decode_set_register_budget(Decoder& decoder) {
  decoder.require_capability(90);
  decoder.instruction.mode = decoder.expect_one_of({"dec", "inc"});
  decoder.expect("sync");
  decoder.expect("aligned");
  decoder.expect_type({Type::U32});
  decoder.instruction.convergence = Convergence::Warp;
  decoder.instruction.immediates[0] = decoder.immediate(24, 256);
  if (decoder.instruction.immediates[0] % 8 != 0) decoder.fail("the count must be a multiple of 8");
  decoder.emit(run_set_register_budget);
}

constexpr Opcode kOpcodes[] = {
    {"bra", decode_branch},
    {"call", decode_call},
    {"ret", decode_return},
    {"exit", decode_return},
    {"trap", decode_trap},
    {"nanosleep", decode_sleep},
    {"pmevent", decode_profiler_event},
    {"griddepcontrol", decode_grid_dependency},
    {"setmaxnreg", decode_set_register_budget},
};

}  // namespace

std::span<const Opcode> control_opcodes() { return kOpcodes; }

void check_calls(const Program& program, Provenance& place) {
  std::vector<uint32_t> calls;
  for (uint32_t pc = 0; pc < program.code.size(); ++pc) {
    if (program.code[pc].run != run_call) continue;
    calls.push_back(pc);
    const Function& callee = program.functions[program.code[pc].immediates[0]];
    place = program.provenance[pc];
    if (!callee.is_defined) throw SyntaxError{fmt::format("the function `{}` has no body", callee.name)};
    if (callee.parameters.size() != program.code[pc].operands.size() ||
        callee.results.size() != program.code[pc + 1].operands.size()) {
      throw SyntaxError{fmt::format("the function `{}` does not match its declaration", callee.name)};
    }
  }
  // Calls to functions that call nothing are peeled away until only cycles remain.
  while (!calls.empty()) {
    std::vector<bool> makes_calls(program.functions.size());
    for (const uint32_t pc : calls) makes_calls[program.provenance[pc].function] = true;
    place = program.provenance[calls.front()];
    if (std::erase_if(calls, [&](uint32_t pc) { return !makes_calls[program.code[pc].immediates[0]]; }) == 0) {
      throw SyntaxError{"the simulator does not run recursive functions"};
    }
  }
}

}  // namespace tilec::sim
