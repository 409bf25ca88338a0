#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <span>
#include <thread>

#include "cuda/device.h"
#include "support/narrow_float.h"
#include "tilec/tilec.h"

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif

namespace tilec {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

/// Gives the tests a cache of their own, and the mock driver unless the machine has a GPU.
class Environment : public testing::Environment {
  void SetUp() override {
    folder_ = testing::TempDir() + "tilec-XXXXXX";
    setenv("TILEC_CACHE_DIR", mkdtemp(folder_.data()), 1);
    if (!std::filesystem::exists("/dev/nvidiactl")) {
      const auto mock = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "libmock_cuda.so";
      setenv("TILEC_LIBCUDA", mock.c_str(), 1);
    }
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string folder_;
};
const auto* const kEnvironment = testing::AddGlobalTestEnvironment(new Environment);

Module module_of(const std::string& body) {
  return Module::from_string("import triton\nimport triton.language as tl\n" + body);
}

Module workload(const std::string& name) { return Module::from_file(TILEC_SOURCE_DIR "/benchmarks/workloads/" + name); }

template <class Action>
std::string failure_of(tilec_status expected, const Action& action) {
  try {
    action();
  } catch (const Failure& failure) {
    EXPECT_EQ(failure.status(), expected) << failure.what();
    return failure.what();
  }
  return "no failure";
}

/// Values in the memory of a place.
template <class T>
class Array {
 public:
  Array(const Place& place, std::vector<T> values) : host_(std::move(values)) {
    if (place.device != TILEC_CUDA) return;
    cuda::copy(gpu_.emplace(bytes()).address(), reinterpret_cast<uint64_t>(host_.data()), bytes(), nullptr);
  }

  std::span<T> span() { return {gpu_ ? reinterpret_cast<T*>(gpu_->address()) : host_.data(), host_.size()}; }
  Memory as(tilec_dtype dtype) { return {span().data(), dtype, bytes()}; }

  const std::vector<T>& read() {
    if (gpu_) {
      cuda::copy(reinterpret_cast<uint64_t>(host_.data()), gpu_->address(), bytes(), nullptr);
      cuda::synchronize(nullptr);
    }
    return host_;
  }

 private:
  size_t bytes() const { return host_.size() * sizeof(T); }

  std::vector<T> host_;
  std::optional<cuda::Buffer> gpu_;
};

class OnEveryDevice : public testing::TestWithParam<tilec_device> {
 protected:
  template <class T>
  Array<T> filled(size_t count, T value) const {
    return {place, std::vector<T>(count, value)};
  }

