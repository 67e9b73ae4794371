"""Ranks and metadata in the exports for Hatchet and Thicket, as those programs read them."""

import json

import pytest


@pytest.fixture
def exports(written, cli):
    """Of a run on each number of ranks. Only rank 0 writes, and the last rank solves longest."""

    def of(format, *sizes):
        for ranks in sizes:
            run = written()
            for rank in range(ranks):
                solve = 800 / ranks + rank
                paths = {"main": [solve + 10], "main/solve:for": [solve / 2] * 2}
                paths |= {} if rank else {"write": [5]}
                about = {"program": "heat", "versions": {"numpy": "2.10"}}
                run.timer(paths, rank=rank, ranks=ranks, **about)
            yield cli("export", run, "-f", format, "-o", "-").stdout

    return of


def test_thicket_reads_a_study(exports):
    thicket = pytest.importorskip("thicket")
    runs = [*map(thicket.Thicket.from_json, exports("thicket", 1, 2, 4))]
    study = thicket.Thicket.concat_thickets(runs, disable_tqdm=True)
    assert "solve" in study.tree(metric_column="time")
    assert sorted(study.metadata["ranks"]) == [1, 2, 2, 4, 4, 4, 4]
    assert {*study.metadata["program"], *study.metadata["numpy"]} == {"heat", "2.10"}

    slowest = study.groupby("ranks").agg(max, disable_tqdm=True).dataframe["time (inc)_max"]
    solve = {ranks: time for (node, ranks), time in slowest.items() if node.frame["type"] == "for"}
    assert solve == {1: 0.8, 2: 0.401, 4: 0.203}

    one = study.filter_metadata(lambda each: each["ranks"] == 4 and each["rank"] == 2).dataframe
    assert {row["name"]: (row["time"], row["calls"]) for _, row in one.iterrows()} == {
        "main": (0.01, 1),
        "solve": (0.202, 2),
        "write": (0, 0),
    }


def test_the_hatchet_export_keeps_ranks_and_metadata_for_thicket(exports):
    thicket, hatchet = pytest.importorskip("thicket"), pytest.importorskip("hatchet")
    runs = []
    for tree in map(json.loads, exports("hatchet", 1, 2)):
        frame = hatchet.GraphFrame.from_literal(tree)
        frame.metadata = tree[0]["metadata"]
        runs.append(thicket.Thicket.thicketize_graphframe(frame, frame.metadata["run"]))
    study = thicket.Thicket.concat_thickets(runs, disable_tqdm=True)
    two = study.groupby("ranks")[2].dataframe.set_index("name")
    assert two["rank_max_ns"]["solve"] == 401e6
    main, write = tree
    assert (main["ranks"], main["by_rank"]["time (inc)"]) == ([0, 1], [0.41, 0.411])
    assert write["by_rank"]["time"] == [0.005, 0]


@pytest.mark.parametrize("tool", ["timer", "trace"])
def test_real_ranks_from_either_tool(job, tool):
    source = """
        import os, pyroctx

        pyroctx.declare_metadata("size", 2.5)
        for _ in range(1 + int(os.environ["PMI_RANK"])):
            with pyroctx.region("step"):
                pass
    """
    for rank in (0, 1):
        job.run(source, tools=tool, PYROCTX_RUN_ID="two", PMI_RANK=rank, PMI_SIZE=2)
    job.cli("export", "-o", "two.thicket.json")
    text = (job.folder / "two.thicket.json").read_text()
    assert [(each["rank"], each["size"]) for each in json.loads(text)["metadata"]] == [
        (0, 2.5),
        (1, 2.5),
    ]
    frame = pytest.importorskip("hatchet").GraphFrame.from_json(text).dataframe
    assert [*frame["calls"]] == [1, 2] and frame["time"].min() > 0
