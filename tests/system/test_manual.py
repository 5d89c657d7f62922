"""Keeps the docs, the JSON Schema and the program in step."""

import json
import re
import shutil
import subprocess
import tomllib

import pytest
import yaml
from lab.base import EBB, ROOT
from lab.manual import PAGES, blocks

SCHEMA_FILE = ROOT / "packaging/ebb.schema.json"
SCHEMA = json.loads(SCHEMA_FILE.read_text())
TEXT = "\n".join(path.read_text() for path in PAGES.values())

DASK = {
    "probe": {"type": "dask", "url": "http://127.0.0.1:8787"},
    "scaler": {"type": "process", "command": ["dask", "worker"]},
    "max": 100,
    "shapes": {"one": {"cores": 1, "memory": "1GiB", "price": 1}},
}


def as_policy(fragment):
    """Completes the keys of a pool, or some top-level keys."""
    if fragment.keys() <= SCHEMA["properties"].keys():
        return {"pools": {"work": DASK}} | fragment
    pool = DASK | fragment
    if pool["probe"].get("power_saving"):
        pool = pool | {"shapes": {"one": {"nodes": "n[1-4]"}}}
        del pool["scaler"]
    return {"pools": {"work": pool}}


def policies():
    for path in [ROOT / "packaging/ebb.yaml", *sorted(ROOT.glob("config/*/ebb.yaml"))]:
        yield pytest.param(yaml.safe_load(path.read_text()), id=path.parent.name)
    for page in PAGES:
        for number, text in enumerate(blocks(page, "yaml"), 1):
            yield pytest.param(as_policy(yaml.safe_load(text)), id=f"{page}-{number}")


def schema_errors(policy):
    command = ["/usr/bin/python3", "-m", "jsonschema", "--error-format", "{error.message}\n", SCHEMA_FILE]
    done = subprocess.run(command, input=json.dumps(policy), capture_output=True, text=True)
    assert bool(done.returncode) == bool(done.stderr)
    return done.stderr


@pytest.fixture
def check(ebb):
    for file in ROOT.glob("config/*/*"):
        shutil.copy(file, ebb.folder)

    def check(policy, code=0):
        ebb.policy = policy
        ebb.write()
        return ebb.run("check", code=code)

    return check


@pytest.mark.parametrize("policy", list(policies()))
def test_each_policy_passes_the_program_and_the_schema(check, policy):
    check(policy)
    assert not schema_errors(policy)


@pytest.mark.parametrize(
    "mistake",
    [
        {"spair": 1},
        {"max": -1},
        {"scale_down": {"grace": 90}},
        {"scale_down": {"grace": "auto", "wait_weight": 0}},
        {"shapes": {"one": {"cores": 1, "memory": "lots"}}},
        {"shapes": {"one": {"memory": "1GiB"}}},
        {"probe": {"type": "dask"}},
        {"scaler": {"type": "process", "command": "dask worker"}},
        {"scaler": {"type": "process", "command": ["dask"], "start": ["dask"]}},
    ],
    ids=json.dumps,
)
def test_the_schema_refuses_what_the_program_does(check, mistake):
    check(as_policy(mistake), code=2)
    assert schema_errors(as_policy(mistake))


# Where each map with fixed keys stands in a pool, with a key that the program answers with all that it knows.
ODD = {"zzzzzzzzzzzz": 1}
PLACES = {
    "pool": ODD,
    "shape": {"shapes": {"one": ODD}},
    "price_feed": {"shapes": {"one": {"price": ODD}}},
    "window": {"schedule": [ODD]},
    "discover": {"probe": {"type": "dask", "discover": ODD}},
    "spend": {"budget": {"users": {"ana": ODD}}},
    "tls": {"probe": {"type": "dask", "tls": ODD}},
    "secret": {"scaler": {"type": "command", "env": {"A": ODD | {"file": "a"}}}},
    **{key: {key: ODD} for key in ("scale_up", "scale_down", "budget", "cleanup", "allow")},
    **{f"{name}_probe": {"probe": ODD | {"type": name}} for name in ("dask", "slurm")},
    **{
        f"{name}_scaler": {"scaler": ODD | {"type": name}}
        for name in ("process", "command", "ec2", "kubernetes", "slurm_job")
    },
}


def test_the_schema_and_the_docs_have_the_programs_keys(check):
    def known(policy):
        return set(re.search(r"zzz.*expected one of (.*)", check(policy, code=2))[1].split(", "))

    maps = {name: each for name, each in SCHEMA["$defs"].items() if each.get("additionalProperties") is False}
    assert maps.keys() == PLACES.keys() | {"notify"}
    assert known(as_policy({"notify": ODD})) == maps["notify"]["properties"].keys()
    assert known(ODD) == SCHEMA["properties"].keys()
    for name, place in PLACES.items():
        assert known({"pools": {"work": DASK | place}}) == maps[name]["properties"].keys(), name
    for kind in ("probe", "scaler"):
        types = SCHEMA["$defs"][kind]["properties"]["type"]["enum"]
        assert known(as_policy({kind: {"type": "zzzzzzzzzzzz"}})) == set(types)

    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`.*?`", TEXT, re.S))))
    assert not {key for each in [SCHEMA, *maps.values()] for key in each["properties"]} - quoted


def offered(*typed):
    return set(subprocess.check_output([EBB, "--complete", *typed], text=True).split())


def test_the_docs_have_the_programs_commands_and_options():
    reference = PAGES["commands.md"].read_text()
    options = {command: offered(command, "--") for command in offered("")}
    assert set(re.findall(r"^\| `ebb ([\w-]+)", reference, re.M)) == options.keys()
    assert not set().union(*options.values()) - set(re.findall(r"--[\w-]+", reference))
    for command, rest in re.findall(r"(?:`|^|sudo )ebb ([a-z]+)(.*?)(?:`|$)", TEXT, re.M):
        if command in options:
            assert set(re.findall(r"--[\w-]+", rest.split("| ")[0])) <= options[command], command + rest


def test_some_test_runs_each_block_of_commands():
    tests = "\n".join(path.read_text() for path in ROOT.glob("tests/system/*.py"))
    calls = re.findall(r"""shown\(\s*["'](.+?)["'],\s*["'](.+?)["']""", tests)
    unrun = [
        (page, text)
        for page in PAGES
        for text in blocks(page, "sh")
        if not all(line.startswith("./dev ") for line in text.splitlines())
        and not any(page == named and part in text for named, part in calls)
    ]
    assert not unrun
    verbs = re.findall(r"^  (\w+)\)", (ROOT / "dev").read_text(), re.M)
    assert set(re.findall(r"\./dev (\w+)", TEXT)) <= set(verbs)


def test_each_message_in_trouble_shooting_is_the_programs():
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.cpp"))
    source = re.sub(r'"\s+"', "", source)
    messages = re.findall(r"^\| `(.*?)` \|", PAGES["troubleshooting.md"].read_text(), re.M)
    assert messages
    assert not [part for message in messages for part in message.split("` … `") if part not in source]


def test_each_link_leads_somewhere():
    for page in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], anchor
    assert not [name for name in PAGES if name not in "README.md" + PAGES["README.md"].read_text()]


def test_all_parts_have_one_version(ebb):
    plugin = tomllib.loads((ROOT / "packaging/dask-plugin/pyproject.toml").read_text())["project"]["version"]
    assert ebb.run("--version").split() == ["ebb", plugin]
    assert f"\n## {plugin}\n" in (ROOT / "CHANGELOG.md").read_text()
