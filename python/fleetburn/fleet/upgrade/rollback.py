"""Builds the commands that roll hosts back, with the options that this playbook was given."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...report.failed_hosts import host_pattern
from ...system.files import write_atomically
from ..driver import files as driver_files
from ..driver.choice import choose
from ..driver.host import DriverHost
from ..driver.settings import DriverSettings
from ..driver.steps import ask_host
from ..paths import hashed
from ..task_results import HostConnection
from .state import Hosts, UpgradeFolder

# The options of ansible-playbook that say how to reach a host, by their names once parsed.
_FLAGS = {
    "become": "--become",
    "become_ask_pass": "--ask-become-pass",
    "ask_pass": "--ask-pass",
    "ask_vault_pass": "--ask-vault-pass",
}
_OPTIONS = {
    "inventory": "-i",
    "remote_user": "--user",
    "private_key_file": "--private-key",
    "ssh_common_args": "--ssh-common-args",
    "ssh_extra_args": "--ssh-extra-args",
    "scp_extra_args": "--scp-extra-args",
    "sftp_extra_args": "--sftp-extra-args",
    "timeout": "--timeout",
    "become_user": "--become-user",
    "become_password_file": "--become-password-file",
    "connection_password_file": "--connection-password-file",
    "vault_ids": "--vault-id",
    "vault_password_files": "--vault-password-file",
}
_UNLESS_DEFAULT = {
    "connection": ("--connection", "ssh"),
    "become_method": ("--become-method", "sudo"),
}
_ONLY_FOR_THE_UPGRADE = re.compile(
    "driver_upgrade_.*|nvidia_driver_(version|reboot|source|modules)"
    "|burnin_(report_(dir|baseline|fleet)|expect_driver|restart|install_driver)"
)
_SECRET_NAME, _SECRET_URL = re.compile("pass|secret|token", re.I), re.compile(r"://[^/\s]*@")
_NAMES_IN_A_COMMAND = 20
_INSPECT_S = 600


@dataclass(frozen=True)
class Invocation:
    """Holds the parts of this playbook's command line that a rollback must repeat."""

    program: str = ""  # scripts/burnin, or empty for ansible-playbook
    access: tuple[str, ...] = ()  # the options that say how to reach the hosts
    variables: tuple[str, ...] = ()  # pairs of -e and a variable
    secrets: tuple[str, ...] = ()  # the names of the variables that were left out

    def command(self, playbook: str, *more: str) -> str:
        installed = ["ansible-playbook", f"fleetburn.gpu.{playbook}"]
        start = [self.program, playbook] if self.program else installed
        return shlex.join([*start, *self.access, *more])


def read_invocation(
    program: str, options: Mapping[str, Any], parse_extra_vars: Callable[[str], Mapping[str, Any]]
) -> Invocation:
    """Read the parsed options of ansible-playbook."""
    access = [flag for name, flag in _FLAGS.items() if options.get(name)]
    for name, flag in _OPTIONS.items():
        given = options.get(name) or ()
        for value in map(str, [given] if isinstance(given, str | int) else given):
            # On its own, a value such as -oProxyJump=gate would be taken for an option.
            access += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    for name, (flag, default) in _UNLESS_DEFAULT.items():
        if options.get(name) not in (None, default):
            access += [flag, str(options[name])]
    variables, secrets = [], []
    for text in options.get("extra_vars") or ():
        if text.startswith("@"):
            variables += ["-e", text]
            continue
        for name, value in parse_extra_vars(text).items():
            if _SECRET_NAME.search(name) or _SECRET_URL.search(str(value)):
                secrets.append(str(name))
            elif not _ONLY_FOR_THE_UPGRADE.fullmatch(name):
                variables += _extra_vars({name: value})
    return Invocation(program, tuple(access), tuple(variables), tuple(secrets))


def inspect_driver(connection: HostConnection, new: DriverSettings) -> dict[str, str]:
    """Ask a host about its present driver, and return its `rollback_variables`."""
    machine = ask_host(connection, DriverHost, "facts", _INSPECT_S, paths=driver_files.PATHS)
    return rollback_variables(machine, new)


def rollback_variables(machine: DriverHost, new: DriverSettings) -> dict[str, str]:
    """Return the variables that reinstall the present driver, which may differ from the new."""
    present = choose(DriverSettings(fabric_manager=False), machine)
    variables: dict[str, str] = {
        "nvidia_driver_source": present.source,
        "nvidia_driver_modules": present.kind,
    }
    if new.mirror and present.source == "distribution":
        variables["nvidia_driver_mirror"] = ""
    return variables


def rollback_commands(invocation: Invocation, folder: UpgradeFolder, hosts: Hosts) -> Iterator[str]:
    """For each earlier driver, yield a command that installs it and one that burns the hosts."""
    groups = defaultdict(list)
    for name, host in hosts.items():
        groups[host.previous, tuple(host.previous_from.items()), host.options].append(name)
    for names in groups.values():
        host, limit = hosts[names[0]], _limit(folder, names)
        # Unless it is given a version, a simulated host's driver is "simulated".
        version = host.previous if re.fullmatch(r"[0-9.]+", host.previous or "") else ""
        driver = {
            "nvidia_driver_version": version,
            **host.previous_from,
            "nvidia_driver_reboot": "always",
        }
        options = *invocation.variables, *_extra_vars(driver)
        yield invocation.command("driver", "--limit", limit, *options)
        burn = {
            "burnin_install_driver": "false",  # the inventory may name the new one
            "burnin_expect_driver": version,
            "burnin_report_baseline": str(folder.baseline.path),
            "burnin_report_fleet": "false",  # otherwise its peers would have the new driver
            "burnin_report_dir": str(folder.path / "back"),
        }
        yield invocation.command("burnin", "--limit", limit, *host.options, *_extra_vars(burn))


def _limit(folder: UpgradeFolder, names: Sequence[str]) -> str:
    patterns = list(map(host_pattern, names))
    if len(names) <= _NAMES_IN_A_COMMAND:
        return ",".join(patterns)
    # Named for its content, so that a command that was printed earlier keeps its meaning.
    text = "".join(f"{each}\n" for each in patterns)
    path = folder.path / "limits" / f"{hashed(text)[:12]}.txt"
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, text)
    return f"@{path}"


def _extra_vars(variables: Mapping[str, Any]) -> list[str]:
    """Return -e options. Only JSON keeps a value's type, spaces and quotes."""
    options = []
    for name, value in variables.items():
        is_plain = isinstance(value, str) and re.fullmatch(r"[\w@%+:,./~-]*", value)
        options += ["-e", f"{name}={value}" if is_plain else json.dumps({name: value}, default=str)]
    return options
