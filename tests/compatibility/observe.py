"""Describes what a version does with given inputs.

freeze.py stores these descriptions of a release, and the tests make the same ones of today's code.
A set is a mapping here, so that `compare.changes` lets a later version add to it.
"""

import csv
import json
import re
import shlex
import socket
import tarfile
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from support.commands import finish, read_json, wait_for, write_yaml
from support.site import Site

_HERE = Path(__file__).parent
_DROP_INS = ("gpu_burn", "gpu-burn", "gpu-fryer")


def as_set(names):
    return dict.fromkeys(names, True)


def fields(value):
    """Return the keys of a JSON value at every depth. The items of a list are merged."""
    if isinstance(value, dict):
        return {key: fields(each) for key, each in value.items()}
    merged = {}
    for item in value if isinstance(value, list) else ():
        for key, inner in fields(item).items():
            merged[key] = merged.get(key, {}) | inner
    return merged


def flags(version):
    """Return the options in each command's help, and whether each takes a value."""
    overview = version.command("fleetburn", "--help").out
    subcommands = re.findall(r"^ {4}([a-z]\w+)(?: {2}|$)", overview, re.MULTILINE)
    found = {}
    for command in ("fleetburn", *(f"fleetburn {name}" for name in subcommands), *_DROP_INS):
        found[command] = {}
        text = version.command(*command.split(), "--help").out
        for usage in re.findall(r"^ {2}(-\S.*?)(?: {2}|$)", text, re.MULTILINE):
            spellings = usage.split(", ")
            kind = "value" if " " in spellings[-1] else "switch"
            found[command] |= {spelling.split()[0]: kind for spelling in spellings}
    return found


def api(version):
    return json.loads(version.python(_HERE / "describe_api.py").out)


def call(version, line, files, release, folder):
    """Run a command line. Return its status, the fields of its JSON, and what it saved."""
    folder.mkdir(exist_ok=True)
    (folder / "runs").symlink_to(release.folder / "runs")
    for name, content in files.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    done = version.command(*shlex.split(line), cwd=folder)
    seen = {"status": done.status}
    if "--json" in line:
        seen["json"] = fields(_json_output(done.out))
    if (output := folder / "out").exists():
        names = (str(path.relative_to(output)) for path in sorted(output.rglob("[!.]*.*")))
        seen["files"] = as_set(
            name.replace(f"/{socket.gethostname()}.", "/HOST.") for name in names
        )
    for record in output.glob("records/[!.]*"):
        seen["plan"] = read_json(record)["plan"] | {"pulse_phase": None}  # from the host's name
    if (output / "report.json").exists():
        seen["limits"] = read_json(output / "report.json")["limits"]
        with (output / "gpus.csv").open(newline="", encoding="utf-8") as file:
            seen["columns"] = as_set(next(csv.reader(file)))
    return seen


def _json_output(text):
    try:
        value = json.loads(text)
    except ValueError:  # an object on each line
        return [json.loads(line) for line in text.splitlines()]
    if isinstance(value, dict) and "hosts" in value:
        return value | {"hosts": list(value["hosts"].values())}
    return value


def profiles(version):
    listed = json.loads(version.command("fleetburn", "list", "--stages", "--json").out)
    built_in = {profile["name"]: profile["stages"] for profile in listed["profiles"]}
    return {"stages": as_set(listed["stages"]), "profiles": built_in}


def records(version, run, hosts, folder):
    """Return each host's record as the version reads it and writes it again, in a bundle."""
    chosen = [f"--host={host}" for host in hosts]
    arguments = ["bundle", run, *chosen, "--bug-report-timeout=0", f"--output={folder}"]
    assert version.command("fleetburn", *arguments).status == 0
    found = {}
    for host in hosts:
        with tarfile.open(folder / f"{host}.tar.gz") as archive:
            (member,) = (each for each in archive if each.name.endswith("/record.json"))
            found[host] = json.load(archive.extractfile(member))
    return found


def work(run):
    """Return what a baseline is matched by: the workloads and ballots of each GPU's stages."""
    (path,) = run.glob("records/[!.]*")
    record, found = read_json(path), {}
    for gpu in record["gpus"]:
        for stage in gpu["stages"]:
            workload, ballots = record["workloads"][stage[0]], record["ballots"][stage[13]]
            name, settings, unit, library, *_, standard, peer, noisy = workload[:10]
            stages = found.setdefault(f"GPU {gpu['identity']['index']}", {})
            stages.setdefault(name, []).append(
                {
                    "workload": [settings, unit, library, standard, peer, noisy],
                    "first ballot": ballots[0][:2] if ballots else None,  # more come with time
                    "figures": [measure[:5] for measure in stage[17]],
                }
            )
    return found


