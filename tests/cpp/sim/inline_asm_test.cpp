#include "sim/inline_asm.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

namespace tilec::sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

void run(const InlineAsm& snippet, const std::vector<void*>& results, const std::vector<const void*>& operands,
         int count) {
  snippet.run(results, operands, count);
}

TEST(InlineAsmTest, RunsOnACountThatIsNoMultipleOfAWarp) {
  std::vector<float> values(71);
  std::iota(values.begin(), values.end(), 0.0F);
  std::vector<float> squares(72, -1);
  run(InlineAsm("mul.f32 $0, $1, ${1};", "=f,f", {{4}, {4}}, {}), {squares.data()}, {values.data()}, 71);
  EXPECT_EQ(squares[33], 33 * 33);
  EXPECT_EQ(squares[70], 70 * 70);
  EXPECT_EQ(squares[71], -1);
}

TEST(InlineAsmTest, NarrowElementsShareRegisters) {
  const std::array<uint8_t, 6> bytes{1, 2, 3, 4, 5, 6};
  std::array<uint16_t, 7> widened{};
  const InlineAsm snippet("prmt.b32 $0, $2, 0, 0x4140; prmt.b32 $1, $2, 0, 0x4342;", "=r,=r,r", {{2}, {1}, 4}, {});
  run(snippet, {widened.data()}, {bytes.data()}, 6);
  EXPECT_THAT(widened, ElementsAre(1, 2, 3, 4, 5, 6, 0));
}

TEST(InlineAsmTest, TakesPredicatesAndTiedOperands) {
  const std::array<uint8_t, 2> flags{1, 0};
  const std::array<int64_t, 2> values{10, 20};
  std::array<int64_t, 2> results{};
  run(InlineAsm("@$2 add.s64 $0, $0, 1;", "=l,0,b", {{8}, {8, 1}}, {}), {results.data()}, {values.data(), flags.data()},
      2);
  EXPECT_THAT(results, ElementsAre(11, 20));
}

TEST(InlineAsmTest, ErrorsPointAtTheUsersLine) {
  const SourceLocation where{std::make_shared<SourceFile>(SourceFile{"user.py"}), {7, 3}};
  const auto refuses = [&](std::string_view text, std::string_view constraints, const std::string& why) {
    EXPECT_THAT(
        [&] {
          InlineAsm(text, constraints, {{4}, {4}}, where);
        },
        ThrowsMessage<ExecutionError>(testing::AllOf(HasSubstr("user.py:7:3"), HasSubstr(why))));
  };
  refuses("twiddle.b32 $0, $1;", "=r,r", "`twiddle.b32`");
  refuses("mov.b32 $0, $2;", "=r,r", "`$2` is not one of them");
  refuses("mov.b32 $0, $1;", "=r", "has 1 constraints");
  refuses("mov.b32 $0, $1;", "=r,h", "`h` of inline assembly cannot hold 4 bytes");
}

}  // namespace
}  // namespace tilec::sim
