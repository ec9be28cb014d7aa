import pytest
import transformers as hf
from families import check_family, output_of

TOKENS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
WIDE = TOKENS | {"intermediate_size": 17}
ONE_STAGE = {"num_encoder_blocks": 1, "depths": [1], "hidden_sizes": [8], "patch_sizes": [4], "strides": [4]}


def pooler_output(net, images):
    return net.base_model(images).pooler_output


# Each has the pooling that transformers itself applies to the layer.
FAMILIES = {
    "dinov2_with_registers": (
        lambda: hf.Dinov2WithRegistersModel(hf.Dinov2WithRegistersConfig(**TOKENS)),
        *("layernorm", "cls", pooler_output),
    ),
    "deit": (
        lambda: hf.DeiTForImageClassificationWithTeacher(hf.DeiTConfig(**WIDE)),
        *("deit.layernorm", "cls", lambda net, images: net.deit(images).last_hidden_state[:, 0]),
    ),
    "beit": (
        lambda: hf.BeitForImageClassification(hf.BeitConfig(**WIDE, use_relative_position_bias=True)),
        *("beit.layernorm", "mean", lambda net, images: net.beit(images).last_hidden_state[:, 1:].mean(1)),
    ),
    "siglip": (
        lambda: hf.SiglipVisionModel(hf.SiglipVisionConfig(**WIDE)),
        *("head", "mean", pooler_output),
    ),
    "clip": (
        lambda: hf.CLIPVisionModel(hf.CLIPVisionConfig(**WIDE)),
        *("encoder", "cls", lambda net, images: net(images).last_hidden_state[:, 0]),
    ),
    "swinv2": (
        lambda: hf.Swinv2Model(
            hf.Swinv2Config(image_size=32, embed_dim=8, depths=[2, 1], num_heads=[2, 2], window_size=4)
        ),
        *("layernorm", "mean", pooler_output),
    ),
    "poolformer": (
        lambda: hf.PoolFormerForImageClassification(hf.PoolFormerConfig(**ONE_STAGE, padding=[0])),
        *("norm", "mean", lambda net, images: output_of("norm")(net, images).mean([-2, -1])),
    ),
    "bit": (
        lambda: hf.BitModel(hf.BitConfig(embedding_size=8, hidden_sizes=[32], depths=[1], num_groups=2)),
        *("norm", "mean", pooler_output),
    ),
    "levit": (
        lambda: hf.LevitModel(
            hf.LevitConfig(
                image_size=32, hidden_sizes=[16] * 3, num_attention_heads=[1] * 3, depths=[1] * 3, key_dim=[8] * 3
            )
        ),
        *("encoder", "mean", pooler_output),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_layers_match_hooks_and_pooling_matches_the_librarys(lab, tmp_path, family):
    build, *pooling = FAMILIES[family]
    check_family(lab, tmp_path / "photos", build, 32, *pooling)
