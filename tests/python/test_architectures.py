"""Architectures from transformers and timm, small and with random weights, against eager."""

import pytest
import torch
import transformers
from database import watch
from support import assert_within_bound, compiled, growth
from torch.utils._pytree import tree_leaves

import plait

LAYERS = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
ENCODER = {**LAYERS, "intermediate_size": 48}
TEXT = {**ENCODER, "vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = {**TEXT, "num_key_value_heads": 2, "use_cache": False}
BOTH = {"d_model": 32, "use_cache": False} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in (("layers", 1), ("attention_heads", 4), ("ffn_dim", 48))
}
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4, "vocab_size": 99}
VISION = {**ENCODER, "image_size": 32, "patch_size": 8}
TOKENS = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def text():
    mask = torch.ones(2, 11, dtype=torch.long)
    mask[1, 8:] = 0
    return {"input_ids": torch.randint(3, 99, (2, 11)), "attention_mask": mask}


def answer():
    return {"decoder_input_ids": torch.randint(3, 99, (2, 5))}


def translation():
    return text() | answer()


def image():
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def backbone(*stages):
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16, 32], "depths": [1, 1, 1]}
    return transformers.ResNetConfig(**sizes, out_features=list(stages))


def from_transformers(name, make_inputs, **settings):
    kind = getattr(transformers, name)
    return lambda: (kind(kind.config_class(**settings)), make_inputs())


def from_timm(name, size=64, **settings):
    return lambda: (
        pytest.importorskip("timm").create_model(name, num_classes=10, **settings),
        {"x": torch.randn(2, 3, size, size)},
    )


ARCHITECTURES = {
    # Encoders
    "bert": from_transformers("BertForMaskedLM", text, **TEXT),
    "deberta": from_transformers(
        "DebertaV2Model", text, **TEXT, relative_attention=True, pos_att_type=["p2c", "c2p"]
    ),
    "modernbert": from_transformers(
        "ModernBertModel", text, **TEXT | {"num_hidden_layers": 2}, local_attention=4
    ),
    # Decoders
    "gpt2": from_transformers("GPT2LMHeadModel", text, **LAYERS, **TOKENS, use_cache=False),
    "llama": from_transformers("LlamaForCausalLM", text, **DECODER),
    "gemma2": from_transformers("Gemma2ForCausalLM", text, **DECODER, head_dim=8, sliding_window=4),
    "bloom": from_transformers("BloomForCausalLM", text, **LAYERS, **TOKENS, use_cache=False),
    "mamba2": from_transformers(
        "Mamba2ForCausalLM",
        text,
        **TOKENS,
        hidden_size=16,
        num_hidden_layers=1,
        num_heads=4,
        head_dim=8,
        n_groups=1,
        state_size=4,
        chunk_size=4,
        use_cache=False,
    ),
    # Encoders with decoders
    "t5": from_transformers("T5ForConditionalGeneration", translation, **T5, use_cache=False),
    "bart": from_transformers("BartForConditionalGeneration", translation, **BOTH, **TOKENS),
    # Mixtures of experts
    "mixtral": from_transformers("MixtralForCausalLM", text, **DECODER, num_local_experts=4),
    "qwen2_moe": from_transformers(
        "Qwen2MoeForCausalLM",
        text,
        **DECODER,
        num_experts=12,
        moe_intermediate_size=16,
        shared_expert_intermediate_size=24,
    ),
    "gpt_oss": from_transformers(
        "GptOssForCausalLM", text, **DECODER, head_dim=8, num_local_experts=6, sliding_window=4
    ),
    # Convolutional
    "resnet": from_timm("test_resnet"),
    "efficientnet": from_timm("test_efficientnet"),
    "convnext": from_timm("test_convnext"),
    "nfnet": from_timm("test_nfnet"),
    "segformer": from_transformers(
        "SegformerModel",
        image,
        num_encoder_blocks=2,
        depths=[1, 1],
        sr_ratios=[2, 1],
        hidden_sizes=[8, 16],
    ),
    # Vision transformers
    "vit": from_timm("test_vit", img_size=64, depth=1),
    "swin": from_timm(
        "swin_tiny_patch4_window7_224",
        32,
        img_size=32,
        window_size=4,
        embed_dim=8,
        depths=(2, 1),
        num_heads=(2, 4),
    ),
    "eva": from_timm("eva02_tiny_patch14_224", 56, img_size=56, depth=1, embed_dim=48),
    "dinov2": from_transformers("Dinov2Model", image, **LAYERS, image_size=48, patch_size=8),
    "clip": from_transformers(
        "CLIPModel", lambda: text() | image(), text_config=TEXT, vision_config=VISION
    ),
    # Speech
    "whisper": from_transformers(
        "WhisperForConditionalGeneration",
        lambda: {"input_features": torch.randn(2, 8, 30)} | answer(),
        **BOTH,
        **TOKENS,
        num_mel_bins=8,
        max_source_positions=15,
        decoder_start_token_id=1,
    ),
    "wav2vec2": from_transformers(
        "Wav2Vec2ForCTC",
        lambda: {"input_values": torch.randn(2, 400)},
        **ENCODER,
        conv_dim=(8, 8),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=2,
    ),
    # Detection
    "detr": from_transformers(
        "DetrForObjectDetection", image, **BOTH, backbone_config=backbone("stage3"), num_queries=5
    ),
    "deformable_detr": from_transformers(
        "DeformableDetrForObjectDetection",
        image,
        **BOTH | {"d_model": 64, "decoder_layers": 2},
        backbone_config=backbone("stage2", "stage3"),
        num_feature_levels=2,
        num_queries=5,
    ),
    "yolos": from_transformers(
        "YolosForObjectDetection",
        image,
        **VISION | {"image_size": [48, 40]},
        num_detection_tokens=5,
    ),
}


