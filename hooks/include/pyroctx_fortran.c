/* The C half of pyroctx.F90. It turns Fortran's blank-padded strings into C's. */
#include <stdlib.h>
#include <string.h>

#include "pyroctx_marks.h"

typedef struct {
    char *heap; /* the caller frees it */
    char room[256];
} copy;

/* Returns a NUL-terminated copy without the trailing blanks. If malloc fails, a long name is
 * truncated. */
static const char *terminated(copy *into, const char *text, size_t length) {
    while (length && text[length - 1] == ' ')
        length--;
    into->heap = length < sizeof into->room ? NULL : (char *)malloc(length + 1);
    char *start = into->heap ? into->heap : into->room;
    if (!into->heap && length >= sizeof into->room)
        length = sizeof into->room - 1;
    memcpy(start, text, length);
    start[length] = '\0';
    return start;
}

/* Runs `statement` with `name` defined. The text is copied only if a tool may read it. */
#define WITH_NAME(statement)                                \
    if (pyroctx_enabled()) {                                \
        copy held;                                          \
        const char *name = terminated(&held, text, length); \
        statement;                                          \
        free(held.heap);                                    \
    } else {                                                \
        const char *name = "";                              \
        statement;                                          \
    }

void pyroctx_fortran_push_(const char *text, size_t length) {
    WITH_NAME(pyroctx_push(name));
}

void pyroctx_fortran_pop_(void) {
    pyroctx_pop();
}

int64_t pyroctx_fortran_start_(const char *text, size_t length) {
    uint64_t range_id;
    WITH_NAME(range_id = pyroctx_start(name));
    return (int64_t)range_id;
}

void pyroctx_fortran_stop_(int64_t range_id) {
    pyroctx_stop((uint64_t)range_id);
}

void pyroctx_fortran_mark_(const char *text, size_t length) {
    WITH_NAME(pyroctx_mark(name));
}

void pyroctx_fortran_count_(const char *text, size_t length, double amount) {
    WITH_NAME(pyroctx_count(name, amount));
}

/* Always copies the strings, since tools receive metadata during a pause too. */
void pyroctx_fortran_metadata_(const char *key, size_t key_length, const char *text,
                               size_t length) {
    copy held[2];
    pyroctx_declare_metadata(terminated(held, key, key_length), terminated(held + 1, text, length));
    free(held[0].heap);
    free(held[1].heap);
}

void pyroctx_fortran_pause_(void) {
    pyroctx_pause();
}

void pyroctx_fortran_resume_(void) {
    pyroctx_resume();
}

bool pyroctx_fortran_enabled_(void) {
    return pyroctx_enabled();
}
