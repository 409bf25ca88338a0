#include "ir/text.h"

#include <gmock/gmock.h>

namespace tilec::ir {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kLoop = R"(kernel sum(%0: *f32 "x" divisible=16, %1: i32 "n" non_negative) {
  %2 = constant {bits=1} : i32
  %3 = constant {bits=0x3f800000} : f32
  %4 = for %2, %1, %2, %3 {num_stages=2} : f32 (%5: i32, %6: f32) {
    %7 = add_ptr %0, %5 : *f32
    %8 = load %7 {eviction=evict_last} : f32
    print %8 {dims=[0], text="a \"quoted\"\nline"}
    %9 = add.f %6, %8 : f32
    yield %9
  }
  store %0, %4
}
)";

TEST(Text, PrintsWhatItParsed) { EXPECT_EQ(print(parse(kLoop)), kLoop); }

TEST(Text, AThreadLevelKernelKeepsItsThreads) {
  constexpr std::string_view kText = "kernel f[48]() {\n  %0 = thread_id : i32\n}\n";
  EXPECT_EQ(print(parse(kText).clone()), kText);
  EXPECT_THAT([] { parse("kernel f() {\n  %0 = thread_id : i32\n}"); },
              ThrowsMessage<InternalError>(HasSubstr("not in a thread-level kernel")));
}

TEST(Text, ACloneIsIndependent) {
  const Function original = parse(kLoop);
  Function copy = original.clone();
  EXPECT_EQ(print(copy), kLoop);
  copy.body().ops[0]->attributes.bits = 2;
  EXPECT_EQ(print(original), kLoop);
}

TEST(Text, ASyntaxErrorHasItsPlace) {
  EXPECT_THAT([] { parse("kernel f() {\n  %a = conjure : i32\n}"); },
              ThrowsMessage<CompileError>(HasSubstr("<ir>:2:")));
}

TEST(Verifier, RefusesMixedTypes) {
  EXPECT_THAT([] { parse("kernel f(%a: i32, %b: i64) {\n %c = add %a, %b : i32\n}"); },
              ThrowsMessage<InternalError>(HasSubstr("add(i32, i64) -> (i32) breaks its type rule")));
}

TEST(Verifier, RefusesAValueOutsideItsRegion) {
  constexpr std::string_view kText = R"(kernel f(%c: i1, %p: *i32) {
    if %c () {
      %a = constant : i32
      yield
    } () {
      yield
    }
    store %p, %a
  })";
  EXPECT_THAT([&] { parse(kText); }, ThrowsMessage<InternalError>(HasSubstr("not defined here")));
}

}  // namespace
}  // namespace tilec::ir
