"""Refuses a record that is well formed, but so absurd or large that it would swamp a report."""

from collections.abc import Iterable, Iterator

from ..errors import FormatError
from ..model.events import KernelLog
from ..model.fabric import FabricRecord
from ..model.record import GpuRecord, Incident, Record
from ..parsing.values import MAX_GPUS

_MOST_RESULTS = 100_000  # of stages, on all GPUs
_MOST_BALLOTS = 1_600_000
_MOST_MEASURES = 200_000
_MOST_EVENTS = 20_000
_MOST_PAIRS = 50_000_000  # the rules compare each event with each stage
_MOST_PORTS = 5000  # an adapter that switches for virtual functions may list hundreds
_MOST_COUNTERS = 100  # of one port
_MOST_NODE_VALUES = 500_000  # most of them are the entries of the BMC's log
_LONGEST_LIST = 1000
_LONGEST_NAME = 1000
_LONGEST_TEXT = 20_000  # such a text may quote a program's output


def check_bounds(record: Record) -> None:
    gpus, log = record.gpus, record.kernel_log or KernelLog()
    stages = [stage for gpu in gpus for stage in gpu.stages]
    workloads = {id(stage.workload): stage.workload for stage in stages}.values()
    measures = [measure for stage in stages for measure in stage.measures]
    repeats = [each for stage in stages for each in stage.remeasurements]
    measures += [measure for each in repeats for measure in each.measures]
    indexes = [gpu.identity.index for gpu in gpus]
    if len(set(indexes)) < len(indexes):
        raise FormatError("it has two GPUs with one index")
    peers = (workload.peer for workload in workloads if workload.peer is not None)
    if not all(0 <= index < MAX_GPUS for index in (*indexes, *peers)):
        raise FormatError(f"it has a GPU index outside 0 to {MAX_GPUS - 1}")
    if record.host.encode(errors="replace").decode() != record.host:
        raise FormatError("its host's name is not valid Unicode")
    shares = [stage.cpu_wait_percent for stage in stages if stage.cpu_wait_percent]
    shares += [used.mean for stage in stages if (used := stage.utilisation_percent)]
    if not all(0 <= share <= 100 for share in shares):
        raise FormatError("it has a utilisation, or a wait for a CPU, outside 0 to 100%")

    incidents = [stage.incident for stage in stages if stage.incident]
    for incident in incidents:
        _check_incident(incident, indexes)

    reasons = {stage.skipped for stage in stages if stage.skipped}
    texts = [*reasons, *(each.detail for stage in stages for each in stage.mismatches)]
    events = len(record.problems) + len(log.events) + len(log.earlier) + sum(map(_events, gpus))
    parts = len(stages) + sum(len(gpu.identity.bridges) for gpu in gpus)
    # A report repeats these, in some cases for every other host.
    identities = (gpu.identity for gpu in gpus)
    named = (record.facts, record.expected, *identities, *workloads)
    names = _texts_of(named) + [spec.stage_name() for spec in record.stages]
    names += [text for each in measures for text in (each.name, each.unit, each.size_unit)]
    _check_counts(
        (len(stages), _MOST_RESULTS, "results of stages"),
        (sum(len(stage.ballots) for stage in stages), _MOST_BALLOTS, "ballots"),
        (sum(1 + len(each.retests) for each in incidents), _MOST_RESULTS, "tests of ranks"),
        (len(repeats), _MOST_RESULTS, "repeats of probes"),
        (len(measures), _MOST_MEASURES, "figures of probes"),
        (events, _MOST_EVENTS, "events and problems"),
        (events * parts, _MOST_PAIRS, "pairs of an event and a stage"),
        (max(map(_longest_list, gpus), default=0), _LONGEST_LIST, "entries in one list"),
        (max(map(len, (record.host, *names))), _LONGEST_NAME, "characters in one name"),
        (len(reasons), _MOST_EVENTS, "reasons for stages that did not run"),
        (max(map(len, texts), default=0), _LONGEST_TEXT, "characters in one text"),
    )
    _check_network(record)
    _check_node(record)


