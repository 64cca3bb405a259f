"""Writes graphs.txt: a small capture for each op that Plait lowers, taken from the samples of
PyTorch's op_db and their gradients. A line is in the notation of tests/graph/capture/notation.h."""

import itertools
import json
import math
import warnings
from collections import defaultdict
from pathlib import Path

import msgpack
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from plait import _capture, _decompositions, _fx, _native, _rerouting, _sizes, _storage

MOST_ELEMENTS = 2000
MOST_FORMS = 2  # of one op
F = torch.nn.functional


def image_block(x, w, depthwise, mean):
    x = F.batch_norm(F.conv2d(x, w, padding=1), mean, mean.exp()).relu()
    return F.max_pool2d(F.conv2d(x, depthwise, stride=2, groups=16), 2).mean((2, 3))


def text_block(ids, table, w):
    x = F.layer_norm(F.embedding(ids, table), (12,))
    q, k, v = (x @ w).view(2, 5, 3, 4, 3).permute(2, 0, 3, 1, 4).unbind()
    return F.scaled_dot_product_attention(q, k, v, is_causal=True).softmax(-1)


def recurrent(op, gates, x):
    state, weights = torch.zeros(1, 2, 4), [torch.ones(gates * 4, n) for n in (3, 4)]

    def run(x, h, *weights):
        return op(x, (h, h) if gates == 4 else h, weights, False, 1, 0.0, False, False, False)

    return lambda x, *others: with_gradient(run, x, *others), [x.requires_grad_(), state, *weights]


def with_gradient(function, x, *others):
    y = tree_leaves(function(x, *others))[0]
    return torch.autograd.grad(y, x, y)


def ones(*shapes):
    return [torch.ones(shape) for shape in shapes]


