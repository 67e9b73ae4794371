"""Makes each sort of MPI call on three ranks, and writes down what it must have sent."""

import json
from pathlib import Path

import numpy as np
from mpi4py import MPI

import pyroctx

world = MPI.COMM_WORLD
rank, right, left = world.rank, (world.rank + 1) % 3, (world.rank - 1) % 3
root, expected = rank == 1, {}
uneven = [1, 2, 4]
mine = uneven[rank]


def doubles(count):
    return np.zeros(count)


def case(name, sent):
    assert name not in expected
    expected[name] = int(sent)
    return pyroctx.region(name)


def collective(comm, name, sent, *arguments, variant=""):
    """In its blocking form, its non-blocking one, and as a persistent request."""
    with case(f"{name}{variant}", sent):
        getattr(comm, name)(*arguments)
    with case(f"I{name.lower()}{variant}", sent):
        getattr(comm, f"I{name.lower()}")(*arguments).Wait()
    if MPI.Get_version() >= (4, 0):
        starts = 1 if name == "Scatter" else 2  # MPICH 4.0 cannot start a scatter again
        with case(f"Start {name}{variant}", starts * sent):
            request = getattr(comm, f"{name}_init")(*arguments)
            for _ in range(starts):
                request.Start()
                request.Wait()
            request.Free()


def point_to_point():
    MPI.Attach_buffer(bytearray(10_000))
    for name in ("Send", "Ssend", "Bsend", "Rsend", "Isend", "Issend", "Ibsend", "Irsend"):
        arrival = world.Irecv(doubles(5), left)
        world.Barrier()
        with case(name, 40):
            if request := getattr(world, name)(data := doubles(5), right):
                request.Wait()
        arrival.Wait()
    MPI.Detach_buffer()
    with case("Sendrecv", 8 * mine):
        world.Sendrecv(doubles(mine), right, 0, doubles(9), left)
    with case("Sendrecv_replace", 3):
        world.Sendrecv_replace(bytearray(3), right, 0, left)
    with case("Send to nobody", 0):
        world.Send(data, MPI.PROC_NULL)
    column = MPI.DOUBLE.Create_vector(4, 1, 10).Commit()
    with case("Sendrecv of a column, without its gaps", 32):
        world.Sendrecv([doubles(40), 1, column], right, 0, doubles(4), left)
    column.Free()
    for count in (7, 2):  # the second pair gets the first one's handles
        with case(f"Startall {count}", 3 * 8 * count):
            pair = [world.Recv_init(doubles(count), left), world.Send_init(doubles(count), right)]
            for _ in range(3):
                MPI.Prequest.Startall(pair)
                MPI.Request.Waitall(pair)
            for each in pair:
                each.Free()
    if MPI.Get_version() >= (4, 0):
        with case("Start in parts", 48):
            pair = [
                world.Precv_init(doubles(6), 2, left, 0),
                world.Psend_init(doubles(6), 2, right),
            ]
            for each in pair:
                each.Start()
            pair[1].Pready_range(0, 1)
            MPI.Request.Waitall(pair)
            for each in pair:
                each.Free()


