from pathlib import Path
from xml.etree import ElementTree

from pmlbench.report.render import Rendering, write_board

from builders import seeds


def test_a_plot_of_many_methods_shows_the_best_the_ends_of_the_gap_and_the_readers_own():
    figures = {f"m{place}": 80 - place for place in range(9)} | {"ridge": 50, "mine": 40, "ridge-clean": 90}
    runs = [
        run
        for name, percent in figures.items()
        for noise in ("uniform:0.2", "uniform:0.4")
        for run in seeds(name, [percent], noise=noise, from_plugin=name == "mine", reference=name == "ridge-clean")
    ]
    Path("board").mkdir()
    Path("board/board.toml").write_text("lean = true")

    (section,) = write_board(runs, Path("board"), Rendering())

    (plot,) = section.plots
    texts = ["".join(text.itertext()) for text in ElementTree.parse(f"board/{plot.stem}.svg").iterfind(".//{*}text")]
    shown = {text.split()[0] for text in texts} & figures.keys()
    assert shown == {"m0", "m1", "m2", "m3", "mine", "ridge", "ridge-clean"}
    assert "best of the 12 methods" in plot.caption
