/* Calls rocTX as AMD's libraries do. MIOpen links against it. MIGraphX, here with -DBY_NAME, opens
 * it by name when it first needs it. It is built as a program and as a library. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

#ifdef BY_NAME
#define CALL(name, ...) \
    ((__typeof__(name) *)dlsym(dlopen("libroctx64.so", RTLD_LAZY), #name))(__VA_ARGS__)
#else
#define CALL(name, ...) name(__VA_ARGS__)
#endif

int roctxRangePushA(const char *message);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *message);
void roctxRangeStop(uint64_t id);
void roctxMarkA(const char *message);

static void *stop(void *id) {
    CALL(roctxRangeStop, *(uint64_t *)id);
    return NULL;
}

int main(void) {
    CALL(roctxMarkA, "created");
    uint64_t id = CALL(roctxRangeStartA, "program");
    printf("%d ", CALL(roctxRangePushA, "Marker start: convolution"));
    for (int i = 0; i < 3; i++) {
        char text[100];
        snprintf(text, sizeof text, "s_api = miopenConvolutionForward | x = %p | ", text + i);
        printf("%d ", CALL(roctxRangePushA, text));
        printf("%d ", CALL(roctxRangePop));
    }
    printf("%d\n", CALL(roctxRangePop));
    fflush(stdout);
    pthread_t thread;
    pthread_create(&thread, NULL, stop, &id);
    return pthread_join(thread, NULL);
}
