"""Small inputs that other compilers have got wrong."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, check, compiled

import plait

inf, nan = float("inf"), float("nan")

# One length fills vectors and keeps several threads busy; the other leaves a tail.
sizes = pytest.mark.parametrize(("n", "threads"), [(3, 1), (19, 2), (1 << 16, 1), (1 << 16, 2)])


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


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("width", [16, 19])
def test_overlapping_copy(width, threads):
    def shift(x):
        x[1:] = x[:-1].clone()
        return x

    check(shift, torch.randn(3, 16, width), threads=threads)


@sizes
def test_storage_offset(n, threads):
    fast, buffer = compiled(lambda x: x * 2, threads=threads), torch.randn(n + 7)
    for offset in (0, 7, 3):
        assert_same(fast(buffer[offset : offset + n]), buffer[offset : offset + n] * 2)


@pytest.mark.parametrize("threads", [1, 2])
def test_vector_tails(threads):
    def block(x, w):
        return F.pad(F.gelu(x).permute(0, 2, 3, 1), (0, 0, 1, 2)) @ w

    x = torch.randn(1, 8, 66, 66).contiguous(memory_format=torch.channels_last)
    check(block, x, torch.randn(8, 5), threads=threads)


def test_index_into_an_empty_tensor():
    with pytest.raises((plait.Error, IndexError, torch._dynamo.exc.TorchDynamoException)):
        compiled(lambda x, i: x[i])(torch.empty(0), torch.tensor([0]))
    with pytest.raises(plait.Error, match="index out of range"):
        compiled(lambda x, i: F.embedding(i, x))(torch.empty(0, 3), torch.tensor([0]))


def test_empty_and_0d_tensors():
    check(lambda x: (x.cumsum(0), x.sum(), x.softmax(0), x.argmax()), torch.tensor(2.5))
    check(lambda x: (x + 1, x.sum(0), x.mean(), x.t() @ x), torch.empty(0, 3))


@pytest.mark.parametrize("n", [16, 19])
def test_explicit_rounding_is_kept(n):
    a, b = torch.randint(-99, 99, (2, n, n)).float()
    check(lambda a, b, c: (a @ b).bfloat16() + c, a, b, torch.randn(n))


def test_long_sums():
    mean = compiled(lambda x: x.mean(), threads=1)(torch.rand(1 << 27))
    assert abs(mean - 0.5) < 1e-4


@pytest.mark.parametrize("n", [32, 19])
def test_a_fully_masked_query_gives_zeros(n):
    q, mask = torch.randn(1, 2, n, 8), torch.ones(n, n, dtype=torch.bool)
    mask[3] = False
    result = compiled(lambda q, m: F.scaled_dot_product_attention(q, q, q, m))(q, mask)
    assert not result[:, :, 3].any()
    assert_same(result, F.scaled_dot_product_attention(q, q, q, mask))


@sizes
def test_bad_index(n, threads):
    table = torch.nn.Embedding(10, 8)
    fast, ids = compiled(table, threads=threads), torch.randint(10, (n,))
    for bad in (-2, 10):
        with pytest.raises(plait.Error, match=f"index out of range.*{bad}"):
            fast(torch.cat([ids[1:], torch.tensor([bad])]))
    assert_same(fast(ids), table(ids))


@pytest.mark.parametrize("n", [16, 19])
def test_changing_scalar(n):
    def normalize(x, eps):
        return x / (x.abs() + eps)

    fast, x = compiled(normalize), torch.randn(n)
    for eps in (0.1, 0.2, 0.7, 1e-3):
        assert_same(fast(x, eps), normalize(x, eps))


@pytest.mark.filterwarnings("ignore:Plait lacks")
@pytest.mark.parametrize("n", [16, 19])
def test_window_gradients(n):
    def pool(x):
        return F.avg_pool2d(x, 3, ceil_mode=True).square().sum()

    with torch.enable_grad():
        x = torch.randn(1, 2, n, n, requires_grad=True)
        gradients = [torch.autograd.grad(f(x), x) for f in (compiled(pool, strict=False), pool)]
    assert_same(*gradients)


@pytest.mark.parametrize("rows", [3, 1])
def test_mean_over_uneven_shards(rows):
    fast = compiled(lambda x: x.exp().mean(0), dynamic=True, ranks=2, strategy="data")
    x = torch.randn(rows, 19)
    assert_same(fast(x), x.exp().mean(0))


@pytest.mark.parametrize("finish", [lambda y: y.amax(1), lambda y: y.norm(dim=1)])
def test_partial_sums_are_reduced_first(finish):
    layers = torch.nn.Sequential(torch.nn.Linear(16, 256), torch.nn.Linear(256, 5))
    check(lambda x: finish(layers(x)), torch.randn(3, 16), ranks=2, strategy="tensor")


def test_batch_statistics_cover_the_whole_batch():
    def normalize(x):
        return F.batch_norm(x, None, None, training=True)

    check(normalize, torch.randn(5, 3, 19), ranks=2, strategy="data")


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
