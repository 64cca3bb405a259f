"""Small inputs that other compilers have got wrong."""

import math

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, check, compiled

import plait

inf, nan = float("inf"), float("nan")

# Lengths that leave a tail and that fill vectors. The long ones keep several threads busy.
sizes = pytest.mark.parametrize(
    ("n", "threads"), [(3, 1), (19, 2), (1 << 16, 1), (1 << 16, 2), ((1 << 16) + 3, 2)]
)
# The same for the side of a square.
sides = pytest.mark.parametrize(("n", "threads"), [(16, 1), (19, 1), (256, 2), (259, 2)])


@sizes
def test_nan_wins_a_selection(n, threads):
    x = torch.ones(2, n)
    x[0, 0] = x[1, -1] = nan
    assert compiled(lambda x: x.argmax(1), threads=threads)(x).tolist() == [0, n - 1]


@sizes
@pytest.mark.parametrize("divide", [lambda a, b: a // b, lambda a, b: a % b])
def test_integer_division(divide, n, threads):
    fast = compiled(divide, threads=threads)
    a, b = torch.full((n,), -5), torch.full((n,), 2)
    broken = b.clone()
    broken[-1] = 0
    with pytest.raises(plait.Error, match="ZeroDivisionError"):
        fast(a, broken)
    assert_same(fast(a, b), divide(a, b))
    assert_same(fast(a[:0], broken[-1]), a[:0])


@sizes
def test_float_remainder(n, threads):
    fast = compiled(lambda a, b: a % b, threads=threads)
    for a, b in ((1e20, 3.0), (5.0, inf)):
        expected = torch.tensor(a) % torch.tensor(b)
        assert_same(fast(torch.full((n,), a), torch.full((n,), b)), expected.expand(n))


@sizes
def test_narrow_integers_wrap_before_a_cast(n, threads):
    x = torch.full((n,), 128, dtype=torch.uint8)
    assert not compiled(lambda x: (x + x).to(torch.int16), threads=threads)(x).any()


@sides
def test_overlapping_copy(n, threads):
    def shift(x):
        x[1:] = x[:-1].clone()
        return x

    check(shift, torch.randn(3, n, n), threads=threads)


@sizes
def test_storage_offset(n, threads):
    fast, buffer = compiled(lambda x: x * 2, threads=threads), torch.randn(n + 7)
    for offset in (0, 7, 3):
        assert_same(fast(buffer[offset : offset + n]), buffer[offset : offset + n] * 2)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("n", [64, 66])
def test_vector_tails(n, threads, monkeypatch):
    def block(x, w):
        padded = F.pad(F.gelu(x).permute(0, 2, 3, 1), (0, 0, 1, 2))
        return padded, padded @ w

    def fenced(shape, strides, dtype):
        memory = torch.full((math.prod(shape) + 128,), 7, dtype=dtype)
        fences.extend([memory[:64], memory[-64:]])
        return memory.as_strided(shape, strides, 64)

    x = torch.randn(1, 8, n, n).contiguous(memory_format=torch.channels_last)
    fast, w, fences = compiled(block, threads=threads), torch.randn(8, 5), []
    monkeypatch.setattr("plait._tensors._allocate", fenced)
    assert_same(fast(x, w), block(x, w))
    assert len(fences) == 4 and all((fence == 7).all() for fence in fences)


@sizes
def test_index_into_an_empty_tensor(n, threads):
    index = torch.zeros(n, dtype=torch.long)
    with pytest.raises((plait.Error, IndexError, torch._dynamo.exc.TorchDynamoException)):
        compiled(lambda x, i: x[i], threads=threads)(torch.empty(0), index)
    with pytest.raises(plait.Error, match="index out of range"):
        compiled(lambda x, i: F.embedding(i, x), threads=threads)(torch.empty(0, 3), index)


@sides
def test_empty_and_0d_tensors(n, threads):
    x = torch.tensor(2.5)
    check(lambda x: (x.cumsum(0), x.sum(), x.softmax(0), x.argmax()), x, threads=threads)
    check(lambda x: (x + 1, x.sum(0), x.mean(), x.t() @ x), torch.empty(0, n), threads=threads)


@sides
def test_explicit_rounding_is_kept(n, threads):
    a, b = torch.randint(-99, 99, (2, n, n)).float()
    check(lambda a, b, c: (a @ b).bfloat16() + c, a, b, torch.randn(n), threads=threads)


@pytest.mark.parametrize("threads", [1, 2])
def test_long_sums(threads):
    fast, x = compiled(lambda x: x.mean(), False, threads=threads), torch.rand(1 << 27)
    assert abs(fast(x) - 0.5) < 1e-4 and abs(fast(x[3:]) - 0.5) < 1e-4


@sides
def test_a_fully_masked_query_gives_zeros(n, threads):
    def attend(q, mask):
        return F.scaled_dot_product_attention(q, q, q, mask)

    q, mask = torch.randn(1, 2, n, 8), torch.ones(n, n, dtype=torch.bool)
    mask[3] = mask[-1] = False
    result = compiled(attend, threads=threads)(q, mask)
    assert not result[:, :, [3, -1]].any()
    assert_same(result, attend(q, mask))


@sizes
def test_bad_index(n, threads):
    table = torch.nn.Embedding(10, 8)
    fast, ids = compiled(table, threads=threads), torch.randint(10, (n,))
    for bad in (-2, 10):
        with pytest.raises(plait.Error, match=f"index out of range.*{bad}"):
            fast(torch.cat([ids[1:], torch.tensor([bad])]))
    assert_same(fast(ids), table(ids))


@sizes
def test_changing_scalar(n, threads):
    def normalize(x, eps):
        return x / (x.abs() + eps)

    fast, x = compiled(normalize, threads=threads), torch.randn(n)
    for eps in (0.1, 0.2, 0.7, 1e-3):
        assert_same(fast(x, eps), normalize(x, eps))


@sides
def test_window_gradients(n, threads):
    def pool(x):
        return F.avg_pool2d(x, 3, ceil_mode=True).square().sum()

    with torch.enable_grad():
        x = torch.randn(1, 2, n, n, requires_grad=True)
        gradients = [torch.autograd.grad(f(x), x) for f in (compiled(pool, threads=threads), pool)]
    assert_same(*gradients)


def check_on_two_ranks(function, x, strategy, threads, dynamic=None):
    check(function, x, dynamic=dynamic, ranks=2, strategy=strategy, threads=threads)
    ranks = plait.stats()["ranks"]
    assert len(ranks) == 2 and all(rank["kernels_run"] > 0 for rank in ranks)


@sides
@pytest.mark.parametrize("rows", [3, 1])
def test_mean_over_uneven_shards(rows, n, threads):
    check_on_two_ranks(lambda x: x.exp().mean(0), torch.randn(rows, n * n), "data", threads, True)


@sides
@pytest.mark.parametrize("finish", [lambda y: y.amax(1), lambda y: y.norm(dim=1)])
def test_partial_sums_are_reduced_first(finish, n, threads):
    layers = torch.nn.Sequential(torch.nn.Linear(16, 32 * n), torch.nn.Linear(32 * n, 5))
    check_on_two_ranks(lambda x: finish(layers(x)), torch.randn(n, 16), "tensor", threads)


@sides
def test_batch_statistics_cover_the_whole_batch(n, threads):
    def normalize(x):
        return F.batch_norm(x, None, None, training=True)

    x = torch.randn(5, 3, n * n) + torch.arange(5.0)[:, None, None]
    check_on_two_ranks(normalize, x, "data", threads)


def test_one_kernel_with_many_operands():
    def total(mask, index, *terms):
        return torch.where(mask[index], sum(terms), 0)

    check(total, torch.rand(19) < 0.5, torch.randint(19, (19,)), *torch.randn(12, 19))


def test_float64_products_on_many_threads():
    """Threads that got one BLAS buffer would spoil a product now and then."""
    a, b = torch.randint(-9, 9, (2, 8192, 16, 16)).double()
    product, expected = compiled(torch.bmm, threads=4), torch.bmm(a, b)
    for _ in range(100):
        assert torch.equal(product(a, b), expected)
