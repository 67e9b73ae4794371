"""Two hosts made of namespaces, and a Slurm cluster on them. Nothing outside can reach either."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ADDRESSES = {"node1": "10.0.0.1", "node2": "10.0.0.2"}


@pytest.fixture(scope="session")
def runs():
    """The name of each run's folder, and how many files it has."""
    return lambda job: {run.name: len([*run.glob("*.pyroctx")]) for run in job.output.iterdir()}


class Host:
    """It has its own name, network and process ids, and shares our files.

    Its process 1 waits for our end of a pipe to close. With that, all its processes end.
    """

    def __init__(self, name, hosts_file):
        script = f"hostname {name} && mount --bind {hosts_file} /etc/hosts && echo up && cat; :"
        isolated = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([*isolated, "sh", "-c", script], **pipes)
        spaces = f"/proc/{self.process.pid}/ns"
        self.enter = ["nsenter", "--wd=.", f"--pid={spaces}/pid_for_children"]
        self.enter += [f"--net={spaces}/net", f"--uts={spaces}/uts", f"--mount={spaces}/mnt"]

    def call(self, *command):
        return subprocess.check_output([*self.enter, *map(str, command)], text=True, timeout=240)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("this machine lets us make no hosts: that needs root")
    if not shutil.which("ip"):
        pytest.skip("needs ip: Debian's iproute2")
    names = tmp_path_factory.mktemp("hosts") / "hosts"
    names.write_text("127.0.0.1 localhost\n" + "".join(f"{a} {n}\n" for n, a in ADDRESSES.items()))
    with contextlib.ExitStack() as cleanup:
        first, second = made = [Host(name, names) for name in ADDRESSES]
        for host in made:
            cleanup.enter_context(host.process)
        if any(host.process.stdout.readline() != b"up\n" for host in made):
            pytest.skip("this machine lets us make no namespace")
        # From outside, where the process ids of both are known.
        ends = [["name", "eth0", "netns", str(host.process.pid)] for host in made]
        link = ["ip", "link", "add", *ends[0], "type", "veth", "peer", *ends[1]]
        if subprocess.run(["nsenter", "-n", "-t", str(first.process.pid), *link]).returncode:
            pytest.skip("this machine has no virtual Ethernet")
        for host, address in zip(made, ADDRESSES.values(), strict=True):
            host.call("ip", "address", "add", f"{address}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                host.call("ip", "link", "set", device, "up")
        yield first, second


SLURM_CONF = """
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
PluginDir={1}
AuthInfo=socket={0}/munge/socket
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool-%n
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
NodeName=node[1-2] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture(scope="module")
def slurm(hosts, root, until):
    """The words to put before a command, for it to run on the cluster's first node."""
    if not shutil.which("apt-get"):
        pytest.skip("needs apt-get, to fetch Debian's Slurm with")
    packages = ["slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge"]
    fetch = [root / "tests/get-debian.sh", root / "build/slurm", *packages]
    usr = Path(subprocess.check_output(fetch, text=True, timeout=600).strip(), "usr")
    [plugins] = usr.glob("lib/*/slurm-wlm")
    path = f"{usr}/bin:{usr}/sbin:{Path(sys.executable).parent}:{os.environ['PATH']}"
    # Not pytest's folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        Path(folder, "slurm.conf").write_text(SLURM_CONF.format(folder, plugins))
        Path(folder, "key").write_bytes(os.urandom(64))
        Path(folder, "key").chmod(0o600)
        configured = ["env", f"SLURM_CONF={folder}/slurm.conf", f"PATH={path}"]
        configured.append(f"LD_LIBRARY_PATH={plugins}:{plugins.parent}")

        def start(host, daemon, *options):
            command = [*host.enter, *configured, daemon, *options]
            cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
            cleanup.callback(host.process.stdin.close)  # which ends the daemon, and what it started

        # One munged for both would take a message to both hosts for a replay.
        Path(own := f"{folder}/munge").mkdir()
        files = [f"--key-file={folder}/key", f"--pid-file={own}/pid", f"--seed-file={own}/seed"]
        for host in hosts:
            host.call("mount", "-t", "tmpfs", "none", own)
            start(host, "munged", "-F", "--force", f"--socket={own}/socket", *files)
        until(lambda: all("socket" in host.call("ls", own).split() for host in hosts))
        start(hosts[0], "slurmctld-wlm", "-D")
        for host in hosts:
            start(host, "slurmd-wlm", "-D", "-d", usr / "sbin/slurmstepd-wlm")
        nodes = [*configured, "sh", "-c", "sinfo -ho '%D %t'; :"]  # it fails until Slurm is up
        until(lambda: hosts[0].call(*nodes) == "2 idle\n")
        yield [*hosts[0].enter, *configured]
