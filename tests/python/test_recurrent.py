"""RNN, GRU and LSTM stay whole: one capture, or one file, serves every length."""

import pytest
import torch
from gradients import Layers, check_layers
from support import assert_same, captures, compiled, growth, kernels_run
from torch import nn

import plait

LAYERS = {
    "tanh": lambda: nn.RNN(5, 19, 2),
    "relu": lambda: nn.RNN(5, 7, nonlinearity="relu", bias=False, bidirectional=True),
    "gru": lambda: nn.GRU(5, 18, bidirectional=True, batch_first=True),
    "lstm": lambda: nn.LSTM(5, 17, 2, batch_first=True),
    "projected": lambda: nn.LSTM(5, 9, proj_size=4, bias=False, bidirectional=True),
}
each_layer = pytest.mark.parametrize("name", LAYERS)


@pytest.fixture(autouse=True)
def allow_rnn():
    with torch._dynamo.config.patch(allow_rnn=True):
        yield


def sequence(layer, length, batch=3):
    x = torch.randn(length, batch, 5)
    return x.transpose(0, 1).contiguous() if layer.batch_first else x


def initial_state(layer, batch=3):
    rows = layer.num_layers * (1 + layer.bidirectional)
    state = torch.randn(rows, batch, layer.proj_size or layer.hidden_size)
    has_cell = isinstance(layer, nn.LSTM)
    return (state, torch.randn(rows, batch, layer.hidden_size)) if has_cell else state


@each_layer
def test_one_capture_trains_at_every_length(name):
    layer = LAYERS[name]()
    layers = Layers([layer], dynamic=True)
    with growth(captures) as captured:
        for length in (6, 2, 41):
            layers.check([(sequence(layer, length), initial_state(layer))])
    assert captured() == 1


@each_layer
@pytest.mark.parametrize("as_program", [False, True], ids=["module", "static program"])
def test_a_file_runs_every_length(name, as_program, tmp_path):
    layer, path = LAYERS[name]().eval(), tmp_path / "layer.plait"
    example = (sequence(layer, 6),)
    if as_program:
        plait.export(torch.export.export(layer, example), path)
    else:
        shapes = ({int(layer.batch_first): torch.export.Dim("length")},)
        plait.export(layer, example, path, dynamic_shapes=shapes)
    loaded = plait.load(path)
    for length in (6,) if as_program else (1, 6, 50):
        x = sequence(layer, length)
        assert_same(loaded(x), layer(x))


def test_a_second_length_is_the_last_to_be_captured():
    layer = LAYERS["lstm"]()
    fast = compiled(layer)
    with growth(captures) as captured, torch.inference_mode():
        for length in range(6, 12):
            x = sequence(layer, length)
            assert_same(fast(x), layer(x))
    assert captured() == 2


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_two_ranks(name):
    layer = LAYERS[name]()
    layers = Layers([layer], dynamic=True, ranks=2, strategy="data")
    for length in (6, 11):
        layers.check([(sequence(layer, length),)])
    assert all(rank["kernels_run"] for rank in plait.stats()["ranks"][-2:])


@pytest.mark.parametrize(
    ("dtype", "bound"), [(torch.float64, 1e-13), (torch.bfloat16, 2**-6)], ids=str
)
def test_other_float_types_at_length_one_and_more(dtype, bound):
    layers = [LAYERS[name]().to(dtype) for name in ("gru", "projected")]
    check_layers(
        [(x, sequence(x, n).to(dtype)) for x, n in zip(layers, (1, 4), strict=True)], bound
    )


def test_an_empty_batch():
    layers = [LAYERS[name]() for name in ("gru", "projected")]
    check_layers([(layer, sequence(layer, 4, batch=0)) for layer in layers])


def test_dropout_comes_between_layers():
    layer = nn.RNN(1, 1, 2, nonlinearity="relu", bias=False, dropout=0.25)
    for name, weight in layer.named_parameters():
        weight.fill_("ih" in name)
    with growth(kernels_run) as ran:
        output, _ = compiled(layer)(torch.full((100, 100, 1), 3.0))
    assert ran() and output.unique().tolist() == [0, 4]
    assert abs(float((output == 0).float().mean()) - 0.25) < 0.02


def test_other_backends_see_pytorchs_own_ops():
    graphs = []

    def keep(graph, _):
        graphs.append(graph)
        return graph

    layer = LAYERS["gru"]()
    x = sequence(layer, 4)
    compiled(layer)(x)
    other = torch._dynamo.backends.common.aot_autograd(fw_compiler=keep)
    assert_same(torch.compile(layer, backend=other)(x), layer(x))
    program = torch.export.export(layer, (x,)).run_decompositions()
    for graph in (*graphs, program.graph_module):
        assert "aten.sigmoid" in graph.code and "ops.plait" not in graph.code
