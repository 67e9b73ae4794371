#include "extension.h"

/* Both tables only grow, and own their strings, so readers need no lock. They hold only permanent
 * labels. */
known_name known_names[NAME_SLOTS];
static PyObject *_Atomic text_of[MAX_LABELS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t count;

PyObject *kind_names[PYROCTX_KINDS];

static void unlock_in_child(void) {
    pthread_mutex_init(&lock, NULL);
}

int names_setup(void) {
#define KIND_NAME(kind, name, is_span) name,
    const char *names[] = {PYROCTX_EACH_KIND(KIND_NAME)};
    for (int kind = 0; kind < PYROCTX_KINDS; kind++)
        if (!(kind_names[kind] = PyUnicode_InternFromString(names[kind])))
            return -1;
    return pthread_atfork(NULL, NULL, unlock_in_child);
}

bool name_refuse(PyObject *text) {
    PyErr_Format(PyExc_TypeError, "a pyroctx label must be a str, not %s", Py_TYPE(text)->tp_name);
    return false;
}

static known_name *find(PyObject *text, Py_hash_t hash) {
    for (size_t i = (size_t)hash;; i++) {
        known_name *known = &known_names[i % NAME_SLOTS];
        PyObject *other = ACQUIRE(known->text);
        if (!other || other == text ||
            (((PyASCIIObject *)other)->hash == hash && PyUnicode_Compare(other, text) == 0))
            return known;
    }
}

static void remember_text(const pyroctx_label *label, PyObject *text) {
    PyObject *none = NULL;
    if (!atomic_compare_exchange_strong(&text_of[label->id], &none, Py_NewRef(text)))
        Py_DECREF(text);
}

static bool is_kept(const pyroctx_label *label) {
    return label->id != PYROCTX_OVERFLOW && !label_is_counted(label);
}

/* If there is no memory to encode a name, it gets the overflow label. */
static const pyroctx_label *encode(int kind, PyObject *text) {
    if (PyUnicode_IS_ASCII(text))
        return pyroctx_bus_name(kind, PyUnicode_DATA(text), (size_t)PyUnicode_GET_LENGTH(text));
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    if (!bytes) {
        PyErr_Clear();
        return pyroctx_label_of(PYROCTX_OVERFLOW);
    }
    const pyroctx_label *label =
        pyroctx_bus_name(kind, PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes));
    Py_DECREF(bytes);
    return label;
}

static const pyroctx_label *intern_exact(int kind, PyObject *text) {
    Py_hash_t hash = PyObject_Hash(text);
    known_name *known = find(text, hash);
    /* Another thread may have filled the empty slot since, with another name. */
    PyObject *found = ACQUIRE(known->text);
    if (found && (found == text || PyUnicode_Compare(found, text) == 0))
        return known->label;

    const pyroctx_label *label = encode(kind, text);
    if (!is_kept(label))
        return label;
    remember_text(label, text);
    pthread_mutex_lock(&lock);
    known = find(text, hash);
    if (!known->text && count < NAME_SLOTS / 2) {
        count++;
        known->label = label;
        PUBLISH(known->text, Py_NewRef(text));
    }
    pthread_mutex_unlock(&lock);
    return label;
}

const pyroctx_label *name_intern(int kind, PyObject *text) {
    PyObject *exact = PyUnicode_FromObject(text);
    const pyroctx_label *label = exact ? intern_exact(kind, exact) : NULL;
    Py_XDECREF(exact);
    return label;
}

PyObject *name_text(const pyroctx_label *label) {
    if (!label)
        return PyUnicode_New(0, 0);
    PyObject *text = ACQUIRE(text_of[label->id]);
    if (LIKELY(text))
        return Py_NewRef(text);
    text = PyUnicode_DecodeUTF8(label->text, label->size, "backslashreplace");
    if (text && is_kept(label))
        remember_text(label, text);
    return text;
}
