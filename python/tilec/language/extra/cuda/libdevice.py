"""Another name for `tilec.language.extra.libdevice`."""

import sys

from .. import libdevice

sys.modules[__name__] = libdevice
