import pytest
from families import check_family, output_of
from timm import create_model, models

SMALL = {"num_classes": 5}
TOKENS = SMALL | {"img_size": 32, "patch_size": 8, "depth": 1, "embed_dim": 16, "num_heads": 2}
# Each has the module whose output is timm's own pooling of the layer. Most have 16 patches of 16 features.
FAMILIES = {
    "cait": (lambda: models.Cait(**TOKENS, depth_token_only=1), 32, "norm", "cls", "head_drop"),
    "mixer": (
        lambda: models.MlpMixer(img_size=32, patch_size=8, num_blocks=1, embed_dim=16, **SMALL),
        *(32, "norm", "mean", "head_drop"),
    ),
    "registers": (
        lambda: models.VisionTransformer(**TOKENS, class_token=False, reg_tokens=1, global_pool="avg", fc_norm=False),
        *(32, "norm", "mean", "head_drop"),
    ),
    "eva": (
        lambda: models.Eva(**TOKENS, num_reg_tokens=4, use_rot_pos_emb=True, use_fc_norm=False),
        *(32, "norm", "mean", "head_drop"),
    ),
    "xcit": (lambda: models.Xcit(**TOKENS, cls_attn_layers=1), 32, "norm", "cls", "head_drop"),
    "pit": (
        lambda: models.PoolingVisionTransformer(32, 8, 8, base_dims=(8, 8), depth=(1, 1), heads=(2, 2), **SMALL),
        *(32, "norm", "cls", "head_drop"),
    ),
    "pvt": (
        lambda: models.PyramidVisionTransformerV2(
            depths=(1,), embed_dims=(8,), num_heads=(2,), sr_ratios=(2,), **SMALL
        ),
        *(32, "stages", "mean", "head_drop"),
    ),
    "nest": (
        lambda: models.Nest(
            32, patch_size=4, num_levels=2, embed_dims=(8, 4), num_heads=(2, 2), depths=(1, 1), **SMALL
        ),
        *(32, "norm", "mean", "global_pool"),
    ),
    "sequencer": (
        lambda: models.Sequencer2d(
            patch_sizes=(4,), layers=(1,), embed_dims=(8,), hidden_sizes=(4,), mlp_ratios=(1,), **SMALL
        ),
        *(32, "norm", "mean", "head.global_pool"),
    ),
    "focalnet": (
        lambda: models.FocalNet(embed_dim=8, depths=(1,), focal_levels=(2,), focal_windows=(3,), **SMALL),
        *(32, "norm", "mean", "head.global_pool"),
    ),
    "mambaout": (
        lambda: create_model("test_mambaout", depths=(1,), dims=(8,), **SMALL),
        *(32, "stages", "mean", None),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_layers_match_hooks_and_pooling_matches_the_librarys(lab, tmp_path, family):
    *settings, pooled_by = FAMILIES[family]
    own = output_of(pooled_by) if pooled_by else lambda net, images: net.forward_features(images).mean((1, 2))
    runner = "pytorch" if family == "nest" else "onnxruntime"  # its attention has more axes than ONNX's
    check_family(lab, tmp_path / "photos", *settings, own, runner)
