"""Each statistic on chosen activations, against its definition written out plainly."""

import random
from functools import partial
from itertools import combinations, permutations, product

import numpy as np
import pytest
from given import write_store
from scipy import stats
from scipy.spatial.distance import cosine, euclidean

import actstore
from actstore import ActstoreError, engine
from actstore.query import scan
from actstore.studies.jacob2021 import _tetrads


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(scan, "BLOCK_BYTES", 1)
    monkeypatch.setattr(scan, "PART_BYTES", 500_000)


@pytest.fixture
def analysed(tmp_path_factory, monkeypatch):
    def analyse(effect, values, rows, **settings):
        """The rows of `effects` by measure. Shuffling the table and starving the tasks must not change them."""
        rows = [{"file": f"{number}.png"} | {k: str(v) for k, v in row.items()} for number, row in rows]
        results = []
        for table, memory in ((rows, 10**9), (random.Random(0).sample(rows, len(rows)), 10**6)):
            monkeypatch.setattr(engine, "DEFAULT_TASK_BYTES", memory)
            analyse.lab = actstore.open(write_store(tmp_path_factory.mktemp("store"), values, table, name=effect))
            analyse.lab.analyze(**settings)
            results.append(analyse.lab.sql("from effects order by measure").df().set_index("measure"))
        numbers = [result[["value", "sem", "ci_low", "ci_high"]].astype(float) for result in results]
        np.testing.assert_allclose(*numbers, atol=1e-9)
        return results[0]

    return analyse


def responses(count, units=70_000, seed=0):
    """Rectified, with units that are dead and units that vary only by rounding."""
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(count, units)) + rng.normal(size=units)).clip(0)
    values[:, :50] = 1 + 1e-6 * rng.normal(size=(count, 50))
    return values.astype(np.float32).astype(np.float64)


def ratio(a, b):
    return (a - b) / (a + b)


def responsive(x, rows=slice(None)):
    return np.ptp(x[rows], axis=0) > 1e-4 * np.abs(x).max()


def normalised(x):
    return (x - x.min(axis=0)) / np.ptp(x, axis=0)


def sparseness(r):
    with np.errstate(invalid="ignore"):
        value = (1 - r.mean(axis=0) ** 2 / (r**2).mean(axis=0)) / (1 - 1 / len(r))
    return np.where(r.max(axis=0) > 0.01, value, np.nan)


def r_where_defined(a, b):
    return stats.pearsonr(a[~np.isnan(a + b)], b[~np.isnan(a + b)])[0]


def assert_jackknife(found, statistic, blocks):
    """`statistic(block)` is the value without that block, and `statistic(None)` the value itself."""
    count, value = len(blocks), statistic(None)
    pseudo = count * value - (count - 1) * np.array([statistic(block) for block in blocks])
    interval = stats.t.interval(0.95, count - 1, value, stats.sem(pseudo))
    assert (found.value, found.n, found.ci_low, found.ci_high) == pytest.approx((value, count, *interval))


