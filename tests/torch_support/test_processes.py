"""When and where the emulation is installed."""

import os
import subprocess
import sys
import textwrap

import pytest

from tilec._core import cuda

pytestmark = pytest.mark.skipif(cuda.gpu_present(), reason="there is a real GPU")


def tilec_run(folder, source, **variables):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "tilec", "run", str(script)]
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_torch_is_not_imported_for_a_program_that_only_looks_for_it(tmp_path):
    source = """
        import importlib.util, sys, triton
        importlib.util.find_spec("torch")
        print("torch" in sys.modules)
    """
    assert tilec_run(tmp_path, source).stdout == "False\n"


def test_child_has_a_gpu_without_importing_triton_and_keeps_its_sitecustomize(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.CUSTOMISED = True")
    source = """
        import subprocess, sys
        code = "import torch; print(CUSTOMISED, torch.compile(torch.neg)(torch.compile(abs)(torch.ones(1).cuda())))"
        subprocess.run([sys.executable, "-c", code], check=True)
    """
    done = tilec_run(tmp_path, source, PYTHONPATH=os.pathsep.join([os.environ["PYTHONPATH"], str(tmp_path)]))
    assert done.stdout == "True tensor([-1.], device='cuda:0')\n"
    assert done.stderr.count("torch.compile runs eagerly") == 1


def test_emulation_can_be_turned_off(tmp_path):
    pytest.importorskip("torch")
    source = "import torch; print(torch.cuda.is_available())"
    assert tilec_run(tmp_path, source, TILEC_EMULATE_CUDA="0").stdout == "False\n"


def test_ranks_have_a_gpu_each_and_talk_through_gloo(tmp_path):
    pytest.importorskip("torch")
    source = f"""
        import os, torch, torch.distributed as dist

        rank = int(os.fork() == 0)
        torch.cuda.set_device(rank)
        dist.init_process_group("nccl", init_method="file://{tmp_path}/store", rank=rank, world_size=2)
        total = torch.full((1,), rank + 5, device="cuda")
        dist.all_reduce(total)
        os.write(1, f"{{total}} {{total.device}}\\n".encode())
        dist.barrier()
        dist.destroy_process_group()
    """
    done = tilec_run(tmp_path, source, LOCAL_WORLD_SIZE="2", GLOO_SOCKET_IFNAME="lo")
    assert sorted(line.split()[-1] for line in done.stdout.splitlines() if "tensor" in line) == ["cuda:0", "cuda:1"]
    assert done.stdout.count("[11]") == 2
