/* A tiny x86-64 JIT that reports its code in a jitdump.
 *
 * It calls three generated loops through a generated `dispatch`: `multiply` for half of the time,
 * then `rotate` and `divide` for a quarter each. `divide` takes over the address of `multiply`.
 * Each instruction's source line is the EMIT that produced it, so rerun record.sh after any edit.
 */
#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, SLOT = 64, MAX_ROWS = 8, ITERATIONS = 100000 };
enum { RECORD_LOAD = 0, RECORD_LINES = 2, RECORD_CLOSE = 3 };

struct function {
    unsigned char *start;
    size_t size;
    size_t row_count;
    struct {
        uint64_t address;
        uint32_t line;
    } rows[MAX_ROWS];
};

static FILE *dump;

static void fail(const char *what) {
    perror(what);
    exit(EXIT_FAILURE);
}

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void put(const void *bytes, size_t size) {
    if (fwrite(bytes, size, 1, dump) != 1)
        fail("writing the dump");
}

static void put32(uint32_t value) { put(&value, sizeof value); }

static void put64(uint64_t value) { put(&value, sizeof value); }

static void begin_record(uint32_t kind, size_t body_size) {
    put32(kind);
    put32((uint32_t)(16 + body_size));
    put64(now(CLOCK_MONOTONIC));
}

static void open_dump(void) {
    char name[32];
    snprintf(name, sizeof name, "jit-%d.dump", (int)getpid());
    if (!(dump = fopen(name, "w+")))
        fail(name);
    put32(0x4A695444); /* magic */
    put32(1);          /* version */
    put32(40);         /* header size */
    put32(EM_X86_64);
    put32(0);
    put32((uint32_t)getpid());
    put64(now(CLOCK_MONOTONIC));
    put64(0); /* flags */
    /* perf records this mapping, which is how the dump is found later. */
    if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        fail("mapping the dump");
}

static void report(const struct function *function, const char *name) {
    static uint64_t code_index;

    begin_record(RECORD_LINES, 16 + function->row_count * (16 + sizeof __FILE__));
    put64((uintptr_t)function->start);
    put64(function->row_count);
    for (size_t i = 0; i < function->row_count; i++) {
        put64(function->rows[i].address);
        put32(function->rows[i].line);
        put32(0); /* discriminator */
        put(__FILE__, sizeof __FILE__);
    }

    begin_record(RECORD_LOAD, 40 + strlen(name) + 1 + function->size);
    put32((uint32_t)getpid());
    put32((uint32_t)getpid());
    put64((uintptr_t)function->start);
    put64((uintptr_t)function->start);
    put64(function->size);
    put64(code_index++);
    put(name, strlen(name) + 1);
    put(function->start, function->size);
}

static void emit(struct function *function, const char *code, size_t size, uint32_t line) {
    unsigned char *end = function->start + function->size;
    function->rows[function->row_count].address = (uintptr_t)end;
    function->rows[function->row_count++].line = line;
    memcpy(end, code, size);
    function->size += size;
}

#define EMIT(function, code) emit(function, code, sizeof(code) - 1, __LINE__)

static void compile_dispatch(unsigned char *start) {
    struct function function = {.start = start};
    EMIT(&function, "\x55\x48\x89\xe5"); /* push rbp; mov rbp, rsp */
    EMIT(&function, "\xff\xd6");         /* call rsi */
    EMIT(&function, "\x5d\xc3");         /* pop rbp; ret */
    report(&function, "dispatch");
}

static void multiply(struct function *function) {
    EMIT(function, "\x48\x0f\xaf\xc0\x48\x83\xc0\x07"); /* x = x * x + 7 */
}

static void rotate(struct function *function) {
    EMIT(function, "\x48\xc1\xc0\x0d\x48\x31\xf8"); /* x = rotl(x, 13) ^ i */
}

static void divide(struct function *function) {
    EMIT(function, "\x31\xd2\x48\xf7\xf7\x48\xf7\xd0"); /* x = ~(x / i) */
}

static void compile_loop(unsigned char *start, const char *name, void (*body)(struct function *)) {
    struct function function = {.start = start};
    EMIT(&function, "\x55\x48\x89\xe5\x48\x89\xf8"); /* push rbp; mov rbp, rsp; x = i */
    size_t top = function.size;
    body(&function);
    EMIT(&function, "\x48\xff\xcf\x75\x00"); /* while (--i) */
    start[function.size - 1] = (unsigned char)(top - function.size);
    EMIT(&function, "\x5d\xc3"); /* pop rbp; ret */
    report(&function, name);
}

static void run(unsigned char *dispatch, unsigned char *loop, uint64_t milliseconds) {
    void (*call)(uint64_t, unsigned char *);
    memcpy(&call, &dispatch, sizeof call);
    uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000;
    while (now(CLOCK_THREAD_CPUTIME_ID) < end)
        call(ITERATIONS, loop);
}

int main(void) {
    open_dump();
    unsigned char *dispatch =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (dispatch == MAP_FAILED)
        fail("mapping memory for code");
    unsigned char *first = dispatch + SLOT, *second = first + SLOT;

    compile_dispatch(dispatch);
    compile_loop(first, "multiply", multiply);
    run(dispatch, first, 200);
    compile_loop(second, "rotate", rotate);
    run(dispatch, second, 100);
    compile_loop(first, "divide", divide);
    run(dispatch, first, 100);

    begin_record(RECORD_CLOSE, 0);
    if (fclose(dump))
        fail("writing the dump");
    return EXIT_SUCCESS;
}
