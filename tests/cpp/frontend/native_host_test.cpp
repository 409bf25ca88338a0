#include "frontend/native_host.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "frontend/lower.h"
#include "ir/text.h"

namespace tilec::frontend {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kImports = "import math\nimport torch\nimport triton\nimport triton.language as tl\n";
constexpr const char* kStoresValue = "\n@triton.jit\ndef kernel(out):\n    tl.store(out, VALUE)\n";

class NativeHostTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::string write(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = std::filesystem::path(folder) / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
    return path;
  }

  NativeModule& load(const std::string& text) { return host.load_string(kImports + text, "file.py"); }

  ir::Function compile(NativeModule& module) {
    const Argument out = Argument::scalar(Type::pointer_to(DType::Int32));
    return lower(host, host.kernel(module, "kernel").function, {&out, 1});
  }

  /// The constant that the module's kernel stores.
  int64_t stored(NativeModule& module) {
    const ir::Function function = compile(module);
    return function.constant_int(function.body().ops.back()->operands[1]).value();
  }

  std::string folder = testing::TempDir() + "tilec-native-XXXXXX";
  NativeHost host;
};

TEST_F(NativeHostTest, EvaluatesTopLevelConstants) {
  const std::pair<const char*, int> cases[] = {
      {"VALUE = tl.constexpr(6 * 7)", 42},
      {"VALUE: tl.constexpr = 1\nVALUE = VALUE + 1\nVALUE *= 5", 10},
      {"A, B = 3, 4\nVALUE = int(math.sqrt(A**2 + B**2))", 5},
      {"def fib(n):\n    a, b = 0, 1\n    while n:\n        a, b, n = b, a + b, n - 1\n    return a\nVALUE = fib(10)",
       55},
      {"xs = []\nfor i in range(4):\n    xs.append(i * i)\nVALUE = sum(xs)", 14},
      {"def outer(n):\n    def inner(k):\n        return n * k\n    return inner\nVALUE = outer(3)(4)", 12},
      {"VALUE = 1 if triton.runtime.driver.active.get_current_target().backend == 'cuda' else 0", 1},
      {"VALUE = {'a': 1, 'b': 2}['b']", 2},
      {"VALUE = 1\nif triton.cdiv(5, 2) == 3:\n    VALUE = 2\nelse:\n    VALUE = 3", 2},
      {"VALUE = 1\nif __name__ == '__main__':\n    VALUE = torch.ones(1)", 1},
      {"class Sizes:\n    BLOCK = 64\nVALUE = Sizes.BLOCK", 64},
      {"from typing import NamedTuple\nclass P(NamedTuple):\n    x: int\n    y: int = 9\nVALUE = P(1).y", 9},
      {"x = torch.randn(3)\nwith torch.no_grad():\n    print(x)\nVALUE = 7", 7},
  };
  for (const auto& [text, expected] : cases)
    EXPECT_EQ(stored(load(std::string(text) + kStoresValue)), expected) << text;
}

TEST_F(NativeHostTest, RefusesWhatOnlyPythonCouldKnowAtItsUse) {
  for (const char* text :
       {"VALUE = torch.cuda.device_count()", "VALUE = 1\nif torch.cuda.is_available():\n    VALUE = 2",
        "from elsewhere import VALUE", "try:\n    import apex\n    VALUE = 1\nexcept ImportError:\n    VALUE = 0",
        "T = [1]\nT[0] = 2\nVALUE = T[0]",
        "try:\n    from elsewhere import VALUE\nexcept ImportError:\n    VALUE = 0"}) {
    NativeModule& module = load(std::string(text) + kStoresValue);
    EXPECT_THAT([&] { compile(module); },
                ThrowsMessage<CompileError>(AllOf(HasSubstr("'VALUE'"), HasSubstr("tl.store(out, VALUE)"),
                                                  HasSubstr("tl.constexpr parameter"))))
        << text;
    host.define(module, "VALUE", Value::integer(8));
    EXPECT_EQ(stored(module), 8);
  }
}