def _check_network(record: Record) -> None:
    readings, fabric = record.ports or (), record.fabric or FabricRecord()
    ready = fabric.member.ports if fabric.member else ()
    states = [state for each in readings for state in (each.before, each.after)]
    counters = [*(state.counters for state in states), *(each.cleared for each in readings)]
    ports = [each.port for each in readings] + [each.port for each in ready]
    named = (*ports, *states, fabric.member, *(test.partner for test in fabric.tests))
    names = [fabric.library, *_texts_of(named), *(test.port for test in fabric.tests)]
    names += [name for each in counters for name in each]
    texts = (fabric.trouble, *(test.detail for test in fabric.tests))
    _check_counts(
        (max(len(readings), len(ready)), _MOST_PORTS, "ports"),
        (max(map(len, counters), default=0), _MOST_COUNTERS, "counters of one port"),
        (len(fabric.tests), _MOST_PORTS, "tests of ports"),
        (max(map(len, names)), _LONGEST_NAME, "characters in one name"),
        (max(map(len, texts)), _LONGEST_TEXT, "characters in one text"),
    )


def _check_node(record: Record) -> None:
    values = list(_values_in((record.node, record.loads)))
    texts = (each for each in values if isinstance(each, str))
    _check_counts(
        (len(values), _MOST_NODE_VALUES, "readings of the node"),
        (max(map(len, texts), default=0), _LONGEST_TEXT, "characters in one text"),
    )


def _values_in(part: object) -> Iterator[object]:
    """Yield every number and text in a tree of stored classes."""
    pending = [part]
    while pending:
        each = pending.pop()
        if isinstance(each, tuple):
            pending += each
        elif isinstance(each, dict):
            pending += (*each, *each.values())
        elif hasattr(each, "__dict__"):
            pending += vars(each).values()
        else:
            yield each


def _texts_of(parts: Iterable[object]) -> list[str]:
    return [v for each in parts if each for v in vars(each).values() if isinstance(v, str)]


def _check_counts(*counts: tuple[int, int, str]) -> None:
    for count, most, what in counts:
        if count > most:
            raise FormatError(f"it has {count} {what}; the limit is {most}")


def _check_incident(incident: Incident, gpus: list[int]) -> None:
    if len(incident.gpus) > _LONGEST_LIST or not {*incident.gpus} <= {*gpus}:
        raise FormatError("it has a failed collective on GPUs that it does not have")
    if incident.test.outcome == "right":
        raise FormatError("it has a failed collective in which nothing failed")
    for test in (incident.test, *incident.retests):
        seen = (number for each in test.sightings for number in (each.rank, *each.sources))
        is_known = {*seen, *test.stopped} <= {*test.ranks} <= {*range(len(incident.gpus))}
        if not (is_known and len(test.ranks) == len({*test.ranks}) > 1):
            raise FormatError("it has a failed collective whose ranks do not fit together")


def _events(gpu: GpuRecord) -> int:
    return len(gpu.xids or ()) + len(gpu.telemetry.clock_events or ())


def _longest_list(gpu: GpuRecord) -> int:
    telemetry = gpu.telemetry
    traces = (
        *(telemetry.core_c, telemetry.memory_c, telemetry.power_w),
        *(telemetry.sm_clock_mhz, telemetry.memory_clock_mhz),
        *(stage.rate for stage in gpu.stages),
    )
    lists = (
        *(gpu.identity.bridges, gpu.visitors, gpu.history, gpu.before.unread),
        *(gpu.allowed_processes, telemetry.last_samples),
        *(stage.measures for stage in gpu.stages),
        *(history.changes for history in gpu.history.values()),
        *(trace.values for trace in traces if trace),
    )
    return max(map(len, lists))
