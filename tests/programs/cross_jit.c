/* A small JIT for aarch64 and riscv64, to be run under qemu-user.
 *
 * It compiles two loops, writes them to jit-PID.dump and runs them. perf on the host would see only
 * the emulator, so it also samples itself. It prints its PID, the time and address at which it
 * began, and then each sample's time, address and function. */
#include <elf.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { MEMORY = 4096, SAMPLES_EACH = 20, FUNCTIONS = 2, LOAD = 0, LINES = 2 };

struct sample {
    uint64_t time, ip;
    const char *name;
};

static struct sample samples[FUNCTIONS * SAMPLES_EACH];
static volatile int sample_count, sample_limit;
static const char *volatile running;
static uint8_t *memory, *cursor;
static FILE *dump;

static void emit(uint32_t instruction, size_t size) {
    memcpy(cursor, &instruction, size);
    cursor += size;
}

/* Compiles `for (sum = 0; count; count--) sum += step; return sum;` and gives the loop's address. */
#if defined(__aarch64__)
#define MACHINE EM_AARCH64
#define IP(context) ((context)->uc_mcontext.pc)
static uint8_t *compile(uint32_t step) {
    emit(0xd2800001, 4); /* mov x1, #0 */
    uint8_t *loop = cursor;
    emit(0x91000021 | step << 10, 4); /* add x1, x1, #step */
    emit(0xf1000400, 4);              /* subs x0, x0, #1 */
    emit(0x54ffffc1, 4);              /* b.ne loop */
    emit(0xaa0103e0, 4);              /* mov x0, x1 */
    emit(0xd65f03c0, 4);              /* ret */
    return loop;
}
#elif defined(__riscv)
#define MACHINE EM_RISCV
#define IP(context) ((context)->uc_mcontext.__gregs[REG_PC])
static uint8_t *compile(uint32_t step) {
    emit(0x4581, 2); /* c.li a1, 0 */
    uint8_t *loop = cursor;
    emit(0x00058593 | step << 20, 4); /* addi a1, a1, step */
    emit(0x157d, 2);                  /* c.addi a0, -1 */
    emit(0xfd6d, 2);                  /* c.bnez a0, loop */
    emit(0x852e, 2);                  /* c.mv a0, a1 */
    emit(0x8082, 2);                  /* c.ret */
    return loop;
}
#else
/* So that it can be linted on any machine. */
#define MACHINE EM_NONE
#define IP(context) ((uintptr_t)(context))
static uint8_t *compile(uint32_t step) {
    emit(step, 4);
    abort();
}
#endif

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Both machines are little-endian. */
static void put(uint64_t value, size_t size) { fwrite(&value, size, 1, dump); }

static void put_record_header(uint32_t kind, size_t body_size) {
    put(kind, 4);
    put(16 + body_size, 4);
    put(now(), 8);
}

static void put_lines(const uint8_t *start, const uint8_t *loop, uint32_t first_line) {
    static const char file[] = "/src/loops.toy";
    put_record_header(LINES, 16 + 2 * (16 + sizeof file));
    put((uintptr_t)start, 8);
    put(2, 8);
    for (uint32_t row = 0; row < 2; row++) {
        put((uintptr_t)(row ? loop : start), 8);
        put(first_line + row, 4);
        put(0, 4);
        fwrite(file, sizeof file, 1, dump);
    }
}

static void put_load(const char *name, uint64_t index, const uint8_t *start, size_t size) {
    put_record_header(LOAD, 40 + strlen(name) + 1 + size);
    put((uint64_t)getpid(), 4);
    put((uint64_t)getpid(), 4);
    put((uintptr_t)start, 8);
    put((uintptr_t)start, 8);
    put(size, 8);
    put(index, 8);
    fwrite(name, strlen(name) + 1, 1, dump);
    fwrite(start, size, 1, dump);
}

static void open_dump(void) {
    char path[32];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    dump = fopen(path, "wb");
    if (!dump) abort();
    const uint32_t header[] = {0x4a695444, 1, 40, MACHINE, 0, (uint32_t)getpid()};
    fwrite(header, sizeof header, 1, dump);
    put(now(), 8);
    put(0, 8);
}

static void take_sample(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    uint64_t ip = IP((ucontext_t *)context);
    if (ip - (uintptr_t)memory < MEMORY && sample_count < sample_limit) {
        samples[sample_count++] = (struct sample){now(), ip, running};
    }
}

int main(void) {
    memory = mmap(NULL, MEMORY, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) abort();
    cursor = memory;
    printf("%d\n%lu %lu start\n", getpid(), now(), (uintptr_t)memory);
    open_dump();
    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, &action, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);

    const char *names[FUNCTIONS] = {"add_seven", "add_nine"};
    for (uint32_t index = 0; index < FUNCTIONS; index++) {
        uint32_t step = 7 + 2 * index;
        uint8_t *start = cursor, *loop = compile(step);
        __builtin___clear_cache((char *)start, (char *)cursor);
        put_lines(start, loop, 10 * step);
        put_load(names[index], index, start, (size_t)(cursor - start));
        running = names[index];
        sample_limit += SAMPLES_EACH;
        uint64_t (*function)(uint64_t) = (uint64_t(*)(uint64_t))(uintptr_t)start;
        while (sample_count < sample_limit) {
            if (function(1000000) != 1000000 * step) abort();
        }
    }
    for (int index = 0; index < sample_count; index++) {
        printf("%lu %lu %s\n", samples[index].time, samples[index].ip, samples[index].name);
    }
    return fclose(dump) != 0;
}
