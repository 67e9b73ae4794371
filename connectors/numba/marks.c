/* The marks that Numba-compiled functions call. Any thread may call, with or without the GIL.
 *
 * A name comes in Numba's str format: `length` code points of `width` bytes each, with no
 * terminator. A width of 0 means ASCII. Cached machine code calls these by name, so their names and
 * parameters must never change. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pyroctx.h"

enum { ROOM = 512, WIDEST = 6 }; /* the most bytes for one code point: a surrogate's escape */

/* Encodes a code point as Python's marks do: in UTF-8, with a surrogate as an escape. */
static char *append(char *into, uint32_t point) {
    if (point >= 0xD800 && point < 0xE000)
        return into + sprintf(into, "\\u%04x", point);
    int later = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *into++ = (char)(later ? (0xFF80 >> later) | (point >> 6 * later) : point);
    while (later--)
        *into++ = (char)(0x80 | (point >> 6 * later & 0x3F));
    return into;
}

typedef struct {
    char *heap;
    char room[ROOM];
} copy;

/* Returns the name in UTF-8. A long name is truncated if there is no memory for it. */
static const char *encoded(copy *into, const void *data, int64_t length, int width) {
    into->heap = NULL;
    if (!pyroctx_enabled())
        return "";
    if (length >= ROOM / WIDEST && !(into->heap = malloc((size_t)length * WIDEST + 1)))
        length = ROOM / WIDEST - 1;
    char *start = into->heap ? into->heap : into->room, *end = start;
    if (!width)
        end = mempcpy(start, data, (size_t)length);
    for (int64_t i = 0; width && i < length; i++)
        end = append(end, width == 1   ? ((const uint8_t *)data)[i]
                          : width == 2 ? ((const uint16_t *)data)[i]
                                       : ((const uint32_t *)data)[i]);
    *end = '\0';
    return start;
}

static void release(copy *done) {
    if (done->heap)
        free(done->heap);
}

PYROCTX_API int pyroctx_numba_push(const void *data, int64_t length, int width) {
    copy name;
    int level = pyroctx_push(encoded(&name, data, length, width));
    release(&name);
    return level;
}

PYROCTX_API int pyroctx_numba_pop(void) {
    return pyroctx_pop();
}

PYROCTX_API void pyroctx_numba_mark(const void *data, int64_t length, int width) {
    copy name;
    pyroctx_mark(encoded(&name, data, length, width));
    release(&name);
}

PYROCTX_API void pyroctx_numba_count(const void *data, int64_t length, int width, double amount) {
    copy name;
    pyroctx_count(encoded(&name, data, length, width), amount);
    release(&name);
}

/* Turns what push or pop returned into a level. Only the pure-Python build has work to do here. */
PYROCTX_API int pyroctx_numba_level(int returned) {
    return returned;
}