TEST_F(NativeHostTest, FollowsImports) {
  write("package/__init__.py", "from . import sizes\nfrom .helpers import *\n");
  write("package/sizes.py", "import package\nBLOCK = 20\n");
  write("package/helpers.py",
        "from triton import jit\nfrom .sizes import BLOCK\n@jit\ndef twice(x):\n    return 2 * x + BLOCK\n");
  const std::string path = write("package/ops/main.py", std::string(kImports) + R"(
import package.sizes
from .. import twice as double
try:
    from triton.language.gone import cdiv
except ImportError:
    from triton.language import cdiv

@triton.jit
def kernel(out):
    tl.store(out, double(cdiv(package.sizes.BLOCK, 3)))
)");
  write("package/ops/__init__.py", "");
  EXPECT_EQ(stored(host.load_file(path)), 34);
  EXPECT_THAT(host.loaded_files(), testing::IsSupersetOf({path, folder + "/package/helpers.py"}));
}

TEST_F(NativeHostTest, ReadsParametersAndDecorators) {
  NativeModule& module = load(R"(
def configs():
    return [triton.Config({"BLOCK": b}, num_warps=w) for b in (64, 128) for w in [2, 4] if b * w < 512]

@triton.heuristics({"WIDE": lambda args: args["n"] > 100})
@triton.autotune(configs(), ["n"], reset_to_zero=["x"], prune_configs_by={"perf_model": torch.model})
@triton.heuristics(values={"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit(do_not_specialize=[1], debug=True)
def kernel(x: torch.Tensor, n: tl.int64, WIDE: "tl.constexpr", EVEN: tl.constexpr, BLOCK: tl.constexpr = 32):
    pass

def wrapper():
    @triton.jit
    def inner(x):
        pass
)");
  EXPECT_THAT(host.kernel_names(module), ElementsAre("kernel", "inner"));
  const NativeKernel kernel = host.kernel(module, "kernel");
  EXPECT_TRUE(kernel.debug);
  EXPECT_FALSE(kernel.parameters[0].type);
  EXPECT_EQ(kernel.parameters[1].type, Type::of(DType::Int64));
  EXPECT_TRUE(kernel.parameters[1].do_not_specialize);
  EXPECT_TRUE(kernel.parameters[2].is_constexpr);
  EXPECT_EQ(kernel.parameters[4].fallback->repr(), "32");

  const Tuning tuning = host.tuning(kernel).value();
  ASSERT_EQ(tuning.configs.size(), 3U);
  EXPECT_EQ(tuning.configs[2].values[0].second.repr(), "128");
  EXPECT_EQ(tuning.configs[2].num_warps, 2);
  EXPECT_THAT(tuning.key, ElementsAre("n"));
  EXPECT_THAT(tuning.reset_to_zero, ElementsAre("x"));

  const std::vector<Heuristic> heuristics = host.heuristics(kernel);
  ASSERT_EQ(heuristics.size(), 2U);
  EXPECT_FALSE(heuristics[0].sees_config);
  EXPECT_TRUE(heuristics[1].sees_config);
  EXPECT_EQ(host.evaluate(heuristics[1], {{"n", Value::integer(192)}, {"BLOCK", Value::integer(64)}}).repr(), "True");
}

TEST_F(NativeHostTest, NamesWhatIsMissing) {
  EXPECT_THAT([&] { host.kernel(load(kStoresValue), "kernl"); },
              ThrowsMessage<CompileError>(HasSubstr("its kernels are kernel")));
  EXPECT_THAT([&] { host.load_file(folder + "/absent.py"); }, ThrowsMessage<CompileError>(HasSubstr("No such file")));
  EXPECT_THAT([&] { host.load_file(folder); }, ThrowsMessage<CompileError>(HasSubstr("Is a directory")));
}

TEST_F(NativeHostTest, CompilesOnManyThreads) {
  NativeModule& module = load("VALUE = 3\n@triton.jit\ndef kernel(out):\n    tl.store(out, tl.randint(VALUE, 0))\n");
  std::vector<std::string> texts(4);
  {
    std::vector<std::jthread> threads;
    for (std::string& text : texts) threads.emplace_back([&] { text = ir::print(compile(module)); });
  }
  EXPECT_THAT(texts, testing::Each(AllOf(HasSubstr("mulhi.u"), texts[0])));
}

}  // namespace
}  // namespace tilec::frontend
