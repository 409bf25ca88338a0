"""The tile language, which kernels import as `tl`. docs/language.md describes it."""

from . import core as core
from . import extra as extra
from . import math as math
from . import random as random
from . import standard as standard
from . import target_info as target_info
from .core import *  # noqa: F403
from .math import *  # noqa: F403
from .random import *  # noqa: F403
from .standard import *  # noqa: F403
