"""Builds a sign-off from the runs of a delivery."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ... import __version__
from ...model.finding import VERDICTS, Advice, Finding, verdict_of
from ...model.host_run import HostRun
from ...model.plan import Plan
from ...model.report import Totals
from ...plan.profile import BUILT_IN, load_profile
from ...report.page.overview import natural_order
from ...verdict.standing.burns import distinct_burns
from ...verdict.standing.fabric_host import fabric_demand
from ...verdict.standing.host import BURN_IT, standing
from ...verdict.standing.ledger import Ledger
from ...verdict.standing.node_loads import load_demand
from ..archive import Archive
from .hosts import signed_host
from .model import Gap, SignedHost, Signoff
from .node import node_parts_to_return, with_node
from .ports import NO_FABRIC, adapters_to_return, fabric_gaps, tested_fabric, with_ports
from .returns import parts_to_return
from .scope import not_covered, skipped_loads, tested_plans, unmet_stages

FORMAT = 1

_BURN_FOR_REAL = Advice("retest", "Burn its real GPUs, or keep simulated runs in another folder.")


@dataclass(frozen=True)
class InventoryHost:
    """Holds what the inventory says of a host of the delivery."""

    simulated: bool
    expect_gpus: int | None = None


def sign_off(
    archive: Archive,
    required: Plan | None,
    inventory: Mapping[str, InventoryHost] | None = None,
    expect_gpus: int | None = None,
    require_fabric: bool = False,
) -> Signoff:
    """Without an inventory, the delivery is every host that has a run."""
    if required and required.fabric:  # it has no stages to require of a GPU
        required, require_fabric = None, True
    runs = _held_to(required, archive.all_burns())
    real = _real_hosts(runs, inventory)
    rehearsed = {run.host for run in runs if run.simulated and run.host in real}
    counting = (run for run in runs if not (run.simulated and run.host in real))
    distinct = distinct_burns(counting, inventory or ())
    ledger = Ledger(distinct, required.stages if required else ())
    known = {*(run.host for run in distinct), *rehearsed}  # some may only have been checked
    delivered = [run for run in distinct if inventory is None or run.host in inventory]
    demand = fabric_demand(delivered, require_fabric)
    loads = load_demand([ledger.node.hosts[n] for n in dict.fromkeys(r.host for r in delivered)])
    everyone, standings = {}, {}
    for name in {*known, *(inventory or ())}:
        if name not in ledger.hosts:
            everyone[name] = _never_tested(has_simulated_runs=name in rehearsed)
            continue
        listed = inventory.get(name) if inventory else None
        expected = (listed and listed.expect_gpus) or expect_gpus
        stands = standing(ledger, name, required, expected or 0, demand, loads)
        host = with_ports(signed_host(ledger, name, stands), ledger.fabric.hosts[name], demand)
        everyone[name] = with_node(host, ledger.node.hosts[name], stands.loads)
        standings[name] = stands
    names = sorted(inventory or known, key=natural_order)
    names.sort(key=lambda name: VERDICTS.index(everyone[name].verdict))
    hosts = {name: everyone[name] for name in names}
    totals = Totals.of(
        (h.verdict for h in hosts.values()), sum(len(h.gpus) for h in hosts.values())
    )
    # Nothing shows which hosts such a run was about, or whether they failed in it.
    unknown = ["incomplete" for run in archive.runs if not run.hosts]
    passing = {name: standings[name] for name, host in hosts.items() if host.passed}
    returns = [*parts_to_return(ledger, hosts), *adapters_to_return(ledger.fabric)]
    returns += node_parts_to_return(ledger.node)
    fabric = tested_fabric(ledger.fabric, hosts)
    network = list(fabric_gaps(ledger.fabric, hosts)) if fabric else [Gap(NO_FABRIC, [])]
    unmet = unmet_stages({name: stands.proofs for name, stands in passing.items()})
    return Signoff(
        format=FORMAT,
        verdict=verdict_of([totals.verdict, *unknown]),
        simulated=any(host.simulated for host in hosts.values()),
        made_at=round(time.time(), 3),
        fleetburn=__version__,
        required_profile=required.profile if required else None,
        required_duration_s=round(required.duration_s, 3) if required else None,
        totals=totals,
        hosts=hosts,
        returns=tuple(part for part in returns if part.host in hosts),
        tested=tuple(tested_plans(passing)),
        not_covered=tuple(not_covered(passing, network)),
        runs=tuple(archive.runs),
        other_hosts={n: everyone[n].verdict for n in sorted(known - {*hosts}, key=natural_order)},
        fabric_required=demand != "none",
        tested_fabric=tuple(fabric),
        unmet_stages=(*unmet, *skipped_loads(passing)),
    )


def _held_to(required: Plan | None, runs: list[HostRun]) -> list[HostRun]:
    """An old run may lack a newer stage of a built-in profile, but not one that was asked for."""
    if not required:
        return runs
    whole = load_profile(required.profile).stages if required.profile in BUILT_IN else ()
    if whole and {s.stage_name() for s in whole} <= {s.stage_name() for s in required.stages}:
        return runs
    # A collective has an option of its own that says whether a host may lack it.
    asked = {spec.stage_name() for spec in required.stages if spec.scope != "host_gpus"}
    return [
        replace(run, predates=tuple(name for name in run.predates if name not in asked))
        if run.predates
        else run
        for run in runs
    ]


def _real_hosts(runs: list[HostRun], inventory: Mapping[str, InventoryHost] | None) -> set[str]:
    """Without an inventory to say otherwise, one real run makes the whole delivery real."""
    real = {run.host for run in runs if run.simulated is False}
    if inventory is None:
        return {run.host for run in runs} if real else set()
    return real | {name for name, host in inventory.items() if not host.simulated}


def _never_tested(has_simulated_runs: bool) -> SignedHost:
    finding = Finding.of("not_run", "incomplete", None, "no run has tested this host", BURN_IT)
    if has_simulated_runs:
        message = "it has only simulated runs, which never sign off a real host"
        finding = replace(finding, message=message).with_advice(_BURN_FOR_REAL)
    return SignedHost("incomplete", False, (finding,))