def collectives():
    place, spread = MPI.IN_PLACE, [doubles(7), uneven]
    collective(world, "Bcast", 24 * root, doubles(3), 1)
    collective(world, "Reduce", 24, doubles(3), doubles(3), MPI.SUM, 1)
    for name in ("Allreduce", "Scan", "Exscan"):
        collective(world, name, 24, doubles(3), doubles(3))
    collective(world, "Reduce_scatter", 56, doubles(7), doubles(mine), uneven)
    collective(world, "Reduce_scatter_block", 48, doubles(6), doubles(2))
    collective(world, "Scatter", 48 * root, doubles(6) if root else None, doubles(2), 1)
    collective(world, "Scatterv", 56 * root, spread if root else None, doubles(mine), 1)
    for variant in ("", " in place"):
        two, own = (place, place) if variant else (doubles(2), doubles(mine))
        collective(world, "Allgather", 16, two, doubles(6), variant=variant)
        collective(world, "Allgatherv", 8 * mine, own, spread, variant=variant)
        if not root:
            two, own = doubles(2), doubles(mine)
        collective(world, "Gather", 16, two, doubles(6) if root else None, 1, variant=variant)
        collective(world, "Gatherv", 8 * mine, own, spread if root else None, 1, variant=variant)
        collective(
            world, "Alltoall", 48, place if variant else doubles(6), doubles(6), variant=variant
        )
    collective(world, "Alltoallv", 56, spread, [doubles(3 * mine), [mine] * 3])
    both = [rank + other for other in range(3)]
    collective(world, "Alltoallv", 8 * sum(both), place, [doubles(9), both], variant=" in place")
    types, starts = [MPI.CHAR, MPI.INT, MPI.DOUBLE], [0, 32, 64]
    into = [doubles(12), [mine] * 3, starts, [types[rank]] * 3]
    collective(world, "Alltoallw", 1 + 8 + 32, [doubles(12), uneven, starts, types], into)


def neighbours():
    line = world.Create_cart([3], periods=[False])
    present = 1 + (rank == 1)
    collective(line, "Neighbor_allgather", 16, doubles(2), doubles(4))
    collective(line, "Neighbor_allgatherv", 16, doubles(2), [doubles(4), [2, 2]])
    collective(line, "Neighbor_alltoall", 16 * present, doubles(4), doubles(4))
    sent = 8 * (rank > 0) + 24 * (rank < 2)
    collective(line, "Neighbor_alltoallv", sent, [doubles(4), [1, 3]], [doubles(4), [3, 1]])
    typed = [[doubles(6), counts, [0, 24], [MPI.DOUBLE] * 2] for counts in ([1, 3], [3, 1])]
    collective(line, "Neighbor_alltoallw", sent, *typed)
    star = world.Create_graph([2, 3, 4], [1, 2, 0, 0])
    edges = 1 + (rank == 0)
    with case("Neighbor_alltoall in a graph", 8 * edges):
        star.Neighbor_alltoall(doubles(edges), doubles(edges))
    fan = world.Create_dist_graph_adjacent([0] * (rank > 0), [1, 2] * (rank == 0))
    with case("Neighbor_alltoall one way", 16 * (rank == 0)):
        fan.Neighbor_alltoall([doubles(2), 1, MPI.DOUBLE], [doubles(1), 1, MPI.DOUBLE])


def between_groups():
    """Rank 0 on one side, and ranks 1 and 2 on the other."""
    across = world.Split(rank > 0).Create_intercomm(0, world, int(rank == 0))
    with case("Bcast across", 24 * root):
        across.Bcast(doubles(3), [0, MPI.ROOT, MPI.PROC_NULL][rank])
    with case("Gather across", 16 * (rank > 0)):
        across.Gather(doubles(2), doubles(4), 0 if rank else MPI.ROOT)
    with case("Scatter across", 32 * (rank == 0)):
        across.Scatter(doubles(4), doubles(2), 0 if rank else MPI.ROOT)


def one_sided():
    window = MPI.Win.Allocate(64, 8, comm=world)
    three, one, other = doubles(3), np.zeros(1, "q"), np.zeros(1, "q")
    for name, sent, arguments in [
        ("Put", 24, [three, right]),
        ("Get", 0, [three, right]),
        ("Accumulate", 24, [three, right]),
        ("Get_accumulate", 24, [three, doubles(3), right]),
        ("Get_accumulate that only reads", 0, [three, doubles(3), right, None, MPI.NO_OP]),
        ("Fetch_and_op", 8, [one, other, right]),
    ]:
        with case(name, sent):
            window.Fence()
            getattr(window, name.split()[0])(*arguments)
            window.Fence()
    window.Free()


for part in (point_to_point, collectives, neighbours, between_groups, one_sided):
    part()
Path(f"{rank}.json").write_text(json.dumps(expected))