def test_a_contrast_with_its_items_error_and_interval(analysed):
    x = responses(120, 200)
    x[:4] = x[0]  # an item whose index is 0/0
    rows = [(n, {"item": n // 4, "condition": ["Upright", "inverted"][n % 4 // 2]}) for n in range(120)]
    found = analysed("thatcher", x, rows).loc["index"]
    items = np.array([ratio(euclidean(*x[n : n + 2]), euclidean(*x[n + 2 : n + 4])) for n in range(4, 120, 4)])
    assert (found.value, found["sem"], found.n) == pytest.approx((items.mean(), stats.sem(items), 29))
    assert (found.ci_low, found.ci_high) == pytest.approx(tuple(stats.ttest_1samp(items, 0).confidence_interval()))
    by_item = analysed.lab.sql("select value from effect_items order by item::int").fetchall()
    assert [value for (value,) in by_item] == pytest.approx([None, *items])


def test_an_undefined_value_is_null(analysed):
    rows = [(n, {"item": 1, "condition": ["upright", "inverted"][n // 2]}) for n in range(4)]
    analysed("thatcher", np.ones((4, 3)), rows)
    assert analysed.lab.sql("select value, sem, n from effects").fetchall() == [(None, None, 0)]
    assert analysed.lab.sql("select verdict from verdicts").fetchall() == [("undetermined",)]


def weber_index(x, lengths, pairs):
    pairs = np.array(pairs)
    d, change = [cosine(*x[pair]) for pair in pairs], np.ptp(lengths[pairs], axis=1)
    return stats.pearsonr(d, change / lengths[pairs].mean(axis=1))[0] - stats.pearsonr(d, change)[0]


@pytest.mark.parametrize(("bars_in_a_block", "columns"), [(1, []), (2, ["item"]), (4, ["item", "group"])])
def test_weber(analysed, bars_in_a_block, columns):
    x, lengths = responses(12, 200), np.random.default_rng(0).uniform(10, 100, 12)
    factors = [{"item": n // 2, "group": n // 4} for n in range(12)]
    rows = [(n, {"length": lengths[n]} | {column: factors[n][column] for column in columns}) for n in range(12)]
    pairs = np.arange(12).reshape(6, 2) if columns else np.array(list(combinations(range(12), 2)))

    def index(without):
        return weber_index(x, lengths, [pair for pair in pairs if without not in pair // bars_in_a_block])

    found = analysed("weber", x, rows, metrics="cosine").loc["index"]
    assert_jackknife(found, index, range(12 // bars_in_a_block))


def test_replicates_are_measured_apart_and_averaged(analysed):
    x, lengths = responses(20, 200), np.random.default_rng(0).uniform(10, 100, 20)
    rows = [(n, {"replicate": n // 5, "length": lengths[n]}) for n in range(20)]
    each = [weber_index(x, lengths, list(combinations(range(first, first + 5), 2))) for first in range(0, 20, 5)]
    found = analysed("weber", x, rows, metrics="cosine").loc["index"]
    assert (found.value, found["sem"], found.n) == pytest.approx((np.mean(each), stats.sem(each), 4))


def test_global_advantage(analysed):
    x = responses(12, 200)
    rows = [(n, {"global_shape": n // 4, "local_shape": n % 4}) for n in range(12)]

    def index(without):
        pairs = list(combinations([n for n in range(12) if without not in divmod(n, 4)], 2))
        globally = [euclidean(x[a], x[b]) for a, b in pairs if a % 4 == b % 4]
        locally = [euclidean(x[a], x[b]) for a, b in pairs if a // 4 == b // 4]
        return ratio(np.mean(globally), np.mean(locally))

    assert_jackknife(analysed("global_advantage", x, rows).loc["index"], index, range(4))


def test_part_sum_favours_the_cut_along_which_distances_add(analysed):
    rng, objects = np.random.default_rng(0), list(product(range(5), repeat=2))
    parts = rng.normal(size=(5, 6))
    natural = np.array([np.concatenate([parts[a], parts[b]]) for a, b in objects])
    unnatural = np.where([[a == b] for a, b in objects], natural, rng.normal(size=natural.shape))
    cuts = product(["natural", "unnatural"], objects)
    rows = [(n, {"cut": cut, "part_1": a, "part_2": b}) for n, (cut, (a, b)) in enumerate(cuts)]
    x = np.vstack([natural, unnatural]).astype(np.float32)
    found = analysed("part_sum", x, rows, metrics="cityblock")

    def index(without):
        pairs = list(combinations([n for n in range(25) if without not in objects[n]], 2))
        terms = list(product(range(2), map(set, combinations(range(5), 2))))
        design = np.array([[1] + [{objects[u][at], objects[v][at]} == two for at, two in terms] for u, v in pairs])
        d = np.array([np.abs(x[25 + u] - x[25 + v]).sum(dtype=float) for u, v in pairs])
        common = [u % 6 == v % 6 == 0 for u, v in pairs]
        # The natural cut fits exactly.
        return 1 - stats.pearsonr(d[common], (design @ np.linalg.lstsq(design, d)[0])[common])[0]

    assert_jackknife(found.loc["by_position"], index, range(5))
    assert found.value["index"] > 0


def test_scene_incongruence(analysed):
    x = np.random.default_rng(0).normal(size=(16, 1000)).astype(np.float32)
    labels = {"1": 1, "n02391049": 340, "Traffic light": 920, "ladybeetle": 301}
    rows = []
    for item, (label, index) in enumerate(labels.items()):
        for offset, condition in enumerate(["congruent", "incongruent", "reference", "reference"]):
            rank = [[1, 1, 1, 3], [1, 2, 9, 9], [9] * 4, [9] * 4][offset][item]
            x[4 * item + offset, index] = -9
            x[4 * item + offset, index] = np.sort(x[4 * item + offset])[-rank] + 1e-4
            rows.append((4 * item + offset, {"item": item, "condition": condition, "label": label}))
    found = analysed("scene_incongruence", x, rows).value
    assert (found.top1_congruent, found.top1_incongruent, found.top1_drop, found.top5_drop) == (0.75, 0.25, 0.5, 0.5)
    assert found.top1_p == pytest.approx(stats.binom.cdf(1, 4, 0.75))
    items = x.astype(float).reshape(4, 4, -1)
    distances = [ratio(euclidean(item[1], item[2:].mean(0)), euclidean(item[0], item[2:].mean(0))) for item in items]
    assert found.distance == pytest.approx(np.mean(distances))
    assert analysed.lab.sql("select measure, value from verdicts").fetchall() == [("top1_drop", 0.5)]
    (interval,) = analysed.lab.sql("select ci_low, ci_high from effects where measure = 'top1_congruent'").fetchall()
    assert interval == pytest.approx(tuple(stats.binomtest(3, 4).proportion_ci()))


def test_an_ambiguous_class_name_is_refused(analysed):
    rows = [
        (n, {"item": 1, "condition": scene, "label": "crane"}) for n, scene in enumerate(["congruent", "incongruent"])
    ]
    with pytest.raises(ActstoreError, match="classes 134, 517"):
        analysed("scene_incongruence", np.ones((2, 1000)), rows)


def multiple_object_rows():
    singles = [[name if at == slot else "" for at in range(3)] for slot in range(3) for name in "abc"]
    displays = [*singles, *permutations("abc"), *permutations(["a", "b", ""])]
    rows = [(n, {f"slot_{at + 1}": name for at, name in enumerate(slots)}) for n, slots in enumerate(displays)]
    return rows, [[3 * at + "abc".index(name) for at, name in enumerate(slots) if name] for slots in displays]


def test_multiple_objects(analysed):
    rows, members = multiple_object_rows()
    x = responses(len(rows))
    x[9:] = (x[9:] / 4 + [x[singles].mean(axis=0) for singles in members[9:]]).astype(np.float32)
    found = analysed("multiple_objects", x, rows).value
    kept = x[:, responsive(x, slice(3)) & responsive(x, slice(3, 6)) & responsive(x, slice(6, 9))]
    for measure, shown in {"triplet_slope": range(9, 15), "pair_slope": range(15, 21)}.items():
        sums = np.concatenate([kept[members[n]].sum(axis=0) for n in shown])
        assert found[measure] == pytest.approx(stats.linregress(sums, kept[shown].ravel()).slope)
    assert found.image_correlation == pytest.approx(np.corrcoef(kept[:9])[np.triu_indices(9, 1)].mean())
    assert analysed.lab.sql("select by_sign, measure from verdicts").fetchall() == [("yes", "pair_slope")]


def test_multiple_objects_leaves_out_each_object_with_its_displays(analysed):
    singles = [tuple(name * (at == slot) for at in range(3)) for slot in range(3) for name in "abcd"]
    shown = [*singles, *permutations("abcd", 3), *((a, b, "") for a, b in permutations("abcd", 2))]
    rows = [(n, {f"slot_{at + 1}": name for at, name in enumerate(slots)}) for n, slots in enumerate(shown)]
    x = np.random.default_rng(0).random((len(shown), 50), np.float32).astype(float)
    found = analysed("multiple_objects", x, rows)

    def slope(objects, without):
        chosen = [n for n, slots in enumerate(shown) if sum(map(bool, slots)) == objects and without not in slots]
        sums = [sum(x[4 * at + "abcd".index(name)] for at, name in enumerate(shown[n]) if name) for n in chosen]
        return stats.linregress(np.ravel(sums), x[chosen].ravel()).slope

    def correlation(without):
        r = np.corrcoef(x[[n for n, slots in enumerate(singles) if without not in slots]])
        return r[np.triu_indices(len(r), 1)].mean()

    assert_jackknife(found.loc["pair_slope"], partial(slope, 2), "abcd")
    assert_jackknife(found.loc["triplet_slope"], partial(slope, 3), "abcd")
    assert_jackknife(found.loc["image_correlation"], correlation, "abcd")


def test_a_network_that_answers_alike_to_everything_does_not_normalise(analysed):
    rows, _ = multiple_object_rows()
    found = analysed("multiple_objects", np.arange(100) + responses(len(rows), 150)[:, 50:], rows).value
    assert found.pair_slope == pytest.approx(0.5, abs=0.01)
    verdicts = analysed.lab.sql("select verdict, by_sign, reason from verdicts").fetchall()
    assert verdicts == [("no", "no", "image_correlation misses its threshold")]


def morph_index(x, lines):
    shown = np.concatenate([x[6 * line : 6 * line + 6] for line in lines])
    r = np.split(normalised(shown[:, responsive(shown)]), len(lines))
    along = np.max([sparseness(line) for line in r], axis=0)
    return r_where_defined(sparseness(np.concatenate([line[[0, -1]] for line in r])), along)


def test_sparseness_along_morphs(analysed):
    x = responses(24)
    found = analysed("sparseness_morph", x, [(n, {"line": n // 6, "step": n % 6}) for n in range(24)])
    assert_jackknife(found.loc["index"], lambda without: morph_index(x, {0, 1, 2, 3} - {without}), range(4))


def test_sparseness_along_replicated_morphs(analysed):
    x = responses(36, 2000)
    rows = [(n, {"replicate": n // 12, "line": n // 6 % 2, "step": n % 6}) for n in range(36)]
    each = [morph_index(x, lines) for lines in ([0, 1], [2, 3], [4, 5])]
    found = analysed("sparseness_morph", x, rows).loc["index"]
    assert (found.value, found["sem"], found.n) == pytest.approx((np.mean(each), stats.sem(each), 3))


def test_sparseness_for_shapes_and_textures(analysed):
    x = responses(20)
    rows = [(n, {"kind": "shape" if n < 8 else "texture"}) for n in range(20)]

    def index(without):
        kinds = [[n for n in kind if n % 4 != without] for kind in (range(8), range(8, 20))]
        kept = x[:, responsive(x, kinds[0]) & responsive(x, kinds[1])]
        return r_where_defined(*(sparseness(normalised(kept[kind])) for kind in kinds))

    grouped = analysed("sparseness_texture", x, [(n, row | {"group": n % 4}) for n, row in rows]).loc["index"]
    assert_jackknife(grouped, index, range(4))
    dealt = analysed("sparseness_texture", x, rows).loc["index"]
    assert (dealt.value, dealt.n) == pytest.approx((index(None), 8))
    assert dealt.ci_low < dealt.value < dealt.ci_high


def test_two_units_give_no_correlation(analysed):
    x = np.random.default_rng(0).random((20, 2))
    found = analysed("sparseness_texture", x, [(n, {"kind": "shape" if n < 8 else "texture"}) for n in range(20)])
    assert found.value.isna().all()


@pytest.mark.parametrize(("effect", "percentile"), [("relative_size", 93), ("surface_invariance", 91)])
@pytest.mark.parametrize("kind", ["spread", "crowded", "tied", "mostly additive"])
def test_the_percentile_of_tetrads_is_exact(analysed, monkeypatch, effect, percentile, kind):
    x = responses(12, 40_000)
    if kind in ("crowded", "tied"):  # the band must be narrowed again, and ties must share their rows
        monkeypatch.setattr(_tetrads, "MOST_SORTED", 3)
    if kind == "tied":
        x = np.random.default_rng(0).integers(0, 5, x.shape).astype(float)
        x[0], x[5] = 0, 4
    if kind == "mostly additive":
        x[3::4, 1000:] = (x[1::4] + x[2::4] - x[::4])[:, 1000:].astype(np.float32)
    found = analysed(effect, x, [(n, {"item": n // 4, "a": n % 4 // 2 + 1, "b": n % 2 + 1}) for n in range(12)])
    r11, r12, r21, r22 = normalised(x[:, responsive(x)]).reshape(3, 4, -1).transpose(1, 0, 2)
    strength = np.abs(r11 + r22 - r12 - r21)
    kept = (strength >= np.percentile(strength, percentile)) & (strength > 1e-4)
    with np.errstate(invalid="ignore"):
        expected = np.nanmean(ratio(np.abs(r12 - r21), np.abs(r11 - r22))[kept])
    assert found.value["index"] == pytest.approx(expected, rel=1e-9)
