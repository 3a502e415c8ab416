"""On a GPU machine with no network: run the doctor, the GPU tests, the benchmarks and a short fine-tuning comparison.

It needs the folder that `pack_gpu_bundle.py` made, installs nothing, and leaves one archive with every log.
"""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import ZipFile

ROOT = Path(__file__).resolve().parent.parent
TOO_LARGE = (".safetensors", ".npz", ".partial")  # checkpoints and scores stay out of the archive
GRACE_SECONDS = 12  # for an interrupted step to write what it has; a run's worker may take 10 to end its epoch


class Step(NamedTuple):
    name: str
    weight: float  # its share of the time that is left, among the steps that are left
    arguments: list[str]  # of Python


def steps(bundle: Path, manifest: dict[str, Any], work: Path, rehearsal: bool) -> list[Step]:
    results = work / "results"
    # Each test's ending and output are printed at once, and so outlast a kill.
    pytest = ["-m", "pytest", "--verbose", "--capture=no", "--tb=short", "-rfEs", "-p", "no:cacheprovider"]
    # Other test files import libraries that the bundle leaves out.
    gpu_tests = [
        str(path) for path in sorted(ROOT.glob("tests/**/test_*.py")) if "@pytest.mark.gpu" in path.read_text()
    ]
    benchmarks = [str(ROOT / "tests/benchmarks/test_training_speed.py"), f"--benchmark-json={results}/benchmarks.json"]
    fine_tuning = [
        *("-m", "pmlbench", "run", "--dataset=voc2007", f"--data-root={work}", "--track=finetune", "--seeds=1"),
        f"--backbone={bundle / manifest['backbone']}.safetensors",
        f"--image-size={32 if rehearsal else manifest['image_size']}",
        f"--set=epochs={1 if rehearsal else 4}",
        "--noise=uniform:0.6",
        f"--device={'auto' if rehearsal else 'cuda'}",
    ]
    methods = "bce,pml-cd" if rehearsal else "bce,ml-decoder,pml-cd,pml-em"
    return [
        Step("doctor", 4, ["-m", "pmlbench", "doctor", "--json", f"--device={'auto' if rehearsal else 'cuda'}"]),
        Step("gpu-tests", 2, [*pytest, "-m", "gpu", *gpu_tests]),
        Step("comparison", 2, [*fine_tuning, f"--method={methods}", f"--store={results}/runs"]),
        Step("float32", 1, [*fine_tuning, "--method=bce", "--precision=float32", f"--store={results}/runs-float32"]),
        Step("benchmarks", 3, [*pytest, *benchmarks, *(["-k", "frozen_epoch"] if rehearsal else [])]),
    ]


def carry_out(step: Step, seconds: float, results: Path, environment: dict[str, str]) -> str:
    """Run a step, and say how it ended. Near the end of its time it is interrupted, and at the end it is killed."""
    grace = min(GRACE_SECONDS, seconds / 2)
    with (results / f"{step.name}.out").open("w") as out, (results / f"{step.name}.err").open("w") as err:
        process = subprocess.Popen(
            [sys.executable, *step.arguments],
            cwd=results.parent,
            env=environment,
            stdout=out,
            stderr=err,
            process_group=0,
        )
    try:
        return f"failed with status {status}" if (status := process.wait(seconds - grace)) else "ok"
    except subprocess.TimeoutExpired:
        return "ran out of time"
    finally:
        try:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(grace)
        finally:  # a second Ctrl-C cuts the grace short
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def write_archive(results: Path, summary: dict[str, Any], out: Path) -> None:
    (results / "summary.json").write_text(json.dumps(summary, indent=1))
    partial = out.with_name(f"{out.name}.partial")
    with tarfile.open(partial, "w:gz") as archive:
        archive.add(results, "results", filter=lambda entry: None if entry.name.endswith(TOO_LARGE) else entry)
    partial.replace(out)


def unpack(bundle: Path, work: Path) -> dict[str, str]:
    """Unpack the wheels and the images, and return the environment in which they are found."""
    for archive in [*bundle.glob("wheels/*.whl"), bundle / "voc2007.zip"]:
        with ZipFile(archive) as opened:
            opened.extractall(work / "site" if archive.suffix == ".whl" else work)
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(work / "site")]),
        "PMLBENCH_CACHE": str(work / "cache"),
        "HF_HUB_OFFLINE": "1",
        "PYTHONUNBUFFERED": "1",
    }


def run(bundle: Path, out: Path, minutes: float, rehearsal: bool) -> bool:
    deadline, manifest = time.monotonic() + 60 * minutes, json.loads((bundle / "manifest.json").read_text())
    if "{}.{}".format(*sys.version_info) != manifest["python"]:
        raise ValueError(
            f"the wheels are for Python {manifest['python']}; pack again with --python {platform.python_version()}."
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    summary: dict[str, dict[str, Any]] = {}
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # a killed step's worker may still write there
        work = Path(folder)
        (results := work / "results").mkdir()
        environment, planned = unpack(bundle, work), steps(bundle, manifest, work, rehearsal)
        for index, step in enumerate(planned):
            started, share = time.monotonic(), step.weight / sum(later.weight for later in planned[index:])
            ending = "interrupted"
            try:
                ending = carry_out(step, share * (deadline - started), results, environment)
            finally:  # after every step, since this script may be killed too
                summary[step.name] = {"ending": ending, "seconds": round(time.monotonic() - started)}
                write_archive(results, {"bundle": manifest, "steps": summary}, out)
                print(f"{step.name}: {ending}, after {summary[step.name]['seconds']} s", flush=True)
    print(f"Wrote {out}.")
    return all(step["ending"] == "ok" for step in summary.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--bundle", type=Path, default=ROOT / "bundle", help="the folder that was packed")
    parser.add_argument("--out", type=Path, default=Path("gpu-results.tar.gz"), help="the archive to write")
    parser.add_argument("--minutes", type=float, default=9.5, help="for all steps together")
    parser.add_argument("--rehearsal", action="store_true", help="the smallest form of each step, on any device")
    options = parser.parse_args()
    # A shell starts a background job with SIGINT ignored, and the steps would inherit that.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(0 if run(options.bundle.resolve(), options.out, options.minutes, options.rehearsal) else 1)
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130)
