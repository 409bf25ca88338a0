"""What a program written for a GPU observes. With a GPU these run on it, which shows that the expectations are real."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilec
import tilec.language as tl
from tilec import torch_support

torch = pytest.importorskip("torch")
F = torch.nn.functional
torch_support.install()
GPU = torch.device("cuda", 0)
COMPOSITE = torch._C.DispatchKeySet(torch._C.DispatchKey.CompositeExplicitAutograd)
emulated_only = pytest.mark.skipif(not torch_support.is_emulating_cuda(), reason="there is a real GPU")


@tilec.jit
def double(x, size, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(x + offsets, 2 * tl.load(x + offsets, offsets < size), offsets < size)


def doubled(x):
    assert x.is_cuda
    out = torch.empty(x.shape, device="cuda").copy_(x)
    double[(1,)](out, out.numel(), BLOCK=64)
    return out


ON_GPU = {
    "string": lambda: torch.ones(3, device="cuda"),
    "index": lambda: torch.ones(3, device=0),
    "device": lambda: torch.ones(3, device=GPU),
    "list": lambda: torch.tensor([1, 2], device="cuda:0"),
    "cuda": lambda: torch.ones(3).cuda(),
    "to": lambda: torch.ones(3).to("cuda", torch.float16, non_blocking=True),
    "to index": lambda: torch.ones(3).to(0),
    "to tensor": lambda: torch.ones(3).to(torch.ones(1).cuda()),
    "type": lambda: torch.ones(3).type(torch.cuda.HalfTensor),
    "type_as": lambda: torch.ones(3).type_as(torch.ones(1).cuda()),
    "like": lambda: torch.zeros_like(torch.ones(3).cuda()),
    "new": lambda: torch.ones(3).cuda().new_empty(2),
    "empty": lambda: torch.empty(0, device="cuda") + 1,
    "view": lambda: torch.ones(4, 4).cuda().t()[1:],
    "with a cpu scalar": lambda: torch.tensor(2.0) * torch.ones(3).cuda(),
    "list argument": lambda: torch.cat([torch.ones(3).cuda()] * 2),
    "tuple result": lambda: torch.ones(3, 3).cuda().max(0).indices,
    "functional": lambda: F.layer_norm(torch.ones(3, 3).cuda(), (3,)),
    "aten": lambda: torch.ops.aten.add.Tensor(torch.ones(3).cuda(), 1),
    "redispatch": lambda: torch.ops.aten.clone.default.redispatch(COMPOSITE, torch.ones(3).cuda()),
    "module": lambda: torch.nn.Linear(2, 2).cuda().weight,
    "module to": lambda: torch.nn.BatchNorm1d(2).to("cuda", torch.float16).running_mean,
    "module from meta": lambda: torch.nn.Linear(2, 2, device="meta").to_empty(device="cuda").weight,
    "deepcopy": lambda: copy.deepcopy(torch.nn.Linear(2, 2, device="cuda")).weight,
    "pickle": lambda: pickle.loads(pickle.dumps(torch.ones(3).cuda())),
    "legacy constructor": lambda: torch.cuda.FloatTensor([1, 2]),
    "vmap": lambda: torch.vmap(lambda x: x + torch.ones(2, device=x.device))(torch.ones(2, 2).cuda()),
    "recurrent": lambda: torch.nn.LSTM(2, 2).cuda()(torch.ones(1, 1, 2).cuda())[0],
    "sparse": lambda: torch.eye(3).cuda().to_sparse(),
}
if hasattr(torch.jit, "trace"):
    ON_GPU["traced"] = lambda: torch.jit.trace(torch.neg, torch.ones(2).cuda())(torch.ones(2).cuda())
ON_CPU = {
    "default": lambda: torch.ones(3),
    "numpy": lambda: torch.from_numpy(np.ones(3)),
    "cpu": lambda: torch.ones(3).cuda().cpu(),
    "to": lambda: torch.ones(3).cuda().to("cpu"),
    "like": lambda: torch.ones_like(torch.ones(3).cuda(), device="cpu"),
    "copy_": lambda: torch.ones(3).copy_(torch.ones(3).cuda()),
    "view_as": lambda: torch.ones(3).view_as(torch.ones(3).cuda()),
    "type": lambda: torch.ones(3).cuda().type(torch.FloatTensor),
    "redispatch": lambda: torch.ops.aten.clone.default.redispatch(COMPOSITE, torch.ones(3)),
    "pinned": lambda: torch.ones(3, pin_memory=True),
}


@pytest.mark.parametrize("make", ON_GPU.values(), ids=ON_GPU)
def test_tensor_is_on_the_gpu(make):
    tensor = make()
    assert (tensor.device, tensor.is_cuda, tensor.is_cpu, tensor.get_device()) == (GPU, True, False, 0)


@pytest.mark.parametrize("make", ON_CPU.values(), ids=ON_CPU)
def test_tensor_is_on_the_cpu(make):
    tensor = make()
    assert (tensor.device.type, tensor.is_cuda, tensor.is_cpu, tensor.get_device()) == ("cpu", False, True, -1)


def test_a_histogram_of_integers():
    counts = torch.histc(torch.tensor([0, 3, 3, 1], device="cuda", dtype=torch.int32), 4, min=0, max=3)
    assert counts.is_cuda and counts.dtype == torch.int32 and counts.tolist() == [1, 1, 0, 2]


def test_other_devices_are_left_alone():
    assert torch.ones(3).cuda().to("meta").device.type == "meta"
    assert torch.ones_like(torch.ones(3).cuda(), device="meta").device.type == "meta"


@pytest.mark.parametrize("name", ["cpu", "sim"])
def test_kernel_in_place_leaves_copies_alone(name):
    array = np.arange(5, dtype="float32")
    host = torch.from_numpy(array)
    moved = [host.cuda(), host.to("cuda"), torch.as_tensor(host, device="cuda"), torch.as_tensor(array, device="cuda")]
    for tensor in moved:
        before = tensor.cpu()
        with tilec.using_device(name):
            double[(1,)](tensor, 5, BLOCK=8)
        assert tensor.tolist() == [0, 2, 4, 6, 8]
        assert before.tolist() == array.tolist() == [0, 1, 2, 3, 4]


def test_staying_in_place_does_not_copy():
    host, gpu = torch.ones(3), torch.ones(3, device="cuda")
    assert host.cpu() is host and host.to("cpu") is host
    assert gpu.cuda() is gpu and gpu.to("cuda") is gpu and torch.as_tensor(gpu, device="cuda") is gpu
    assert gpu.to("cuda", torch.float32, False, True).data_ptr() != gpu.data_ptr()


def test_descriptions_name_the_gpu():
    tensor = torch.ones(1, device="cuda")
    assert repr(tensor) == "tensor([1.], device='cuda:0')"
    assert tensor.type() == "torch.cuda.FloatTensor"
    with pytest.raises(TypeError, match="can't convert cuda:0 device type tensor to numpy"):
        tensor.numpy()


def test_default_device():
    with torch.device("cuda"):
        assert torch.randn(2).is_cuda and torch.nn.Linear(2, 2).weight.is_cuda
        assert torch.get_default_device() == GPU
        assert not torch.ones(2, device="cpu").is_cuda
    assert not torch.ones(2).is_cuda


@emulated_only
def test_default_tensor_type():
    torch.set_default_tensor_type(torch.cuda.HalfTensor)
    try:
        assert isinstance(torch.ones(1), torch.cuda.HalfTensor)
    finally:
        torch.set_default_tensor_type("torch.FloatTensor")
    assert torch.ones(1).type() == "torch.FloatTensor"


def test_attention_backend_that_only_a_gpu_has():
    from torch.nn.attention import SDPBackend, sdpa_kernel

    x = torch.ones(1, 1, 8, 16, dtype=torch.float16, device="cuda")
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        assert torch.equal(F.scaled_dot_product_attention(x, x, x), x)


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_profiler(capfd):
    activity = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[activity.CPU, activity.CUDA]) as trace:
        torch.ones(2, device="cuda").neg()
    assert "aten::neg" in [event.name for event in trace.events()]
    assert "Failed to record" not in capfd.readouterr().err


def test_export():
    model, x = torch.nn.Linear(2, 2).cuda(), torch.ones(1, 2).cuda()
    assert torch.equal(torch.export.export(model, (x,)).module()(x), model(x))


def test_checkpoints_remember_the_device():
    file = io.BytesIO()
    torch.save([torch.ones(2), torch.ones(2).cuda()], file)
    for location, expected in [(None, [False, True]), ("cpu", [False, False]), ("cuda", [True, True])]:
        file.seek(0)
        assert [tensor.is_cuda for tensor in torch.load(file, map_location=location)] == expected


def test_threads():
    with ThreadPoolExecutor(2) as pool:
        assert pool.submit(lambda: doubled(torch.ones(2, device="cuda")).tolist()).result() == [2, 2]


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return doubled(x)

    @staticmethod
    def backward(context, gradient):
        return doubled(gradient)


def test_backward_across_devices():
    host = torch.ones(3, requires_grad=True)
    gpu = host.cuda()
    gpu.retain_grad()
    seen = []
    gpu.register_hook(lambda gradient: seen.append(gradient.device))
    (Double.apply(gpu) * 3).cpu().sum().backward()
    assert host.grad.tolist() == [6] * 3
    assert (host.grad.is_cuda, gpu.grad.is_cuda, seen) == (False, True, [GPU])


def test_autograd_grad_and_checkpointing():
    from torch.utils.checkpoint import checkpoint

    x = torch.ones(32, device="cuda", requires_grad=True)
    out = checkpoint(lambda x: F.dropout(Double.apply(x)), x, use_reentrant=False)
    (gradient,) = torch.autograd.grad(out.sum(), x)
    assert gradient.is_cuda and torch.equal(gradient, out)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(dtype):
    gpu, host = torch.ones(4, 4, device="cuda"), torch.ones(4, 4)
    with torch.autocast("cuda", dtype):
        product = gpu @ gpu
        assert torch.is_autocast_enabled("cuda") and not torch.is_autocast_enabled("cpu")
        assert (product.dtype, (host @ host).dtype) == (dtype, torch.float32)
        assert product.softmax(0).dtype == product.sum().dtype == F.layer_norm(product, (4,)).dtype == torch.float32
        assert product.relu().dtype == dtype
    assert (gpu @ gpu).dtype == torch.float32


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("torch.mv(wide, wide[0])", torch.float16),
        ("torch.einsum('ij,jk', wide, half)", torch.float16),
        ("torch.linalg.multi_dot([wide, half, wide])", torch.float16),
        ("torch.dot(half[0], wide[0])", torch.float32),
        ("torch.tensordot(wide, wide)", torch.float32),
        ("torch.dot(half[0], half[0])", torch.float16),
        ("half.scatter_add(0, half.long(), wide)", torch.float32),
        ("F.interpolate(half[None], scale_factor=2.0)", torch.float32),
        ("torch.linalg.vector_norm(half)", torch.float32),
        ("F.mse_loss(half, half)", torch.float32),
        ("F.pad(half, (1, 1), 'reflect')", torch.float16),
        ("F.max_pool3d(half[None, None], 1)", torch.float16),
        ("torch.cat([half, wide])", torch.float32),
    ],
)
def test_autocast_where_a_cpu_has_other_rules(expression, dtype):
    wide = torch.ones(4, 4, device="cuda", requires_grad=True)
    with torch.autocast("cuda", torch.float16):
        result = eval(expression, globals(), {"wide": wide, "half": wide.half()})
    result.sum().backward()
    assert result.is_cuda and result.dtype == dtype and wide.grad.dtype == torch.float32


def test_product_with_a_wider_result():
    x = torch.full((1, 1), 257, dtype=torch.float16, device="cuda")
    product = torch.mm(x, x, out_dtype=torch.float32)
    assert product.is_cuda and product.item() == 257 * 257


def test_custom_fwd_and_bwd():
    seen = []

    class Probe(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float16)
        def forward(context, x):
            seen.append(x.dtype)
            return x + 1

        @staticmethod
        @torch.amp.custom_bwd(device_type="cuda")
        def backward(context, gradient):
            seen.append(gradient.device)
            return gradient

    with torch.autocast("cuda"):
        out = Probe.apply(torch.ones(2, device="cuda", requires_grad=True))
    out.sum().backward()
    assert seen == [torch.float16, GPU]


def test_gpu_and_cpu_generators_are_independent():
    torch.manual_seed(1)
    first, second, host = torch.randn(4, device="cuda"), torch.randn(4, device="cuda"), torch.randn(4)
    assert not torch.equal(first, second)
    torch.manual_seed(1)
    assert torch.equal(torch.randn(4), host)
    assert torch.equal(torch.randn(4, device="cuda"), first)
    state = torch.cuda.get_rng_state()
    assert torch.equal(torch.randn(4, device="cuda"), second)
    torch.cuda.set_rng_state(state)
    assert torch.equal(torch.randn(4, device="cuda"), second)


def test_generator_state_is_a_seed_and_an_offset():
    generator = torch.Generator(device="cuda").manual_seed(7)
    assert isinstance(generator, torch.Generator) and isinstance(torch.default_generator, torch.Generator)
    assert generator.device.type == "cuda" and torch.Generator().device.type == "cpu"
    first = torch.rand(4, device="cuda", generator=generator)
    state = generator.get_state()
    assert state.view(torch.int64).tolist() == [7, 4]
    state.view(torch.int64)[1] = 0
    generator.set_state(state)
    assert torch.equal(torch.rand(4, device="cuda", generator=generator), first)


def test_streams_and_events():
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side
        start.record()
        doubled(torch.ones(2, device="cuda")).record_stream(side)
        end.record()
    torch.cuda.synchronize()
    assert torch.cuda.current_stream() == torch.cuda.default_stream() != side
    assert end.query() and start.elapsed_time(end) > 0


def test_queries():
    assert torch.cuda.is_available() and torch.cuda.is_bf16_supported() and torch.accelerator.is_available()
    with torch.cuda.device(torch.ones(1, device="cuda").device):
        assert torch.cuda.current_device() == 0
    assert "NVIDIA" in torch.cuda.get_device_name()
    assert torch.cuda.get_device_properties("cuda").multi_processor_count > 0
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() <= torch.cuda.mem_get_info()[1]


@emulated_only
def test_capability_follows_the_architecture():
    with tilec.using_device("cpu", "sm_86"):
        assert torch.cuda.get_device_capability() == (8, 6)


@emulated_only
def test_graphs_are_refused():
    with pytest.raises(NotImplementedError, match="CUDA graphs need a GPU"):
        torch.cuda.CUDAGraph()


def test_data_loader_pins_batches():
    (batch,) = torch.utils.data.DataLoader(torch.arange(4), batch_size=4, pin_memory=True)
    assert batch.is_pinned() and not torch.ones(1).is_pinned()
    assert batch.to("cuda", non_blocking=True).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("options", [{}, {"foreach": False}, {"fused": True}], ids=str)
def test_training_matches_the_cpu(options):
    def train(model, inputs):
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1, **options)
        scaler = torch.amp.GradScaler(inputs.device.type)
        for _ in range(3):
            optimizer.zero_grad()
            scaler.scale(model(inputs).square().mean()).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        assert optimizer.state[model.weight]["exp_avg"].device == inputs.device
        return model.weight.cpu()

    model, inputs = torch.nn.Linear(4, 4), torch.randn(8, 4)
    torch.testing.assert_close(train(copy.deepcopy(model).cuda(), inputs.cuda()), train(model, inputs))


def test_custom_op_has_a_kernel_for_each_device():
    @torch.library.custom_op("tilec_tests::scale", mutates_args=(), device_types="cuda")
    def scale(x: torch.Tensor) -> torch.Tensor:
        return doubled(x)

    scale.register_autograd(lambda context, gradient: doubled(gradient))
    x = torch.ones(2, device="cuda", requires_grad=True)
    out = scale(x)
    out.sum().backward()
    assert out.is_cuda and out.tolist() == x.grad.tolist() == [2, 2]
    with pytest.raises(NotImplementedError, match="'CPU' backend"):
        scale(torch.ones(2))
    scale.register_kernel("cpu")(lambda x: x * 3)
    assert (scale(torch.ones(1)).item(), scale(torch.ones(1).cuda()).item()) == (3, 2)


def test_triton_op():
    @torch.library.triton_op("tilec_tests::double", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        out = x.clone()
        torch.library.wrap_triton(double)[(1,)](out, out.numel(), BLOCK=8)
        return out

    assert operator(torch.ones(2, device="cuda")).tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_aten_operator_overridden_for_cuda():
    gpu, host = torch.ones(2, device="cuda"), torch.ones(2, dtype=torch.float16)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("sub.Tensor", lambda x, y, alpha=1: doubled(x), "CUDA")
        library.impl("eye", lambda n, device, **_: doubled(torch.ones(n, n, device=device)), "CUDA")
        assert torch.eye(1, device="cuda").item() == 2 and torch.eye(1).item() == 1
        assert (gpu - gpu).tolist() == [2, 2]
        assert (host - host).tolist() == (host - 1).tolist() == [0, 0]
        assert (host[0] - 0.5).dtype == torch.float16
    assert (gpu - gpu).tolist() == [0, 0]


def test_torch_compile():
    x = torch.ones(2, device="cuda")
    assert torch.compile(lambda x: doubled(x) + 1, fullgraph=True)(x).tolist() == [3, 3]
    assert torch.compile(mode="max-autotune")(doubled)(x).tolist() == [2, 2]
    assert torch.compile(Double).apply(x).tolist() == [2, 2]
    model = torch.nn.Linear(2, 2).cuda()
    compiled = torch.compile(model)
    assert compiled._orig_mod is model and torch.equal(compiled(x), model(x))


def test_operators_that_need_dynamo():
    x = torch.ones(2, device="cuda")
    out = torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x - 1, (x,))
    assert out.is_cuda and out.tolist() == [2, 2]


WRAPPED = {
    "native method": (torch.Tensor, "add_", lambda x: x.add_(1), 2),
    "Python method": (torch.Tensor, "norm", lambda x: x.norm(p=1), 1),
    "operator": (torch.Tensor, "__getitem__", lambda x: x[0], 1),
    "to": (torch.Tensor, "to", lambda x: x.cpu().to("cuda"), 1),
    "cuda": (torch.Tensor, "cuda", lambda x: x.cpu().cuda(), 1),
    "Python function": (F, "relu", lambda x: F.relu(x), 1),
    "native function": (torch, "neg", lambda x: torch.neg(x), -1),
    "initialiser": (torch.nn.init, "constant_", lambda x: torch.nn.init.constant_(x, 5), 5),
}


@pytest.mark.parametrize(("owner", "name", "use", "expected"), WRAPPED.values(), ids=WRAPPED)
def test_a_wrapper_in_place_of_a_function_runs_once(owner, name, use, expected, monkeypatch):
    x, original, calls = torch.ones(1, device="cuda"), getattr(owner, name), []

    def wrapper(*args, **kwargs):
        calls.append(name)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, wrapper)
    result = use(x)
    assert (calls, result.device, result.item()) == ([name], GPU, expected)


def test_a_replacement_that_uses_the_override_protocol_runs(monkeypatch):
    def relu(x):
        if torch.overrides.has_torch_function_unary(x):
            return torch.overrides.handle_torch_function(relu, (x,), x)
        return x + 1

    monkeypatch.setattr(F, "relu", relu)
    monkeypatch.setattr(F, "silu", torch.overrides.wrap_torch_function(lambda x: (x,))(lambda x: x + 2))
    x = torch.ones(1, device="cuda")
    assert (F.relu(x).item(), F.silu(x).item()) == (2, 3)


def test_a_subclass_that_overrides_to_is_called_once():
    calls = []

    class Counted(torch.nn.Parameter):
        def to(self, *args):
            calls.append(args)
            return super().to(*args)

    assert Counted(torch.ones(1)).to("cuda").is_cuda and calls == [("cuda",)]


@emulated_only
def test_sglang_finds_no_gpu_to_load_its_extensions_for():
    answers = [
        eval("torch.cuda.is_available()", {"torch": torch, "__name__": name}) for name in ("sglang.utils", "mine")
    ]
    assert answers == [False, True]


@emulated_only
def test_vllm_learns_about_the_gpu_that_triton_names(tmp_path, monkeypatch):
    (tmp_path / "vllm/platforms").mkdir(parents=True)
    (tmp_path / "vllm/platforms/interface.py").write_text("class UnspecifiedPlatform: pass\nDeviceCapability = complex")
    monkeypatch.syspath_prepend(tmp_path)
    from vllm.platforms.interface import UnspecifiedPlatform

    assert UnspecifiedPlatform().get_device_name(0) == torch.cuda.get_device_name()
    assert UnspecifiedPlatform().get_device_capability(0).real == torch.cuda.get_device_capability()[0]


def test_a_kernel_registered_for_cuda_may_pin_a_cpu_tensor():
    def copy_(target, source, non_blocking=False):
        raise AssertionError("a copy between CPU tensors reached the kernel for cuda")

    with torch.library._scoped_library("pinning", "DEF") as own, torch.library._scoped_library("aten", "IMPL") as aten:
        own.define("stage(Tensor x) -> Tensor")
        own.impl("stage", lambda x: torch.ones(2).pin_memory(), "CUDA")
        x = torch.ones(2, device="cuda")
        aten.impl("copy_", copy_, "CUDA")
        assert torch.ops.pinning.stage(x).tolist() == [1, 1]
