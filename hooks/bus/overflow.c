#include "overflow.h"

#include <stdio.h>
#include <stdlib.h>

#include "paths.h"
#include "tools.h"

enum { OF_PATHS = 1, OF_DEPTH = 2, OF_LABELS = 4 };
enum { LONGEST_EXAMPLE = 80, NOTE_SIZE = 1024 };

static _Atomic unsigned explained;

void overflow_forget(void) {
    explained = 0;
}

static bool is_news(unsigned cause) {
    return !(PEEK(explained) & cause) && !(atomic_fetch_or(&explained, cause) & cause);
}

typedef struct {
    char text[LONGEST_EXAMPLE + sizeof "'...'"];
} example;

/* Returns the name in quotes. A long name is truncated at a UTF-8 character boundary. */
static example quoted(const pyroctx_label *name) {
    uint32_t size = name->size < LONGEST_EXAMPLE ? name->size : LONGEST_EXAMPLE;
    while (size && size < name->size && (name->text[size] & 0xC0) == 0x80)
        size--;
    example made;
    snprintf(made.text, sizeof made.text, "'%.*s%s'", (int)size, name->text,
             size < name->size ? "..." : "");
    return made;
}

static example name_of(uint32_t path) {
    return quoted(pyroctx_label_of(path_nodes[path].label));
}

static uint32_t nth_child(uint32_t parent, uint32_t n) {
    uint32_t path = PYROCTX_OVERFLOW + 1;
    while (path_nodes[path].parent != parent || n--)
        path++;
    return path;
}

/* Finds the parent with the most children, which is where names that contain a counter or an id
 * collect. */
void overflow_of_paths(void) {
    uint32_t count = pyroctx_bus_path_count(), fullest = PYROCTX_ROOT;
    uint32_t *children = is_news(OF_PATHS) ? calloc(count, sizeof *children) : NULL;
    if (!children)
        return;
    for (uint32_t path = PYROCTX_OVERFLOW + 1; path < count; path++)
        if (++children[path_nodes[path].parent] > children[fullest])
            fullest = path_nodes[path].parent;
    uint32_t most = children[fullest];
    free(children);
    if (!most)
        return;
    char note[NOTE_SIZE];
    snprintf(note, sizeof note,
             "the table of paths is full. The most names, %u, stand %s%s, such as %s, %s and %s. "
             "Take counters and ids out of such names, or leave them out with PYROCTX_EXCLUDE.",
             most, fullest ? "under " : "at the top level", fullest ? name_of(fullest).text : "",
             name_of(nth_child(fullest, most / 4)).text, name_of(nth_child(fullest, most / 2)).text,
             name_of(nth_child(fullest, most * 3 / 4)).text);
    tools_note(OF_PATHS, note);
}

void overflow_of_depth(uint32_t deepest) {
    if (!is_news(OF_DEPTH))
        return;
    uint32_t commonest = deepest, most = 0;
    for (uint32_t path = deepest; path; path = path_nodes[path].parent) {
        uint32_t times = 0;
        for (uint32_t above = path; above; above = path_nodes[above].parent)
            times += path_nodes[above].label == path_nodes[path].label;
        if (times > most) {
            most = times;
            commonest = path;
        }
    }
    char note[NOTE_SIZE];
    snprintf(note, sizeof note, "regions nest more than %d deep, with %s %u time(s) among them.",
             MAX_DEPTH, name_of(commonest).text, most);
    tools_note(OF_DEPTH, note);
}

void overflow_of_labels(const pyroctx_label *refused) {
    if (!is_news(OF_LABELS))
        return;
    char note[NOTE_SIZE];
    snprintf(note, sizeof note,
             "some names were too many or too long to store, and show as (overflow). The first "
             "was %s.",
             quoted(refused).text);
    tools_note(OF_LABELS, note);
}