def role_options(version):
    """Return the options that each role declares, by its name."""
    return {
        path.parents[1].name: yaml.safe_load(path.read_text())["argument_specs"]["main"]["options"]
        for path in sorted(version.root.glob("roles/*/meta/argument_specs.yml"))
    }


def collection(version):
    """Return the playbooks, and each role's variables with their defaults, whatever their type."""
    return {
        "playbooks": as_set(sorted(path.stem for path in version.root.glob("playbooks/*.yml"))),
        "roles": {
            role: {name: str(option.get("default")).lower() for name, option in options.items()}
            for role, options in role_options(version).items()
        },
    }


def check_variables(version, cases, folder):
    """Run each case's playbook in check mode, on a simulated host that has the case's variables."""
    site, plays, hosts = Site(folder), [], {}
    for number, case in enumerate(cases):
        host = "localhost" if case["playbook"] == "wheels" else f"node{number}"
        hosts[host] = {}
        variables = {**case["variables"], "burnin_hosts": host}
        plays.append({"import_playbook": f"fleetburn.gpu.{case['playbook']}", "vars": variables})
    site.hosts(hosts, burnin_stages=None)
    site.env["HOME"] = str(folder)
    return version.play(site, write_yaml(folder / "cases.yml", plays), "--check")


def facts_and_metrics(version, folder):
    """Burn a host, and return the fields of its facts and the labels of its metrics."""
    site, metrics, facts = Site(folder), folder / "metrics", folder / "facts.json"
    metrics.mkdir()
    site.hosts(
        {"node1": {}},
        burnin_simulate={"speed": 20, "faults": [{"gpu": 0, "kind": "corrupt", "stage": "gemm"}]},
        burnin_duration="24h",
        burnin_poll_interval=1,
        burnin_prometheus_dir=str(metrics),
        burnin_report_fail_hosts=False,
        burnin_report_bug_report_timeout=0,
    )
    names = ("burnin_result", "burnin_fleet", "nvidia_driver_result")
    content = "{{ {" + ", ".join(f"'{name}': {name}" for name in names) + "} | to_json }}"
    save = {"ansible.builtin.copy": {"content": content, "dest": str(facts)}}
    plays = [
        {"import_playbook": "fleetburn.gpu.driver"},
        {"import_playbook": "fleetburn.gpu.burnin"},
        {"hosts": "all", "gather_facts": False, "tasks": [save]},
    ]
    playbook = version.start_playbook(site, write_yaml(folder / "own.yml", plays))

    def with_every_metric():
        """A rate is exported only during the burn, and a finding only after its fault."""
        assert playbook.poll() is None, finish(playbook).text
        text = "".join(path.read_text() for path in metrics.glob("fleetburn-node1-*.prom"))
        return 'stage="gemm-bf16"' in text and 'code="wrong_result"' in text and text

    try:
        text = wait_for(with_every_metric)
    finally:
        for job in site.jobs():
            (job / "stop").touch()
    assert finish(playbook).status == 0
    exported = {
        sample.name: {"type": family.type, "labels": as_set(sample.labels)}
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    keys = {name: as_set(fact) for name, fact in read_json(facts).items()}
    return {"facts": keys, "metrics": exported}


def default_wheels(version, folder):
    """Return where the playbook `wheels` gathers by default, for which Pythons, and what."""
    site = Site(folder)
    site.hosts({"localhost": {}})
    site.env |= {"ANSIBLE_COLLECTIONS_PATH": str(version.collections), "PIP_NO_INDEX": "1"}
    site.env["PYTHONPATH"] = str(_HERE / "offline")
    arguments = ["-e", "wheels_controller=none"]  # its default depends on the machine
    assert site.play(*arguments, playbook="fleetburn.gpu.wheels").status == 0
    names = [path.stem.split("-") for path in folder.glob("fleetburn-wheels/*.whl")]
    packages = {name[0] for name in names}
    return {
        "wheels_python": as_set(sorted({name[2] for name in names})),
        "wheels_arch": sorted({re.sub(r"^manylinux[\d_]*", "", name[4]) for name in names}),
        "wheels_cuda": sorted(package for package in packages if package.startswith("cupy")),
        "wheels_applications": bool(packages & {"scipy", "torch"}),
    }
