import json

import pytest

from boxnet.errors import BoxNetError
from boxnet.folder import read_record, write_record
from boxnet.scripts.evaluation import Scores, pool_clicks
from boxnet.scripts.evaluation.figures import by_patient


@pytest.mark.slow
def test_every_image_is_scored_by_a_model_that_never_saw_its_patient(own, fit_own, capsys):
    for path in own.glob("*/generated_0[01].*"):
        path.rename(path.with_stem(f"patient7_{path.stem}"))
    run = fit_own(folds=2)
    result = json.loads((run / "evaluation.json").read_bytes())
    assert [fold["held_out"] for fold in result["folds"]] == [
        ["patient7_generated_00", "patient7_generated_01"],
        ["generated_02"],
    ]
    each = [json.loads((run / f"folds/{n}/evaluation.json").read_bytes()) for n in (1, 2)]
    assert result["per_image"] == each[0]["per_image"] | each[1]["per_image"]
    assert (result["patients"], len(result["intervals"]["clicks_score"])) == (2, 2)
    assert "Cross-validated in 2 folds of 2 patients" in capsys.readouterr().err
    assert "By fold" in (run / "report.html").read_text("utf-8") and (run / "bundle").is_dir()
    record = run / "folds/2/work/fine/held_out.json"
    write_record(record, read_record(record) | {"made_from": "other settings"})
    assert not (fit_own(holdout="none") / "evaluation.json").exists()


def test_folds_do_not_go_with_another_split(fit_own):
    with pytest.raises(BoxNetError, match="neither --holdout"):
        fit_own(folds=2, holdout="none")


def test_many_images_of_few_patients_give_wide_intervals():
    scores = {
        f"{patient}_{n}": Scores({"true_objects": 10, "predicted_objects": 10, "found": found})
        for patient, found in enumerate((2, 5, 9))
        for n in range(20)
    }
    result = by_patient(pool_clicks, scores, [[f"{patient}_{n}" for n in range(20)] for patient in range(3)])
    alone = pool_clicks(scores)
    assert result["recall"] == alone["recall"] and result["intervals"]["recall"] == [0.2, 0.9]
    assert 0.4 < alone["intervals"]["recall"][0] < alone["intervals"]["recall"][1] < 0.65
