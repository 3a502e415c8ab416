"""Reading an audit's list, and filling it in as a reviewer would."""

import csv
from pathlib import Path


def lines(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def review(path, delimiter=",", **options):
    listed = lines("audit.csv")
    listed[0]["verdict"], listed[-4]["verdict"] = "TRUE", "no"
    with Path(path).open("w", newline="", **options) as file:
        writer = csv.DictWriter(file, list(listed[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(reversed(listed))
    return listed[0], listed[-4]
