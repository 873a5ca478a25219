import numpy as np
import pytest

import reknit
from reknit.reporting.plots.mouth import Mouth


def at(chart, layers, layer, tooth, site):
    place = [entry["number"] for entry in chart["teeth"]].index(tooth)
    return layers["depth"][layer][place][chart["sites"]["depth"].index(site)]


def test_the_cohort_chart_holds_means_and_no_patient(mouths, mouths_imputer):
    report = reknit.report(mouths[mouths.columns[::-1]], mouths_imputer)
    chart = report.summary["chart"]
    assert chart["patients"] == []
    assert "P000" not in report.html()
    cells = mouths_imputer.cells(mouths).query("column == 'pd_t14_ml' and status == 'filled'")
    means = [mouths.pd_t14_ml.mean(), cells.value.mean(), cells.low.mean(), cells.high.mean()]
    shown = [at(chart, chart["cohort"], k, 14, "ml") for k in ("measured", "filled", "low", "high")]
    assert shown == pytest.approx(means, abs=0.006)


def test_a_site_of_few_patients_is_blank(mouths):
    thinned = mouths.assign(pd_t08_b=mouths.pd_t08_b.where(mouths.index < 4))
    chart = reknit.report(thinned).summary["chart"]
    assert at(chart, chart["cohort"], "measured", 8, "b") is None
    assert at(chart, chart["cohort"], "measured", 8, "l") > 0


def test_a_patient_s_chart_tells_measured_from_filled_and_absent(
    mouths, mouths_imputer, mouths_report
):
    chart, filled = mouths_report.summary["chart"], mouths_imputer.transform(mouths)
    assert [patient["name"] for patient in chart["patients"]] == mouths.patient_id.tolist()
    for layer, wanted in [
        ("measured", mouths.pd_t30_db),
        ("filled", filled.pd_t30_db.where(mouths.pd_t30_db.isna())),
    ]:
        shown = [at(chart, patient["chart"], layer, 30, "db") for patient in chart["patients"]]
        np.testing.assert_array_equal(np.array(shown, float), wanted.astype(float))
    assert [p["absent"][-1] for p in chart["patients"]] == filled.pd_t30_db.isna().tolist()


def test_the_long_layout_gives_the_same_chart(mouths):
    long = mouths.filter(regex="patient_id|pd_").melt("patient_id", value_name="pd")
    long[["tooth", "site"]] = long.pop("variable").str.extract(r"t0?(\d+)_(\w+)")
    schema = {"chart": {"numbering": "universal"}}
    charts = [reknit.report(t, schema=schema).summary["chart"] for t in (mouths, long)]
    assert charts[0]["cohort"]["depth"] == charts[1]["cohort"]["depth"]


def test_teeth_stand_as_a_dentist_sees_them():
    mouth = Mouth(dict.fromkeys(range(1, 33), ""), ["mb", "b", "db", "ml", "l", "dl"], 10)
    assert sorted(range(1, 17), key=mouth.centre) == list(range(1, 17))
    assert sorted(range(17, 33), key=mouth.centre) == list(range(32, 16, -1))
    assert mouth.centre(3) == mouth.centre(30) == -mouth.centre(14)
    for tooth in (3, 14, 19, 30):
        assert abs(mouth.place(tooth, "ml")[0]) < abs(mouth.place(tooth, "dl")[0])
    upper, lower = mouth.place(3, "b")[1], mouth.place(30, "b")[1]
    assert (
        mouth.height(upper, 6)
        < mouth.height(upper, 2)
        < mouth.height(lower, 2)
        < mouth.height(lower, 6)
    )
