/* A runtime that does what its standard input says, for the tests of capture. It prints its PID,
 * then answers each of these lines with "done":
 *
 *   fill OFFSET SIZE BYTE   set some code memory, all in hexadecimal
 *   append TEXT             add TEXT to the perf map in one write, with a newline for each '|'
 *   restart TEXT            the same, after emptying the map
 *   hide                    forbid others to read this process's memory
 *   fork                    leave a child that has the map open, until this process ends
 *   spawn                   the same, but the child runs another program
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define CODE ((void *)0x70000000)
#define CODE_SIZE 0x100000

static int open_map(int flag) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    return open(path, O_WRONLY | O_CREAT | flag, 0644);
}

static int leave_child(int runs_program) {
    int started[2];
    if (open_map(O_APPEND) < 0 || pipe(started) != 0) {
        return 1;
    }
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (runs_program) {
            fcntl(started[1], F_SETFD, FD_CLOEXEC);
            execl("/bin/sleep", "sleep", "60", (char *)NULL);
        }
        close(started[1]);
        pause();
    }
    char nothing;
    return close(started[1]) != 0 || read(started[0], &nothing, 1) != 0;
}

static int write_map(char *text, int flag) {
    for (char *bar = strchr(text, '|'); bar; bar = strchr(bar, '|')) {
        *bar = '\n';
    }
    int map = open_map(flag);
    return map < 0 || write(map, text, strlen(text)) < 0 || close(map) != 0;
}

static int obey(char *line, unsigned char *code) {
    unsigned offset, size, byte;
    if (sscanf(line, "fill %x %x %x", &offset, &size, &byte) == 3) {
        memset(code + offset, (int)byte, size);
        return 0;
    }
    if (strncmp(line, "append ", 7) == 0) {
        return write_map(line + 7, O_APPEND);
    }
    if (strncmp(line, "restart ", 8) == 0) {
        return write_map(line + 8, O_TRUNC);
    }
    if (strcmp(line, "fork") == 0 || strcmp(line, "spawn") == 0) {
        return leave_child(line[0] == 's');
    }
    return strcmp(line, "hide") != 0 || prctl(PR_SET_DUMPABLE, 0) != 0;
}

int main(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    unsigned char *code = mmap(CODE, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
    if (code == MAP_FAILED) {
        perror("mmap");
        return 1;
    }
    /* Lets a sibling attach where Yama is in force. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%d\n", (int)getpid());
    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = 0;
        if (obey(line, code)) {
            perror(line);
            return 1;
        }
        puts("done");
    }
    return 0;
}
