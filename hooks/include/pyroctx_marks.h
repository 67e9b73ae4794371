/* The marks of pyroctx.h, with nothing to link. This header needs C99, C++11 or later.
 *
 * Code that includes it loads and runs even where pyroctx is not installed. Each mark then costs
 * one test of a pointer. The header needs no other file of pyroctx, so a project may keep a copy.
 * Any thread may mark, but not from a signal handler. No mark changes errno or dlerror().
 *
 * The marks compile to nothing on systems other than Linux, in device code, and when
 * PYROCTX_DISABLE is defined. A file that has already included pyroctx.h keeps that header's
 * functions, and gains the C++ scope guard. Names that end in an underscore are private. */
#ifndef PYROCTX_MARKS_H
#define PYROCTX_MARKS_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- The ABI between a binary and pyroctx. Later versions only add trailing fields ---- */

/* A mark that is added in a later version must check `size` before it reads its field. */
typedef struct pyroctx_functions_ {
    size_t size;
    int (*push)(const char *);
    int (*pop)(void);
    uint64_t (*start)(const char *);
    void (*stop)(uint64_t);
    void (*mark)(const char *);
    void (*count)(const char *, double);
    void (*declare_metadata)(const char *, const char *);
    void (*pause)(void);
    void (*resume)(void);
    bool (*enabled)(void);
} pyroctx_functions_;

/* Each program or shared library has one slot, which pyroctx fills in. If pyroctx is already
 * loaded, the binary passes its slot to pyroctx at load time. If pyroctx loads later, it finds the
 * binary by the ELF note below, and then searches the binary's data for the tag followed by the
 * slot's own address. The note does not hold the slot's offset, because patchelf moves notes. */
typedef struct pyroctx_slot_ {
    uint64_t tag;
    const struct pyroctx_slot_ *self;
    const pyroctx_functions_ *functions;
    uint64_t has_looked;
} pyroctx_slot_;

#define PYROCTX_SLOT_TAG_ 0x31786f7250f9c3a5u

#if defined(__CUDACC__) && !defined(__clang__)
#define PYROCTX_ANYWHERE_ __host__ __device__
#elif defined(__CUDA__) || defined(__HIP__) || defined(__CUDACC__)
#define PYROCTX_ANYWHERE_ __attribute__((host, device))
#else
#define PYROCTX_ANYWHERE_
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__) || defined(__SYCL_DEVICE_ONLY__)
#define PYROCTX_ON_DEVICE_
/* Detects OpenMP's device code. CUDA and HIP are left out, because there clang also defines the
 * device's macros while it compiles for the host. */
#elif (defined(__NVPTX__) || defined(__AMDGPU__) || defined(__SPIR__)) && !defined(__CUDA__) && \
    !defined(__HIP__)
#define PYROCTX_ON_DEVICE_
#endif

/* Always inlined, so that a linker cannot swap in a copy from another file or library. */
#ifdef __GNUC__
#define PYROCTX_INLINE_ inline __attribute__((always_inline))
#else
#define PYROCTX_INLINE_ inline
#endif

#ifdef __cplusplus
#define PYROCTX_NULL_ nullptr
#define PYROCTX_MARK_ PYROCTX_ANYWHERE_ PYROCTX_INLINE_
#else
#define PYROCTX_NULL_ NULL
#define PYROCTX_MARK_ static inline
#endif

#ifndef PYROCTX_H

/* ---- Finding pyroctx ---- */

#if defined(__linux__) && defined(__GNUC__) && !defined(__ANDROID__) && \
    !defined(PYROCTX_ON_DEVICE_) && !defined(PYROCTX_DISABLE)

