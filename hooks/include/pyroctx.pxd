# The marks of pyroctx_marks.h, for Cython: `from pyroctx cimport pyroctx_push, pyroctx_pop`.
# They need no GIL, and the extension does not import pyroctx.

from libc.stdint cimport uint64_t

cdef extern from "pyroctx_marks.h" nogil:
    int pyroctx_push(const char *name)
    int pyroctx_pop()
    uint64_t pyroctx_start(const char *name)
    void pyroctx_stop(uint64_t range_id)
    void pyroctx_mark(const char *name)
    void pyroctx_count(const char *name, double amount)
    void pyroctx_declare_metadata(const char *key, const char *value)
    void pyroctx_pause()
    void pyroctx_resume()
    bint pyroctx_enabled()
