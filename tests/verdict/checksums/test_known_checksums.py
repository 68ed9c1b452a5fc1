"""Judges records of a real H100 and H200 by the checksums that fleetburn ships."""

import json
from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.model.limits import Limits
from fleetburn.model.record import Ballot
from fleetburn.report.judging.not_covered import not_covered
from fleetburn.report.report_json import report_json
from fleetburn.report.text import summary
from fleetburn.stages.gemm.overrides import with_overrides
from fleetburn.store.records import parse_record, read_record, record_text
from fleetburn.verdict.judge import judge
from support.checksums import (
    WRONG,
    in_first_stage,
    rated,
    with_digest,
    with_later_operands,
    with_other_library,
    with_workloads,
)
from support.commands import DATA
from support.fleets import healthy_gpu, host_of
from support.records import findings, saved_run

GOOD = healthy_gpu("h100")
SICK = with_digest(GOOD)


def failed(*gpus, host="a"):
    return {(host, gpu, "wrong_result", "fail") for gpu in gpus}


def judged(record):
    return judge([record], Limits()).hosts[record.host]


def changed(record, change):
    return replace(record, gpus=tuple(map(change, record.gpus)))


def answering(gpu, position, digest, question=None):
    """Change the first ballot of a stage."""
    stages = list(gpu.stages)
    ballot = Ballot(question or stages[position].ballots[0].question, digest)
    stages[position] = replace(stages[position], ballots=(ballot,))
    return replace(gpu, stages=tuple(stages))


def with_new_driver(record):
    return replace(record, facts=replace(record.facts, driver="999.1"))


def actions(*records):
    hosts = judge(records, Limits()).hosts.values()
    return [f.action for host in hosts for f in host.findings if f.blocks]


@pytest.mark.parametrize("model", ["h100", "h200"])
def test_a_lone_card_passes_with_the_known_checksums_and_fails_with_any_other(model):
    record = rated(model)
    (card,), (gpu,) = judged(record).gpus, record.gpus
    assert (card.verdict, card.checksums, card.known_checksums) == ("pass", 10, 10)
    for stage in gpu.stages:
        for ballot in stage.ballots:
            ballots = tuple(replace(b, digest=WRONG) if b is ballot else b for b in stage.ballots)
            stages = tuple(replace(s, ballots=ballots) if s is stage else s for s in gpu.stages)
            (finding,) = judged(replace(record, gpus=(replace(gpu, stages=stages),))).findings
            assert (finding.code, finding.severity, finding.gpu) == ("wrong_result", "fail", 0)
            assert (finding.action, finding.stages[0].stage) == ("reset", stage.workload.name)
            assert f"{WRONG}, computed twice; the known one is {ballot.digest}" in finding.message


@pytest.mark.parametrize(("model", "checksums"), [("h100", 30), ("h200", 31)])
def test_a_lone_card_fails_if_only_the_last_operands_of_a_long_stage_differ(model, checksums):
    record = read_record(DATA / f"{model}-runs/acceptance.json")
    host = judged(record)
    assert host.verdict == "pass"
    assert host.gpus[0].known_checksums == host.gpus[0].checksums == checksums

    def late_error(stage):
        *earlier, last = stage.ballots
        return replace(stage, ballots=(*earlier, replace(last, digest=WRONG)))

    sick = changed(record, lambda gpu: in_first_stage(gpu, late_error))
    assert findings(sick) == failed(0, host=record.host)


@pytest.mark.parametrize("sick", [1, 2, 7], ids=["a tie", "a majority", "all but one"])
def test_only_the_cards_that_differ_fail_however_many_they_are(sick):
    record = host_of("a", [*[SICK] * sick, GOOD])
    assert findings(record) == failed(*range(sick))
    assert [f.action for f in judged(record).findings if f.blocks] == ["reset"] * sick


def test_cards_that_differ_do_not_outvote_a_healthy_one_on_the_stages_other_operands():
    sick, good = with_later_operands(SICK, "1"), with_later_operands(GOOD, "2")
    assert findings(host_of("a", [sick, sick]), host_of("b", [sick, good])) == (
        failed(0, 1) | failed(0, host="b")
    )


def test_operands_without_a_known_checksum_are_still_voted_on():
    cards = [with_later_operands(GOOD, digest) for digest in "112"]
    assert findings(host_of("a", cards)) == failed(2)
    assert {code for _, _, code, _ in findings(host_of("a", cards[1:]))} == {"disputed_result"}


@pytest.mark.parametrize(("other", "action"), [(WRONG, "fix_software"), ("1", "reset")])
def test_cards_that_all_differ_fail_and_software_is_suspected_if_they_agree(other, action):
    records = host_of("a", [SICK]), host_of("b", [with_digest(GOOD, other)])
    assert findings(*records) == failed(0) | failed(0, host="b")
    hosts = judge(records, Limits()).hosts.values()
    assert {f.action for host in hosts for f in host.findings if f.blocks} == {action}


def test_cards_that_differ_do_not_outvote_a_healthy_one_in_another_stage():
    sick, good = answering(SICK, 6, "1", "unknown"), answering(GOOD, 6, "2", "unknown")
    assert findings(host_of("a", [sick, sick, sick, good])) == failed(0, 1, 2)


