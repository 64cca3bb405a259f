"""Scatters and sorts, at the sizes where their methods change and where threads share them."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, check, compiled

import plait

inf, nan = float("inf"), float("nan")


def with_ties(*shape, dtype=torch.float32):
    """Few distinct values, with the extremes of the type among them."""
    x = torch.randint(-40, 40, shape).to(dtype)
    if dtype.is_floating_point:
        odd = torch.tensor([nan, -nan, inf, -inf, -0.0, 1e-3], dtype=dtype)
    else:
        odd = torch.tensor([torch.iinfo(dtype).min, torch.iinfo(dtype).max], dtype=dtype)
    return torch.where(torch.rand(shape) < 0.1, odd[torch.randint(len(odd), shape)], x)


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.uint8]
)
def test_sorting_is_stable_at_every_length(dtype):
    def both_ways(x):
        return [x.sort(stable=True, descending=falls) for falls in (False, True)]

    fast = compiled(both_ways, dynamic=True)
    for length in (2, 15, 17, 64, 65, 300, 5000):
        x = with_ties(9, length, dtype=dtype)
        assert_same(fast(x), both_ways(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_topk_takes_the_start_of_the_stable_order(dtype):
    counts = (0, 1, 64, 65, 200, 3001)
    fast = compiled(lambda x: [x.topk(k) for k in counts])
    rising = torch.arange(3001).to(dtype)
    x = torch.cat([with_ties(5, 3001, dtype=dtype), rising[None], -rising[None]])
    values, indices = x.sort(stable=True, descending=True)
    assert_same(list(map(tuple, fast(x))), [(values[:, :k], indices[:, :k]) for k in counts])


def test_order_statistics():
    def statistics(x, holed):
        return (
            (x.mode(0).values, x.median(0), x.median(), x.kthvalue(7, 0).values),
            (holed.median(1), holed.nanmedian(1), holed.cummax(0), holed.cummin(1)),
            (x / 8).logcumsumexp(1),
        )

    check(statistics, torch.randint(9, (130, 37)).float(), with_ties(21, 37))


@pytest.mark.parametrize("count", [0, 5, 64, 65, 1024])
def test_searching(count):
    def search(rows, x):
        return (
            torch.searchsorted(rows, x),
            torch.searchsorted(rows, x, right=True, out_int32=True),
            torch.bucketize(x, rows[0]),
        )

    check(search, torch.randint(-40, 40, (3, count)).float().sort().values, with_ties(3, 50))


def scatters(x, index, source):
    rows = index[:, 0]
    reductions = [(name, own) for name in ("sum", "mean", "amax") for own in (True, False)]
    return (
        [x.scatter_reduce(0, index, source, name, include_self=own) for name, own in reductions],
        x.t().scatter(1, index.t(), source.t()),
        x.index_add(0, rows, source, alpha=2),
        x.index_fill(0, rows[:9] - 20, 7),
        x.index_put((index, index % 3), source, accumulate=True),
        x.masked_scatter(x > 0, source),
    )


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 3}, {"ranks": 2}])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_updates_that_meet_are_all_kept(dtype, options):
    x, source = (torch.randint(-9, 9, (rows, 131)).to(dtype) for rows in (50, 700))
    check(scatters, x, torch.randint(50, (700, 131)), source, **options)


def test_assignment_under_a_mask():
    def assign(x, mask, values):
        x[:, mask] = values
        return x * 2

    mask = torch.rand(7, 9) < 0.5
    x, values = torch.randn(2, 7, 9, 3), torch.randn(int(mask.sum()), 3)
    check(assign, x, mask, values)
    with pytest.raises(plait.Error, match="does not select as many"):
        compiled(assign)(x, ~mask, values)


@pytest.mark.parametrize("bad", [-1, 5])
@pytest.mark.parametrize("name", ["scatter_add", "index_add", "index_copy"])
def test_a_bad_index_raises_and_leaves_the_tensor_whole(name, bad):
    fast = compiled(lambda x, index: getattr(x, name + "_")(0, index, torch.ones(2)))
    x = torch.zeros(5)
    with pytest.raises(plait.Error, match=f"index out of range.*the value is {bad}"):
        fast(x, torch.tensor([1, bad]))
    assert not x.any()
    assert fast(x, torch.tensor([1, 4])).tolist() == [0, 1, 0, 0, 1]


@pytest.mark.parametrize("by_frequency", [False, True])
def test_embedding_gradient(by_frequency):
    def embed(table, ids):
        return F.embedding(ids, table, padding_idx=3, scale_grad_by_freq=by_frequency)

    table, ids = torch.randn(40, 100, requires_grad=True), torch.randint(40, (8, 60))
    gradient = torch.randn(8, 60, 100)
    with torch.enable_grad():
        results = [
            torch.autograd.grad(f(table, ids), table, gradient) for f in (compiled(embed), embed)
        ]
    assert_same(*results)
