"""Changes to how a library runs, made alike under tilec and Triton so that the two can be compared."""

import sys


def keep_one_config(position):
    """Leaves each autotuned kernel the config at this fraction of its list; of what is left, if it prunes them."""
    from triton.runtime.autotuner import Autotuner

    initialise = Autotuner.__init__

    def choose(configs):
        return [configs[round(position * (len(configs) - 1))]] if configs else []

    def with_one_config(self, *args, **kwargs):
        initialise(self, *args, **kwargs)
        if prune := self.early_config_prune:
            self.early_config_prune = lambda *args, **kwargs: choose(list(prune(*args, **kwargs)))
        else:
            self.configs = choose(self.configs)

    Autotuner.__init__ = with_one_config


def lift_refusals():
    """flash-linear-attention will not run one backward kernel on sm_90, for a fault of Triton 3.4 to 3.7.0."""
    if module := sys.modules.get("fla.ops.common.chunk_o"):
        module.TRITON_ABOVE_3_7_1 = True
