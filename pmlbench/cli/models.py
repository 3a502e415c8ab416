"""Commands that train a model on a user's own data, and apply it."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pmlbench.auditing import default_method
from pmlbench.cli.auditing import DEFAULT_METHOD, Reviewed
from pmlbench.cli.flags import DEVICE, INPUTS, READING, RECIPE, Data, Seed, given, only, with_flags
from pmlbench.errors import InputError

logger = logging.getLogger(__name__)


@with_flags(only(RECIPE, "set"), INPUTS, READING, DEVICE)
def fit(
    dataset: Data,
    method: Annotated[
        str | None, Option(metavar="NAME", help=f"A name from `pmlbench methods`. {DEFAULT_METHOD}")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The model to write.")] = Path("model.safetensors"),
    calibrated: Annotated[
        bool, Option("--calibrated", help="Hold a fifth of the rows out, and keep a map to probabilities fitted on it.")
    ] = False,
    reviewed: Reviewed = None,
    seed: Seed = 0,
    **flags: Any,
) -> None:
    """Train one method on your candidates, and save it with its label names and preprocessing."""
    from pmlbench.auditing.reviewed_fit import fit_reviewed
    from pmlbench.files import refuse_to_replace
    from pmlbench.models.fit_model import fit_model
    from pmlbench.models.saving import save
    from pmlbench.runner.suite import load_suite

    _refuse_image(out)
    name = method or default_method(has_sample=False, has_settings=False)
    suite = load_suite(None, **given(flags | {"method": [name]}), dataset=[dataset])
    refuse_to_replace([out], reviewed or [])
    if reviewed:
        model, account = fit_reviewed(suite, seed, out, reviewed, calibrated=calibrated, is_default=not method)
    else:
        model, account = fit_model(suite, seed, out, calibrated=calibrated), []
    save(model, out)
    print(f"Wrote {out}.", *account, sep="\n")


@with_flags(only(READING, "data_root", "text", "drop", "decimal", "header", "skip_broken", "plugin"), DEVICE)
def predict(
    model: Annotated[Path, Argument(help="A file from `pmlbench fit`.")],
    inputs: Annotated[str, Argument(help="A table, an image, or a folder or list of images. It needs no labels.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="The CSV file to write. Default: print it.")] = None,
    threshold: Annotated[float | None, Option(metavar="P", help="Write 1 from this probability up, else 0.")] = None,
    text_features: Annotated[
        str | None, Option(metavar="DIR", help="Where the model's text encoder is, if it has moved.")
    ] = None,
    **flags: Any,
) -> None:
    """Write each label's probability for each row, as CSV."""
    from pmlbench.arrays import check_threshold
    from pmlbench.data.sources import locate
    from pmlbench.files import refuse_to_replace, write_text
    from pmlbench.models.applying import as_model, predictions
    from pmlbench.models.saving import load
    from pmlbench.registry import load_plugins
    from pmlbench.runner.suite import load_suite

    suite = load_suite(None, **given(flags))
    check_threshold(threshold or 0, "--threshold")
    _refuse_image(out)
    refuse_to_replace([out] if out else [], [model, locate(inputs, suite.options())])
    load_plugins(suite.plugin)
    saved = load(model, device=suite.device[0], text_features=text_features)
    text = predictions(as_model(saved, model), inputs, suite.options(), threshold)
    if out:
        _refuse_other_content(out, text)
        write_text(out, text)
        logger.info("Wrote %s.", out)
    else:
        print(text, end="")


def _refuse_other_content(out: Path, predicted: str) -> None:
    """Predictions replace only earlier ones, which have the same header."""
    from pmlbench.outputs import refuse_to_lose

    header = predicted.partition("\n")[0].strip().encode()
    if out.is_file():
        with out.open("rb") as file:
            refuse_to_lose([] if file.readline(len(header) + 2).strip() == header or not out.stat().st_size else [out])


def _refuse_image(out: Path | None) -> None:
    """An image that a list names is an input too."""
    from pmlbench.data.formats.cells import is_image_name

    if out and is_image_name(out.name):
        raise InputError(f"{out} is an image's name; give another --out.")