  const Place place{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Api, OnEveryDevice, testing::Values(TILEC_CPU, TILEC_SIMULATOR, TILEC_CUDA));

TEST_P(OnEveryDevice, VectorAddFromAFileThatImportsPyTorch) {
  Array<float> a = filled(1500, 1.5F), b = filled(1500, 2.0F), out = filled(1501, -1.0F);
  const Kernel add = workload("streaming.py").kernel("add_kernel").with("BLOCK", 1024);
  add.launch(place, {cdiv(1500, 1024)}, a.span(), b.span(), out.span(), 1500);
  EXPECT_THAT(std::span(out.read()).first(1500), Each(3.5F));
  EXPECT_EQ(out.read().back(), -1);
}

TEST_P(OnEveryDevice, AThreadLevelKernel) {
  const Module module = module_of(R"(
from tilec import simt

@simt.jit
def count(out):
    tl.store(out + simt.thread_id(), simt.allreduce_sum(1, threads=simt.num_threads()))
)");
  Array<int32_t> out = filled(4, 0);
  module.kernel("count").launch(place, {1}, out.span(), named("num_threads", 3));
  EXPECT_THAT(out.read(), ElementsAre(3, 3, 3, 0));
}

TEST_P(OnEveryDevice, Softmax) {
  Array<float> x(place, {0, std::log(3.0F), 5, 5}), out = filled(4, 0.0F);
  workload("rows.py").kernel("softmax_kernel").launch(place, {2}, x.span(), out.span(), 2, 16, named("num_warps", 1));
  EXPECT_THAT(out.read(), testing::Pointwise(testing::FloatNear(1e-6), std::vector<float>{0.25, 0.75, 0.5, 0.5}));
}

TEST_P(OnEveryDevice, MatmulThroughPointersAndThroughDescriptors) {
  constexpr int kSide = 128;
  Array<uint16_t> a = filled(kSide * kSide, float_to_f16(2)), b = filled(kSide * kSide, float_to_f16(3));
  Array<uint16_t> c = filled<uint16_t>(kSide * kSide, 0), d = filled<uint16_t>(kSide * kSide, 0);
  const Module module = workload("matrices.py");
  module.kernel("matmul_kernel")
      .launch(place, {4}, a.as(TILEC_FLOAT16), b.as(TILEC_FLOAT16), c.as(TILEC_FLOAT16), kSide, kSide, kSide, 64, 64,
              32);
  EXPECT_THAT(c.read(), Each(float_to_f16(6 * kSide)));

  const auto tiled = [](Array<uint16_t>& x) {
    return Descriptor(x.as(TILEC_FLOAT16), {kSide, kSide}, {kSide, 1}, {64, 64});
  };
  module.kernel("matmul_tma_kernel").launch(place, {4}, tiled(a), tiled(b), tiled(d), kSide, kSide, kSide, 64, 64, 64);
  EXPECT_EQ(d.read(), c.read());
}

constexpr const char* kTuned = R"(
@triton.autotune([triton.Config({"BLOCK": 2**k}) for k in (12, 3, 6, 4)], key=["n"], reset_to_zero=["total"],
                 restore_value=["x"], cache_results=True)
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def bump(x, total, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(BLOCK <= 64)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + 1 + EVEN, i < n)
    tl.atomic_add(total, tl.sum((i < n).to(tl.int32)))
)";

TEST_P(OnEveryDevice, TuningLeavesTheEffectOfOneLaunch) {
  Array<int> x = filled(256, 0), total = filled(1, 99);
  std::vector<int64_t> blocks;
  const auto grid = [&](Meta meta) { return Grid{cdiv(meta["n"], blocks.emplace_back(meta["BLOCK"]))}; };
  const Kernel bump = module_of(kTuned).kernel("bump");
  bump.launch(place, grid, x.span(), total.span(), 256);
  EXPECT_THAT(x.read(), Each(2));
  EXPECT_THAT(total.read(), ElementsAre(256));
  EXPECT_EQ(blocks.size() > 1, GetParam() == TILEC_CUDA);

  const int64_t winner = blocks.back();
  blocks.clear();
  bump.launch(place, grid, x.span(), total.span(), 256);
  module_of(kTuned).kernel("bump").launch(place, grid, x.span(), total.span(), 256);
  bump.with("BLOCK", 32).launch(place, grid, x.span(), total.span(), 255);
  EXPECT_THAT(blocks, ElementsAre(winner, winner, 32));
  EXPECT_THAT(std::span(x.read()).first(255), Each(7));
}

TEST_P(OnEveryDevice, TuningTriesOnlyWhatPruningKeeps) {
  const auto source = [](const std::string& kept) {
    return R"(
def prune(configs, named, **kwargs):
    return [c for c in configs if )" +
           kept + R"(]
@triton.autotune([triton.Config({"BLOCK": b}) for b in (64, 8, 16)], key=["n"], prune_configs_by={"early_config_prune": prune})
@triton.jit
def mark(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 1)
)";
  };
  Array<int> x = filled(64, 0);
  module_of(source("c.kwargs['BLOCK'] * 2 == named['n']")).kernel("mark").launch(place, {1}, x.span(), 16);
  EXPECT_EQ(std::ranges::count(x.read(), 1), 8);
  EXPECT_ANY_THROW(module_of(source("named['x'].is_contiguous()")).kernel("mark").launch(place, {1}, x.span(), 16));
}

TEST_P(OnEveryDevice, ThreadsCompileAndLaunchAtOnce) {
  const Kernel add = workload("streaming.py").kernel("add_kernel");
  std::vector<std::jthread> threads;
  for (int index = 0; index < 6; ++index) {
    threads.emplace_back([&, block = 64 << index % 3] {
      Array<int> x = filled(64, 1);
      for (int i = 0; i < 4; ++i) add.launch(place, {1}, x.span(), x.span(), x.span(), 64, block);
      EXPECT_THAT(x.read(), Each(16));
    });
  }
}

TEST(Api, EveryKindOfArgument) {
  const Module module = module_of(R"(
@triton.jit
def kinds(out, flag, large, real, missing, pair, MODE: tl.constexpr, TYPE: tl.constexpr, SCALE: tl.constexpr = 10):
    tl.static_assert(missing is None)
    tl.store(out, flag)
    tl.store(out + 1, large >> 60)
    tl.store(out + 2, real.to(TYPE) * SCALE)
    tl.store(out + 3, tl.load(pair[0]) + pair[1])
    tl.store(out + 4, 1 if MODE == "one" else 2)
)");
  double out[5] = {};
  const std::vector<int8_t> small = {-4};
  const Kernel kinds = module.kernel("kinds").with("MODE", std::string("two")).with("TYPE", TILEC_INT32);
  kinds.launch(on_cpu(), {}, out, true, ~uint64_t{0}, 2.75, nullptr, tuple(small, 7));
  EXPECT_THAT(out, ElementsAre(1, 15, 20, 3, 2));
  kinds.with("MODE", "one")
      .launch(on_cpu(), {}, out, false, 1U << 31, 1.0F, nullptr, tuple(small, 1), named("SCALE", 3));
  EXPECT_THAT(out, ElementsAre(0, testing::_, 3, -3, 1));
}

#if __has_include(<dlpack/dlpack.h>)
TEST(Api, DLPackTensorGivesItsTypeOffsetAndDevice) {
  std::vector<int64_t> data = {1, 2, 3, 4};
  int64_t shape[] = {3};
  DLTensor tensor{data.data(), {kDLCPU, 0}, 1, {kDLInt, 64, 1}, shape, nullptr, sizeof(int64_t)};
  const Kernel add = workload("streaming.py").kernel("add_kernel").with("BLOCK", 4);
  add.launch(on_cpu(), {}, tensor, tensor, tensor, 3);
  EXPECT_THAT(data, ElementsAre(1, 4, 6, 8));
  EXPECT_THAT(failure_of(TILEC_LAUNCH_ERROR, [&] { add.launch(on_stream(), {}, tensor, tensor, tensor, 3); }),
              HasSubstr("argument `a` is a CPU tensor, and this launch is on a GPU"));
}
#endif

TEST(Api, NameThatOnlyPythonKnowsCanBeDefined) {
  Module module = module_of(R"(import torch
WIDTH = tl.constexpr(torch.cuda.device_count())
@triton.jit
def width(out):
    tl.store(out, WIDTH)
)");
  EXPECT_THAT(module.kernel_names(), ElementsAre("width"));
  std::vector<int> out(1);
  const auto launch = [&] { module.kernel("width").launch(on_cpu(), {}, out); };
  EXPECT_THAT(failure_of(TILEC_COMPILE_ERROR, launch), testing::AllOf(HasSubstr("<string>:"), HasSubstr("help:")));
  module.define("WIDTH", 6);
  launch();
  EXPECT_THAT(out, ElementsAre(6));
}

TEST(Api, BadLaunchesAreNamed) {
  const Kernel add = workload("streaming.py").kernel("add_kernel");
  std::vector<float> x(16);
  const auto refusal = [&](const Place& place, Grid grid, auto&&... arguments) {
    return failure_of(TILEC_LAUNCH_ERROR, [&] { add.launch(place, grid, arguments...); });
  };
  EXPECT_THAT(refusal(on_cpu(), {}, x, x, x, 16), HasSubstr("add_kernel is missing its argument `BLOCK`"));
  EXPECT_THAT(refusal(on_cpu(), {}, x, x, x, 16, 16, 16), HasSubstr("takes 5 positional arguments but 6 were given"));
  EXPECT_THAT(refusal(on_cpu(), {}, x, x, x, 16, 16, named("n", 2)), HasSubstr("multiple values for argument `n`"));
  EXPECT_THAT(refusal(on_cpu(), {}, x, x, x, 16, named("BLOK", 16)), HasSubstr("`BLOK` is neither a parameter"));
  EXPECT_THAT(refusal(on_cpu(), {}, x.data(), x, x, 16, 16), HasSubstr("argument `a` has no size"));
  EXPECT_THAT(refusal(on_cpu(), {1, 70000, 70000}, x, x, x, 16, 16), HasSubstr("too large on axes 1 and 2"));
  EXPECT_THAT(refusal(on_simulator(70), {}, x, x, x, 16, 16), HasSubstr("unknown architecture"));
  EXPECT_THAT(refusal(on_stream(), {}, x, x, x, 16, 16), HasSubstr("`a` points to memory that the current GPU cannot"));
  EXPECT_THAT(refusal(on_cpu(), {}, Descriptor(x, {5, 4}, {4, 1}, {4, 4}), x, x, 16, 16),
              HasSubstr("passes its storage"));
  EXPECT_THAT(failure_of(TILEC_COMPILE_ERROR, [&] { add.launch(on_cpu(), {}, x, x, x, 16, 0); }),
              HasSubstr("streaming.py:"));
  EXPECT_THAT(failure_of(TILEC_COMPILE_ERROR, [] { workload("streaming.py").kernel("sub"); }), HasSubstr("add_kernel"));
  EXPECT_THAT(failure_of(TILEC_COMPILE_ERROR, [] { workload("absent.py"); }), HasSubstr("absent.py"));
  EXPECT_THROW(add.launch(
                   on_cpu(), [](Meta) -> Grid { throw std::range_error("mine"); }, x, x, x, 16, 16),
               std::range_error);
}

TEST(CApi, NullsAndExceptionsBecomeStatuses) {
  tilec_module* module = nullptr;
  tilec_kernel* kernel = nullptr;
  EXPECT_EQ(tilec_module_from_file(nullptr, &module), TILEC_LAUNCH_ERROR);
  EXPECT_STREQ(tilec_last_error(), "tilec_module_from_file was given a null pointer");
  EXPECT_EQ(tilec_module_from_string("def (", &module), TILEC_COMPILE_ERROR);
  EXPECT_EQ(module, nullptr);
  ASSERT_EQ(tilec_module_from_string("import triton\n@triton.jit\ndef nothing(x):\n    pass\n", &module), TILEC_OK);
  ASSERT_EQ(tilec_kernel_from_module(module, "nothing", &kernel), TILEC_OK);
  tilec_module_free(module);

  tilec_launch_config config{.device = TILEC_CPU, .grid = {1, 1, 1}};
  for (const tilec_kind kind : {TILEC_STRING, TILEC_DLPACK, TILEC_DESCRIPTOR, TILEC_MEMORY}) {
    const tilec_argument empty{.kind = kind, .as = {.memory = {}}};
    EXPECT_EQ(tilec_launch(kernel, &config, &empty, 1), TILEC_LAUNCH_ERROR);
  }
  const tilec_argument none{};
  EXPECT_EQ(tilec_launch(kernel, &config, &none, 1), TILEC_OK);
  config.grid_function = [](void*, const tilec_meta*, int64_t*) -> tilec_status { throw 1; };
  EXPECT_EQ(tilec_launch(kernel, &config, &none, 1), TILEC_INTERNAL_ERROR);
  tilec_kernel_free(kernel);
}

}  // namespace
}  // namespace tilec
