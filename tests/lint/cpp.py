"""Runs clang-tidy over all C++, and checks that the layers depend one way."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OURS = f"^{ROOT}/(src|include|tests)/"


def unlisted_folders():
    """The architecture page lists each folder of the tree, and no other."""
    page = (ROOT / "docs/architecture.md").read_text()
    layers = page.split("## Layers")[1].split("\n## ")[0]
    listed = {name for row in re.findall(r"^\| (`.*?`) \|", layers, re.M) for name in re.findall(r"\w+", row)}
    built = set(re.findall(r"^ebb_layer\((\w+)", (ROOT / "CMakeLists.txt").read_text(), re.M))
    for name in listed ^ built:
        yield f"docs/architecture.md and CMakeLists.txt differ on the layer {name}"
    for name in listed ^ {
        path.name for parent in ("src", "include/ebb") for path in (ROOT / parent).iterdir()
    }:
        yield f"docs/architecture.md and the tree differ on the folder {name}"


def needlessly_public_headers():
    sources = {path: path.read_text() for part in ("src", "include") for path in (ROOT / part).rglob("*pp")}
    for header in (ROOT / "include/ebb").rglob("*pp"):
        own, line = ROOT / "src" / header.parent.name, f'"{header.relative_to(ROOT / "include")}"'
        if not any(line in text and not path.is_relative_to(own) for path, text in sources.items()):
            yield f"{header}: only its own layer uses it, so it belongs in {own}"


def layer_violations():
    """CMakeLists.txt says what each layer may depend on."""
    allowed = {}
    for name, libraries in re.findall(
        r"^ebb_layer\((\w+)([^)]*)\)", (ROOT / "CMakeLists.txt").read_text(), re.M
    ):
        allowed[name] = {name}.union(*(allowed[used] for used in re.findall(r"ebb_(\w+)", libraries)))
    for layer, may_use in allowed.items():
        for path in [*(ROOT / "src" / layer).rglob("*pp"), *(ROOT / "include/ebb" / layer).rglob("*pp")]:
            text = path.read_text()
            for used in set(re.findall(r'#include "ebb/(\w+)/', text)) - may_use:
                yield f"{path}: {layer} may not depend on {used}"
            if layer != "io" and re.search(r"#include <boost/(asio|beast)", text):
                yield f"{path}: only io may use Asio and Beast directly"
            for used in set(re.findall(r'#include "(\w+)/', text)) & set(allowed) - {layer}:
                yield f"{path}: the headers in src/{used} are that layer's own"
            if re.search(r"(?m)^[^/\n]*\[[\w, ]+\] = co_await", text):
                yield f"{path}: GCC may miscompile a structured binding of an await; see io/async.hpp"
            if layer in ("plan", "explain", "engine") and re.search(r"(?i)slurm|dask|kube", text):
                yield f"{path}: {layer} may not name a back end"
            if "io" not in may_use and re.search(r"_clock::now", text):
                yield f"{path}: {layer} may not read a clock"


def units(build):
    """The build compiles each folder as one unit, and so does this check."""
    compiler = subprocess.check_output(["g++", "-print-libgcc-file-name"], text=True)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = [word for word in words if word.startswith(("-D", "-I", "-std"))]
        yield Path(entry["file"]), [*flags, f"--gcc-install-dir={Path(compiler).resolve().parent}"]


def check(unit, flags):
    options = ["--quiet", f"--config-file={ROOT}/.clang-tidy", f"--header-filter={OURS}"]
    tidy = subprocess.run(["clang-tidy-22", *options, unit, "--", *flags], capture_output=True, text=True)
    return tidy.stdout + tidy.stderr if tidy.returncode else ""


def main():
    chosen = [
        unit for unit in units(Path(sys.argv[1]).resolve()) if re.search("|".join(sys.argv[2:]), str(unit[0]))
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        reports = [
            *unlisted_folders(),
            *layer_violations(),
            *needlessly_public_headers(),
            *filter(None, pool.map(lambda unit: check(*unit), chosen)),
        ]
    sys.exit("\n".join(reports) or None)


if __name__ == "__main__":
    main()
