"""Writes seeded random PyTorch programs, as Python source.

Rounding must not decide a comparison or an order. So the inputs are small multiples of 1/2, each
variable is known to be exact or not, and an op that jumps takes only exact ones.
"""

import random
import re
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F

# In a template, {a} is a variable and {b} another that may broadcast with it. The other fields are
# filled in by Writer._fields. A line that eager refuses is dropped.
VIEWS = """
    {a}.transpose({d}, {e}) ; {a}.permute({order}) ; {a}.flatten({d}) ; {a}.reshape({k}, -1)
    {a}.unsqueeze({d}) ; {a}.squeeze({d}) ; {a}.select({d}, {i}) ; {a}.narrow({d}, 1, {k})
    {a}[..., {i}:] ; {a}[:, 1::{k}] ; {a}[: {a}.shape[0] // 2] ; {a}.split({k}, {d})[-1]
    {a}.unsqueeze(0).expand({k}, *{a}.shape) ; {a}.unfold({d}, {k}, {s})
    {a}.diagonal({i}, {d}, {e})
    {a}.contiguous() ; {a}.flip({d}) ; {a}.roll({i}, {d}) ; {a}.repeat_interleave({k}, {d})
    {a}.clone().as_strided(({k}, {s}), ({s}, 1), 1) ; {a}.tril({i}) ; {a}.repeat({repeats})
"""
JOINS = """
    torch.cat([{a}, {b}, {a}], {d}) ; torch.stack([{a}, {b}], {d}) ; F.pad({a}, ({i}, {k}), value=1)
    F.pad({a}, (1, {s}), {edge}) ; F.pad({a}, ({s}, 1, 0, 1), {edge})
    {a}.slice_scatter({a}.narrow({d}, 0, 1) * 2, {d}, {k}, {k} + 1)
"""
ARITHMETIC = """
    {a} + {b} ; {a} - {b} * {k} ; {a} * {b} ; {a} * {i} ; -{a} ; {a} + {a}.shape[{d}] ; {a}.square()
    {a} + torch.arange({a}.shape[-1]) ; torch.full_like({a}, {k}) - {a}
"""
SUMS = """
    {a}.sum({d}, {flag}) ; {a}.sum(({d}, {e})) ; {a}.sum() ; {a}.cumsum({d}) ; {a} @ {a}.mT
    {a} @ {b}.mT ; F.linear({a}, {matrix}) ; torch.einsum("...i,...j->...ij", {a}, {b})
"""
CONVOLUTIONS = """
    {conv}({a}, {filters}, None, {s}, {p}, {t})
    {conv}({a}, {depthwise}, None, {s}, {p}, 1, {channels})
    {deconv}({a}, {filters}.transpose(0, 1), None, {s}, {p}) ; F.unfold({a}, {k}, {t}, {p}, {s})
"""
INDEXING = """
    {a}.index_select({d}, {index}) ; {a}[..., {last} - 1] ; {a}.gather({d}, {places})
    {a}[{first}[:, None], ..., {last}] ; F.embedding({first}, {a}) ; {a}.take({index})
    {a}.scatter_add({d}, {places}, {a}) ; {a}.scatter({d}, {places}, {k})
    {a}.index_add({d}, {index}, {a}.index_select({d}, {index}), alpha={k})
    {a}.index_put(({first},), {a}[{first}.flip(0)], True) ; {a}.index_fill({d}, {index}, {i})
"""
JUMPS = """
    {a} > {b} ; {a} == {i} ; torch.where({a} > 0, {a}, {b}) ; torch.maximum({a}, {b}) ; {a}.abs()
    {a}.relu() ; {a}.clamp(-{s}, {k}) ; {a}.floor() ; {a}.round() ; {a}.sign() ; {a} % {k}
    {a}.detach() // {k} ; {a} & {b} ; {a} ^ ({b} * 3 << {s}) ; ~{a}
    {a}.masked_fill({b} < 0, {k})
    {a}.to({dtype}) ; {a}.abs().to({dtype}) ; {a}.float() ; {a}.masked_scatter({a} > 0, {a} + 1)
"""
SELECTIONS = """
    {a}.amax({d}, {flag}) ; {a}.min({d})[{p}] ; {a}.argmax({d}) ; {a}.any({d})
    {a}.cummax({d})[{p}]
    {a}.scatter_reduce({d}, {places}, {a} + 1, {extreme}, include_self={flag})
"""
ORDERS = """
    {a}.sort(dim={d}, descending={flag}, stable=True)[{p}] ; {a}.detach().topk({k}, {d})[0]
    {a}.detach().median({d})[0] ; {a}.detach().kthvalue({s}, {d})[0]
    torch.bucketize({a}, torch.arange(-3, 4), right={flag})
"""
POOLS = """
    F.max_pool{n}d({a}, {k}, {s}, {p}, ceil_mode={flag}) ; F.adaptive_max_pool{n}d({a}, {k})
    F.max_pool{n}d({a}, {k}, {s}, 0, {t}, return_indices=True)[{p}]
    F.interpolate({a}, scale_factor={k}.0)
"""
SMOOTH = """
    {a}.tanh() ; {a}.sigmoid() ; {a}.sin() ; F.gelu({a}) ; F.silu({a}) ; F.softplus({a})
    {a} / ({b}.square() + 1) ; ({a}.square() + 1).rsqrt() ; {a} / {a}.shape[{d}] ** 0.5
    {a}.softmax({d}) ; {a}.log_softmax({d}) ; {a}.logsumexp({d}) ; {a}.mean({d}, {flag})
    {a}.var({d}, correction=0) ; F.layer_norm({a}, {a}.shape[-1:], eps=0.5)
    F.group_norm({a}, 1, eps=0.5) ; F.batch_norm({a}, None, None, training=True, eps=0.5)
    F.scaled_dot_product_attention({a}, {b}, {b}, is_causal={flag}, scale=0.1)
"""
AVERAGES = """
    F.avg_pool{n}d({a}, {k}, {s}, {p}, {flag}, {flag2}) ; F.adaptive_avg_pool{n}d({a}, {k})
    F.interpolate({a}, {k} + 3, mode={linear}, align_corners={flag})
"""
IN_PLACE = """
    {a}.add_({b}.clone()) ; {a}.mul_({i}) ; {a}.select({d}, {i}).zero_() ; {a}[..., ::{k}].sub_(1)
    {a}.copy_({b}.clone()) ; {a}.masked_fill_({a} > 0, {k}) ; {a}.clamp_(max={k})
    {a}.index_add_({d}, {index}, {a}.index_select({d}, {index})) ; {a}.mT[..., 1:].fill_({k})
    {a}[1:].copy_({a}[:-1].clone())
"""
ROUNDING = (SMOOTH, AVERAGES)
EXACT_ONLY = (JUMPS, SELECTIONS, ORDERS, POOLS, IN_PLACE)
FAMILIES = (VIEWS, VIEWS, JOINS, ARITHMETIC, SUMS, CONVOLUTIONS, INDEXING, *ROUNDING, *EXACT_ONLY)

