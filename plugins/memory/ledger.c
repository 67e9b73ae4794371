#include "ledger.h"

#include <stdlib.h>
#include <string.h>

static account *append_account(pyroctx_tool *tool, ledger *book, uint32_t path,
                               const account *model) {
    pyroctx_define_path(tool, path);
    account *made = pyroctx_append(tool, ACCOUNT_RECORD, sizeof *made);
    if (!made)
        return NULL;
    account filled = model ? *model : (account){0};
    filled.ledger = book->totals->number;
    filled.parent = pyroctx_parent_path(path);
    filled.path = path;
    *made = filled;
    if (path >= book->path_limit)
        book->path_limit = path + 1;
    atomic_store_explicit(&book->accounts[path], made, memory_order_release);
    return made;
}

account *ledger_add_account(pyroctx_tool *tool, ledger *book, uint32_t path) {
    /* Outermost first, with no recursion: the program's thread may have a small stack. */
    while (!ledger_find(book, path)) {
        uint32_t missing = path, parent;
        while ((parent = pyroctx_parent_path(missing)) && !ledger_find(book, parent))
            missing = parent;
        if (!append_account(tool, book, missing, NULL))
            return NULL;
    }
    return ledger_find(book, path);
}

name_account *ledger_add_name(pyroctx_tool *tool, ledger *book, uint32_t name) {
    if (name >= book->name_capacity) {
        uint32_t capacity = 2 * name + 64;
        name_account **larger = realloc(book->names, capacity * sizeof *larger);
        if (!larger)
            return NULL;
        memset(larger + book->name_capacity, 0, (capacity - book->name_capacity) * sizeof *larger);
        book->names = larger;
        book->name_capacity = capacity;
    }
    pyroctx_define_label(tool, name);
    name_account *made = pyroctx_append(tool, NAME_RECORD, sizeof *made);
    if (made)
        *made = (name_account){.space = book->totals->space, .name = name};
    return book->names[name] = made;
}

ledger *ledger_create(pyroctx_tool *tool, uint32_t number, uint32_t space, ledger *model) {
    pyroctx_define_label(tool, space);
    ledger *made = calloc(1, sizeof *made);
    if (!made || !(made->totals = pyroctx_append(tool, LEDGER_RECORD, sizeof *made->totals))) {
        free(made);
        return NULL;
    }
    ledger_totals filled = model ? *model->totals : (ledger_totals){0};
    filled.number = number;
    filled.space = space;
    *made->totals = filled;
    for (uint32_t path = 0; model && path < model->path_limit; path++) {
        const account *original = ledger_find(model, path);
        if (original && !append_account(tool, made, path, original))
            break; /* stop, so that no account lacks its parent */
    }
    if (model) {
        made->names = model->names;
        made->name_capacity = model->name_capacity;
        model->names = NULL;
        model->name_capacity = 0;
    }
    return made;
}

void ledger_destroy(ledger *book) {
    free(book->names);
    free(book);
}
