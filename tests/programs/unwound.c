/* Spins in leaves that are each reached by one known path, of the kinds that unwinders get wrong.
 * Build it with -O2 -fomit-frame-pointer. */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Neither inlined nor, with STAY after its last call, left by a jump. */
#define APART __attribute__((noipa))
#define STAY __asm__ volatile("" ::: "memory")
#define SPIN                                   \
    for (long i = 0; i < 60000000; i++) {      \
        __asm__ volatile("" : "+r"(i));        \
    }

APART void in_handler(void) { SPIN }
APART void handler(int number) { (void)number; in_handler(); STAY; }
APART void raises(void) { raise(SIGUSR1); STAY; }

APART void in_callback(void) { SPIN }
APART int compare(const void *a, const void *b) { in_callback(); return a < b; }
APART void sorts(void) { int two[2] = {0}; qsort(two, 2, sizeof *two, compare); STAY; }

APART void in_grown(char *room) { (void)room; SPIN }
APART void grows(int size) { in_grown(alloca(size)); STAY; }

APART void in_thread(void) { SPIN }
APART void *thread(void *unused) { in_thread(); return unused; }

APART void in_deep(void) { SPIN }
APART void descends(int depth) {
    volatile char room[1024];
    room[0] = 0;
    (void)room[0];
    if (depth > 0) descends(depth - 1); else in_deep();
    STAY;
}

APART void asks_time(void) {
    struct timespec now;
    for (int i = 0; i < 1000000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

/* The call of this is its caller's last instruction. */
APART __attribute__((noreturn)) void in_last(void) { SPIN _exit(0); }
APART __attribute__((noreturn)) void ends(void) { in_last(); }

/* With an argument, it only descends so deep. */
int main(int count, char **arguments) {
    pthread_t other;
    if (count > 1) {
        descends(atoi(arguments[1]));
        return 0;
    }
    signal(SIGUSR1, handler);
    raises();
    sorts();
    grows(100);
    pthread_create(&other, NULL, thread, NULL);
    pthread_join(other, NULL);
    descends(20);
    asks_time();
    ends();
}