def build(name):
    """Fresh weights have zeros and ones that would hide whole branches."""
    model, inputs = ARCHITECTURES[name]()
    for parameter in model.parameters():
        parameter.add_(torch.randn_like(parameter) * 0.05)
    return model.eval(), inputs


def results(function, inputs):
    return [leaf for leaf in tree_leaves(function(**inputs)) if isinstance(leaf, torch.Tensor)]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_it_matches_eager_in_one_graph(name):
    model, inputs = build(name)
    with watch() as work, growth("compiles") as plans:
        actual = results(compiled(model), inputs)
    assert plans() == 1 and not work.fallbacks
    assert_within_bound(actual, results(model, inputs))


@pytest.mark.parametrize("name", ["bert", "llama", "mixtral", "resnet", "swin", "whisper"])
def test_its_gradients_match_eager(name):
    model, inputs = build(name)
    gradients = []
    with torch.enable_grad():
        for function in (compiled(model), model):
            loss = results(function, inputs)[0].sin().sum()
            wanted = [parameter for parameter in model.parameters() if parameter.requires_grad]
            found = torch.autograd.grad(loss, wanted, materialize_grads=True)
            gradients.append(torch.cat([gradient.flatten() for gradient in found]))
    assert_within_bound(*gradients)


def test_experts_at_any_number_of_tokens(tmp_path):
    model, _ = build("qwen2_moe")
    example = {"input_ids": torch.randint(3, 99, (1, 9))}
    sizes = {"input_ids": {1: torch.export.Dim.DYNAMIC}}
    plait.export(model, (), tmp_path / "m.plait", kwargs=example, dynamic_shapes=sizes)
    loaded = plait.load(tmp_path / "m.plait")
    for length in (2, 9, 70):
        ids = torch.randint(3, 99, (1, length))
        assert_within_bound(loaded(ids).logits, model(ids).logits)


def test_grouped_products_with_empty_and_uneven_groups():
    def products(x, matrices, ends):
        y = torch._grouped_mm(x, matrices, ends)
        return y, torch._grouped_mm(x.t(), y.clamp(-1, 1), ends)

    x, matrices = (torch.randint(-2, 3, shape).bfloat16() for shape in ((40, 8), (5, 8, 16)))
    fast = compiled(products)
    for ends in ([8, 16, 24, 32, 40], [0, 0, 40, 40, 40], [1, 2, 11, 11, 40]):
        ends = torch.tensor(ends, dtype=torch.int32)
        torch.testing.assert_close(fast(x, matrices, ends), products(x, matrices, ends))
    with pytest.raises(plait.Error, match="ends of the groups"):
        fast(x, matrices, ends.flip(0))
