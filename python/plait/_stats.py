"""What Plait has done since the process started."""

from collections import Counter
from typing import Any

from plait import _native

fallback_runs: Counter[str] = Counter()
break_runs: Counter[str] = Counter()


def stats() -> dict[str, Any]:
    """`compiles`, `cache_hits`, `invalidations`, `fallback_ops`, `break_ops` and `ranks`."""
    counts = _native.stats()
    ranks = [{**rank, "cpus": list(rank["cpus"])} for rank in counts["ranks"]]
    in_pytorch = {"fallback_ops": dict(fallback_runs), "break_ops": dict(break_runs)}
    return {**counts, **in_pytorch, "ranks": ranks}
