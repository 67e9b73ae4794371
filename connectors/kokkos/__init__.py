"""Kokkos in both directions: as a source of events, and its tools as listeners."""
