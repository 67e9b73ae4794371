/* From C++'s mangled type names to legible ones. */
#include <stdio.h>
#include <stdlib.h>

#include "source.h"

static char *(*demangle)(const char *, char *, size_t *, int *);
static pthread_once_t found = PTHREAD_ONCE_INIT;

static void find_demangler(void) {
    /* A Python extension's C++ library is not in the global scope. */
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    demangle = dlsym(library ? library : RTLD_DEFAULT, "__cxa_demangle");
}

/* Labels such as "f" (float), "2nd" and "3way" are valid type names too, but are not meant so. */
static bool looks_mangled(const char *text) {
    if (*text >= '1' && *text <= '9')
        return atoi(text) > 3 || (strchr(text, 'I') && text[strlen(text) - 1] == 'E');
    bool nested =
        *text == 'N' || *text == 'Z' || strncmp(text, "_Z", 2) == 0 || strncmp(text, "St", 2) == 0;
    return nested && strpbrk(text, "123456789");
}

static void write_legibly(FILE *into, const char *part) {
    const char *type = part + (*part == '*'); /* GCC's sign for a type of one file */
    int status;
    char *plain = demangle && looks_mangled(type) ? demangle(type, NULL, NULL, &status) : NULL;
    fputs(plain ? plain : part, into);
    free(plain);
}

const pyroctx_label *demangled(const pyroctx_label *name) {
    pthread_once(&found, find_demangler);
    char *parts = strdup(name->text), *rest = parts, *text = NULL;
    size_t size;
    FILE *into = parts ? open_memstream(&text, &size) : NULL;
    /* A kernel with a work tag is "functor/tag". */
    while (into && rest) {
        write_legibly(into, strsep(&rest, "/"));
        if (rest)
            fputc('/', into);
    }
    const pyroctx_label *plain = name;
    if (into && fclose(into) == 0) {
        plain = pyroctx_intern(text, size);
        if (plain->id != PYROCTX_OVERFLOW)
            PUBLISH(((label *)name)->legible, plain);
        label_drop(name);
    }
    free(text);
    free(parts);
    return plain;
}
