"""pyroctx works beside whatever else the host has installed, and changes none of it."""

MARKED = "import pyroctx\nwith pyroctx.region('step'): pass"
PLUGIN = """
import pyroctx
class Tool:
    @pyroctx.hookimpl
    def end_region(self, name):
        print("saw", name)
"""


def install(job, name, entry_points):
    job.write(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")
    job.write(f"site/{name}-1.dist-info/entry_points.txt", entry_points)
    return job.folder / "site"


def test_an_export_needs_neither_protobuf_nor_perfetto(job):
    job.run(MARKED, tools="trace")
    for package in ("google", "perfetto"):
        job.write(f"site/{package}/__init__.py", "raise TypeError('of another version')")
    job.cli("export", "-o", "run.pftrace", PYTHONPATH=job.folder / "site")
    assert b"\x12\x04step" in (job.folder / "run.pftrace").read_bytes()


def test_finding_a_plugin_leaves_the_hosts_package_finder_alone(job):
    job.write("site/third.py", PLUGIN)
    source = """
        import importlib.metadata, pyroctx
        with pyroctx.region("step"): pass
        print(type(importlib.metadata.distribution("third")).__module__)
    """
    site = install(job, "third", "[pyroctx.tools]\nthird = third:Tool")
    assert (
        job.run(source, tools="third", PYTHONPATH=site).stdout == "saw step\nimportlib.metadata\n"
    )


def test_a_damaged_package_hides_no_plugin(job):
    job.write("site/third.py", PLUGIN)
    install(job, "damaged", "[console_scripts]\nno equals sign")
    site = install(job, "third", "[pyroctx.tools]\nthird = third:Tool")
    assert job.run(MARKED, tools="third", PYTHONPATH=site).stdout == "saw step\n"
