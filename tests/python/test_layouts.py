"""Strides of results, and the ops that see storage."""

import pytest
import torch
import torch.nn.functional as F
from database import assert_same_layouts, copy_of, watch
from support import Function, assert_same, compiled

import plait


def check_exactly(function, *inputs, **options):
    copies = copy_of(inputs)
    actual, expected = compiled(function, **options)(*inputs), function(*copies)
    assert_same((actual, inputs), (expected, copies))
    assert_same_layouts(actual, expected)


def written_through_a_view(x):
    y = x * 2
    y.as_strided((3, 2), (5, 2), 1).add_(100)
    return y


def shrunk(x):
    return (x + 1).resize_(3, 2) * 2


STRIDED = [
    lambda x: (x + 1).as_strided((3, 4), (1, 2), 2) * 2,
    lambda x: (x + 1)[1:].as_strided((2, 3), (0, 1)) * 2,
    lambda x: (x + 1)[2:, 1:].as_strided((5,), (3,), 0) * 2,
    lambda x: (x + 1).as_strided((x.shape[0] - 1, 2), (x.shape[1], 1), 1).sum(1),
    lambda x: (x + 1).as_strided((), (), 7) * (x + 1).as_strided((0, 2), (1, 1)),
    lambda x: (x + 1).as_strided((2, 2), (3, 1), 4),
    lambda x: torch.as_strided_copy(x, (2, 2), (3, 1), 4),
    lambda x: torch.as_strided_scatter(x, x[:2, :3] * 9, (2, 3), (1, 4), 3),
    written_through_a_view,
    lambda x: torch.ops.aten.resize(x + 1, (4, 3)),
    lambda x: torch.ops.aten.resize(x + 1, (9, 7)).flatten()[: x.numel()] * 2,
]


def all_strided(x):
    return [function(x) for function in STRIDED]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
def test_storage_is_seen_as_in_eager(transposed, dynamic):
    x = torch.randn(6, 5).t() if transposed else torch.randn(5, 6)
    check_exactly(all_strided, x, dynamic=dynamic)


def test_storage_in_a_model_file(tmp_path):
    def strided(x):
        return all_strided(x), shrunk(x)

    x = torch.randn(6, 5).t()
    plait.export(Function(strided), (x,), tmp_path / "m.plait")
    assert_same(plait.load(tmp_path / "m.plait")(x), strided(x))
    with pytest.raises(plait.Error, match="outside its operand"):
        plait.export(Function(STRIDED[6]), (torch.randn(50)[9:20],), tmp_path / "m.plait")


def test_gradients_through_storage():
    with torch.enable_grad():
        x = torch.randn(5, 6, requires_grad=True)
        for function in (STRIDED[0], written_through_a_view):
            results = compiled(function)(x), function(x)
            assert_same(*(torch.autograd.grad(y.square().sum(), x) for y in results))


@pytest.mark.parametrize(
    "function", [lambda x: x.sin().unfold(0, 3, 1), lambda x: x.sin().as_strided((17, 3), (1, 1))]
)
def test_the_gradient_of_a_result_that_overlaps_itself(function):
    with torch.enable_grad():
        x, seed = torch.randn(19, requires_grad=True), torch.randn(17, 3)
        assert_same(*(torch.autograd.grad(f(x), x, seed) for f in (compiled(function), function)))


@pytest.mark.parametrize("offset", [None, 1])
def test_a_view_reaches_around_an_input_at_any_offset(offset):
    def around(x):
        return x.as_strided((3, 3), (4, 1), offset) * 2

    fast, buffer = compiled(around), torch.randn(30)
    for start in (0, 5, 2):
        assert_same(fast(buffer[start : start + 4]), around(buffer[start : start + 4]))


@pytest.mark.filterwarnings("ignore:Plait lacks")
def test_pytorch_writes_to_storage_outside_an_input():
    def write(x):
        y = torch.as_strided_scatter(x, x[:3] + 1, (3,), (2,), 4)
        return y * 2, y.as_strided((12,), (1,), 0) * 2

    fast, buffer = compiled(write, strict=False), torch.randn(30)
    with watch() as work:
        for start in (0, 5, 2):
            assert_same(fast(buffer[start : start + 12]), write(buffer[start : start + 12]))
    assert work.fallbacks["aten.as_strided_scatter.default"] == 2 and work.kernels > 0


def test_overlapping_inputs_at_changing_offsets():
    def bump(a, b):
        a.add_(1)
        return b * 2

    fast = compiled(bump)
    for first, second in ((0, 2), (1, 2), (3, 0)):
        buffers = [torch.arange(10.0), torch.arange(10.0)]
        pairs = zip((fast, bump), buffers, strict=True)
        assert_same(*(f(x[first : first + 6], x[second : second + 6]) for f, x in pairs))
        assert_same(*buffers)


def many_layouts(x):
    return [
        F.interpolate(x, scale_factor=2.0),
        F.pixel_shuffle(x, 2),
        F.pad(x, (1, 1, 1, 1), "reflect"),
        F.hardswish(x),
        F.glu(x, 1),
        x.tril(),
        x.masked_fill(x > 0, 1),
        x.rot90(1, (2, 3)),
        torch.stack([x, x], 1),
        x.index_fill(1, torch.tensor([0]), 2),
        x.tril().view(-1) * 2,
        x.tril().as_strided((7,), (3,)) * 2,
    ]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2), (3, 2, 1, 0)])
def test_results_have_eager_strides(order, tmp_path):
    x = torch.randn(4, 4, 4, 4).permute(order)
    check_exactly(many_layouts, x)
    plait.export(Function(many_layouts), (x,), tmp_path / "m.plait")
    assert_same_layouts(plait.load(tmp_path / "m.plait")(x), many_layouts(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_strides_that_tracing_gets_wrong(dynamic):
    def mistraced(x, y):
        rolled = x.roll(1, 2)
        others = F.channel_shuffle(x, 2), F.batch_norm(y, None, None, training=True)
        filled = y.transpose(0, 1).index_fill(0, torch.tensor([0]), 1)
        return rolled.sin(), rolled.as_strided((7,), (3,)) * 2, filled, others

    x, y = torch.randn(2, 5, 3, 4).permute(0, 3, 1, 2), torch.randn(4, 2, 3).permute(2, 1, 0)
    check_exactly(mistraced, x, y, dynamic=dynamic)


def test_changes_in_place_keep_the_layout():
    def changed(x):
        a, b, c, index = x + 1, x + 2, (x + 3).contiguous(), torch.tensor([0, 2, 0])
        a.index_add_(0, index, x[:3])
        c.t().cumsum_(0)
        return a, b.masked_fill_(x > 0, 1).tril_().relu_(), c, a.t().view(-1)

    x = torch.randn(5, 4).t()
    check_exactly(changed, x)
    with torch.enable_grad():
        x.requires_grad_()
        totals = [sum(y.square().sum() for y in f(x)) for f in (compiled(changed), changed)]
        assert_same(*(torch.autograd.grad(total, x) for total in totals))


def test_results_keep_their_gaps():
    def gapped(x):
        empties = torch.empty_strided((5,), (4,)), x.new_empty_strided((2, 3), (0, 2))
        return x.slice_scatter(x[:1] + 1, end=1), empties

    x = torch.randn(4, 10)[:, ::2]
    actual, expected = compiled(gapped)(x), gapped(x)
    assert_same(actual[0], expected[0])
    assert_same_layouts(actual, expected)


def test_a_layout_that_changes_in_place():
    check_exactly(lambda x: ((x + 1).t_(), (x + 2).unsqueeze_(0)), torch.randn(4, 4))
