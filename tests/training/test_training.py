"""The loop, batch norm and Grad-CAM, each against an independent reference."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torchvision import models

from actstore.errors import ActstoreError
from actstore.models.pytorch.precision import seeded
from actstore.stimuli.builtin import open_set
from actstore.training.frozen_features import check_pool_fits, pool_of_views
from actstore.training.gradcam import examine
from actstore.training.maps import enlarged
from actstore.training.networks import Feeder, LinearHeads, behead
from actstore.training.settings import ARCHITECTURES, Settings
from actstore.training.splits import Split
from actstore.training.task import read_task
from actstore.training.training import train
from actstore.training.views import View

SMALL = Settings(size=64)
FEATURES = torch.from_numpy(np.random.default_rng(0).normal(size=(50, 12)).astype(np.float32))
TARGETS = np.arange(50) % 3
SPLIT = Split(np.arange(40), np.arange(40, 50))


def fit(network, seeds, draw=lambda images, _: FEATURES[images], epochs=4):
    return train(network, draw, TARGETS, SPLIT, seeds, epochs, lambda _: None)


def test_heads_side_by_side_learn_as_each_would_in_the_textbook_loop():
    heads, batches = LinearHeads(12, 3, 0, [0, 1]), []
    alone = heads.apart()[1]
    curves = fit(heads, [0, 1], lambda images, _: batches.append(images[1]) or FEATURES[images])

    assert [len(batch) for batch in batches] == [16, 16, 8, 16, 4] * 4
    assert sorted(np.concatenate(batches[:5])) == sorted([*range(50), *range(40, 50)])
    optimiser = torch.optim.Adam(alone.parameters())
    for batch in (batch for batch in batches if batch.max() < 40):
        optimiser.zero_grad()
        nn.functional.cross_entropy(alone(FEATURES[batch]), torch.from_numpy(TARGETS[batch])).backward()
        optimiser.step()
    torch.testing.assert_close(heads.apart()[1].state_dict(), alone.state_dict())
    logits, truth = alone(FEATURES[40:]).detach(), torch.from_numpy(TARGETS[40:])
    expected = [100 * (logits.argmax(1) == truth).double().mean(), nn.functional.cross_entropy(logits, truth)]
    np.testing.assert_allclose(curves[1, -1, 1], expected, rtol=1e-5)


def test_a_seed_learns_the_same_whichever_others_learn_beside_it():
    together, alone = (fit(LinearHeads(12, 3, 0.2, seeds), seeds) for seeds in ([0, 1, 2], [2]))
    np.testing.assert_allclose(together[2], alone[0], rtol=1e-5)
    assert not np.allclose(together[0], together[1])


def test_auxiliary_losses_weigh_three_tenths_in_training_alone():
    class Undecided(nn.Linear):
        def forward(self, features):
            logits = 0 * super().forward(features)
            return (logits,) * 3 if self.training else logits

    losses = fit(Undecided(12, 3), [0], epochs=1)[0, 0, :, 1]
    np.testing.assert_allclose(losses, np.log(3) * np.array([1.6, 1]), rtol=1e-6)


def test_a_larger_pool_holds_the_smaller_and_too_large_a_one_is_refused(shapes):
    task = read_task(open_set(shapes), SMALL)
    small, large = (pool_of_views(task, views).stimuli for views in (2, 200))
    assert {view.digest for view in small} < {view.digest for view in large}
    angles, flips, zooms = np.array([(view.angle, view.flip, view.zoom) for view in large]).T
    assert (angles.min(), angles.max()) == pytest.approx((0, 360), abs=2)
    assert (zooms.min(), zooms.max()) == pytest.approx((0.9, 1), abs=0.001)
    assert flips.mean() == pytest.approx(0.5, abs=0.05)
    with pytest.raises(ActstoreError, match="fewer --views"):
        check_pool_fits(6000, 48, 25088)


@pytest.mark.parametrize(
    ("name", "layer"), [("resnet18", "layer4"), ("resnet18", "layer2.0.conv1"), ("alexnet", "features.11")]
)
def test_maps_agree_with_the_grad_cam_package(shapes, name, layer):
    from pytorch_grad_cam import GradCAM
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    task, feed = read_task(open_set(shapes), SMALL), Feeder(SMALL.preprocessing, "cpu")
    pictures = [example.picture for example in task.examples]
    with seeded(0, "cpu"):
        network = models.get_model(name, num_classes=2).eval()
    trunk = copy.deepcopy(network)
    head = behead(trunk, ARCHITECTURES[name].head)
    (probabilities,), (maps,) = examine(trunk, [head], layer, pictures, task.targets, feed)

    images = feed([View(picture) for picture in pictures])
    with GradCAM(network, [network.get_submodule(layer)]) as reference:
        expected = reference(images, [ClassifierOutputTarget(target) for target in task.targets])
    # The package stretches each map from 0 to 1.
    large = np.stack([enlarged(cam, 64) for cam in maps])
    large -= large.min(axis=(1, 2), keepdims=True)
    assert expected.max() > 0.99
    np.testing.assert_allclose(large / (large.max(axis=(1, 2), keepdims=True) + 1e-12), expected, atol=2e-3)
    np.testing.assert_allclose(probabilities, network(images).softmax(1).detach(), atol=1e-5)