# Several ops in one graph, for the fuser and the search for a split; and ops that op_db lacks.
BLOCKS = [
    (image_block, ones((2, 16, 9, 9), (16, 16, 3, 3), (16, 1, 3, 3), (16,))),
    (text_block, [torch.ones(2, 5).long(), torch.ones(7, 12), torch.ones(12, 36)]),
    (lambda x, a, b: F.gelu(x @ a) @ b + x, ones((5, 8), (8, 24), (24, 8))),
    (lambda x: torch.cat([x.t()[1::2], x.flip(0)[:2]]).cumsum(1).sum(0), [torch.ones(6, 6)]),
    (lambda x: F.fold(F.unfold(x, 3, padding=1), (5, 6), 3, padding=1), ones((2, 2, 5, 6))),
    (lambda x: x.view(torch.int32).repeat_interleave(x[0].long(), 1, output_size=7), ones((2, 5))),
    (lambda x: torch.randperm(5) + torch.randint(9, (5,)) + x.bernoulli(0.5), ones((5,))),
    (lambda x: torch.searchsorted(x, x + 1) + x.median() + x.histogram(5)[0], ones((2, 5))),
    (
        lambda x, w, n: torch._grouped_mm(x, w, n.int()),
        [*(t.bfloat16() for t in ones((6, 8), (2, 8, 8))), *ones(2)],
    ),
    (
        lambda x, *w: torch._native_multi_head_attention(x, x, x, 4, 2, *w)[0].relu(),
        ones((2, 3, 4), (12, 4), 12, (4, 4), 4),
    ),
    (
        lambda x, y: with_gradient(F.ctc_loss, x, y.long(), [5, 4], [2, 1]),
        [torch.ones(5, 2, 4).requires_grad_(), *ones((2, 2))],
    ),
    (lambda x: x[(torch.arange(7) * 3 + 1) % 6][:, torch.arange(9).int() // 2], ones((6, 5))),
    (lambda x: x[(torch.arange(8).short() * 2 - 3).clamp(0, 5).long()].sum(1), ones((6, 5))),
    (lambda x: x.index_add(0, 5 - torch.arange(4), x[1:5]).sort(1)[0], ones((6, 5))),
    (lambda x: F.pad((x + 1).as_strided((3, 4), (7, 2), 1), (2, 1), "reflect"), ones((6, 5))),
    (lambda x, w: F.conv2d(x, w, padding=1).relu(), ones((1, 64, 18, 19), (64, 64, 3, 3))),
    (lambda x, w: F.conv2d(x, w, padding=2, groups=17), ones((1, 17, 9, 20), (17, 1, 5, 5))),
    (lambda a, b: (a @ b.t()).t().contiguous() + 1, ones((37, 70), (67, 70))),
    recurrent(torch.lstm, 4, torch.ones(5, 2, 3)),
    recurrent(torch.gru, 3, torch.ones(5, 2, 3)),
]


def trace(function, tensors):
    with enable_python_dispatcher(), _rerouting.exporting():
        table = _decompositions.for_compile()
        graph = make_fx(function, table, "fake", _allow_non_fake_inputs=True)(*tensors).graph
    return list(filter(_fx.is_op, graph.nodes))


def trace_sample(entry, sample):
    leaves, tree = tree_flatten((sample.input, sample.args, sample.kwargs))

    def run(*tensors):
        given = iter(tensors)
        first, others, keywords = tree_unflatten(
            [next(given) if torch.is_tensor(leaf) else leaf for leaf in leaves], tree
        )
        results = tree_leaves(entry.op(first, *others, **keywords))
        moved = [y for y in results if torch.is_tensor(y) and y.requires_grad]
        moving = [x for x in tensors if x.requires_grad]
        return results, moved and torch.autograd.grad(moved, moving, moved, allow_unused=True)

    return trace(run, list(filter(torch.is_tensor, leaves)))


def capture_of(ops):
    """With a source for each operand that they do not make, or None if Plait cannot run them."""
    capture = _capture.Capture(_sizes.SizeTable(None, {}))
    read = dict.fromkeys(x for op in ops for x in _storage.operands(op))
    for number, source in enumerate(x for x in read if _fx.producer(x) not in ops):
        capture.add_source(source, "x", "weight" if number == 1 else "input")
    if any(map(_fx.is_random, ops)):
        capture.add_key("input")
    for op in ops:
        capture.add_op(op)
    last = ops[-1]
    for result in [last] if _fx.is_tensor(last) else [x for x in last.users if x.users]:
        capture.add_output(result, "y")
    packed = capture.pack()
    return None if -1 in _native.segment(packed, False) else msgpack.unpackb(packed)


def form_of(graph):
    """What tells uses of an op apart, or None for one that is too large or too plain."""
    shapes = [source["shape"] for source in graph["sources"]]
    if any(not 0 < math.prod(shape) <= MOST_ELEMENTS for shape in shapes):
        return None
    arguments = graph["nodes"][0]["arguments"]
    return max(map(len, shapes), default=2), *(k for k, v in arguments.items() if v is not False)


def graphs_of_ops():
    found = defaultdict(dict)
    for entry in op_db:
        dtypes = entry.supported_dtypes("cpu")
        dtype = next((t for t in (torch.float32, torch.int64) if t in dtypes), None)
        if not dtype or entry.name.startswith(("linalg.", "fft.", "masked.", "sparse", "signal.")):
            continue
        gradients = entry.supports_autograd and dtype.is_floating_point
        samples = list(itertools.islice(entry.sample_inputs("cpu", dtype, gradients), 40))
        for sample in samples[:: -1 - len(samples) // 10]:
            try:
                for op in trace_sample(entry, sample):
                    if (graph := capture_of([op])) and (form := form_of(graph)):
                        found[_fx.op_name(op)].setdefault(form, graph)
            except Exception:  # What cannot be traced is no seed.
                continue
    for name in sorted(found):
        forms = sorted(found[name], key=lambda form: (len(form), min(form[0], 4)), reverse=True)
        yield from (found[name][form] for form in forms[: MOST_FORMS if len(forms[0]) > 3 else 1])


def spell(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"'{key}':{spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell, value)) + "]"
    if isinstance(value, float):
        return f"{value:#g}" if math.isfinite(value) else "-1.e999" if value < 0 else "1.e999"
    return "<>" if isinstance(value, bytes) else json.dumps(value).replace('"', "'")


def main():
    warnings.simplefilter("ignore")
    common_methods_invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)
    graphs = [*(capture_of(trace(*block)) for block in BLOCKS), *graphs_of_ops()]
    Path(__file__).with_name("graphs.txt").write_text("".join(f"{spell(g)}\n" for g in graphs))
    seen = {node["op"].removeprefix("aten.") for graph in graphs for node in graph["nodes"]}
    print(f"{len(graphs)} graphs, which lack:", *sorted(_native.OPERATORS - seen))


if __name__ == "__main__":
    main()
