import pytest


@pytest.fixture
def run(job):
    """Runs source as job.py under `pyroctx run`, with these patterns and instrumenters."""

    def run(source, *entries, **keywords):
        job.write("job.py", source)
        options = [word for entry in entries for word in ("--instrument", entry)]
        return job.cli("run", *options, "job.py", **keywords)

    return run
