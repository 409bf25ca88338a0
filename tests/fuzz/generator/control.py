"""The headers of loops and branches."""

import contextlib

from fuzz.generator import compute
from fuzz.generator.writer import Counter

MOST_TRIPS = 6


def scalar_condition(writer):
    if (value := writer.find(lambda each: each.shape == ())) and writer.chance(0.5):
        return compute.condition(writer, value)
    counter = writer.choice(writer.counters).text
    return writer.choice(
        [f"{counter} % 2 == 0", f"{counter} > 0", f"{counter} < {writer.number(writer.randint(0, 3))}"]
    )


@contextlib.contextmanager
def loop(writer):
    """A loop of any form that goes round from 0 to MOST_TRIPS times, and fewer if it is nested.

    It yields the statements with which its body may leave a trip early.
    """
    index = writer.name("i")
    limit = writer.randint(0, MOST_TRIPS if writer.depth == 0 else 3)
    form = writer.pick({"range": 8, "tl.range": 4, "down": 1.5, "static": 0.7, "while": 1, "by program": 2})
    if writer.is_tidy and form not in ("tl.range", "by program"):
        form = "range"
    if writer.chance(0.02):
        form = "never"
    start, step = writer.choice([(0, 1)] * 5 + [(1, 1), (0, 2), (1, 3)])
    counter = Counter(index, max(limit, 1), str(start), step)
    bounds = f"{start}, {writer.number(limit)}, {writer.number(step)}"
    if form == "down":
        counter.first, counter.step = str(limit - 1), -step
        header = f"for {index} in range({writer.number(limit - 1)}, -1, {writer.number(-step)}):"
    elif form == "static":
        header = f"for {index}_ in tl.static_range({start}, {min(limit, 3)}, {step}):"
    elif form == "while":
        counter.before.append(f"{index} = tl.full((), {start}, tl.int32)")
        header = f"while {index} < {writer.number(limit)}:"
    elif form == "by program":
        header = f"for {index} in range({start}, {writer.number(limit)} - tl.program_id(0), {step}):"
    elif form == "never":
        header = f"for {index} in range({writer.choice(['1, 1', '1, 0', 'tl.program_id(0), 0'])}, {writer.number(2)}):"
    elif form == "tl.range":
        hint = writer.choice(
            [f"num_stages={writer.randint(1, 5)}"] * 4 + ["loop_unroll_factor=2", "warp_specialize=True"]
        )
        header = f"for {index} in tl.range({bounds}, {hint}):"
    else:
        header = f"for {index} in range({bounds}):"
    with writer.body(header, counter):
        if form == "static":
            writer.emit(f"{index} = tl.cast({index}_, tl.int32)")
        elif writer.chance(0.1):  # Triton drops a hint on a loop's variable, so it may be false.
            writer.emit(f"tl.multiple_of({index}, 16)")
        yield {"static": [], "while": ["break", "return"]}.get(form, ["break", "continue", "return"])
        if form == "while":
            counter.ending.append(f"{index} += {step}")
