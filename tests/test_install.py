"""Each way to install gives a working pyroctx outside the checkout."""

import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import PureWindowsPath

import pytest

pytestmark = pytest.mark.install

KOKKOS_HOST = "import pyroctx\nwith pyroctx.region('python'):\n    import peclet.pnm\n"


@pytest.fixture
def checkout(root, tmp_path):
    """A repository of the files as they are now, without what was built beside them."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    copy = tmp_path / "checkout"
    for name in subprocess.check_output(listing, cwd=root, text=True).split("\0")[:-1]:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / name, copy / name, follow_symlinks=False)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "--quiet"], ["add", "."], [*author, "commit", "--quiet", "-m", "Test"]):
        subprocess.run(["git", *step], cwd=copy, check=True)
    return copy


def build(job, checkout, form, **variables):
    command = [sys.executable, "-m", "build", f"--{form}", "--outdir", "dist", checkout]
    job.command(*command, timeout=900, **variables)
    [target] = job.folder.glob("dist/*")
    return target


def pip_install(job, *arguments, **variables):
    """Into the job's virtualenv, which holds nothing else. Returns its scripts and its packages."""
    if not (venv := job.folder / "venv").exists():
        job.command(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    job.command(*pip, "install", *arguments, timeout=900, **variables)
    return venv / "bin", next(venv.glob("lib/*/site-packages"))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def oldest_dependencies(root):
    """A host may hold any of them back. The oldest NumPy has a wheel for the oldest Python only."""
    listed = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    pinned = [each.replace(">=", "==") for each in listed]
    return [each for each in pinned if sys.version_info < (3, 12) or "numpy" not in each]


def check_files(root, site):
    assert not [name for name in ("hooks", "plugins", "connectors") if (site / name).exists()]
    headers = [path.relative_to(root) for path in root.glob("hooks/include/**/*.*")]
    headers += ["__init__.pxd", "cmake/pyroctx-config.cmake", "pkgconfig/pyroctx.pc"]
    for file in ("py.typed", "hooks/_bus.pyi", "hooks/include/pyroctx.h", *headers):
        assert (site / "pyroctx" / file).exists()


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_it_installs_and_runs(job, root, checkout, form):
    target = f"git+{checkout.as_uri()}" if form == "git" else build(job, checkout, form)
    scripts, site = pip_install(job, "--no-compile", "numpy")
    with_numpy = size_of(site)
    pip_install(job, "--compile" if form == "wheel" else "--no-compile", target)
    shutil.rmtree(checkout)
    check_files(root, site)
    if form == "wheel":
        assert any(site.glob("pyroctx/**/*.pyc")) and size_of(site) - with_numpy <= 25_000_000
        check_every_command(job, root, scripts)
    elif form == "sdist":
        pip_install(job, "--no-compile", *oldest_dependencies(root), "protobuf<6")
        check_every_command(job, root, scripts)

    main_job = [root / "examples/poisson.py", "64"]
    assert " peak" in job.command(scripts / "python", *main_job, tools="timer,memory").stderr
    job.command(scripts / "pyroctx", "report", "--format", "html")

    job.write("plain.py", "def unmarked(): pass\nunmarked()")
    assert "unmarked" in job.command(scripts / "pyroctx", "run", "plain.py").stderr

    pip_install(job, "--no-compile", "peclet-pnm")
    job.command(scripts / "python", job.write("host.py", KOKKOS_HOST), tools="timer")
    assert any("KOKKOS" in key.upper() for key in job.report()["metadata"])

    # An extension that is damaged or lost is an error, and does not make this the pure build.
    [extension] = site.glob("pyroctx/hooks/_bus.*.so")
    for harm in (lambda: extension.write_bytes(b"damaged"), extension.unlink):
        harm()
        done = job.command(scripts / "python", "-c", "import pyroctx", status=1)
        assert "_bus" in done.stderr.splitlines()[-1]


def check_every_command(job, root, scripts):
    def cli(*words, **keywords):
        tried.add(words[0])
        return job.command(scripts / "pyroctx", *words, PYROCTX_OUTPUT_DIR="runs", **keywords)

    tried = set()
    for threads in (1, 2):
        tools = "--tools=timer,memory,trace"
        cli("run", tools, root / "examples/poisson.py", 32, OMP_NUM_THREADS=threads)
    first, second = sorted(job.folder.glob("runs/*"))
    for words in (["report"], ["diff", first, second], ["scaling", "--by=threads"]):
        assert "solve" in cli(*words).stdout and "<html" in cli(*words, "--format=html").stdout
    for name in ("perfetto", "chrome", "speedscope", "hatchet"):
        cli("export", "--format", name, "-o", name)
        assert b"solve" in (job.folder / name).read_bytes()
    assert second.name in cli("runs").stdout and "finished" in cli("top").stdout
    assert "can run here" in cli("tools").stdout and "-lpyroctx" in cli("c-flags").stdout
    assert cli("kokkos-lib").stdout.endswith(".so\n") and cli("devices").stdout
    assert "pip install 'pyroctx[serve]'" in cli("serve", status=2).stderr
    assert tried == set(re.findall(r"(?m)^    ([a-z][a-z-]+)", cli("--help").stdout)) | {"--help"}


def test_without_a_compiler_the_sdist_installs_as_pure_python(job, root, checkout):
    with tarfile.open(sdist := build(job, checkout, "sdist")) as archive:
        members = archive.getmembers()
    # Windows has no links for a plain user, ignores case, and refuses some names.
    assert all(member.isfile() or member.isdir() for member in members)
    paths = {PureWindowsPath(member.name) for member in members}
    assert len(paths) == len(members)
    refused = re.compile(r'(?i)[<>:"|?*]|/(con|prn|aux|nul|com\d|lpt\d)([./]|$)')
    assert not [member.name for member in members if refused.search(member.name)]

    scripts, site = pip_install(job, "--no-compile", sdist, CC="no-such-cc -O2")
    check_files(root, site)
    assert "Tag: py3-none-any" in next(site.glob("pyroctx-*/WHEEL")).read_text()
    done = job.command(scripts / "pyroctx", "run", root / "examples/poisson.py", 32)
    [warning] = done.stderr.splitlines()
    assert "the build found no C compiler (no-such-cc -O2)" in warning and done.stdout
    run = root / "tests/fixtures/version-1/run"
    assert job.command(scripts / "pyroctx", "report", run).stdout == job.cli("report", run).stdout


def test_the_pure_wheel_can_be_asked_for_and_takes_no_c_from_the_checkout(job, checkout):
    (checkout / "hooks/libpyroctx.so").touch()
    wheel = build(job, checkout, "wheel", PYROCTX_PURE=" Yes ")
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if name.endswith(".so")]


