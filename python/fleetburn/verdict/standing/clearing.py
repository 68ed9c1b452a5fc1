"""Decides whether a later run clears a fault, and says why not."""

from collections.abc import Iterator, Sequence

from ...model.finding import first_few
from ...model.host_run import Card, HostRun
from ...model.stage import StageSpec
from ...model.stage_types import stage_type_of
from ..digits import rate_text
from .blind_spots import needs_no_peers, why_blind
from .coverage import Coverage, load_shortfall, why_no_proof
from .faults import Fault
from .strictness import declared_away, is_about_gpus, looser_declarations, looser_limits


class Clearing:
    def __init__(self, required: Sequence[StageSpec] = ()) -> None:
        """`required` is the plan that every host must pass, if the operator has named one."""
        self.required, self.coverage = required, Coverage()

    def for_card(self, fault: Fault, run: HostRun, card: Card) -> str:
        """Say why this card's run does not clear the fault. The text is empty if it does."""
        return next(filter(None, self._objections(fault, run, card)), "")

    def for_slot(self, fault: Fault, run: HostRun) -> str:
        """Likewise for the fault's slot, or for its whole host, whatever cards are there now."""
        cards, failed = run.cards, fault.card
        if why := _why_no_burn(run):
            return why
        if not cards:
            return "no GPU was tested"
        had = fault.run.machine.gpu_count
        if fault.finding.code == "gpu_missing":
            had = max(had, int(fault.finding.limit or 0))
        if run.machine.gpu_count < had:
            return f"the host had only {run.machine.gpu_count} of {had} GPUs"
        if failed and (same := [card for card in cards if card.slot == failed.slot]):
            return self.for_card(fault, run, same[0])
        # Addresses can change, as in a new virtual machine. Then only the whole host will do.
        selected = fault.run.plan and fault.run.plan.gpus
        if not (run.has_all_gpus or (selected and {*selected} <= {c.index for c in cards})):
            return f"GPU {failed.index} was not tested" if failed else "not every GPU was tested"
        return next(filter(None, (self.for_card(fault, run, card) for card in cards)), "")

    def _objections(self, fault: Fault, run: HostRun, card: Card) -> Iterator[str]:
        yield _why_no_burn(run) or why_no_proof(run)
        # Another GPU's failure does not stand in the way, and nor does any failure if the fault
        # was only a gap in the test.
        for each in run.findings_about_gpus:
            own = each.gpu is None or each.gpu == card.index
            has_failed = fault.is_failure and (fault.card or each.gpu is None)
            if own and (each.severity == "incomplete" or (each.blocks and has_failed)):
                yield f"it had the finding {each.code}"
        is_same = fault.card is not None and fault.card.key == card.key
        yield self._stages(fault, run, card, is_same)
        if looser := looser_terms(fault, run, card):
            yield f"it was looser in {first_few(looser, 3)}"
        if fault.finding.severity != "incomplete" or fault.found.needs != "nothing":
            yield why_blind(fault, run, card)
            yield _lacks_reference(fault, run, card, is_same)

    def _stages(self, fault: Fault, run: HostRun, card: Card, is_same: bool) -> str:
        """The same card must repeat the stages in which it failed, and another the whole plan."""
        is_new = not is_same and (fault.card or fault.finding.code == "gpu_missing")
        plan = (is_new and fault.whole_plan) or fault.run.plan
        planned: Sequence[StageSpec] = plan.stages if plan else ()
        if fault.finding.severity == "incomplete" and self.required:
            planned = self.required  # a gap matters only as far as the work was required
        named = tuple(each.stage for each in fault.finding.stages)
        together = [name for name in named if stage_type_of(name).scope == "host_gpus"]
        if together and len(run.cards) < len(fault.run.cards):
            return f"{together[0]} ran on only {len(run.cards)} of {len(fault.run.cards)} GPUs"
        # Such a stage can fail its host as a whole, and then clears the host as a whole.
        only = named if is_same or (together and not fault.card) else ()
        if is_same and (peer := fault.finding.peer) is not None and not run.card_at(peer):
            return f"GPU {peer}, at the other end of the copy, was not tested"
        lack = self.coverage.shortfall(run, card, planned, only, _run_before(fault, run, card))
        return lack or load_shortfall(run, _loads_behind(fault, planned, only), fault.run)


