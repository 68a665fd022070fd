"""Holds tune's exchange formats to the real Kernel Tuner, and optionally to a folder of published files."""

import argparse
import gzip
import json
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import jsonschema  # type: ignore[import-untyped]
import kernel_tuner  # type: ignore[import-untyped]

SPACE = """
[sizes]
N = 100
[command]
run = ["sh", "-c", "test {tile} != 4 && echo {tile}.{fast}"]
metric = ".+"
repeats = 1
[params]
tile = [2, 1, 4]
fast = [true, false]
step = [0.5, 1e-5]
layout = ["row major"]
"""


class Tune:
    """The binary, with a new database."""

    def __init__(self, binary: Path, scratch: Path) -> None:
        self.binary = binary
        self.folder = Path(tempfile.mkdtemp(dir=scratch))

    def text(self, *words: str | Path) -> str:
        done = subprocess.run(
            [self.binary, *words, "--db", self.folder / "tune.db"], capture_output=True, text=True, check=False
        )
        require(done.returncode == 0, done.stderr)
        return done.stdout

    def json(self, *words: str | Path) -> Any:
        return json.loads(self.text(*words, "--json"))


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise SystemExit(complaint)


def check_output(tune: Tune, schema: Path) -> None:
    """The T4 output passes the schema, and Kernel Tuner's replay of the cache finds tune's winner."""
    jsonschema.validate(tune.json("trials", "--format", "t4"), json.loads(schema.read_text()))
    path = tune.folder / "cache.json"
    path.write_text(tune.text("trials", "--format", "kernel-tuner"))
    cache = json.loads(path.read_text())
    name, knobs = cache["kernel_name"], cache["tune_params"]

    def is_stored(config: Any) -> bool:
        values = [config[knob] for knob in knobs] if isinstance(config, dict) else [config]
        return ",".join(map(str, values)) in cache["cache"]

    with warnings.catch_warnings(action="ignore"):
        results, _ = kernel_tuner.tune_kernel(
            name,
            f"__global__ void {name}() {{}}",
            cache["problem_size"],
            [],
            knobs,
            restrictions=is_stored,
            cache=str(path),
            simulation_mode=True,
            quiet=True,
            lang="CUDA",
        )
    require(
        len(results) == len(cache["cache"]), f"Kernel Tuner replayed {len(results)} of {len(cache['cache'])} trials"
    )
    fastest = min(result["time"] for result in results if "__error__" not in result)
    require(abs(fastest / 1e3 / tune.json("best")[0]["seconds"] - 1) < 1e-9, "Kernel Tuner finds another winner")


def lowest_time(path: Path) -> dict[str, Any]:
    """The fastest entry of a cache or T4 file, read without tune."""
    text = (gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()).strip()
    document = json.loads(text[:-1] + "}}" if text.endswith(",") else text)
    entries = list(document.get("cache", {}).values()) + [
        result["configuration"] | {each["name"]: each["value"] for each in result["measurements"]}
        for result in document.get("results", [])
    ]
    return min((entry for entry in entries if isinstance(entry.get("time"), float)), key=lambda entry: entry["time"])


def check_published(binary: Path, scratch: Path, folder: Path) -> None:
    for path in sorted(folder.glob("t1/*.json")):
        shown = Tune(binary, scratch).json("space", "--space", path)
        print(f"{path.name}: {shown['valid']} valid of {shown['total']}")
    for path in sorted([*folder.glob("kt-cache/*"), *folder.glob("t4/*")]):
        tune = Tune(binary, scratch)
        count = tune.json("import", path)[0]["imported"]
        require(tune.json("best")[0]["config"].items() <= lowest_time(path).items(), f"{path.name}: another winner")
        check_output(tune, folder / "schemas/T4-results-schema.json")
        print(f"{path.name}: {count} trials in, and out again")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", type=Path, required=True)
    parser.add_argument(
        "folder", type=Path, nargs="?", help="holds t1/, kt-cache/, t4/ and schemas/T4-results-schema.json"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tune = Tune(args.tune, Path(scratch))
        (tune.folder / "small.toml").write_text(SPACE)
        tune.json("--space", tune.folder / "small.toml", "--strategy", "exhaustive")
        check_output(tune, Path(kernel_tuner.__file__).parent / "schema/T4/1.0.0/results-schema.json")
        knobs = tune.json("trials", "--format", "kernel-tuner")["tune_params_keys"]
        require(knobs == ["tile", "fast", "step", "layout"], f"the knobs are out of order: {knobs}")
        print("a search's trials pass the T4 schema, and Kernel Tuner replays them")
        if args.folder:
            check_published(args.tune, Path(scratch), args.folder)


if __name__ == "__main__":
    main()
