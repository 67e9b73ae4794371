#include "columns.h"

#include <stdio.h>
#include <string.h>

static const char SPACES[] = " \t\r\n", SEPARATORS[] = ": \t\r\n";
static const char *const RULES[] = {"sum", "min", "max", "histogram", "tree", "real", NULL};
static const char *const OPTIONS[] = {"mixed", "wide", "count", "ns", "bytes", "inclusive", NULL};
enum { MIXED, WIDE };

typedef struct {
    const char *start;
    int size;
} word;

static word next_word(const char **text) {
    word found = {*text, (int)strcspn(*text, SEPARATORS)};
    *text += found.size;
    return found;
}

static int index_of(word given, const char *const *choices) {
    for (int i = 0; choices[i]; i++)
        if (!strncmp(choices[i], given.start, (size_t)given.size) && !choices[i][given.size])
            return i;
    return -1;
}

/* The choice with the largest share of letters in common. */
static const char *closest(word given, const char *const *choices) {
    const char *best = *choices;
    for (double best_share = 0; *choices; choices++) {
        int common = 0;
        for (int i = 0; i < given.size; i++)
            common += strchr(*choices, given.start[i] | 0x20) != NULL;
        double share = common / (double)(strlen(*choices) + (size_t)given.size);
        if (share > best_share) {
            best_share = share;
            best = *choices;
        }
    }
    return best;
}

bool columns_parse(const char *text, columns *into, char *error, size_t error_size) {
    while (*(text += strspn(text, SPACES))) {
        word name = next_word(&text);
        if (into->count == MAX_COLUMNS) {
            snprintf(error, error_size, "it has more than %d columns", MAX_COLUMNS);
            return false;
        }
        if (*text != ':') {
            snprintf(error, error_size, "column '%.*s' has no merge rule. Write '%.*s:sum'.",
                     name.size, name.start, name.size, name.start);
            return false;
        }
        column *made = &into->each[into->count++];
        *made = (column){name.start, (uint32_t)name.size, (uint16_t)into->words++, 0};
        for (const char *const *choices = RULES; *text == ':'; choices = OPTIONS) {
            text++;
            word given = next_word(&text);
            int choice = index_of(given, choices);
            if (choice < 0) {
                snprintf(error, error_size,
                         "column '%.*s': there is no %s '%.*s'. Did you mean '%s'?", name.size,
                         name.start, choices == RULES ? "merge rule" : "unit or option", given.size,
                         given.start, closest(given, choices));
                return false;
            }
            if (choices == RULES)
                made->rule = (uint16_t)choice;
            else if (choice == MIXED || choice == WIDE)
                into->words = made->word + 2u;
        }
    }
    return true;
}
