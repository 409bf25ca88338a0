"""Python imports this as it starts, in an environment where `tilec enable` has run. It loads nothing until it must."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _FirstUse:
    def _start(self) -> "Any":
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        parent = os.path.abspath(os.path.join(__file__, *[os.pardir] * 3))
        sys.path += [] if parent in sys.path else [parent]
        import tilec.alias

        tilec.alias.install_for_environment()
        return tilec.alias.FINDER

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        # Inductor is adapted as each of its modules is imported, so that must start before any of them does.
        return self._start().find_spec(name) if name in ("triton", "torch._inductor") else None

    def find_distributions(self, context: "Any" = None) -> "Any":
        return self._start().find_distributions(context) if getattr(context, "name", None) == "triton" else []


if os.environ.get("TILEC_ENABLED", "").strip().lower() not in ("0", "false", "off", "no"):
    sys.meta_path.insert(0, _FirstUse())
