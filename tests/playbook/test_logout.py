"""Checks under a real systemd that a detached process survives a logout."""

import contextlib
import fcntl
import itertools
import shlex
import sys

import pytest

from support.commands import ROOT, wait_for
from support.systemd_host import systemd_host

pytestmark = pytest.mark.xdist_group("logout")
_PROGRAM = [sys.executable, "-S", str(ROOT / "tests/support/detaching.py")]
_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Start a host on which a logout ends the processes of every user but dan, even root's."""
    folder = tmp_path_factory.mktemp("logout")
    with systemd_host(folder, "KillUserProcesses=yes", "KillExcludeUsers=dan") as host:
        yield host


class Job:
    """Starts a detached process from a login, which then ends."""

    def __init__(self, host, login, become=None, timeout_s=60, under=""):
        self.host, self.login, self.become, self.under = host, login, become, under
        self.folder = f"/tmp/a job's $HOME 100%u é {next(_NUMBERS)}"
        self.warning = self._call("start", timeout_s)
        wait_for(self.path("pid").exists)

    def path(self, name):
        return self.host.path(self.folder) / name

    def holds(self, name):
        with self.path(name).open() as lock, contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return False
        return True

    def survives(self):
        wait_for(lambda: not self.holds("plain"))
        wait_for(lambda: self.login not in self.host.console("loginctl", "list-sessions"))
        wait_for(lambda: not self.host.console("systemctl", "list-jobs", "--no-legend"))
        return self.holds("alive")

    def pid(self):
        return wait_for(lambda: self.path("pid").read_text().strip())

    def cgroup(self):
        return self.host.path(f"/proc/{self.pid()}/cgroup").read_text().split()[-1]

    def end(self):
        self.host.console("sh", "-c", f"kill {self.pid()}")
        wait_for(lambda: not self.holds("alive"))  # so nothing else has inherited the lock

    def release(self, timeout_s=60):
        return self._call("release", timeout_s)

    def _call(self, verb, timeout_s):
        code = shlex.join(["env", "INHERITED=yes", *_PROGRAM, verb, self.folder, str(timeout_s)])
        if self.become:
            code = shlex.join(["su", self.become, "-c", code])
        return self.host.login(self.login, f"{self.under} {code}")


def lingering(host):
    return {path.name for path in host.path("/var/lib/systemd/linger").iterdir()}


@contextlib.contextmanager
def changed(host, do, undo):
    host.console(*do.split())
    try:
        yield
    finally:
        host.console(*undo.split())


def without_polkit(host):
    return changed(host, "systemctl mask --now polkit", "systemctl unmask polkit")


@pytest.mark.parametrize(
    ("login", "become", "lingers"),
    [
        ("root", None, set()),
        ("ann", "root", set()),
        ("ann", None, {"ann"}),
        ("ann", "bob", {"bob"}),
        ("root", "dan", {"dan"}),  # the session's owner counts, and not the process's
    ],
)
def test_it_survives_a_logout_that_ends_a_plain_process(host, login, become, lingers):
    job = Job(host, login, become)
    assert (job.warning, job.survives(), lingering(host)) == ("", True, lingers)
    assert job.path("log").read_text() == f"{job.folder} yes\n"
    job.end()
    assert (job.release(), lingering(host)) == ("", set())
    # find fails if a cgroup goes away while it reads, and then has to look again.
    leftovers = "find /sys/fs/cgroup -name 'fleetburn-*' || echo again"
    wait_for(lambda: not host.console("sh", "-c", leftovers))


def test_roots_scope_has_no_limit_on_threads(host):
    job = Job(host, "root")
    scope = job.cgroup().rpartition("/system.slice/")[2]
    assert host.console("systemctl", "show", "-P", "TasksMax", scope) == "infinity\n"
    job.end()


