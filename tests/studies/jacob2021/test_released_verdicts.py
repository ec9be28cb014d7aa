"""Effects that the released code analysed have intervals of another kind, and verdicts by sign."""

from support import write_contrast

import actstore

SCRIPT = """if True:
    import sys, actstore
    folder, network = sys.argv[1:]
    lab = actstore.open(f"{folder}/store")
    for model, mean in {"kept": 0.4, "removed": 0.5}.items():
        lab.extract(network, f"{folder}/mirror_confusion", ["input", "logits"], alias=model, mean=[mean] * 3)
    lab.analyze()
    lab.remove("removed")
"""


def test_they_are_analysed_again_where_they_can_be_and_kept_where_they_cannot(released, tiny_onnx, tmp_path):
    write_contrast(tmp_path / "mirror_confusion", 5)
    released.python(SCRIPT, tmp_path, tiny_onnx)
    lab = actstore.open(tmp_path / "store")
    values, signs = "select model, layer, round(value, 9) from effects order by all", "select model, {} from verdicts"
    before = lab.sql(values).fetchall(), sorted(lab.sql(signs.format("verdict")).fetchall())
    assert "by sign alone" in lab.report().read_text(encoding="utf-8")

    assert lab.analyze() == 2
    assert (lab.sql(values).fetchall(), sorted(lab.sql(signs.format("by_sign")).fetchall())) == before
    assert lab.sql("select distinct model from effects where p is not null").fetchall() == [("kept",)]
    assert lab.sql("select model from likeness").fetchall() == [("kept",)]
    ((verdict, reason),) = lab.sql("select verdict, reason from verdicts where model = 'removed'").fetchall()
    assert (verdict, "earlier release" in reason, lab.analyze()) == ("undetermined", True, 0)
    assert "earlier release" in lab.report().read_text(encoding="utf-8")
