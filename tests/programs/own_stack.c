/* For aarch64: prints its registers in perf's order and then its stack, as a sample in `leaf`
 * would hold them. */
#include <alloca.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define APART __attribute__((noipa))
#define STAY __asm__ volatile("" ::: "memory")

static uint64_t registers[33];
static char copy[4096];
static char *top;
static size_t copied;

/* It calls nothing, so its return address stays in the link register. */
APART void leaf(void) {
    __asm__ volatile("stp x29, x30, [%0, 232]; mov x9, sp; adr x10, .; stp x9, x10, [%0, 248]"
                     :
                     : "r"(registers)
                     : "x9", "x10", "memory");
    for (volatile char *byte = (char *)registers[31]; byte < top; byte++) copy[copied++] = *byte;
}

APART void grown(char *room) { (void)room; leaf(); STAY; }
APART void grows(int size) { grown(alloca(size)); STAY; }

int main(int count, char **arguments) {
    top = (char *)arguments;
    grows(100 * count);
    fwrite(registers, sizeof registers, 1, stdout);
    fwrite(copy, copied, 1, stdout);
}