@pytest.mark.parametrize("become", [None, "bob"])
def test_nothing_is_changed_where_a_logout_ends_nothing(host, become):
    job = Job(host, "dan", become)
    wait_for(lambda: "closing" in host.console("loginctl", "show-user", "-p", "State", "dan"))
    assert (job.warning, job.holds("alive"), lingering(host)) == ("", True, set())
    assert "/session-" in job.cgroup()
    job.end()
    host.console("loginctl", "terminate-user", "dan")


@pytest.mark.parametrize(
    ("only", "under", "lingers"),
    [
        ("", "", set()),
        ("cat ann", "", {"ann"}),
        ("", "systemd-run --quiet --user --scope", {"ann"}),  # as a desktop starts a terminal
    ],
)
def test_where_logind_spares_users_by_default(tmp_path, only, under, lingers):
    with systemd_host(tmp_path, "KillUserProcesses=no", f"KillOnlyUsers={only}") as host:
        job = Job(host, "ann", under=under)
        assert (job.warning, lingering(host)) == ("", lingers)
        wait_for(lambda: "State=active" not in host.console("loginctl", "show-user", "ann"))
        assert (job.holds("alive"), "/session-" in job.cgroup()) == (True, not lingers)


def test_lingering_lasts_until_the_last_burn_that_needs_it_is_released(host):
    first, second = Job(host, "ann"), Job(host, "ann")
    first.end()
    assert (first.release(), second.survives(), lingering(host)) == ("", True, {"ann"})
    second.end()
    assert (second.release(), lingering(host)) == ("", set())
    with changed(host, "loginctl enable-linger ann", "loginctl disable-linger ann"):
        assert (first.release(), second.release(), lingering(host)) == ("", "", {"ann"})


def test_a_burn_may_begin_while_the_last_ones_manager_is_still_stopping(host):
    first = Job(host, "ann", "bob")
    stop = 'ExecStop=sh -c "until [ -e /var/lib/systemd/linger/bob ]; do sleep .1; done; sleep 1"'
    host.login("bob", f"systemd-run --user -p RemainAfterExit=yes -p '{stop}' true")
    first.end()
    assert first.release() == ""
    second = Job(host, "ann", "bob")
    assert (second.warning, second.survives()) == ("", True)
    second.end()
    assert (second.release(), lingering(host)) == ("", set())


def test_a_user_who_may_not_linger_is_warned_and_the_advice_works(host):
    with without_polkit(host):
        job = Job(host, "cat")
        assert "a logout may end this burn" in job.warning
        wait_for(lambda: not job.holds("alive"))
        assert job.release() == ""
        with changed(host, job.warning.split("`")[1], "loginctl disable-linger cat"):
            job = Job(host, "cat")
            assert (job.warning, job.survives()) == ("", True)
            job.end()
            assert (job.release(), lingering(host)) == ("", {"cat"})


def test_lingering_that_cannot_be_turned_off_is_named_and_tried_again(host):
    job = Job(host, "ann")
    job.end()
    with without_polkit(host):
        assert "`loginctl disable-linger ann`" in job.release()
    assert (job.release(), lingering(host)) == ("", set())


def test_a_systemd_that_never_answers_costs_a_warning_and_not_the_burn(host):
    host.console("systemctl", "start", "polkit")
    with changed(host, "systemctl kill -s STOP polkit", "systemctl kill -s KILL polkit"):
        job = Job(host, "ann", timeout_s=2)
    assert "got no answer in 2 s" in job.warning
    assert job.path("log").read_text() == f"{job.folder} yes\n"


def test_without_a_login_nothing_is_changed(host):
    """This is the case under an sshd without pam_systemd."""
    service = ["systemd-run", "--quiet", "--pipe", "--uid=cat", "--property=KillMode=process"]
    assert host.console(*service, *_PROGRAM, "start", "/tmp/no-login", "60") == ""
    assert wait_for(host.path("/tmp/no-login/log").read_text)
    assert "cat" not in lingering(host)
