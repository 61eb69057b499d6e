/* Preloaded into LuaJIT, which asks for each area of code at a random address. Granting every such
 * request at the address of the first makes the rare reuse after jit.flush() certain.
 */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/types.h>

void *mmap64(void *wanted, size_t size, int access, int flags, int file, off64_t offset) {
    static void *first;
    if (!wanted || size > 0x10000) {
        return mmap(wanted, size, access, flags, file, offset);
    }
    void *granted = mmap(first ? first : wanted, size, access, flags, file, offset);
    if (granted == wanted) {
        first = granted;
    }
    return granted;
}