HALVES = [torch.bfloat16, torch.float16]
FLOATS = [torch.float32] * 6 + [torch.float64] * 2
DTYPES = [
    *FLOATS,
    *HALVES,
    torch.int64,
    torch.int32,
    torch.int16,
    torch.int8,
    torch.uint8,
    torch.bool,
]
SIZES = [1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 19, 33, 67]
MOST_ELEMENTS, LARGEST = 200_000, 2000


def spread(shape, count, dtype=torch.int64):
    """Scrambled integers below `count`. A program calls this, so that they follow its sizes."""
    size = 1
    for length in shape:
        size *= length
    steps = torch.arange(size)
    return ((steps * steps // 3 + steps * 5) % count).view(shape).to(dtype)


@dataclass
class Input:
    """A view of a larger buffer."""

    buffer: torch.Tensor
    order: list
    step: int

    def make(self, needs_gradient):
        x = self.buffer.clone()
        if x.dim():
            x = x[1 :: self.step] if self.step else x
        x = x.permute(self.order).detach()
        return x.requires_grad_(needs_gradient and x.is_floating_point())


@dataclass
class Program:
    is_dynamic: bool
    has_gradients: bool
    calls: list  # The inputs of each call.
    lines: list = field(default_factory=list)
    rounding: dict = field(default_factory=dict)  # For each variable, its coarsest type, or None.
    results: list = field(default_factory=list)

    def source(self, results=None):
        head = f"def program({', '.join(f'v{i}' for i in range(len(self.calls[0])))}):"
        return "\n    ".join([head, *self.lines, f"return [{', '.join(results or self.results)}]"])

    def function(self, results=None):
        scope = {"torch": torch, "F": F, "spread": spread}
        exec(self.source(results), scope)
        return scope["program"]

    def run(self, function, call):
        """Returns the results, the inputs afterwards, and the gradients."""
        inputs = [given.make(self.has_gradients) for given in call]
        with torch.set_grad_enabled(self.has_gradients):
            results = function(*inputs)
            roots = [y for y in results if y.requires_grad]
            seeds = [spread(y.shape, 3, y.dtype) - 1 for y in roots]
            leaves = [x for x in inputs if x.requires_grad]
            found = (
                torch.autograd.grad(roots, leaves, seeds, materialize_grads=True) if roots else ()
            )
        return results, inputs, found


def _is_exact(x):
    """Whether sums and products of a few such values round nothing."""
    limit, grid = (16, 2) if x.dtype in HALVES else (128, 16)
    wide = x.detach().double()
    return not x.is_floating_point() or bool(((wide.abs() <= limit) & (wide * grid % 1 == 0)).all())


def _overlaps(x):
    places = torch.arange(x.untyped_storage().nbytes() // x.itemsize)
    return len(places.as_strided(x.shape, x.stride(), x.storage_offset()).unique()) < x.numel()


class Writer:
    def __init__(self, seed):
        self._random = rng = random.Random(seed)
        self._generator = torch.Generator().manual_seed(seed)
        is_dynamic, has_gradients = rng.random() < 0.25, rng.random() < 0.25
        self._dtypes = FLOATS if has_gradients else DTYPES
        self._program = Program(is_dynamic, has_gradients, self._calls(is_dynamic))
        self._program.rounding = {f"v{i}": None for i in range(len(self._program.calls[0]))}
        self._values = {f"v{i}": x.make(False) for i, x in enumerate(self._program.calls[0])}

    def write(self):
        program, length = self._program, self._random.randint(6, 14)
        for _ in range(40):
            family = self._random.choice(FAMILIES)
            if len(program.lines) < length:
                any(self._try_line(family) for _ in range(6))
        text = "\n".join(line.partition(" = ")[2] or line for line in program.lines)
        unread = [name for name in self._values if not re.search(rf"\b{name}\b", text)]
        program.results = unread + self._random.sample(list(self._values), 2)
        return program

    def _calls(self, is_dynamic):
        rng, shape = self._random, [MOST_ELEMENTS]
        while torch.Size(shape).numel() > MOST_ELEMENTS // 4:
            shape = [rng.choice(SIZES) for _ in range(rng.choice([1, 2, 2, 3, 3, 4, 4, 4, 5]))]
        if rng.random() < 0.04:
            shape[rng.randrange(len(shape))] = 0
        growths = [{}, {size: size + rng.randint(0, 3) for size in shape if size > 1}]
        calls = [[] for _ in range(1 + is_dynamic)]
        for number in range(rng.randint(2, 3)):
            own = list(shape)
            if number and rng.random() < 0.5:
                own = [rng.choice([n, n, 1]) for n in shape[rng.randint(0, len(shape)) :]]
            layout = rng.choice([range(len(own))] * 2 + [rng.sample(range(len(own)), len(own))])
            if len(own) > 3 and rng.random() < 0.3:
                layout = [0, *range(2, len(own)), 1]
            step, dtype = rng.choice([0, 0, 0, 1, 2]), rng.choice(self._dtypes)
            for call, growth in zip(calls, growths, strict=False):
                call.append(self._input([growth.get(n, n) for n in own], list(layout), step, dtype))
        return calls

    def _input(self, shape, layout, step, dtype):
        stored = [shape[d] for d in layout]
        if stored and step:
            stored[0] = stored[0] * step + 1
        values = torch.randint(-4, 5, stored, generator=self._generator)
        values = values / 2 if dtype.is_floating_point else values
        values = values > 0 if dtype == torch.bool else values.to(dtype)
        return Input(values, [layout.index(d) for d in range(len(shape))], step)

    def _fields(self, a, b):
        rng, dims = self._random, self._values[a].dim()
        d, e = (rng.randrange(-dims, dims) if dims else 0 for _ in range(2))
        n, count = min(max(dims - 2, 1), 3), rng.choice([1, 3, 8, 19])
        taps = ", ".join(str(rng.randint(1, 3)) for _ in range(n))
        channels = self._values[a].shape[1] if dims > 1 else 1
        return {
            **{"a": a, "b": b, "d": d, "e": e, "n": n, "channels": channels},
            **{name: rng.randint(1, 2) for name in "st"},
            **{name: rng.random() < 0.5 for name in ("flag", "flag2")},
            "i": rng.randint(-2, 2),
            "k": rng.randint(1, 3),
            "p": rng.randint(0, 1),
            "order": rng.sample(range(dims), dims),
            "repeats": [rng.randint(1, 2) for _ in range(dims)],
            "dtype": rng.choice(self._dtypes),
            "edge": repr(rng.choice(["reflect", "replicate", "circular"])),
            "extreme": repr(rng.choice(["amax", "amin"])),
            "linear": repr(["linear", "bilinear", "trilinear"][n - 1]),
            "index": f"spread(({count},), {a}.shape[{d}])",
            "first": f"spread(({count},), {a}.shape[0])",
            "last": f"spread(({count},), {a}.shape[-1])",
            "places": f"spread({a}.shape, {a}.shape[{d}])",
            "matrix": f"spread(({count}, {a}.shape[-1]), 3, {a}.dtype) - 1",
            "conv": f"F.conv{n}d",
            "deconv": f"F.conv_transpose{n}d",
            "filters": f"(spread(({count}, {channels}, {taps}), 3, {a}.dtype) - 1)",
            "depthwise": f"spread(({channels}, 1, {taps}), 3, {a}.dtype) - 1",
        }

    def _try_line(self, family):
        """Adds a line, if eager takes it in every call and its values stay tame."""
        program, rng = self._program, self._random
        usable = (None,) if family in EXACT_ONLY else (None, *FLOATS)
        names = [name for name, coarsest in program.rounding.items() if coarsest in usable]
        a, b = rng.choices(names, range(1, len(names) + 1), k=2)
        template = rng.choice(re.split(r"\s*[;\n]\s*", family.strip()))
        code, name = template.format(**self._fields(a, b)), f"v{len(self._values)}"
        if family is IN_PLACE and _overlaps(self._values[a]):
            return False
        names = [*self._values] + [name] * (family is not IN_PLACE)
        program.lines.append(code if family is IN_PLACE else f"{name} = {code}")
        runs = self._run_all(names)
        exact = [n for n, coarsest in program.rounding.items() if coarsest is None]
        if not runs or not all(_is_exact(run[n]) for run in runs for n in exact):
            program.lines.pop()
            return False
        if family is not IN_PLACE:
            types = [program.rounding[n] for n in (a, b) if re.search(rf"\b{n}\b", code)]
            if any(types) or family in ROUNDING or not all(_is_exact(run[name]) for run in runs):
                types += [runs[0][n].dtype for n in (name, a) if runs[0][n].is_floating_point()]
            program.rounding[name] = max(filter(None, types), key=_epsilon, default=None)
        self._values = runs[0]
        return True

    def _run_all(self, names):
        function = self._program.function(names)
        try:
            runs = [self._program.run(function, call) for call in self._program.calls]
        except (RuntimeError, IndexError, ValueError, TypeError, AssertionError, AttributeError):
            return None
        for x in (x for results, _, gradients in runs for x in (*results, *gradients)):
            if x.numel() > MOST_ELEMENTS or x.dim() > 6 or not (x.double().abs() < LARGEST).all():
                return None
        return [dict(zip(names, results, strict=True)) for results, _, _ in runs]


def _epsilon(dtype):
    return torch.finfo(dtype).eps
