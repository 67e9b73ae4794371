/* Demangles C++ names, for Kokkos's functors and for GPU kernels. Any thread may call.
 * The cache is a static variable of this header, so include it in only one file of a library. */
#ifndef PYROCTX_DEMANGLE_H
#define PYROCTX_DEMANGLE_H

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A quick test of the first character, which rules out most labels that people choose. */
static inline bool may_be_mangled(const char *name) {
    static const bool starts_one[256] = {['1' ... '9'] = true, ['N'] = true, ['S'] = true,
                                         ['Z'] = true,         ['_'] = true, ['*'] = true};
    return starts_one[(unsigned char)*name];
}

/* Stricter than the demangler, for which labels like "f" (float), "2nd" and "3way" are types
 * too. */
static bool looks_mangled(const char *text) {
    if (*text >= '1' && *text <= '9')
        return atoi(text) > 3 || (strchr(text, 'I') && text[strlen(text) - 1] == 'E');
    bool nested =
        *text == 'N' || *text == 'Z' || strncmp(text, "_Z", 2) == 0 || strncmp(text, "St", 2) == 0;
    return nested && strpbrk(text, "123456789");
}

static char *(*cxa_demangle)(const char *name, char *into, size_t *size, int *status);
static pthread_key_t uncached_name; /* the thread's last result that did not fit in the cache */

static void prepare_demangling(void) {
    /* A Python extension's C++ library is not in the global scope. */
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    cxa_demangle = dlsym(library ? library : RTLD_DEFAULT, "__cxa_demangle");
    pthread_key_create(&uncached_name, free);
}

static void write_demangled(FILE *into, const char *part) {
    const char *type = part + (*part == '*'); /* GCC marks a type with internal linkage by '*' */
    int status;
    char *plain =
        cxa_demangle && looks_mangled(type) ? cxa_demangle(type, NULL, NULL, &status) : NULL;
    fputs(plain ? plain : part, into);
    free(plain);
}

/* Returns one block with the name, then its demangled form. Null when out of memory. */
static char *name_and_demangled(const char *name) {
    static pthread_once_t prepared = PTHREAD_ONCE_INIT;
    pthread_once(&prepared, prepare_demangling);
    char *parts = strdup(name), *rest = parts, *both = NULL;
    size_t size;
    FILE *into = parts ? open_memstream(&both, &size) : NULL;
    if (into)
        fwrite(name, 1, strlen(name) + 1, into);
    /* Kokkos names a kernel with a work tag "functor/tag". */
    while (into && rest) {
        write_demangled(into, strsep(&rest, "/"));
        if (rest)
            fputc('/', into);
    }
    free(parts);
    if (into && fclose(into) == 0)
        return both;
    free(both);
    return NULL;
}

/* Hashes every byte, since template names can differ anywhere. The multiplications are independent
 * of each other, which keeps names of a thousand bytes fast. */
static inline uint64_t hash_of_name(const char *name, size_t size) {
    const uint64_t odd = 0x9E3779B97F4A7C15u;
    uint64_t hash = size, word;
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, name + at, sizeof word);
        hash = (hash << 7 | hash >> 57) + word * odd;
    }
    for (; at < size; at++)
        hash = hash * 33 + (unsigned char)name[at];
    return (hash ^ hash >> 32) * odd >> 32;
}

/* The result is valid at least until the thread's next call. An unmangled name is unchanged. */
__attribute__((noinline)) static const char *demangled(const char *name) {
    enum { SLOTS = 1 << 14, TRIES = 8 };
    static char *_Atomic cache[SLOTS]; /* an entry is never replaced, so readers need no lock */
    size_t size = strlen(name);
    uint64_t hash = hash_of_name(name, size);
    char *made = NULL;
    for (int i = 0; i < TRIES; i++) {
        char *_Atomic *slot = &cache[(hash + i) % SLOTS];
        char *entry = atomic_load_explicit(slot, memory_order_acquire);
        if (!entry) {
            if (!made && !(made = name_and_demangled(name)))
                return name;
            if (atomic_compare_exchange_strong(slot, &entry, made))
                return made + size + 1;
        }
        if (strcmp(entry, name) == 0) {
            if (made)
                free(made);
            return entry + size + 1;
        }
    }
    if (!made && !(made = name_and_demangled(name)))
        return name;
    free(pthread_getspecific(uncached_name));
    pthread_setspecific(uncached_name, made);
    return made + size + 1;
}

#endif
