"""A toolkit for drawing stimuli: outlines, anti-aliased masks, shading, and a notation for pictures of things."""
