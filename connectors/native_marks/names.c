/* Turning a library's messages into the names of rows. */
#include <ctype.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "marks.h"

#define AFTER(text, start) (strncmp(text, start, sizeof start - 1) ? NULL : text + sizeof start - 1)

static char *without(const char *text, const char *from, const char *to) {
    char *copy = strdup(text);
    if (copy)
        strcpy(copy + (from - text), to);
    return copy;
}

/* XLA: "XlaCompileBackend:#module=gemm_fusion,program_id=7290#".
 * ATen: "aten::mm, seq = 7, op_id = 12, sizes = [[2, 2], [2, 2]]".
 * MIOpen: "s_api = miopenConvolutionForward | handle = stream: 0x55d0, device_id: 0 | ...". */
char *name_without_details(const char *name) {
    const char *function = *name == 's' ? AFTER(name, "s_api = ") : NULL;
    if (function)
        return strndup(function, strcspn(function, " "));
    for (const char *comma = name; (comma = strchr(comma, ',')); comma++) {
        const char *number = AFTER(comma, ", seq = ");
        number = number ? number : AFTER(comma, ", op_id = ");
        if (number && isdigit((unsigned char)*number))
            return strndup(name, (size_t)(comma - name));
        if ((number = AFTER(comma, ",program_id=")))
            return without(name, comma, number + strspn(number, "0123456789"));
    }
    return NULL;
}

/* Not wcstombs, which fails in a program that has set no locale. */
char *name_from_wide(const wchar_t *wide) {
    static const unsigned char LEADS[] = {0, 0xc0, 0xe0, 0xf0};
    char *text = wide ? malloc(4 * wcslen(wide) + 1) : NULL, *next = text;
    if (!text)
        return NULL;
    for (; *wide; wide++) {
        uint32_t code = (uint32_t)*wide;
        if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
            code = 0xfffd;
        int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *next++ = (char)(LEADS[more] | code >> 6 * more);
        while (more--)
            *next++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    }
    *next = '\0';
    return text;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *kept;

static int compare(const void *one, const void *other) {
    return strcmp(one, other);
}

/* Does not use the bus's labels, since a library may register far more strings than it sends. */
const char *name_kept(const char *text) {
    char *copy = text ? strdup(text) : NULL;
    if (!copy)
        return NULL;
    pthread_mutex_lock(&lock);
    char **node = tsearch(copy, &kept, compare), *found = node ? *node : NULL;
    pthread_mutex_unlock(&lock);
    if (found != copy)
        free(copy);
    return found;
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork);
}
