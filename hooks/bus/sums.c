/* The sums of counts in a tool's file: a record for each thread, path and name. */
#include <stdlib.h>

#include "rows.h"

enum { MAX_NAMES = 100 }; /* docs/limits.md states this, and readers have the same limit */

typedef struct {
    uint32_t path, thread_id, label, unused;
    uint64_t times;
    int64_t whole; /* whole amounts stay exact, so they are kept apart from the others */
    double real;
} count_record;

/* The sum for one name in one row. Only the row's thread follows `next`. */
typedef struct sum {
    uint32_t label;
    count_record *record;
    struct sum *next, *next_in_file;
} sum;

/* Written with the file's lock held. Once `full` is set, the names may be read without the lock. */
struct counts {
    _Atomic bool full;
    uint32_t name_count, names[MAX_NAMES];
    sum *sums;
};

static bool has_name(const struct counts *all, uint32_t label) {
    for (uint32_t i = 0; i < all->name_count; i++)
        if (all->names[i] == label)
            return true;
    return false;
}

/* Call this and new_sum with the lock held. */
static bool admit(struct counts *all, uint32_t label) {
    if (has_name(all, label))
        return true;
    if (all->name_count == MAX_NAMES || label == PYROCTX_OVERFLOW || PEEK(all->full))
        return false;
    all->names[all->name_count++] = label;
    return true;
}

static sum *new_sum(tool *owner, const uint64_t *row, uint32_t label) {
    struct counts *all = PEEK(owner->file->counts);
    sum *made = malloc(sizeof *made);
    count_record *record = made ? file_reserve(owner->file, RECORD_COUNT, sizeof *record, 8) : NULL;
    if (!record) {
        free(made);
        return NULL;
    }
    *record = (count_record){.path = row_ids(row)[0], .thread_id = row_ids(row)[1], .label = label};
    *made = (sum){label, record, NULL, all->sums};
    return all->sums = made;
}

NOINLINE sum *add_sum(tool *owner, const uint64_t *row, uint32_t label) {
    struct counts *all = ACQUIRE(owner->file->counts);
    if (all && ACQUIRE(all->full) && !has_name(all, label))
        return NULL;
    pyroctx_define_label(&owner->public, label);
    struct file *file = file_lock(owner);
    if (!file)
        return NULL;
    if (!(all = PEEK(file->counts)))
        PUBLISH(file->counts, all = calloc(1, sizeof *all));
    bool admitted = all && admit(all, label);
    bool first_refusal = all && !admitted && !atomic_exchange(&all->full, true);
    sum *made = admitted ? new_sum(owner, row, label) : NULL;
    file_unlock(file);
    if (first_refusal)
        pyroctx_note(&owner->public, "counts with a name past the first 100 are left out.");
    return made;
}

void pyroctx_add_count(pyroctx_tool *public, pyroctx_thread *thread, uint32_t path,
                       const pyroctx_label *name, double amount) {
    tool *owner = (tool *)public;
    const uint64_t *row = row_of_thread(owner, thread, path);
    if (UNLIKELY(!row || !amount_is_sound(amount)))
        return;
    sum **link = &row_slot_of(&thread->tools[owner->slot], path)->sums;
    while (*link && (*link)->label != name->id)
        link = &(*link)->next;
    if (UNLIKELY(!*link) && !(*link = add_sum(owner, row, name->id)))
        return;
    count_record *record = (*link)->record;
    int64_t whole;
    if (amount_is_whole(amount) && !__builtin_add_overflow(record->whole, (int64_t)amount, &whole))
        record->whole = whole;
    else
        record->real += amount;
    record->times++;
}

void sums_forget(struct file *file) {
    struct counts *all = atomic_exchange(&file->counts, NULL);
    for (sum *next; all && all->sums; all->sums = next) {
        next = all->sums->next_in_file;
        free(all->sums);
    }
    free(all);
}