#ifdef __cplusplus
extern "C" {
#endif

extern __attribute__((weak, visibility("hidden"))) pyroctx_slot_ pyroctx_slot_1_;
/* NOLINTNEXTLINE(misc-definitions-in-headers): it is weak */
pyroctx_slot_ pyroctx_slot_1_ = {PYROCTX_SLOT_TAG_, &pyroctx_slot_1_, PYROCTX_NULL_, 0};

#if defined(__clang__) && __clang_major__ >= 7
__attribute__((no_sanitize("address"))) /* ASan's padding would break the note */
#endif
__attribute__((used, section(".note.pyroctx"), aligned(4))) static const struct {
    uint32_t name_size, size, type;
    char name[8];
} pyroctx_note_ = {8, 0, 1, "pyroctx"};

/* The C library's functions are declared here under private names, because their headers would fill
 * the user's namespace with ELF macros. The last three are weak, because glibc before 2.34 keeps
 * them in libdl. */
typedef struct {
    uintptr_t base;
    const char *path;
} pyroctx_binary_;
int pyroctx_each_binary_(int (*)(pyroctx_binary_ *, size_t, void *),
                         void *) __asm__("dl_iterate_phdr");
unsigned long pyroctx_getauxval_(unsigned long) __asm__("getauxval");
char *pyroctx_getenv_(const char *) __asm__("getenv");
static void *pyroctx_dlopen_(const char *, int) __attribute__((weakref("dlopen")));
static void *pyroctx_dlsym_(void *, const char *) __attribute__((weakref("dlsym")));
static char *pyroctx_dlerror_(void) __attribute__((weakref("dlerror")));

static int pyroctx_is_bus_(pyroctx_binary_ *binary, size_t size, void *found) {
    const char *name = binary->path ? __builtin_strrchr(binary->path, '/') : PYROCTX_NULL_;
    (void)size;
    if (!name || __builtin_strcmp(name, "/libpyroctx.so") != 0)
        return 0;
    __builtin_memcpy(found, &binary->path, sizeof binary->path);
    return 1;
}

/* Looks for pyroctx at load time, before the binary's other constructors run. At that point no
 * other thread is loading a library, and the program is not between a failed call and its
 * dlerror(). */
__attribute__((constructor(101))) static void pyroctx_look_(void) {
    enum { LOADER_ADDRESS = 7, IS_PRIVILEGED = 23, BIND_NOW = 2 }; /* AT_BASE, AT_SECURE */
    const char *path = PYROCTX_NULL_;
    int error = errno;
    if (pyroctx_slot_1_.has_looked++ || !pyroctx_dlopen_ || !pyroctx_dlsym_ || !pyroctx_dlerror_)
        return;
    /* `pyroctx run` sets the variable. A setuid program must not trust it. A static program must
     * not use it either, because dlopen would load a second C library. */
    if (!pyroctx_each_binary_(pyroctx_is_bus_, &path) && !pyroctx_getauxval_(IS_PRIVILEGED) &&
        pyroctx_getauxval_(LOADER_ADDRESS))
        path = pyroctx_getenv_("_PYROCTX_LIBRARY");
    if (path && *path) {
        void (*fill)(pyroctx_slot_ *);
        void *bus = pyroctx_dlopen_(path, BIND_NOW);
        void *symbol = bus ? pyroctx_dlsym_(bus, "pyroctx_fill_slot_") : PYROCTX_NULL_;
        __builtin_memcpy(&fill, &symbol, sizeof fill);
        if (fill)
            fill(&pyroctx_slot_1_);
        pyroctx_dlerror_();
    }
    errno = error;
}

#ifdef __cplusplus
}
#endif

#define PYROCTX_IF_PRESENT_(statement)                                                            \
    const pyroctx_functions_ *to = __atomic_load_n(&pyroctx_slot_1_.functions, __ATOMIC_ACQUIRE); \
    if (__builtin_expect(to != PYROCTX_NULL_, 0))                                                 \
    statement
#else
#define PYROCTX_IF_PRESENT_(statement) (void)0
#endif

/* ---- The marks ---- */

/* Returns the 0-based level, or -1 if pyroctx is absent. */
PYROCTX_MARK_ int pyroctx_push(const char *name) {
    PYROCTX_IF_PRESENT_(return to->push(name));
    (void)name;
    return -1;
}

/* Returns the level that it closed, or -1. */
PYROCTX_MARK_ int pyroctx_pop(void) {
    PYROCTX_IF_PRESENT_(return to->pop());
    return -1;
}

/* Returns the range's id, or 0 if pyroctx is absent. */
PYROCTX_MARK_ uint64_t pyroctx_start(const char *name) {
    PYROCTX_IF_PRESENT_(return to->start(name));
    (void)name;
    return 0;
}

PYROCTX_MARK_ void pyroctx_stop(uint64_t range_id) {
    PYROCTX_IF_PRESENT_(to->stop(range_id));
    (void)range_id;
}

PYROCTX_MARK_ void pyroctx_mark(const char *name) {
    PYROCTX_IF_PRESENT_(to->mark(name));
    (void)name;
}

PYROCTX_MARK_ void pyroctx_count(const char *name, double amount) {
    PYROCTX_IF_PRESENT_(to->count(name, amount));
    (void)name, (void)amount;
}

PYROCTX_MARK_ void pyroctx_declare_metadata(const char *key, const char *value) {
    PYROCTX_IF_PRESENT_(to->declare_metadata(key, value));
    (void)key, (void)value;
}

PYROCTX_MARK_ void pyroctx_pause(void) {
    PYROCTX_IF_PRESENT_(to->pause());
}

PYROCTX_MARK_ void pyroctx_resume(void) {
    PYROCTX_IF_PRESENT_(to->resume());
}

PYROCTX_MARK_ bool pyroctx_enabled(void) {
    PYROCTX_IF_PRESENT_(return to->enabled());
    return false;
}

#endif

#ifdef __cplusplus
extern "C++" {
#include <string>

namespace pyroctx {

/* A region that lasts until the end of the scope: pyroctx::region guard("solve"); */
class region {
  public:
    PYROCTX_MARK_ explicit region(const char *name) noexcept : level_(push(name)) {
    }
    PYROCTX_INLINE_ explicit region(const std::string &name) noexcept : level_(push(name.c_str())) {
    }
#ifdef __cpp_lib_string_view
    PYROCTX_INLINE_ explicit region(std::string_view name)
        : level_(push(pyroctx_enabled() ? std::string(name).c_str() : "")) {
    }
#endif
    region(const region &) = delete;
    region &operator=(const region &) = delete;

    /* Also closes any inner push whose pop was skipped by an exception. */
    PYROCTX_MARK_ ~region() {
#ifndef PYROCTX_ON_DEVICE_
        while (level_ >= 0 && pyroctx_pop() > level_) {
        }
#endif
    }

  private:
    PYROCTX_MARK_ static int push(const char *name) noexcept {
#ifdef PYROCTX_ON_DEVICE_
        return (void)name, -1;
#else
        return pyroctx_push(name);
#endif
    }

    int level_;
};

} // namespace pyroctx
}
#endif

#endif
