"""Burns simulated hosts over a real sshd, some of them bad, and kills the controller halfway.

python benchmarks/fleet.py [HOSTS [SECONDS]]

It checks every verdict, and prints what each host costs the controller. Linux only.
"""

import os
import signal
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.commands import serious
from support.site import Site
from support.sshd import Sshd

FORKS, FLAP_S, SIMULATED_S = 25, 45, 40
# One host in twenty is of each kind. The values are its faults and its expected findings.
KINDS = {
    "slow": ([{"gpu": 0, "kind": "slow", "factor": 0.87}], {"slow"}),
    "wrong": ([{"gpu": 0, "kind": "corrupt", "how": "bit"}], {"wrong_result"}),
    "flapping": ([], set()),
    "dead": ([], {"unreachable"}),
    "dying": ([], {"host_lost"}),
}


@dataclass(frozen=True)
class Mark:
    """Holds a printed line and the playbook's cost until then, with its forks and ssh clients."""

    line: str
    wall_s: float
    cpu_s: float
    peak_mib: float


def marks(playbook):
    began = time.monotonic()
    for line in playbook.stdout:
        if line.startswith(("fleetburn: ", "PLAY RECAP", "The report")):
            ticks = Path(f"/proc/{playbook.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
            status = Path(f"/proc/{playbook.pid}/status").read_text().partition("VmHWM:")[2].split()
            cpu_s = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            mark = Mark(
                line.strip(), time.monotonic() - began, cpu_s, int((status or [0])[0]) / 1024
            )
            print(f"{mark.wall_s:5.0f} s  {mark.line[:170]}", flush=True)
            yield mark


def script(path, *lines):
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    path.chmod(0o755)
    return str(path)


def inventory(site, count, seconds):
    kinds = [*KINDS, *["good"] * (20 - len(KINDS))]
    hosts = {}
    for n in range(count):
        kind = kinds[n % len(kinds)]
        faults, _ = KINDS.get(kind, ([], None))
        # A slow clock means little work, since all hosts share the controller's cores.
        simulation = {"gpus": 1, "speed": SIMULATED_S / seconds, "faults": faults, "seed": n}
        down = f"[ -e {site.folder}/{kind}-down ] && echo No route to host >&2 && exit 255"
        ssh = script(site.folder / f"ssh-{kind}", down, 'exec ssh "$@"')
        hosts[f"{kind}-{n}"] = {"burnin_simulate": simulation, "ansible_ssh_executable": ssh}
    python = script(site.folder / "python", f'exec nice -n 19 {sys.executable} "$@"')
    defaults = dict.fromkeys(("burnin_start_lead", "burnin_poll_interval"))
    site.hosts(
        hosts,
        **defaults,
        burnin_duration=SIMULATED_S,
        burnin_runtime_python=python,
        burnin_hang_timeout="10m",
    )
    return hosts


def flap(path, over):
    while not over.wait(FLAP_S):
        path.unlink() if path.exists() else path.touch()


def run(site, count, seconds):
    hosts, over = inventory(site, count, seconds), threading.Event()
    (site.folder / "dead-down").touch()
    first, polls = site.start("--forks", FORKS, start_new_session=True), []
    for mark in marks(first):
        if " left; " in mark.line:
            if not polls:
                flapping = (site.folder / "flapping-down", over)
                threading.Thread(target=flap, args=flapping, daemon=True).start()
            polls.append(mark)
            hours, minutes, rest = map(int, mark.line.split()[1].split(":"))
            if len(polls) > 3 and 3600 * hours + 60 * minutes + rest < seconds / 2:
                break
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    (site.folder / "dying-down").touch()
    print("The controller is killed, and run again.")
    second = site.start("--forks", FORKS)
    later = list(marks(second))
    second.wait()
    over.set()

    judged = site.report()["hosts"]
    due = {name: KINDS.get(name.split("-")[0], ([], set()))[1] for name in hosts}
    wrong = {n: judged[n] for n in hosts if {code for code, *_ in serious(judged[n])} != due[n]}
    alive = sum(not name.startswith("dead") for name in hosts)
    print(
        f"{count - len(wrong)} of {count} verdicts are right; {len(site.jobs())} burns on {alive}"
    )
    for name, host in wrong.items():
        print(name, host["findings"])

    attached = next(mark for mark in later if " left; " in mark.line)
    last_poll = next(mark for mark in reversed(later) if " left; " in mark.line)
    costs = {
        "to prepare and start": polls[0].cpu_s,
        "for each poll": (polls[-1].cpu_s - polls[0].cpu_s) / (len(polls) - 1),
        "to attach": attached.cpu_s,
        "for the last poll, the report and the bundles": later[-1].cpu_s - last_poll.cpu_s,
    }
    for what, cpu_s in costs.items():
        print(f"The controller's CPU time {what}: {1000 * cpu_s / count:.0f} ms a host")
    print(f"Its main process peaked at {max(m.peak_mib for m in polls + later):.0f} MiB")
    return not wrong and len(site.jobs()) == alive


def main(count=100, seconds=600):
    with tempfile.TemporaryDirectory() as folder:
        sshd = Sshd(Path(folder, "sshd"))
        site = Site(Path(folder), sshd.variables())
        site.env |= {"PYTHONUNBUFFERED": "1", "ANSIBLE_SSH_RETRIES": "0"}
        sshd.start()
        try:
            return run(site, count, seconds)
        finally:
            for job in site.jobs():
                (job / "stop").touch()
            time.sleep(3)
            sshd.close()


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
