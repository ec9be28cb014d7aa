"""The effects of Jacob, Pramod, Katti & Arun (2021).

Brain values are those compiled by Rajesh, Jacob & Arun (arXiv 2411.16326) from the studies named.
"""

from actstore.analysis.effect import Effect, Published
from actstore.analysis.multiple_objects import multiple_objects
from actstore.analysis.on_distances import Contrast, global_advantage, weber
from actstore.analysis.part_sum import part_sum
from actstore.analysis.scenes import scene_incongruence
from actstore.analysis.sparseness import along_morph_lines, shapes_against_textures
from actstore.analysis.tetrads import Tetrads

BATTERY = (
    Effect(
        name="thatcher",
        question="Are flipped eyes and mouth more noticeable in an upright face than in an inverted one?",
        statistic=Contrast(index=("upright", "inverted")),
        brain=Published(0.252, "Bartlett & Searcy 1993"),
    ),
    Effect(
        name="mirror_confusion",
        question="Do left-right mirror images look more alike than up-down ones?",
        statistic=Contrast(index=("horizontal", "vertical")),
        brain=Published(0.057, "Rollenhagen & Olson 2000"),
    ),
    Effect(
        name="scene_incongruence",
        question="Is an object harder to recognise in a scene where it does not belong?",
        statistic=scene_incongruence,
        brain=Published({"top1_drop": 0.135}, "Davenport & Potter 2004 (0.14); Munneke et al. 2013 (0.13)"),
    ),
    Effect(
        name="multiple_objects",
        question="Is the response to several objects the mean of the responses to each alone?",
        statistic=multiple_objects,
        brain=Published({"pair_slope": 0.5, "triplet_slope": 0.33}, "Zoccolan, Cox & DiCarlo 2005"),
    ),
    Effect(
        name="sparseness_morph",
        question="Are units that answer to few shapes also sharply tuned along a morph between shapes?",
        statistic=along_morph_lines,
        brain=Published(0.73, "Zhivago & Arun 2016"),
    ),
    Effect(
        name="sparseness_texture",
        question="Are units that answer to few shapes also those that answer to few textures?",
        statistic=shapes_against_textures,
        brain=Published(0.68, "Zhivago & Arun 2016"),
    ),
    Effect(
        name="weber",
        question="Does the distance between two bars follow their relative rather than absolute difference?",
        statistic=weber,
        brain=Published(0.10, "Pramod & Arun 2014"),
    ),
    Effect(
        name="relative_size",
        question="Do two parts that grow together look more alike than one that grows while the other shrinks?",
        statistic=Tetrads(percentile=93),
        brain=Published(0.39, "Vighneshvel & Arun 2015"),
    ),
    Effect(
        name="surface_invariance",
        question="Does a pattern that bends with its surface look more alike than one that bends against it?",
        statistic=Tetrads(percentile=91),
        brain=Published(0.55, "Ratan Murty & Arun 2017"),
    ),
    Effect(
        name="shape_3d",
        question="Does a junction matter more when it changes a solid than when it changes a flat figure?",
        statistic=Contrast(control_1=("solid", "control_1"), control_2=("solid", "control_2")),
        brain=Published({"control_1": 0.40, "control_2": 0.76}, "Enns & Rensink 1991"),
    ),
    Effect(
        name="occlusion",
        question="Does a partly hidden shape look more like the whole shape than a notched one does?",
        statistic=Contrast(index=("control", "occluded")),
        brain=Published(0.67, "Rensink & Enns 1998"),
    ),
    Effect(
        name="depth_order",
        question="Do the two depth orders of two shapes look more alike than an equal change in outline?",
        statistic=Contrast(index=("control", "occluded")),
        brain=Published(0.60, "Rensink & Enns 1998"),
    ),
    Effect(
        name="part_cut",
        question="Does a cut between parts change an object less than a cut through a part?",
        statistic=Contrast(index=("unnatural", "natural")),
        brain=Published(0.071, "Xu & Singh 2002"),
    ),
    Effect(
        name="part_sum",
        question="Are distances between objects better explained by their natural parts than by unnatural ones?",
        statistic=part_sum,
        brain=Published(0.16, "Pramod & Arun 2016"),
    ),
    Effect(
        name="global_advantage",
        question="Does a figure's overall shape matter more than the shape of its elements?",
        statistic=global_advantage,
        brain=Published(0.0975, "Jacob & Arun 2020"),
    ),
)
