"""The text of docs/coverage.md."""

import textwrap
from collections import defaultdict

import torch

from plait import _decompositions

LOWERED, DECOMPOSED = "lowered in C", "decomposed by PyTorch into lowered ops"
FUNCTIONAL = "replaced in a graph by the form that changes no tensor"
SIZES, PYTORCH = "answered from sizes, with no kernel", "run by PyTorch"


def core_operators():
    """The name of each operator that is tagged core, under the way in which it runs."""
    ways = defaultdict(list)
    decomposed = set(_decompositions.for_export().keys())
    for qualified in sorted(torch._C._dispatch_get_all_op_names()):
        namespace, _, name = qualified.partition("::")
        packet, _, overload = name.partition(".")
        if namespace != "aten":
            continue
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        if torch.Tag.core not in op.tags:
            continue
        if packet.startswith("sym_"):
            ways[SIZES].append(name)
        elif _decompositions.is_lowered(op):
            ways[LOWERED].append(name)
        elif op._schema.is_mutable:
            ways[FUNCTIONAL].append(name)
        else:
            ways[DECOMPOSED if op in decomposed else PYTORCH].append(name)
    return ways


def _code(names):
    return " ".join(f"`{name}`" for name in names)


def _paragraph(text):
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def _reasons(outcome):
    return ", ".join(r if " " in r else f"`{r}`" for r in sorted(outcome.left_to_pytorch))


def render(outcomes):
    """`outcomes` has each entry of op_db that takes float32."""
    by_verdict = defaultdict(list)
    for name in sorted(outcomes):
        by_verdict[outcomes[name].verdict].append(name)
    meanings = {
        "native": "one graph, with no op left to PyTorch on any sample",
        "PyTorch": "right, with PyTorch running some or all of it",
        "rounding": "native, but past the tolerance on some samples, by rounding",
        "not on a CPU": "eager PyTorch runs none of the samples",
        "wrong": "any other difference from eager, an error or a crash",
    }
    samples = sum(outcome.samples for outcome in outcomes.values())
    ways = core_operators()
    lines = [
        "# Coverage",
        "",
        _paragraph(
            f"`./dev coverage` writes this page. It ran the {len(outcomes)} float32 entries of"
            f" `op_db` in PyTorch {torch.__version__.partition('+')[0]}, {samples} samples in all,"
            " through `torch.compile`. [Operators](operators.md#testing) says what is compared."
        ),
        "",
        "| result | entries | meaning |",
        "|---|---|---|",
        *(f"| {v} | {len(by_verdict[v])} | {meaning} |" for v, meaning in meanings.items()),
        "",
        "## Core ATen operators",
        "",
        "| how they run | count | operators |",
        "|---|---|---|",
        *(
            f"| {w} | {len(ways[w])} | {_code(ways[w])} |"
            for w in (LOWERED, DECOMPOSED, FUNCTIONAL, SIZES, PYTORCH)
        ),
        "",
        "## Entries that differ by rounding",
        "",
        "| entry | samples | Plait's largest error in the first |",
        "|---|---|---|",
        *(
            f"| `{name}` | {len(o.roundings)} of {o.samples} | {o.roundings[0]} |"
            for name, o in sorted(outcomes.items())
            if o.verdict == "rounding"
        ),
        "",
        "## Entries that are not native",
        "",
        "| entry | result | left to PyTorch |",
        "|---|---|---|",
        *(
            f"| `{name}` | {verdict} | {_reasons(outcomes[name])} |"
            for verdict in ("wrong", "PyTorch", "not on a CPU")
            for name in by_verdict[verdict]
        ),
        "",
        "## Native entries",
        "",
        _paragraph(_code(by_verdict["native"])),
    ]
    return "\n".join(lines) + "\n"
