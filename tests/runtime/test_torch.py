"""PyTorch's tensors as arguments, and on a real GPU its streams and graphs."""

import pytest
import triton
import triton.language as tl

import tilec
from tilec._core import cuda
from tilec.memory.views import footprint_of

torch = pytest.importorskip("torch")


@triton.jit
def add_one(x, stride, N: tl.constexpr):
    at = x + tl.arange(0, N) * stride
    tl.store(at, tl.load(at).to(tl.float32) + 1)


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "int32", "int64", "float16", "bfloat16", "float64", "float8_e4m3fn"]
)
def test_strided_view_of_each_dtype(device, dtype):
    whole = torch.zeros(10, device="cuda" if device.name == "cuda" else "cpu").to(getattr(torch, dtype))
    if dtype == "float8_e4m3fn" and device.capability < 89:
        pytest.skip("this architecture has no e4m3")
    add_one[(1,)](whole[1::2], 2, 4)
    assert whole.float().tolist() == [0, 1] * 4 + [0, 0]


def test_parameters_and_subclasses():
    class Shifted(torch.Tensor):
        def data_ptr(self):
            return super().data_ptr() + 4

    parameter, plain = torch.nn.Parameter(torch.zeros(2)), torch.zeros(3)
    add_one[(1,)](parameter, 1, 2)
    add_one[(1,)](plain.as_subclass(Shifted), 1, 2)
    assert (parameter.tolist(), plain.tolist()) == ([1, 1], [0, 1, 1])


def test_a_wrapper_is_as_large_as_its_data():
    class Packed:
        data = property(lambda self: tensor)
        shape = (3, 16)

        def data_ptr(self):
            return tensor.data_ptr()

    tensor = torch.zeros(3, 8, dtype=torch.uint8)
    assert footprint_of(Packed()) == (tensor.data_ptr(), tensor.data_ptr() + 24, 24)


def test_dtype_stands_for_a_tensor_in_warmup():
    assert add_one.warmup(torch.bfloat16, 1, 4, grid=(1,)).src.signature["x"] == "*bf16"


def test_meta_tensor_is_refused():
    with pytest.raises(ValueError, match="argument `x` is a tensor on meta"):
        add_one[(1,)](torch.zeros(4, device="meta"), 1, 4)


def test_stray_store_is_dropped_with_a_warning(capsys):
    x = torch.zeros(4)
    triton.jit(add_one.fn)[(1,)](x, 1 << 40, 2)
    assert x.tolist() == [1, 0, 0, 0] and "tilec check" in capsys.readouterr().err


def test_table_of_pointers_reaches_tensors_that_are_not_arguments():
    @triton.jit
    def through(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 5)

    target = torch.zeros(2)
    through[(1,)](torch.tensor([target.data_ptr() + 4]))
    assert target.tolist() == [0, 5]


@pytest.fixture
def gpu():
    """Unlike `device`, this leaves the native launch path in place."""
    if not cuda.gpu_present():
        pytest.skip("needs a GPU")
    with tilec.using_device("cuda"):
        yield


def test_cpu_tensor_is_refused_but_a_pinned_one_is_reached(gpu):
    with pytest.raises(ValueError, match="argument `x` is a CPU tensor"):
        add_one[(1,)](torch.zeros(4), 1, 4)
    pinned = torch.zeros(4).pin_memory()
    add_one[(1,)](pinned, 1, 4)
    torch.cuda.synchronize()
    assert pinned.tolist() == [1] * 4


def test_first_launch_is_captured_on_pytorchs_stream(gpu):
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    tuned = triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 2)], key=[])(triton.jit(add_one.fn))
    with torch.cuda.graph(graph):
        triton.jit(add_one.fn)[(1,)](x, 1, 4)
        tuned[(1,)](x, 1, 4)
    assert x.tolist() == [0] * 4
    graph.replay()
    graph.replay()
    assert x.tolist() == [4] * 4


def test_backward_launches_from_autograds_thread(gpu):
    class AddOne(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            triton.jit(add_one.fn)[(1,)](gradient, 1, 4)
            return gradient

    x = torch.zeros(4, device="cuda", requires_grad=True)
    AddOne.apply(x).backward(torch.ones(4, device="cuda"))
    assert x.grad.tolist() == [2] * 4


def test_tuning_and_timing_on_a_gpu(gpu):
    x = torch.zeros(1024, device="cuda")
    configs = [triton.Config({}, num_warps=warps) for warps in (1, 4, 8)]
    tuned = triton.autotune(configs, key=[], restore_value=["x"])(triton.jit(add_one.fn))
    tuned[(1,)](x, 1, 1024)
    assert x.tolist() == [1] * 1024
    for bench in (triton.testing.do_bench, triton.testing.do_bench_cudagraph):
        assert bench(lambda: tuned[(1,)](x, 1, 1024), rep=2) > 0


def test_cpu_executor_takes_cuda_tensors(gpu):
    x = torch.zeros(8, device="cuda")
    with tilec.using_device("cpu"):
        add_one[(1,)](x[4:], 1, 4)
    assert x.tolist() == [0] * 4 + [1] * 4
