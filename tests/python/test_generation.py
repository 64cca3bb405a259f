"""Generating text: through `generate`, and from a file that holds the cache as state."""

import copy
import itertools

import pytest
import torch
import transformers
from support import assert_same, captures, check, compiled, growth, kernels_run, run_in_process

import plait

SIZES = {"vocab_size": 200, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}


def decoder(kind="llama", **settings):
    settings = {**SIZES, **HEADS, **TOKENS, "initializer_range": 0.2, **settings}
    config = transformers.AutoConfig.for_model(kind, **settings)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def greedy(loaded, prompt, count):
    text = [prompt]
    for _ in range(count):
        text.append(loaded(text[-1]).argmax(-1, keepdim=True))
    return torch.cat(text, 1)


def test_generate_stays_in_plait_past_dynamos_usual_limit():
    model = decoder()
    fast = copy.deepcopy(model)
    fast.compile(backend="plait", options={"strict": True})
    run_in_process()
    with growth(captures) as captured:
        for cache, shape in itertools.product((None, "static"), ((1, 5), (3, 8))):
            prompt = torch.randint(1, 200, shape)
            mask = torch.ones_like(prompt)
            mask[1:, :2] = 0
            settings = {"attention_mask": mask, "max_new_tokens": 4, "cache_implementation": cache}
            with growth(kernels_run) as ran:
                assert_same(fast.generate(prompt, **settings), model.generate(prompt, **settings))
            assert ran() > 4 * 10
    assert captured() > 8


@pytest.mark.parametrize(
    ("kind", "batch", "options"),
    [("llama", 1, {"ranks": 2, "strategy": "tensor"}), ("gpt2", 2, {})],
)
def test_an_exported_decoder_generates_resets_and_fills_up(kind, batch, options, tmp_path):
    model, path = decoder(kind, num_hidden_layers=2), tmp_path / "decoder.plait"
    plait.export_decoder(model, path, max_length=90, batch=batch)
    loaded = plait.load(path, **options)
    for length in (70, 1):
        prompt = torch.randint(1, 200, (batch, length))
        expected = model.generate(prompt, max_new_tokens=9)
        loaded.reset()
        assert_same(greedy(loaded, prompt, 8), expected[:, :-1])
    with pytest.raises(plait.Error, match="longer than the cache's 90 tokens"):
        loaded(torch.ones(batch, 83, dtype=torch.long))
    assert_same(loaded(expected[:, -2:-1]).argmax(-1), expected[:, -1])


def test_a_decoder_that_a_fixed_cache_would_change_is_refused(tmp_path):
    path = tmp_path / "decoder.plait"
    with pytest.raises(plait.Error, match="max_length can be at most 16"):
        plait.export_decoder(decoder("mistral", sliding_window=16), path, 32)
    with pytest.raises(plait.Error, match="cannot be exported as a decoder"):
        plait.export_decoder(decoder("bloom"), path, 32)
    assert not path.exists()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_reads_shared_heads_in_place_and_no_masked_keys(dtype):
    def attend(query, keys, values, mask):
        keys, values = (x.repeat_interleave(3, 1) for x in (keys, values))
        return torch.nn.functional.scaled_dot_product_attention(query, keys, values, mask)

    run_in_process()
    for count in (1, 20):
        query = torch.randn(2, 6, count, 24, dtype=dtype)
        keys, values = (torch.randn(2, 2, 320, 24, dtype=dtype) for _ in range(2))
        mask = torch.zeros(count, 320, dtype=dtype)
        mask[:, 75:] = -torch.inf
        expected = attend(*(x.double() for x in (query, keys, values, mask))).to(dtype)
        keys[:, :, 128:] = values[:, :, 128:] = torch.nan
        with growth(kernels_run) as ran:
            assert_same(compiled(attend)(query, keys, values, mask), expected)
        assert ran() == (1 if dtype == torch.float32 else 3)  # The query and the mask are widened.


def test_an_input_that_is_updated_by_index_changes_in_place():
    def update(cache, other, places, rows):
        before = other.sum()
        other[places] = rows
        return cache.index_copy_(0, places, rows).sum(), before

    given = torch.randn(50, 19), torch.randn(50, 19), torch.tensor([7, 3]), torch.randn(2, 19)
    check(update, *given)
    twin = given[0]._lazy_clone()
    before = twin.clone()
    compiled(update)(given[0], given[1], torch.tensor([1, 2]), given[3])
    assert_same(twin, before)
    assert_same(given[0][1:3], given[3])
