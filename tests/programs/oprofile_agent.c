/* A small x86-64 JIT that reports its code as OProfile's libopagent does, into the folder given.
 *
 * It runs "with_code", then "name_only", then "successor" at the address of the first. It prints
 * its PID, and then each name with the monotonic times between which that function ran.
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { LOAD, UNLOAD, CLOSE, LINES };

/* mov $0x123456,%eax; 1: dec %eax; jnz 1b; ret */
static const unsigned char countdown[] = {0xb8, 0x56, 0x34, 0x12, 0, 0xff, 0xc8, 0x75, 0xfc, 0xc3};

static FILE *dump;
static unsigned char record[256];
static uint32_t used;

static void put(const void *bytes, size_t size) {
    memcpy(record + used, bytes, size);
    used += (uint32_t)size;
}

static void put32(uint32_t value) { put(&value, sizeof value); }
static void put64(uint64_t value) { put(&value, sizeof value); }
static void put_text(const char *text) { put(text, strlen(text) + 1); }

static void begin(uint32_t kind) {
    put32(kind);
    put32(0);
    put64((uint64_t)time(NULL));
}

static void end(size_t size_offset) {
    used = (used + 7) & ~7u;
    memcpy(record + size_offset, &used, sizeof used);
    fwrite(record, used, 1, dump);
    fflush(dump);
    memset(record, 0, sizeof record);
    used = 0;
}

static void load(const char *name, unsigned char *code, int with_code) {
    memcpy(code, countdown, sizeof countdown);
    begin(LOAD);
    put64((uintptr_t)code);
    put64(with_code ? (uintptr_t)code : 0);
    put32(sizeof countdown);
    put32(0);
    put_text(name);
    put(code, with_code ? sizeof countdown : 0);
    end(4);
}

static void give_line(unsigned char *code, uint32_t line) {
    begin(LINES);
    put64((uintptr_t)code);
    put32(1);
    put32(0);
    put64((uintptr_t)code);
    put32(line);
    put_text("program.txt");
    end(4);
}

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void run(const char *name, unsigned char *code) {
    long long start = now();
    for (clock_t stop = clock() + CLOCKS_PER_SEC / 10; clock() < stop;) {
        ((void (*)(void))(uintptr_t)code)();
    }
    printf("%s %lld %lld\n", name, start, now());
}

static void await_next_second(void) {
    for (time_t second = time(NULL); time(NULL) == second;) {
        usleep(10000);
    }
    usleep(50000);
}

int main(int count, char **arguments) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.dump", count > 1 ? arguments[1] : ".", (int)getpid());
    dump = fopen(path, "w");
    int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    unsigned char *code = mmap(NULL, 4096, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!dump || code == MAP_FAILED) {
        perror(path);
        return 1;
    }
    printf("%d\n", (int)getpid());

    put32(0x4F74496A);
    put32(1);
    put(record + 128, 16); /* The size, BFD's two numbers for the machine, and padding. */
    put64((uint64_t)time(NULL));
    put_text("elf64-x86-64");
    end(8);

    load("with_code", code, 1);
    give_line(code, 1);
    run("with_code", code);
    load("name_only", code + 64, 0);
    run("name_only", code + 64);

    /* Whole seconds tell two functions apart only if neither runs in the second of the change. */
    await_next_second();
    begin(UNLOAD);
    put64((uintptr_t)code);
    end(4);
    load("successor", code, 1);
    give_line(code, 2);
    await_next_second();
    run("successor", code);
    begin(CLOSE);
    end(4);
    return fclose(dump) != 0;
}
