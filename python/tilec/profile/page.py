"""The profile as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from importlib import resources
from string import Template
from typing import Any

from tilec.profile import table


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def to_html(profile: dict[str, Any]) -> str:
    kernels = [
        {
            **kernel,
            "facts": list(table.facts(kernel)),
            "lines": [{**line, "cells": table.cells(line)} for line in kernel["lines"]],
        }
        for kernel in profile["kernels"]
    ]
    # The page only ever assigns these strings as text, and without a "<" none of them can end the data's element.
    data = json.dumps({"headings": table.HEADINGS, "kernels": kernels}, separators=(",", ":")).replace("<", "\\u003c")
    script = _asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(_asset("page.html")).substitute(style=_asset("page.css"), script=script, digest=digest, data=data)
