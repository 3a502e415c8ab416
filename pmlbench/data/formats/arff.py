"""ARFF, dense or sparse. Labels are named by Mulan's XML file, or counted by MEKA's -C in the relation's name."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from scipy import sparse

from pmlbench.compression import suffix_of, unpacked_name
from pmlbench.data.formats import columns
from pmlbench.data.formats.arff_parser import Attribute, Rows, has_weight, sections, unquoted
from pmlbench.data.formats.cells import fold
from pmlbench.data.formats.rewriting.lines import rewrite_arff
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.data.table import Schema, Table, TableOptions, UnlabelledTestError
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError
from pmlbench.text import abridged, read_text


def recognises(path: Path, text: str) -> bool:
    return suffix_of(path) == ".arff" or bool(re.search(r"(?im)^[ \t]*@(relation|attribute)\s", text[:100_000]))


def read(texts: dict[Path, str], options: TableOptions) -> Table:
    path, files = next(iter(texts)), {file: sections(file, text) for file, text in texts.items()}
    relation, training = files[path]
    attributes, names, split = training.attributes, training.names, len(training.lines)
    data = Rows(attributes, [line for _, rows in files.values() for line in rows.lines])
    group = columns.choose_group(path, names, options.group)
    dropped = set(columns.choose(path, names, options.drop, "--drop"))
    ungrouped = {index: name for index, name in names.items() if index != group}
    offered = columns.choose(path, ungrouped, options.candidates, "--candidates")
    # The file's own -C or XML knows nothing of --group, and so counts every attribute.
    among = names if options.labels is None else ungrouped
    true, how, xml = _label_columns(path, among, relation, options, required=not offered)
    true = [index for index in true if index not in {group, *dropped, *offered}]
    if true and offered:
        offered = [offered[at] for at in columns.paired(path, [names[i] for i in true], [names[i] for i in offered])]
    if not true and not offered:
        raise InputError(f"{path} is left with no label; correct --labels or --drop.")
    for other, (_, rows) in files.items():
        theirs = rows.attributes
        if not {fold(names[index]) for index in true + offered} & {fold(one.name) for one in theirs}:
            raise UnlabelledTestError(other)
        if [(fold(one.name), one.levels) for one in theirs] != [(fold(one.name), one.levels) for one in attributes]:
            raise InputError(f"{other} declares other attributes than {path.name}; give both files the same header.")
    if len(files) > 1 and all(np.isnan(data.column(index, split).values).all() for index in true + offered):
        raise UnlabelledTestError(list(files)[1])
    test_only = bool(offered) and len(files) > 1 and all(np.isnan(data.column(i).values[:split]).all() for i in true)
    labels = columns.as_labels([data.column(index, split * test_only) for index in true]) if true else None
    edited = [*map(data.column, offered or true)]
    absent = "-1" if any((column.values == -1).any() for column in edited) else "0"
    words = [(index, attributes[index].words(absent)) for index in offered or true]
    taken = {*true, *offered, *dropped, *[group] * (options.group != options.text)}
    table = Table(
        name=path.stem,
        labels=None if test_only else labels,
        test_labels=labels if test_only else None,
        candidates=columns.as_labels(edited, "candidates") if offered else None,
        label_names=columns.unique_names(path, [names[index] for index in true or offered]),
        test_rows=np.arange(split, len(data.lines)) if len(files) > 1 else None,
        groups=None if group is None else data.groups(group),
        rewrite=partial(rewrite_arff, [line[:2] for line in data.lines], len(attributes), words, xml),
        reading=(f"ARFF, with labels from {how}",),
        **_inputs(path, data, {index: name for index, name in names.items() if index not in taken}, options),
    )
    weighted = [number for _, number, text in data.lines if has_weight(text)]
    notes = [f"instance weights, as on line {number}, are ignored." for number in weighted[:1]]
    return replace(table, problems=(*table.problems, *notes))


def _inputs(path: Path, data: Rows, left: dict[int, str], options: TableOptions) -> dict[str, Any]:
    """Return the fields of a `Table` that the attributes `left` make."""
    if options.text is not None:
        chosen = columns.choose_one(path, left, options.text, "--text")
        unused = columns.unused_beside_text([name for index, name in left.items() if index != chosen])
        return {"features": data.texts(chosen), "feature_names": (), "columns": 1, "problems": tuple(unused)}
    kept = [index for index in left if data.attributes[index].kind != "text"]
    features, names = data.features(kept)
    skipped = [name for index, name in left.items() if data.attributes[index].kind == "text"]
    note = f"these attributes hold text, and are no features: {abridged(skipped)}; use --text, or --drop."
    return {
        "features": features,
        "feature_names": names,
        "columns": len(kept),
        "schema": Schema(tuple((left[index], data.attributes[index].levels or None) for index in kept)),
        "problems": (note,) * bool(skipped),
    }


def read_texts(path: Path, text: str, spec: str) -> Texts:
    data = sections(path, text)[1]
    return data.texts(columns.choose_one(path, data.names, spec, "--text"))


def read_unlabelled(path: Path, text: str, schema: Schema) -> Spreadsheet | sparse.csr_array:
    """Return every numeric and nominal attribute as cells of text or, of a large sparse file, the schema's features."""
    data = sections(path, text)[1]
    kept = {index: attribute for index, attribute in enumerate(data.attributes) if attribute.kind != "text"}
    if data.is_sparse:
        declared = {(one.name, one.levels or None): index for index, one in kept.items()}
        if lacking := [column[0] for column in schema.columns if column not in declared]:
            raise InputError(f'{path} does not declare "{lacking[0]}" as the model knows it; copy the training header.')
        return data.features([declared[column] for column in schema.columns])[0]

    def cell(attribute: Attribute, value: float) -> str:
        return "" if np.isnan(value) else attribute.levels[int(value)] if attribute.levels else repr(value)

    rows = [[cell(attribute, row[index]) for index, attribute in kept.items()] for row in data.values.tolist()]
    return Spreadsheet(",", [one.name for one in kept.values()], rows, [line[:2] for line in data.lines])


