"""The library that turns the calls of MPI and torch.distributed into regions."""
