import pytest
from families import check_family, output_of
from torchvision import models
from torchvision.models.convnext import CNBlockConfig
from torchvision.models.efficientnet import MBConvConfig
from torchvision.models.regnet import BlockParams

CLASSES = {"num_classes": 5}
# Several have as many channels as rows, or as many features as tokens, so that no size gives an axis away.
FAMILIES = {
    "resnet": (lambda: models.ResNet(models.resnet.BasicBlock, [1] * 4, **CLASSES), 64, "layer4", "mean", "avgpool"),
    "squeezenet": (lambda: models.squeezenet1_1(**CLASSES), 48, "classifier.2", "mean", "classifier.3"),
    "shufflenet": (lambda: models.ShuffleNetV2([2, 1, 1], [4, 8, 8, 8, 4], **CLASSES), 128, "conv5", "mean", None),
    "densenet": (lambda: models.DenseNet(4, (2, 1), 8, **CLASSES), 32, "features", "mean", None),
    "mobilenet": (
        lambda: models.MobileNetV2(inverted_residual_setting=[[1, 8, 1, 1], [2, 8, 2, 2]], **CLASSES),
        *(32, "features", "mean", "classifier.0"),
    ),
    "efficientnet": (
        lambda: models.EfficientNet([MBConvConfig(2, 3, 2, 8, 8, 2)], 0.1, last_channel=8, **CLASSES),
        *(32, "features", "mean", "avgpool"),
    ),
    "regnet": (
        lambda: models.RegNet(BlockParams([1, 1], [8, 8], [4, 4], [1, 1], [2, 2], 0.25), stem_width=8, **CLASSES),
        *(64, "trunk_output", "mean", "avgpool"),
    ),
    "convnext": (
        lambda: models.ConvNeXt([CNBlockConfig(8, None, 2)], **CLASSES),
        *(32, "features", "mean", "avgpool"),
    ),
    "swin": (lambda: models.SwinTransformer([4, 4], 8, [2], [2], [4, 4], **CLASSES), 32, "norm", "mean", "avgpool"),
    "vit": (lambda: models.VisionTransformer(24, 8, 1, 2, 10, 10, **CLASSES), 24, "encoder", "cls", None),
}
OWN_POOLING = {
    "shufflenet": lambda net, images: output_of("conv5")(net, images).mean([2, 3]),
    "densenet": lambda net, images: net.features(images).mean([2, 3]),
    "vit": lambda net, images: output_of("encoder")(net, images)[:, 0],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_layers_match_hooks_and_pooling_matches_the_librarys(lab, tmp_path, family):
    *settings, pooled_by = FAMILIES[family]
    check_family(lab, tmp_path / "photos", *settings, OWN_POOLING.get(family) or output_of(pooled_by))
