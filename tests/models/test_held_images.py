import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image


def png(row):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(row).integers(256, size=(16, 16, 3), dtype=np.uint8)).save(file, "PNG")
    return file.getvalue()


def test_images_inside_a_parquet_file_are_scored_as_their_files_are(cli):
    cells = [{"bytes": png(row), "path": f"{row:02}.png"} for row in range(12)]
    pd.DataFrame({"image": cells, "labels": [["a"], ["b"], ["a", "b"]] * 4}).to_parquet("train.parquet")
    pd.DataFrame({"image": [*cells[:3], {"bytes": b"broken", "path": "99.png"}]}).to_parquet("new.parquet")
    Path("new").mkdir()
    for cell in cells[:3]:
        Path("new", cell["path"]).write_bytes(cell["bytes"])
    cli("fit", "train.parquet", "--backbone=random-patches", "--track=frozen", "--out=model")

    held, files = (cli("predict", "model", name, "--skip-broken").out for name in ("new.parquet", "new"))

    assert (held, len(held.split())) == (files, 4)
