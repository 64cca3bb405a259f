"""What Plait has done since the process started."""

from collections import Counter
from typing import Any

from plait import _native

fallback_runs: Counter[str] = Counter()


def stats() -> dict[str, Any]:
    """Returns `compiles`, `cache_hits`, `invalidations`, `fallback_ops` and `ranks`."""
    counts = _native.stats()
    ranks = [{**rank, "cpus": list(rank["cpus"])} for rank in counts["ranks"]]
    return {**counts, "fallback_ops": dict(fallback_runs), "ranks": ranks}