def set_up(job, checkout, *words, after="pass", **keywords):
    """Runs setup.py, after a statement that makes this machine look like another."""
    source = f"""
        import os, platform, runpy, setuptools.command.build_ext, sys, sysconfig
        {after}
        runpy.run_path("setup.py")
    """
    script = job.write("set_up.py", source)
    return job.command(sys.executable, script, *words, cwd=checkout, **keywords)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("sys.platform = 'freebsd14'", "only on Linux, and not on freebsd14"),
        ("sys.implementation.name = 'pypy'", "64-bit CPython"),
        ("platform.libc_ver = lambda: ('musl', '1')", "needs glibc"),
        ("os.environ['PATH'] = ''; sysconfig.get_config_vars()['CC'] = 'gcc'", "no C compiler"),
        ("sysconfig.get_config_vars()['installed_base'] = '/nowhere'", "Python's headers"),
    ],
)
def test_each_obstacle_gives_the_pure_build_and_is_its_cause(job, checkout, change, cause):
    set_up(job, checkout, "build", "--build-lib", "built", after=change, PYROCTX_PURE="", CC="")
    done = job.run("import pyroctx", tools="timer", PYTHONPATH=checkout / "built")
    assert cause in done.stderr


def test_a_build_that_fails_is_an_error(job, checkout):
    with (checkout / "hooks/bus/allocations.c").open("a") as source:
        source.write("#error planted\n")
    # Python's own compiler is not on this machine, but another is.
    moved = "os.environ.pop('CC', 0); sysconfig.get_config_vars()['CC'] = 'no-such-cc'"
    failed = set_up(job, checkout, "build", after=moved, status=1, PYROCTX_PURE="")
    assert "#error planted" in failed.stderr and "set PYROCTX_PURE=1" in failed.stderr
    demanded = set_up(job, checkout, "build", status=1, PYROCTX_PURE=0, CC="no-such-cc")
    assert "no-such-cc" in demanded.stderr
    assert (
        "bad value 'maybe'" in set_up(job, checkout, "build", status=1, PYROCTX_PURE="maybe").stderr
    )


def test_a_pure_editable_install_leaves_nothing_that_a_later_build_takes(job, checkout):
    scripts, _ = pip_install(job, "--no-deps", "--editable", checkout, PYROCTX_PURE=1)
    done = job.command(scripts / "python", "-c", "import pyroctx", tools="timer")
    assert "installed as pure Python" in done.stderr
    assert done.stderr.endswith(": PYROCTX_PURE=0 pip install --force-reinstall --no-deps .\n")
    set_up(job, checkout, "build_py", "--build-lib", "built", PYROCTX_PURE=0)
    assert (checkout / "built/pyroctx/hooks/build.py").exists()
    assert not (checkout / "built/pyroctx/hooks/_bus.py").exists()
