#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>
#include <thread>

#include "sim/simulator.h"

namespace tilec::sim {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string kernel(const std::string& body, const std::string& attributes = "") {
  return ".version 8.8\n.target sm_90a\n.address_size 64\n.extern .shared .align 16 .b8 shared[];\n"
         ".file 1 \"user.py\"\n.visible .entry kernel(.param .u64 pointer) " +
         attributes + " {\n.reg .pred %p;\n.reg .b32 %r<8>;\n.reg .b64 %d<4>;\nld.param.u64 %d0, [pointer];\n" + body +
         "\n}";
}

class LaunchTest : public testing::Test {
 protected:
  Fault fault_of(const std::string& body, std::vector<SourceFilePtr> sources = {}) {
    try {
      Module(kernel(body), std::move(sources)).run("kernel", launch);
    } catch (const Fault& fault) {
      return fault;
    }
    throw std::logic_error("the kernel had no fault");
  }

  std::array<uint32_t, 24> words{};
  uint64_t address = reinterpret_cast<uint64_t>(words.data());
  std::array<const void*, 1> parameters{&address};
  Launch launch{.parameters = parameters, .memory = {{address, sizeof words, "words"}}};
};

TEST_F(LaunchTest, EveryThreadOfAThreeAxisGridKnowsItsPlace) {
  launch.grid = {1, 2, 2};
  launch.block = {1, 3, 2};
  Module(kernel(R"(
      mov.u32 %r0, %ctaid.z; mov.u32 %r1, %ctaid.y; mov.u32 %r2, %tid.z; mov.u32 %r3, %tid.y;
      mad.lo.u32 %r0, %r0, 2, %r1; mad.lo.u32 %r0, %r0, 2, %r2; mad.lo.u32 %r0, %r0, 3, %r3;
      mad.wide.u32 %d1, %r0, 4, %d0; red.global.add.u32 [%d1], 1;)"))
      .run("kernel", launch);
  EXPECT_THAT(words, testing::Each(1));
}

TEST_F(LaunchTest, FaultHasItsKindBlockAndSourceLine) {
  launch.grid = {3, 1, 1};
  launch.block = {2, 1, 1};
  launch.shared_bytes = 4;
  const auto source = std::make_shared<SourceFile>(SourceFile{"user.py", "scratch[0] = thread\n", 40});
  const Fault fault = fault_of(
      "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p, %r0, 2; mov.u32 %r1, %tid.x;\n.loc 1 40 1\n@%p st.shared.b32 [shared], "
      "%r1;",
      {source});
  EXPECT_EQ(name_of(fault.kind()), "shared-race");
  EXPECT_EQ(fault.block()[0], 2U);
  EXPECT_THAT(fault.what(), HasSubstr("user.py:40:1: error: shared-memory race"));
  EXPECT_THAT(fault.what(), HasSubstr("scratch[0] = thread"));
}

TEST_F(LaunchTest, ReadOnlyMemoryIsNotWritten) {
  launch.memory[0].writable = false;
  EXPECT_THAT(fault_of("ld.global.b32 %r0, [%d0]; st.global.b32 [%d0], 1;").message(), HasSubstr("read-only"));
  EXPECT_EQ(words[0], 0U);
}

TEST_F(LaunchTest, AsksAboutMemoryThatItWasNotGiven) {
  launch.find_memory = [range = launch.memory[0]](uint64_t) { return range; };
  launch.memory.clear();
  EXPECT_EQ(fault_of("st.global.b32 [%d0+92], 5; st.global.b32 [%d0+96], 5;").kind(), FaultKind::OutOfBounds);
  EXPECT_EQ(words.back(), 5U);
}

TEST_F(LaunchTest, PollCancelsEveryThreadOfAnEndlessKernel) {
  launch.grid = {8, 1, 1};
  launch.threads = 3;
  launch.poll = [launcher = std::this_thread::get_id(), calls = 0]() mutable {
    EXPECT_EQ(std::this_thread::get_id(), launcher);
    if (++calls == 3) throw std::runtime_error("interrupted");
  };
  const Module module(kernel("mov.b64 %d1, 0; again: add.u64 %d1, %d1, 1; bra again;"));
  EXPECT_THROW(module.run("kernel", launch), std::runtime_error);
}

TEST_F(LaunchTest, RefusesWhatTheDriverWould) {
  const Module module(kernel("", ".reqntid 64"));
  EXPECT_THAT([&] { module.run("other", launch); }, ThrowsMessage<LaunchError>(HasSubstr("no entry named `other`")));
  EXPECT_THAT([&] { module.run("kernel", launch); },
              ThrowsMessage<LaunchError>(HasSubstr("needs blocks of (64, 1, 1)")));
  launch.block = {64, 1, 1};
  launch.shared_bytes = 228 << 10;
  EXPECT_THROW(module.run("kernel", launch), OutOfResources);
  launch.parameters = {};
  EXPECT_THAT([&] { module.run("kernel", launch); }, ThrowsMessage<LaunchError>(HasSubstr("takes 1 parameters")));
}

TEST(ParserTest, EveryTruncationOfAModuleIsAcceptedOrRefusedCleanly) {
  const std::string text =
      ".global .b8 table[] = {1, 2};\n/* note */" +
      kernel("{ .param .b32 a; again: @!%p ld.v2.f32 {%r0, _}, [%d0+-4]; add.f32 %r1, %r0, 1.5e-3; }");
  size_t refused = 0;
  for (size_t length = 0; length <= text.size(); ++length) {
    try {
      Module(text.substr(0, length));
    } catch (const ExecutionError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, text.size() / 2);
  EXPECT_THAT(Module(text).entries(), testing::ElementsAre("kernel"));
}

}  // namespace
}  // namespace tilec::sim
