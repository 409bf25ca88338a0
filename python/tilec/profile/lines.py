"""The figures for one source line, and what they suggest."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

COUNTS = ("bytes_loaded", "bytes_stored", "lanes", "active_lanes", "sectors", "ideal_sectors", "flops", "dot_bit_flops")
"""The figures that are scaled from the sampled programs up to the grid."""

_WASTEFUL_SECTORS = 1.2
_MOSTLY_MASKED = 0.5
_CONTENDED = 8


class Line:
    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self.remarks: dict[tuple[str, str], None] = {}
        self._lane_stride = 0

    def add(self, cost: dict[str, int], scale: float) -> None:
        self.totals.update({name: round(cost[name] * scale) for name in COUNTS})
        self.totals.update({name: cost[name] for name in ("atomic_updates", "atomic_addresses")})
        self._lane_stride = self._lane_stride or cost["lane_stride"]

    def _ratio(self, top: str, bottom: str) -> float | None:
        return self.totals[top] / self.totals[bottom] if self.totals[bottom] else None

    def _observations(self, figures: dict[str, Any]) -> list[tuple[str, str]]:
        notes = []
        if (figures["sector_ratio"] or 0) >= _WASTEFUL_SECTORS:
            if self._lane_stride:
                cause = f"strided: neighbouring lanes are {abs(self._lane_stride)} bytes apart"
            else:
                cause = "the addresses are scattered, or rows are short or do not start on a 32-byte boundary"
            notes.append(("sectors", f"{figures['sector_ratio']:.1f} times the ideal number; {cause}"))
        if figures["active_share"] is not None and figures["active_share"] < _MOSTLY_MASKED:
            share = figures["active_share"]
            notes.append(
                ("mask", f"mostly false: {share:.0%} of the lanes are active; a smaller block would fit better")
            )
        if (figures["updates_per_address"] or 0) >= _CONTENDED:
            updates = figures["updates_per_address"]
            notes.append(("contention", f"each address is updated {updates:.0f} times; combine in the program first"))
        return notes

    def to_json(self) -> dict[str, Any]:
        ways = [re.match(r"\d+", message) for topic, message in self.remarks if topic == "bank-conflicts"]
        figures = {
            **{
                name: self.totals[name]
                for name in ("bytes_loaded", "bytes_stored", "sectors", "ideal_sectors", "flops")
            },
            "active_share": self._ratio("active_lanes", "lanes"),
            "sector_ratio": self._ratio("sectors", "ideal_sectors"),
            "updates_per_address": self._ratio("atomic_updates", "atomic_addresses"),
            "bank_conflict_ways": max((int(way[0]) for way in ways if way), default=None),
        }
        notes = [*self._observations(figures), *self.remarks]
        return {**figures, "notes": [{"topic": topic, "message": message} for topic, message in notes]}