def _why_no_burn(run: HostRun) -> str:
    if run.is_fabric:
        return "a test of the fabric burns no GPU"
    return "none of its stages burns a GPU" if run.loads_only_node else ""


def _loads_behind(
    fault: Fault, planned: Sequence[StageSpec], only: tuple[str, ...]
) -> list[StageSpec]:
    """Any load can bring a host down, but a GPU feels only those that run beside its own."""
    if fault.finding.severity == "incomplete":
        return []  # whether the loads have run is asked in any case
    stages = (spec for spec in planned if not only or spec.stage_name() in only)
    return [spec for spec in stages if spec.scope != "host" or fault.finding.gpu is None]


def _run_before(fault: Fault, run: HostRun, card: Card) -> tuple[str, ...]:
    """Return the stages that the faulty run had, but this one's software or release lacked."""
    skipped = run.work_of(card).skipped
    if not (fault.is_failure and fault.run.plan and (skipped or run.predates)):
        return ()
    return tuple(
        name
        for spec in fault.run.plan.stages
        if (name := spec.stage_name()) in run.predates or (spec.requirement and name in skipped)
        if any(name not in work.skipped for work in fault.run.work)
    )


def looser_terms(fault: Fault, run: HostRun, card: Card) -> list[str]:
    looser = looser_limits(run.limits, fault.run.limits, card)
    if run.plan and fault.run.plan:
        may_change = fault.finding.code != "not_as_declared"
        looser += filter(is_about_gpus, looser_declarations(run.plan, fault.run.plan, may_change))
    if run.plan and fault.is_failure:
        looser += declared_away(run.plan, fault.finding)
    return list(dict.fromkeys(looser))


def rates_under_limit(
    fault: Fault, run: HostRun, card: Card
) -> list[tuple[str, float, float]] | None:
    """Return each slow stage that is still below its limit then, with its rate and that limit.

    Return None if rates cannot decide. Where they can, a retest needs no peers.
    """
    finding, figures = fault.finding, run.figures_of(card)
    # All GPUs of a host have the rate of a stage that they run together.
    kinds = {stage_type_of(each.stage).scope for each in finding.stages}
    failed_cards = fault.run.cards if kinds == {"host_gpus"} else [fault.card]
    is_alike = any(each and each.name == card.name for each in failed_cards)
    if finding.code != "slow" or not (figures and is_alike):
        return None
    under: list[tuple[str, float, float]] = []
    for failed in finding.stages:
        rate = figures.dips.get(failed.stage, figures.rates.get(failed.stage))
        # A copy's rate is kept with its source, which may be the other GPU.
        if rate is None or failed.limit is None or finding.peer is not None:
            return under or None
        if rate < failed.limit:
            under.append((failed.stage, rate, failed.limit))
    return under if finding.stages else None


def _has_same_cards(fault: Fault, run: HostRun) -> bool:
    """Return True for a regression of a whole host, none of whose cards has been replaced."""
    is_of_host = not fault.card and fault.finding.code == "regression"
    return is_of_host and {c.key for c in run.cards} <= {c.key for c in fault.run.cards}


def _lacks_reference(fault: Fault, run: HostRun, card: Card, is_same: bool) -> str:
    if fault.is_failure and (under := rates_under_limit(fault, run, card)) is not None:
        texts = (
            f"{stage} ran at {rate_text(r)}, still below {rate_text(at)}" for stage, r, at in under
        )
        return next(texts, "")
    needs = fault.found.needs
    if fault.finding.code == "gpu_missing" and fault.finding.limit:
        return ""  # `for_slot` has counted the GPUs
    if needs_no_peers(fault, run, card):
        return ""
    if needs == "baseline":
        # A new card has no past, and a baseline from after the failure may include it.
        if (is_same or _has_same_cards(fault, run)) and not (
            run.baseline_at and run.baseline_at < (fault.run.burn or 0)
        ):
            return "it had no baseline from before the failure"
        return ""
    lacks_own = needs == "host" and len(run.cards) < len(fault.run.cards)
    # One peer must have been without the fault. If none was, it takes as many as there were.
    enough = max(1, min(fault.found.other_hosts + 1, fault.run.peer_hosts))
    if (needs == "fleet" or lacks_own) and run.peer_hosts < enough:
        return "it lacked the peers beside which the fault showed"
    return ""