def _label_columns(
    path: Path, names: dict[int, str], relation: str, options: TableOptions, *, required: bool
) -> tuple[list[int], str, list[Path]]:
    """Return the labels' attributes, what named them, and the XML file if one did."""
    names_xml = str(options.labels).lower().endswith(".xml")
    if options.labels is not None and not names_xml:
        return columns.choose(path, names, options.labels, "--labels"), "--labels", []
    if xml := Path(str(options.labels)) if names_xml else _xml_beside(path, names):
        xml = xml if xml.exists() else path.parent / xml
        return sorted(columns.choose(path, names, _xml_labels(xml), "--labels")), xml.name, [xml]
    counts = re.findall(r"(?<![^\s:'\"])-C\s*(-?\d+)", relation, re.IGNORECASE)
    # Weka appends each filter to the name, and a filter may have moved the columns that -C counted.
    if len(counts) == 1 and not re.search(r"weka\.filters.*\.(Remove|Reorder)", relation):
        return columns.choose(path, names, counts[0], "its -C"), f"-C {counts[0]}", []
    if not required:
        return [], "--candidates", []
    doubt = "its -C may be outdated by a Weka filter" if counts else "it has no -C in its relation's name"
    raise InputError(
        f"{path} does not say which attributes are labels, as no XML file lies beside it and {doubt}; "
        "give --labels with an XML file, names, 6 for the first six or -6 for the last six."
    )


def _xml_beside(path: Path, names: dict[int, str]) -> Path | None:
    """Return the XML file of the same name, with or without a split, or else the only one that fits."""
    files = {other.stem.lower(): other for other in sorted(path.parent.iterdir()) if other.suffix.lower() == ".xml"}
    name = unpacked_name(path).stem.lower()
    for stem in (name, re.sub(r"[-_. ]?(train|test)(ing)?\d*$", "", name)):
        if stem in files:
            return files[stem]
    fitting, known = [], {fold(name) for name in names.values()}
    for other in files.values():
        try:
            fitting += [other] if {fold(label) for label in _xml_labels(other)} <= known else []
        except InputError:  # some other XML file
            continue
    return fitting[0] if len(fitting) == 1 else None


def _xml_labels(path: Path) -> list[str]:
    try:
        elements = ElementTree.fromstring(read_text(path).lstrip()).iter()
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML ({error}); correct it, or give --labels.") from None
    names = [element.get("name") for element in elements if element.tag.rpartition("}")[2].lower() == "label"]
    if not names or not all(names):
        raise InputError(f'{path} does not list labels as <label name="...">; correct it, or give --labels.')
    return [unquoted(name or "") for name in names]
