"""A few hundred generated kernels, the shrunk cases of faults that were fixed, and checks of the fuzzer itself."""

from pathlib import Path

import pytest

from fuzz.case import Case
from fuzz.generator import generate
from fuzz.reference import Invalid
from fuzz.sandbox import INVALID, SKIPPED, verdict
from fuzz.shrink import shrink

SEEDS_PER_TEST = 25
REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*.kernel"))


def case_text(*lines, programs=1):
    body = "".join(f"    {line}\n" for line in lines)
    return (
        f"launch = {{'grid': ({programs},), 'num_warps': 4}}\n"
        "arguments = {'x': Buffer('float16', 512, 100), 'y': Buffer('float16', 512, 8, 'output')}\n"
        f"@jit\ndef kernel(x, y):\n    i = tl.arange(0, 512)\n{body}"
    )


@pytest.mark.parametrize("first", range(0, 12 * SEEDS_PER_TEST, SEEDS_PER_TEST))
def test_generated_kernels_agree_with_numpy(device, first):
    verdicts = {seed: verdict(seed, [device.name], device.arch) for seed in range(first, first + SEEDS_PER_TEST)}
    assert {seed: each for seed, each in verdicts.items() if each not in (None, SKIPPED)} == {}
    assert list(verdicts.values()).count(None) > SEEDS_PER_TEST // 2


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_fixed_fault_stays_fixed(device, path):
    if (result := verdict(path.read_text(), [device.name], device.arch)) == SKIPPED:
        pytest.skip(f"{device.arch} cannot run it")
    assert result is None


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_the_assembler_takes_each_fixed_case(path):
    assert verdict(path.read_text(), ["assembler"], "sm_90") is None


def test_a_seed_always_gives_the_same_case():
    assert generate(7) == generate(7) != generate(8)


@pytest.mark.parametrize(
    ("line", "programs", "why"),
    [
        ("tl.store(y + i, tl.load(x + i))", 2, "programs race"),
        ("tl.store(y + i // 2, tl.load(x + i))", 1, "elements race"),
        ("tl.store(y + i, tl.load(x + i + 1))", 1, "out of bounds"),
        ("tl.store(y, tl.sum(tl.load(x + i)))", 1, "may be rounded"),
    ],
)
def test_reference_refuses_a_kernel_with_no_single_answer(line, programs, why):
    with pytest.raises(Invalid, match=why):
        Case(case_text(line, programs=programs))


def test_one_wrong_element_is_reported():
    case = Case(case_text("tl.store(y + i, tl.load(x + i))"))
    assert case.check("cpu") is None
    case.expected["y"][300] += 1
    assert case.check("cpu").report.startswith("1 of 512 elements of y are wrong\n  [300] is")


def test_shrinker_keeps_only_what_the_failure_needs():
    def still_fails(text):
        return "tl.cumsum" in text and verdict(text, [], None) != INVALID

    text = next(text for text in map(generate, range(1000)) if text.count("\n") > 60 and still_fails(text))
    smaller = shrink(text, still_fails)
    assert still_fails(smaller)
    assert len(smaller) < len(text) / 4
