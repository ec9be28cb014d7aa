import numpy as np
import pytest

from actstore.stimuli.drawing.geometry import ellipse
from actstore.stimuli.drawing.raster import X, Y, fill
from actstore.stimuli.drawing.shading import inflate


def test_a_disc_is_anti_aliased_in_place_and_inflates_to_a_hemisphere():
    disc = fill(ellipse(10, -20, 50))
    assert disc.sum() == pytest.approx(np.pi * 50**2, rel=0.01)
    assert [np.average(axis, weights=disc) for axis in (X, Y)] == pytest.approx([10, -20], abs=0.1)
    assert len(np.unique(disc)) > 10
    radius = np.hypot(X - 10, Y + 20)
    inner = radius < 45
    # The height is held at zero on the first pixels outside, whose centres lie half a pixel beyond the edge.
    np.testing.assert_allclose(inflate(disc)[inner], np.sqrt(50.5**2 - radius[inner] ** 2), atol=1.5)
