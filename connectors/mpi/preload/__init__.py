"""The library that `pyroctx run` preloads, to start the tools in an MPI program with no marks."""
