"""Models that `fit` wrote in earlier formats. Beside each is what that version's `predict` gave for `released/new`."""

from pathlib import Path

import pandas as pd
import pytest

RELEASED = Path(__file__).parent / "released"
INPUTS = {"table": "table.csv", "texts": "texts.csv", "frozen": "images", "finetune": "images"}


@pytest.mark.parametrize("name", ["1/table", "1/finetune", "2/table", "2/texts", "2/frozen", "2/finetune"])
def test_a_model_prepares_raw_inputs_and_predicts_as_it_did(cli, name):
    model = RELEASED / f"{name}.safetensors"

    result = cli("predict", model, RELEASED / "new" / INPUTS[model.stem], "--out", "now.csv")

    assert result.status == 0, result.err
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(model.with_suffix(".csv")), atol=0.01)
