"""What PyTorch's databases leave out of the layers: dynamic sizes, edges, and bad input."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from gradients import Layers, check_layers
from support import assert_same, captures, check, compiled, growth
from torch import nn

import plait

inf, nan = float("inf"), float("nan")


def resize(mode, **settings):
    return partial(F.interpolate, mode=mode, **settings)


def fold_and_unfold(x):
    settings = {"kernel_size": (3, 2), "dilation": (1, 2), "padding": 1, "stride": 2}
    return F.fold(F.unfold(x, **settings).sin(), x.shape[2:], **settings), x.unfold(3, 3, 2).sin()


def pool_and_unpool(x):
    return F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape)


def attention(x):
    return F.scaled_dot_product_attention(
        x, x[:, :2].sin(), x[:, 2:], is_causal=True, enable_gqa=True
    )


def sample(x, **settings):
    return F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), **settings)


ON_IMAGES = {
    "pooling": [
        partial(F.avg_pool2d, kernel_size=3, stride=2, padding=1, count_include_pad=False),
        partial(F.max_pool2d, kernel_size=3, stride=2, padding=1),
        partial(F.adaptive_avg_pool2d, output_size=(4, 1)),
        partial(F.adaptive_max_pool2d, output_size=(3, 4), return_indices=True),
        pool_and_unpool,
    ],
    "windows": [
        partial(F.pad, pad=(2, 3, -1, 4), mode="reflect"),
        partial(F.pad, pad=(-2, 3, 20, 0), mode="replicate"),
        fold_and_unfold,
    ],
    "resizing": [
        resize("nearest", scale_factor=2.0),
        resize("nearest-exact", size=(5, 23)),
        resize("bilinear", scale_factor=1.5),
        resize("bicubic", size=(5, 23), align_corners=True),
        resize("bicubic", size=(4, 23), antialias=True),
    ],
    "sampling": [
        partial(sample, mode="bilinear", padding_mode="reflection", align_corners=False),
        partial(sample, mode="bicubic", padding_mode="zeros", align_corners=True),
    ],
    "norms and attention": [nn.BatchNorm2d(4, momentum=None), nn.GroupNorm(2, 4), attention],
}


@pytest.mark.parametrize("family", ON_IMAGES)
def test_one_capture_serves_other_sizes(family):
    layers = Layers(ON_IMAGES[family], dynamic=True)
    with growth(captures) as captured:
        for batch, height, width in [(3, 9, 14), (2, 17, 35)]:
            layers.check([(torch.randn(batch, 4, height, width),)] * len(ON_IMAGES[family]))
    assert captured() == 1


def test_float64_and_channels_last():
    x = torch.randn(2, 4, 9, 7, dtype=torch.float64).contiguous(memory_format=torch.channels_last)
    functions = [f for family in ON_IMAGES.values() for f in family if not isinstance(f, nn.Module)]
    check_layers([(function, x) for function in functions], bound=1e-13)


def test_an_empty_batch():
    functions = [f for family in ("pooling", "resizing", "sampling") for f in ON_IMAGES[family]]
    check_layers(
        [(nn.Linear(2, 2), torch.randn(2)), *((f, torch.randn(0, 4, 9, 7)) for f in functions)]
    )


def test_function_transforms_get_pytorchs_own_resizing():
    check(
        torch.func.grad(lambda x: resize("bilinear", size=(5, 7))(x).square().sum()),
        torch.randn(1, 2, 3, 4),
    )


def test_bytes_are_resized_exactly_as_in_eager():
    def resized(x):
        return [
            F.interpolate(x, size, mode=mode, antialias=smooths, align_corners=aligns)
            for mode in ("bilinear", "bicubic")
            for size, smooths, aligns in [
                ((50, 13), False, False),
                ((9, 41), False, True),
                ((7, 40), True, False),
            ]
        ]

    check(resized, torch.randint(256, (2, 3, 23, 31), dtype=torch.uint8))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_the_nearest_element_is_eagers_where_its_formulas_disagree(layout):
    def resized(x):
        return [F.interpolate(x, scale_factor=factor) for factor in (1.02, 2.02, 0.7)]

    check(resized, torch.randn(1, 4, 40, 30).contiguous(memory_format=layout))


def test_maxima_among_nans_ties_and_integers():
    def pooled(x):
        floats = (
            F.adaptive_max_pool2d(x, (3, 2), True),
            F.max_pool2d(x, 3, 2, 1, return_indices=True),
        )
        integers = x.nan_to_num(3, 4, -5).long()
        return (
            floats,
            F.max_pool2d(integers, 2, 1, 1, return_indices=True),
            F.avg_pool2d(integers, 2),
        )

    check(pooled, torch.tensor([nan, -inf, -inf, -inf, -1, -1, 2, 2])[torch.randint(8, (9, 5, 7))])


def test_bags():
    def bags(mode, table, indices, offsets, weights=None, **settings):
        return F.embedding_bag(
            indices, table, offsets, mode=mode, per_sample_weights=weights, **settings
        )

    given = torch.randn(6, 19), torch.randint(6, (12,)), torch.tensor([0, 0, 5, 6, 12])
    equal = given[0], given[1].view(4, 3)
    check_layers(
        [
            (partial(bags, "sum", padding_idx=2), *given, torch.randn(12)),
            (partial(bags, "mean", padding_idx=1, include_last_offset=True), *given),
            (partial(bags, "max", padding_idx=3), *given),
            *((partial(bags, mode, offsets=None), *equal) for mode in ("sum", "mean", "max")),
            (partial(bags, "mean", offsets=None, padding_idx=2), *equal),
            (lambda table, i, w: bags("sum", table, i, None, w), *equal, torch.randn(4, 3)),
        ]
    )


def test_margin_losses_with_classes_exactly_at_the_margin():
    scores, targets = torch.randint(4, (6, 19)).float(), torch.randint(-1, 19, (6, 19))
    check_layers(
        [
            (partial(F.multi_margin_loss, reduction="none"), scores, targets[:, 0].abs()),
            (partial(F.multi_margin_loss, p=2, margin=2), scores, targets[:, 1].abs()),
            (F.multilabel_margin_loss, scores, targets),
        ]
    )


def test_ctc_with_repeats_and_with_empty_and_impossible_targets():
    def loss(x, *others, **settings):
        return F.ctc_loss(x.log_softmax(2), *others, **settings)

    layers = Layers([partial(loss, zero_infinity=True), partial(loss, reduction="none")], True)
    targets = torch.tensor([[1, 1, 2], [3, 0, 0], [2, 2, 2], [1, 2, 3]])
    with growth(captures) as captured:
        for frames in (6, 11):
            lengths = torch.tensor([frames, 2, 4, 5]), torch.tensor([3, 0, 3, 2])
            layers.check([(torch.randn(frames, 4, 5), targets, *lengths)] * 2)
    assert captured() == 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, i: F.nll_loss(x, i), "target out of range"),
        (lambda x, i: F.multi_margin_loss(x, i), "target out of range"),
        (lambda x, i: F.gaussian_nll_loss(x, x, -x.abs()), "var has negative entries"),
        (lambda x, i: F.max_unpool1d(x[:, :1], i[:, None], 2), "index out of range"),
        (lambda x, i: F.embedding_bag(i, x, i[:1]), "index out of range"),
        (lambda x, i: F.embedding_bag(i % 2, x, i), "offsets must start at 0"),
        (lambda x, i: F.ctc_loss(x, i[:1] + 1, i[1], i[0] + 1), "input length out of range"),
    ],
)
def test_bad_values_raise(function, message):
    x, indices = torch.randn(2, 3), torch.tensor([0, 7])
    with pytest.raises((RuntimeError, IndexError, ValueError)):
        function(x, indices)
    with pytest.raises(plait.Error, match=message):
        compiled(function)(x, indices)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_forms_of_inference(norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = nn.TransformerEncoderLayer(16, 2, 24, 0.1, activation, 1e-5, True, norm_first).eval()

    def encode(x, padding, mask):
        return (
            layer(x),
            layer(x, src_key_padding_mask=padding),
            layer(x, mask, padding),
            layer.self_attn(x, x, x, padding),
            layer.self_attn(x, x, x, attn_mask=mask, average_attn_weights=False),
        )

    padding = torch.arange(5) >= torch.tensor([[5], [2], [0]])
    check(encode, torch.randn(3, 5, 16), padding, torch.ones(5, 5).triu(1).bool())


def test_a_masked_transformer_is_one_graph_and_exports(tmp_path):
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).eval()
    given = torch.randn(2, 3, 8), torch.randn(2, 4, 8)
    mask = {"tgt_mask": model.generate_square_subsequent_mask(4)}
    assert_same(compiled(model)(*given, **mask), model(*given, **mask))
    plait.export(model, given, tmp_path / "model.plait", kwargs=mask)
    assert_same(plait.load(tmp_path / "model.plait")(*given, **mask), model(*given, **mask))


def test_attention_drops_weights():
    def attend(x, values):
        return F.scaled_dot_product_attention(x, x, values, dropout_p=0.25)

    weights = compiled(attend)(torch.zeros(1, 2, 64, 64), torch.eye(64).expand(1, 2, 64, 64))
    assert_same(weights.unique(), torch.tensor([0, 1 / 48]))
    assert abs(float((weights == 0).float().mean()) - 0.25) < 0.02