@pytest.mark.parametrize(
    "more",
    [
        lambda gpu, own: with_later_operands(gpu, "2" if own else "1"),
        lambda gpu, own: answering(gpu, 6, "2" if own else "1", "unknown"),
        lambda gpu, own: answering(gpu, 6, "2") if own else gpu,
    ],
    ids=["later operands", "another stage", "another known checksum"],
)
def test_a_cards_own_error_is_not_hidden_by_one_that_all_share(more):
    record = host_of("a", [more(SICK, own=number == 3) for number in range(4)])
    assert actions(record) == [*["fix_software"] * 3, "reset"]


@pytest.mark.parametrize(
    ("cards", "expected"),
    [([SICK], ["fix_software"]), ([SICK] * 2, ["fix_software"] * 2), ([SICK, GOOD], ["reset"])],
)
def test_a_card_is_blamed_only_if_its_driver_can_give_the_known_checksum(cards, expected):
    assert actions(with_new_driver(host_of("a", cards)), host_of("b", [GOOD] * 3)) == expected


def card(**fields):
    return lambda r: changed(r, lambda g: replace(g, identity=replace(g.identity, **fields)))


def work(**fields):
    return lambda record: changed(record, lambda gpu: with_workloads(gpu, **fields))


def asked(old, new):
    def of_stage(stage):
        ballots = (replace(b, question=b.question.replace(old, new)) for b in stage.ballots)
        return replace(stage, ballots=tuple(ballots))

    return lambda record: changed(record, lambda gpu: in_first_stage(gpu, of_stage))


OTHER_KEYS = {
    "simulated": lambda record: replace(record, simulated=True),
    "a later method": lambda record: replace(record, digest_method=99),
    "chip": card(pci_id="2331"),
    "unread chip": card(pci_id=None),
    "virtual GPU": card(name="GRID H100XM-80C"),
    "SMs": work(multiprocessors=60),
    "size": work(settings="4096x4096x32768, mixed operands"),
    "library": with_other_library,
    "unread library": work(library=""),
    "algorithm": asked("algorithm 66", "algorithm 67"),
    "operands": asked("operands 9", "operands 0"),
}


@pytest.mark.parametrize("change", OTHER_KEYS.values(), ids=OTHER_KEYS)
def test_under_another_key_a_checksum_is_not_compared(change):
    host = judged(parse_record(record_text(change(changed(rated(), with_digest)))))
    assert "wrong_result" not in {finding.code for finding in host.findings}
    assert host.gpus[0].known_checksums < host.gpus[0].checksums == 10


def test_another_version_with_the_same_method_is_compared():
    assert findings(replace(host_of("a", [SICK]), fleetburn="9.0.0")) == failed(0)


def test_records_of_different_methods_do_not_vote_together():
    later = replace(host_of("b", [SICK]), digest_method=99)
    assert findings(*map(with_other_library, (host_of("a", [GOOD]), later))) == set()


def test_variables_that_change_the_rounding_count_as_another_library():
    assert with_overrides("L", {"PATH": "/bin", "CUBLASLT_LOG_LEVEL": "5"}) == "L"
    variables = {"NVIDIA_TF32_OVERRIDE": "0", "CUBLAS_EMULATE_SINGLE_PRECISION": "1"}
    named = "L, CUBLAS_EMULATE_SINGLE_PRECISION=1, NVIDIA_TF32_OVERRIDE=0"
    assert with_overrides("L", variables) == named


@pytest.mark.parametrize(
    ("then", "now", "codes"), [(SICK, GOOD, []), (GOOD, SICK, ["wrong_result"])]
)
def test_the_known_checksum_outranks_the_baselines(tmp_path, then, now, codes):
    before, after = host_of("a", [then]), host_of("a", [now])
    baseline = saved_run(tmp_path / "before", before).path
    run = saved_run(tmp_path / "after", replace(after, started_at=after.started_at + 86400)).path
    host = api.report(run, baseline=baseline).hosts["a"]
    assert [finding.code for finding in host.findings if finding.blocks] == codes


def test_the_reports_say_what_was_compared():
    report = judge([rated()], Limits())
    assert "\nChecksums compared with known ones: 10 of 10.\n\n" in summary(report)
    assert not any("checksum" in line for line in not_covered(report.hosts[rated().host]))

    report = judge([asked("algorithm", "another")(rated())], Limits())
    line = "NVIDIA H100 80GB HBM3, none known with these libraries and operands: gemm-bf16"
    assert "8 of 10. Without one, a lone GPU" in summary(report)
    assert f"\n  {line}\n" in summary(report)
    assert f"No known checksum: {line}" in not_covered(report.hosts[rated().host])
    (gpu,) = json.loads(report_json(report))["hosts"][rated().host]["gpus"]
    assert (gpu["known_checksums"], gpu["no_known_checksum"]) == (8, ["gemm-bf16"])


def test_a_simulated_run_says_nothing_of_known_checksums():
    assert "known ones" not in summary(judge([replace(rated(), simulated=True)], Limits()))
