//! The command prints, finds and does what it would without `record`.

use super::*;

const HELLO: &str = "#include <stdio.h>\nint main(void) { puts(\"hello\"); return 3; }";

#[test]
fn nothing_of_ours_is_in_its_folders_or_among_its_descriptors() {
    need(&["node"]);
    let scratch = Scratch::new();
    let script = "node -p 'child_process.execSync(`ls -A . ~ /proc/self/fd`).toString()'";
    assert_as_alone(&scratch, script);
}

#[test]
fn an_argument_is_never_run() {
    let scratch = Scratch::new();
    write_script(&scratch, "downloads/node", "touch ran");
    Run::of(record(&scratch).args(["cksum", "downloads/node"])).success();
    assert!(!scratch.path("ran").exists());
}

#[test]
fn static_and_sanitized_programs_run() {
    let scratch = Scratch::new();
    compile(&scratch, "static", HELLO, &["-static"]);
    compile(&scratch, "sanitized", HELLO, &["-fsanitize=address"]);
    let run = assert_as_alone(&scratch, "./static; ASAN_OPTIONS=detect_leaks=0 ./sanitized");
    assert_eq!(run.stdout, "hello\nhello\n");
}

#[test]
fn a_library_of_the_users_is_still_preloaded() {
    let scratch = Scratch::new();
    compile(&scratch, "uid.so", "int geteuid(void) { return 4321; }", &["-shared"]);
    let mut command = record(&scratch);
    let run = Run::of(command.env("LD_PRELOAD", "./uid.so").args(["id", "-u"]));
    assert_eq!(run.stdout, "4321\n");
}

#[test]
fn a_program_in_a_sandbox_that_hides_the_library_hears_nothing_of_it() {
    let scratch = Scratch::new();
    let sandbox = scratch.unshare(&["-rm"], "mount -t tmpfs none /var/tmp");
    let hide = "mount -t tmpfs none /var/tmp; env echo hello";
    let unshare = sandbox.get_program().to_str().unwrap();
    assert_eq!(
        assert_as_alone(&scratch, &format!("{unshare} -rm sh -c '{hide}'")).stdout,
        "hello\n"
    );
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_program_of_another_class_is_not_given_the_library() {
    // It needs no 32-bit libc, and exits with whether it has the variable.
    let source = r#"
        void check(char **stack) {
            int found = 0;
            for (char **name = stack + (long)stack[0] + 2; *name; name++)
                found |= *(long long *)*name == *(long long *)"LD_PRELO";
            __asm__ volatile("int $0x80" : : "a"(1), "b"(found));
        }
        __asm__(".globl _start; _start: push %esp; call check");"#;
    let scratch = Scratch::new();
    compile(&scratch, "narrow", source, &["-m32", "-nostdlib", "-static", "-fno-pie"]);
    let Ok(alone) = scratch.program(scratch.path("narrow")).env("LD_PRELOAD", "").status() else {
        skip("this kernel runs no 32-bit program")
    };
    assert_eq!(alone.code(), Some(1));
    assert_as_alone(&scratch, "./narrow && env PATH=. narrow").success();
    Run::of(record(&scratch).arg("./narrow")).success();

    scratch.write("script", "#! ./narrow -x\n");
    assert_as_alone(&scratch, "chmod +x script && ./script").success();
    Run::of(record(&scratch).arg("./script")).success();

    compile(&scratch, "start", STARTER, &[]);
    for way in WAYS_TO_START {
        assert_as_alone(&scratch, &format!("PATH=. ./start {way} ./narrow")).success();
    }
}

const WAYS_TO_START: [&str; 7] =
    ["execl", "execlp", "execle", "execvpe", "fexecve", "system", "popen"];

/// Starts a program in one of those ways, with more arguments than fit in registers.
const STARTER: &str = r#"
    #define _GNU_SOURCE
    #include <errno.h>
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    #define LIST "name", "1", "2", "3", "4", "5", "6", "7", (char *)0
    int main(int count, char **words) {
        char *way = words[1], *path = words[2], *list[] = {LIST};
        char *given[] = {"GIVEN=yes", 0, 0};
        for (char **entry = environ; *entry; entry++)
            if (!strncmp(*entry, "LD_PRELOAD=", 11)) given[1] = *entry;
        if (!strcmp(way, "execl")) execl(path, LIST);
        if (!strcmp(way, "execlp")) execlp(path + 2, LIST);
        if (!strcmp(way, "execle")) execle(path, LIST, given);
        if (!strcmp(way, "execvpe")) execvpe(path + 2, list, given);
        if (!strcmp(way, "fexecve")) fexecve(open(path, O_RDONLY), list, given);
        if (!strcmp(way, "system")) return system(path) != 0;
        if (!strcmp(way, "popen")) return pclose(popen(path, "w")) != 0;
        printf("%s after %d words: %s\n", way, count, strerror(errno));
        return 9;
    }"#;

#[test]
fn every_way_to_start_a_program_passes_on_its_arguments_and_its_failure() {
    let scratch = Scratch::new();
    compile(&scratch, "start", STARTER, &[]);
    write_script(&scratch, "show", "echo $* ${GIVEN-no}");
    for (way, given) in WAYS_TO_START.into_iter().zip(["no", "no", "yes", "yes", "yes"]) {
        let script = format!("PATH=. ./start {way} ./show; PATH=. ./start {way} ./missing");
        let run = assert_as_alone(&scratch, &script);
        let start = format!("1 2 3 4 5 6 7 {given}\n{way} after 3 words: ");
        assert!(run.stdout.starts_with(&start), "{}", run.stdout);
    }
}

#[test]
fn node_builds_and_starts_from_a_snapshot() {
    for node in nodes() {
        let scratch = Scratch::new();
        scratch.write("build.js", "globalThis.answer = 42");
        scratch.write("app.js", "console.log(answer)");
        let start = format!("'{}' --snapshot-blob blob", node.display());
        let build = format!("{start} --build-snapshot build.js");
        Run::of(record(&scratch).args(["sh", "-c", &build])).success();
        assert_eq!(assert_as_alone(&scratch, &format!("{start} app.js")).stdout, "42\n");
    }
}

#[test]
fn a_single_executable_with_a_snapshot_gets_no_flags() {
    // It stands in for Node: it has the same two symbols and the note, and tells what it is given.
    let source = r#"
        #include <stdio.h>
        void _ZN4node5StartEiPPc(void) {}
        void _ZN2v82V823SetFlagsFromCommandLineEPiPPcb(int *argc, char **argv) { puts(argv[1]); }
        __attribute__((section(".note.sea"), used, aligned(4))) static const struct {
            unsigned name_size, size, type;
            char name[16];
            unsigned magic, flags;
        } note = {14, 8, 0, "NODE_SEA_BLOB", 0x143da20, FLAGS};
        int main(void) { for (volatile int i = 0; i < 20000000; i++); }"#;
    for (flags, is_switched) in [("-DFLAGS=1", true), ("-DFLAGS=2", false), ("-DFLAGS=5", false)] {
        let scratch = Scratch::new();
        compile(&scratch, "app", source, &["-rdynamic", flags]);
        let run = Run::of(record(&scratch).arg("./app")).success();
        assert_eq!(run.stdout.contains("--perf-prof"), is_switched, "{flags}");
        assert_eq!(run.stderr.contains("snapshot"), !is_switched, "{}", run.stderr);
    }
}
