"""Runs clang-tidy and the coroutine check over all C++, and checks that the layers depend one way.

Parsing Boost and the standard library is most of the cost, so the files of a folder are checked as one unit.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OURS = f"^{ROOT}/(src|include|tests)/"
# g++ 12 miscompiles these without a warning.
COROUTINE_TRAPS = f"""match coawaitExpr(isExpansionInFileMatching("{OURS}"), anyOf(hasDescendant(initListExpr()),
    hasDescendant(lambdaExpr()), hasAncestor(conditionalOperator()), hasAncestor(initListExpr())))"""


AWAITS = "hasCondition(anyOf(coawaitExpr(), hasDescendant(coawaitExpr())))"
# And this one dies of an illegal instruction.
CONDITION_TRAP = f"""match coroutineBodyStmt(isExpansionInFileMatching("{OURS}"), hasBody(compoundStmt(
    unless(has(declStmt())), hasDescendant(stmt(anyOf(ifStmt({AWAITS}), whileStmt({AWAITS}), switchStmt({AWAITS})))))))"""


def unlisted_folders():
    """The architecture page lists each folder of the tree, and no other."""
    page = (ROOT / "docs/architecture.md").read_text()
    layers = page.split("## Layers")[1].split("\n## ")[0]
    listed = {name for row in re.findall(r"^\| (`.*?`) \|", layers, re.M) for name in re.findall(r"\w+", row)}
    built = set(re.findall(r"^ebb_layer\((\w+)", (ROOT / "CMakeLists.txt").read_text(), re.M))
    for name in listed ^ built:
        yield f"docs/architecture.md and CMakeLists.txt differ on the layer {name}"
    for parent in ("src", "include/ebb"):
        for name in listed ^ {path.name for path in (ROOT / parent).iterdir()}:
            yield f"docs/architecture.md and the tree differ on {parent}/{name}"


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
            if "io" not in may_use and re.search(r"_clock::now", text):
                yield f"{path}: {layer} may not read a clock"


def units(build):
    folders = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        folders[Path(entry["file"]).parent.relative_to(ROOT)].append(entry)
    (build / "lint").mkdir(exist_ok=True)
    for folder, entries in sorted(folders.items(), key=lambda item: -len(item[1])):
        unit = build / "lint" / f"{'_'.join(folder.parts)}.cpp"
        unit.write_text("".join(f'#include "{entry["file"]}"\n' for entry in entries))
        words = [word for entry in entries for word in shlex.split(entry["command"])]
        flags = list(dict.fromkeys(word for word in words if word.startswith(("-D", "-I", "-std"))))
        yield unit, flags, any("co_await" in Path(entry["file"]).read_text() for entry in entries)


def check(unit, flags, has_coroutines):
    def run(*command):
        return subprocess.run([*command, unit, "--", *flags], capture_output=True, text=True)

    tidy = run("clang-tidy-19", "--quiet", f"--config-file={ROOT}/.clang-tidy", f"--header-filter={OURS}")
    report = tidy.stdout + tidy.stderr if tidy.returncode else ""
    if has_coroutines:
        query = run(
            "clang-query-19", *(f"-c={' '.join(trap.split())}" for trap in (COROUTINE_TRAPS, CONDITION_TRAP))
        )
        if query.returncode or query.stdout.split() != ["0", "matches."] * 2:
            report += f"g++ 12 miscompiles this; see include/ebb/io/async.hpp:\n{query.stdout}{query.stderr}"
    return report


def main():
    chosen = [
        unit for unit in units(Path(sys.argv[1]).resolve()) if re.search("|".join(sys.argv[2:]), unit[0].stem)
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        reports = [
            *unlisted_folders(),
            *layer_violations(),
            *filter(None, pool.map(lambda unit: check(*unit), chosen)),
        ]
    sys.exit("\n".join(reports) or None)


if __name__ == "__main__":
    main()
