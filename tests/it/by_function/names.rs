//! Each runtime's names, and what stays of them.

use super::*;

/// Loads each name, and samples it once.
fn with_functions<'name>(names: impl IntoIterator<Item = &'name str>) -> Scratch {
    let mut recording = Recording::new();
    let mut dump = Dump::new(PID);
    recording.jit_process(PID);
    for (number, name) in (0..).zip(names) {
        dump.load(at(10), CODE + 64 * number, name, &NOPS);
        recording.sample(PID, at(20 + number), CODE + 64 * number);
    }
    Scratch::with(&recording, &[&dump])
}

/// With the demanglers on, as people run it.
fn shown(perf: &Perf, injected: &Injected) -> Vec<String> {
    let text = perf.run("script", &injected.output, &["-G", "-F", "ip,sym"]);
    text.lines().map(|row| row.trim().split_once(' ').unwrap().1.to_owned()).collect()
}

fn stable_names(names: &[&str]) -> Vec<String> {
    shown(perf(), &with_functions(names.iter().copied()).inject(&["--by-function"]))
}

/// perf must show each pair's second name for its first, one row to a name.
#[track_caller]
fn assert_stable(pairs: &[(&str, &str)]) {
    let scratch = with_functions(pairs.iter().map(|&(name, _)| name));
    let injected = scratch.inject(&["--by-function", "--strict"]);
    let expected: Vec<String> = pairs.iter().map(|(_, name)| name.to_string()).collect();
    for perf in perfs() {
        assert_eq!(shown(perf, &injected), expected, "{perf:?}");
        assert_eq!(report_rows(perf, &injected.output), tally(expected.clone()), "{perf:?}");
    }
    assert_eq!(listed(&injected, "samples"), tally(expected));
}

/// Nothing tells these functions from each other in another run, so none may get a name that
/// another has in any run.
#[track_caller]
fn assert_never_mispaired(one: &str, other: &str) {
    let both = stable_names(&[one, other]);
    assert_ne!(both[0], both[1]);
    assert_ne!(stable_names(&[one])[0], both[1]);
    assert_ne!(stable_names(&[other])[0], both[0]);
}

#[test]
fn v8_without_the_scripts() {
    assert_stable(&[
        ("JS:~ /10:30/index.js:1:1", "<module> index.js"),
        ("JS:~parse /10:30/src/a.js:30:8", "parse src/a.js:30:8"),
        ("JS:^parse /10:30/src/a.js:3:8", "parse src/a.js:3:8"),
        ("JS:o*'parse /10:30/src/a.js:30:8", "parse src/a.js:30:8"),
        ("JS:+ /10:30/src/a.js:9:30", "<anonymous> src/a.js:9:30"),
        ("JS:*run /10:30/index.js:2:1", "run index.js"),
        ("JS:*run /10:30/app/(shop)/index.js:2:1", "run app/{shop}/index.js"),
        ("JS:*run /10:30/node_modules/@s/p/lib/index.js:2:1", "run @s/p/lib/index.js"),
        ("JS:*dup /10:30/node_modules/p/i.js:2:1", "dup p/i.js"),
        ("JS:*dup /10:30/node_modules/q/node_modules/p/i.js:2:1", "dup q/node_modules/p/i.js"),
        ("JS:*one /10:30/node_modules/.pnpm/r@1/node_modules/r/i.js:2:1", "one r/i.js"),
        (
            "JS:*two /x/node_modules/.pnpm/r@1/node_modules/r/i.js:2:1",
            "two r@1/node_modules/r/i.js",
        ),
        (
            "JS:*two /x/node_modules/.pnpm/r@2/node_modules/r/i.js:2:1",
            "two r@2/node_modules/r/i.js",
        ),
        ("JS:*get size file:///10:30/my%20m.mjs:4:1", "get size my m.mjs"),
        ("JS:*load http://localhost:4711/js/app.js:4:1", "load js/app.js"),
        ("JS:^open node:internal/fs/utils:4:1", "open node:internal/fs/utils"),
        ("JS:hot-loop-3-liftoff", "hot-loop <wasm>"),
        ("JS:hot-loop-3-turbofan", "hot-loop <wasm>"),
        ("Builtin:ArrayPush", "Builtin:ArrayPush"),
        ("Builtin:ArrayPush", "Builtin:ArrayPush"),
    ]);
    assert_never_mispaired("JS:*run /ck/index.js:2:1", "JS:*run /ck/a/index.js:2:1");
}

#[test]
fn a_file_has_its_path_in_its_project_whatever_else_ran() {
    let checkout = Scratch::new();
    checkout.write(".git/HEAD", "");
    checkout.write("packages/a/package.json", "\u{feff}{\"name\": \"@shop/a\"}");
    checkout.write("packages/a/dist/package.json", r#"{"type": "module"}"#);
    for (file, expected) in
        [("tools/x/i.js", "f tools/x/i.js"), ("packages/a/dist/i.js", "f @shop/a/dist/i.js")]
    {
        assert_eq!(
            stable_names(&[&format!("JS:*f {}:2:1", checkout.path(file).display())]),
            [expected]
        );
    }
}

/// Its argument is how many of the jobs to leave out.
const NAMESAKES: &str = r#"
const spin = n => { let s = 0; while (n--) s = (s * 13 + n) | 0; return s; };
class Lexer { parse(n) { spin(n); } }
class Reader { parse(n) { spin(n); } }
function main(jobs) {
  // ABOVE
  jobs.push(n => { spin(n); });
  jobs.push(n => { spin(n); });
  const table = { parse: n => { spin(n); } };
  jobs.push(table.parse, new Lexer().parse, new Reader().parse);
  for (const job of jobs.slice(+process.argv[2])) for (let i = 0; i < 12; i++) job(2e6);
}
main([]);
"#;

#[test]
fn a_script_names_its_functions_whichever_of_them_ran() {
    need(&["node"]);
    let names = |above: &str, skipped: &str| {
        let scratch = Scratch::new();
        scratch.write("app.js", NAMESAKES.replace("// ABOVE", above));
        let mut command = recorder().record_command(&scratch);
        command.args([
            "-k",
            "mono",
            "-g",
            "node",
            "--perf-prof",
            "--interpreted-frames-native-stack",
        ]);
        output_of(command.args(["app.js", skipped]));
        let rows = listed(&scratch.inject(&["--by-function"]), "samples_on_stack");
        let names = rows.into_iter().map(|(name, _)| name);
        Vec::from_iter(names.filter(|name| name.contains(" app.js in ")))
    };
    let all = [
        "<anonymous> app.js in main>jobs.push{}#1/2",
        "<anonymous> app.js in main>jobs.push{}#2/2",
        "parse app.js in Lexer",
        "parse app.js in Reader",
        "parse app.js in main>table",
    ];
    assert_eq!(names("", "0"), all);
    assert_eq!(names("\n[].forEach(() => 0);", "1"), all[1..]);
    assert_eq!(names("", "4"), all[3..4]);
    // A third callback of the same kind renames both, so that neither takes the other's name.
    assert!(!names("jobs.push(n => 0);", "0").iter().any(|name| all[..2].contains(&&**name)));
}

#[test]
fn webassembly_modules_keep_their_own_rows() {
    for name in ["JS:wasm-function[0]-0-turbofan", "wasm[0]::function[0]"] {
        let mut recording = Recording::new();
        let mut dump = Dump::new(PID);
        recording.jit_process(PID);
        for (number, code) in (0..).zip([NOPS, [0xcc; 64], NOPS]) {
            dump.load(at(10), CODE + 64 * number, name, &code);
            recording.sample(PID, at(20 + number), CODE + 64 * number);
        }
        let names = shown(perf(), &Scratch::with(&recording, &[&dump]).inject(&["--by-function"]));
        assert!(names[0] != names[1] && names[0] == names[2], "{names:?}");
    }
}

#[test]
fn hotspot() {
    assert_stable(&[
        ("Lapp/Cart;add(I[[Ljava/lang/String;)V", "app.Cart.add{int,String[][]}"),
        ("void app.Cart.add(int, java.lang.String[][])", "app.Cart.add{int,String[][]}"),
        ("Lapp/Cart;add(J)V", "app.Cart.add{long}"),
        ("Lapp/List;<init>()V", "app.List.<init>()"),
        ("La/Day;of(Ljava/sql/Date;)I", "a.Day.of{java.sql.Date:int}"),
        ("La/Day;of(Ljava/util/Date;)I", "a.Day.of{java.util.Date:int}"),
        ("Lapp/Cart$$Lambda$12.0x0000000800c01000;run()V", "app.Cart$$Lambda.run()"),
        ("Lapp/Cart$$Lambda$12.0x0000000800c01000;run()V", "app.Cart$$Lambda.run()"),
        ("int app.Shop$$Lambda/0x00007f0000001a20.get()", "app.Shop$$Lambda.get()"),
        (
            "int a.S$$Lambda$lambda$f$3$40291884/0x00007f11d40a2000.call()",
            "a.S$$Lambda$lambda$f$3.call()",
        ),
        ("Lcom/sun/proxy/$Proxy12;size()I", "com.sun.proxy.$Proxy.size()"),
        ("I2C/C2I adapters(0xbba0)", "I2C/C2I adapters"),
    ]);
    assert_never_mispaired("LC$$Lambda$9.0x0800c02000;run()V", "LC$$Lambda$12.0x0800c01000;run()V");
}

#[test]
fn javacs_numbers_pass_to_no_other_method() {
    for template in ["LC$N;run()V", "LC$1$NLocal;run()V", "LC;lambda$main$N()V"] {
        let [one, two, three] = ["1", "2", "3"].map(|number| template.replace('N', number));
        let before = stable_names(&[&one, &two]);
        assert_eq!(before, stable_names(&[&one, &two, "LOther$3;run()V"])[..2]);
        // A cold one was added above both.
        let after = stable_names(&[&two, &three]);
        assert!(!after.iter().any(|name| before.contains(name)), "{before:?} {after:?}");
    }
}

/// The names of the functions that a command has samples in, under `record`.
#[cfg(target_os = "linux")]
fn recorded_names(scratch: &Scratch, workload: &[&str]) -> Vec<String> {
    let mut command = scratch.command();
    command.args(["record", "--by-function", "--json", "-", "--perf-args=-e cpu-clock:u"]);
    command.arg("--perf").arg(recorder().path).arg("--").args(workload);
    let report = Run::of(&mut command).success().json();
    let rows = report["sampled_functions"].as_array().unwrap();
    rows.iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
}

#[cfg(target_os = "linux")]
#[test]
fn each_evaluated_text_has_its_own_name_whichever_others_ran() {
    need(&["node"]);
    let scratch = Scratch::new();
    scratch.write(
        "app.js",
        "for (const factor of process.argv.slice(2))
           new Function(`let s = 0; for (let n = 3e7; n--;) s = (s * ${factor} + n) | 0; return s`)();",
    );
    let names = |factors: &[&str]| {
        let mut names = recorded_names(&scratch, &[&["node", "app.js"], factors].concat());
        names.retain(|name| name.starts_with("<anonymous> <unknown>:1:20"));
        names
    };
    let (both, second) = (names(&["13", "17", "13"]), names(&["17"]));
    assert!(both.len() == 2 && second.len() == 1 && both.contains(&second[0]), "{both:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_class_tells_its_lambdas_overloads_and_anonymous_classes_apart_whichever_of_them_ran() {
    need(&["javac", "java"]);
    let scratch = Scratch::new();
    scratch.write(
        "Work.java",
        "public class Work {
           static Runnable unrelated() { return () -> {}; }
           static Object neverLoaded() { return new Object() {}; }
           static int mix(long never) { return 0; }
           static int mix(int n) { int s = 1; for (int i = 1; i < n; i++) s = s * 7 % i + i; return s; }
           public static void main(String[] arguments) {
             java.util.function.IntUnaryOperator cold = n -> n, hot = n -> mix(n);
             Runnable task = new Runnable() {
               int sum;
               public void run() { for (int i = 1; i < 900; i++) sum = sum * 7 % i + i; }
             };
             for (long end = System.nanoTime() + 1_000_000_000; System.nanoTime() < end; task.run()) hot.applyAsInt(900);
           }
           static Object neverLoadedEither() { return new Object() {}; }
         }",
    );
    output_of(scratch.program("javac").arg("Work.java"));
    let names = recorded_names(&scratch, &["java", "-Xcheck:jni", "Work"]);
    for name in ["Work.mix{int}", "Work.lambda$main$2/2(int)", "Work$2.run() of 3"] {
        assert!(names.contains(&name.to_owned()), "{name} is not among {names:?}");
    }
}

#[test]
fn dotnet() {
    assert_stable(&[
        ("int32 [App] Shop.Cart::Add(int32)[QuickJitted]", "Shop.Cart::Add{int32}"),
        ("int32 [App] Shop.Cart::Add(int32)[OptimizedTier1OSR]", "Shop.Cart::Add{int32}"),
        ("instance void [App] Shop.Cart::Add(class Shop.Item[])[PreJIT]", "Shop.Cart::Add{Item[]}"),
        (
            "instance void [Lib] A.Set`1[System.__Canon]::.ctor()[PreJIT]",
            "A.Set`1[System.__Canon]::.ctor()",
        ),
        ("instance void [A] C+<Save2>d__14::MoveNext()[PreJIT]", "C+<Save2>d__::MoveNext()"),
        ("instance void [A] C+<>c::<Main>b__7_1()[PreJIT]", "C+<>c::<Main>b___1()"),
        ("void [A] C::<Main>g__Local|7_0()[PreJIT]", "C::<Main>g__Local|_0()"),
        (
            "instance void [A] C+<>c__DisplayClass7_0::<Main>b__2()[PreJIT]",
            "C+<>c__DisplayClass_0::<Main>b__2()",
        ),
    ]);
    // The bodies of two overloads, before and after a method was added above them.
    let body = |place| format!("instance void [A] C+<Add>d__{place}::MoveNext()[PreJIT]");
    assert_never_mispaired(&body(4), &body(5));
    assert_ne!(stable_names(&[&body(4), &body(5)])[1], stable_names(&[&body(5), &body(6)])[0]);
}

#[test]
fn cpython() {
    assert_stable(&[
        ("py::<module>:<frozen site>", "<module> <frozen site>"),
        ("py::loads:/usr/lib/python3.13/json/__init__.py", "loads json/__init__.py"),
        ("py::<module>:/ck/app.py", "<module> app.py"),
        ("py::Cart.add:/ck/shop/cart.py", "Cart.add shop/cart.py"),
        ("py::get:/ck/.venv/lib/python3.13/site-packages/http/__init__.py", "get http/__init__.py"),
    ]);
    let lambda = "py::main.<locals>.<lambda>:/ck/app.py";
    assert_never_mispaired(lambda, lambda);
}

#[test]
fn javascriptcore_and_spidermonkey() {
    assert_stable(&[
        ("JSC-Baseline: parse#ZZxxnk", "parse#ZZxxnk"),
        ("JSC-Baseline: parse#AAxxnk", "parse#AAxxnk"),
        ("JSC-FTL: parse#ZZxxnk", "parse#ZZxxnk"),
        ("JSC-FTL: scan#BBxxnk", "scan"),
        ("JSC-DFG: #CUsoko", "<anonymous>#CUsoko"),
        ("JSC-Thunk: DefaultCall", "JSC-Thunk: DefaultCall"),
    ]);
    assert_stable(&[
        ("Baseline: hot (/ck/a.js:2:17)", "hot a.js"),
        ("Ion: hot (/ck/a.js:2:17)", "hot a.js"),
        ("Ion: * (/ck/a.js:1:1)", "<module> a.js"),
        ("Ion: * (/ck/a.js:5:9)", "<anonymous> a.js:5:9"),
    ]);
}

#[test]
fn erlang_php_ruby_and_luajit() {
    assert_stable(&[
        ("$lists:foldl/3", "lists:foldl/3"),
        ("lists:foldl/3", "lists:foldl/3"),
        ("lists:foldl/3-CodeInfoPrologue", "lists:foldl/3"),
        ("$app:'-run/1-fun-0-'/1", "app:'-run/1-fun-0-'/1"),
    ]);
    assert_stable(&[
        ("TRACE-1$Cart::add$4", "Cart::add"),
        ("TRACE-7$Cart::add$9", "Cart::add"),
        ("JIT$Cart::add", "Cart::add"),
        ("TRACE-3$/ck/index.php$7", "<module> index.php"),
        ("TRACE-4${closure}$20", "{closure}:20"),
        ("TRACE-5${closure:Cart::make():4}$5", "{closure} in Cart::make:4"),
        ("TRACE-6${closure:Cart::make():4}$6", "{closure} in Cart::make:4"),
        ("TRACE-8${closure:/ck/index.php:30}$31", "{closure} index.php:30"),
        ("TRACE-9$class@anonymous", "class@anonymous"),
        ("JIT$$exception_handler", "JIT$$exception_handler"),
    ]);
    assert_stable(&[
        ("[JIT] parse@/ck/a.rb:2", "parse a.rb:2"),
        ("zjit::parse@/ck/a.rb:2", "parse a.rb:2"),
        ("[JIT] parse@/ck/a.rb:9", "parse a.rb:9"),
        ("[JIT] block (2 levels) in scan@/ck/a.rb:20", "block {2 levels} in scan a.rb:20"),
        ("[JIT] -@@/ck/a.rb:14", "-@ a.rb"),
    ]);
    assert_stable(&[
        ("TRACE_9::/ck/hot.lua:7", "TRACE hot.lua:7"),
        ("TRACE_2::/ck/hot.lua:3", "TRACE hot.lua:3"),
        ("TRACE_5::/ck/hot.lua:3", "TRACE hot.lua:3"),
    ]);
}

#[test]
fn julias_methods_are_told_apart_by_their_lines() {
    let mut recording = Recording::new();
    let mut dump = Dump::new(PID);
    recording.jit_process(PID);
    for (number, line) in (0..).zip([9, 3, 9]) {
        let start = CODE + 64 * number;
        dump.lines(at(10), start, &[(start, line, "/ck/geo.jl")]);
        dump.load(at(10), start, format!("julia_area_{}", 100 + number), &NOPS);
        recording.sample(PID, at(20 + number), start);
    }
    let injected = Scratch::with(&recording, &[&dump]).inject(&["--by-function"]);
    for perf in perfs() {
        assert_eq!(
            perf.names(&injected.output),
            ["area geo.jl:9", "area geo.jl:3", "area geo.jl:9"]
        );
    }
    assert_stable(&[("julia_#sum#5_41", "#sum"), ("julia_#main##0_42", "#main##0")]);
}

#[test]
fn a_name_that_only_looks_like_javas_is_not_garbled() {
    let mut recording = Recording::new();
    recording.exec(PID, at(0), "java").anon(PID, at(1), CODE, CODE_SIZE);
    let names = ["Lshop/Cart;.total(Cart.java:12)", "RegExp:L;(BIS)", "Lshop/Cart;total(I)V"];
    let mut map = String::new();
    for (number, name) in (0..).zip(names) {
        map += &format!("{:x} 40 {name}\n", CODE + 64 * number);
        recording.sample(PID, at(2 + number), CODE + 64 * number);
    }
    let scratch = Scratch::with(&recording, &[]);
    scratch.write(format!("perf-{PID}.map"), map);
    let injected = scratch.inject(&[]);
    for perf in perfs() {
        let text = perf.run("script", &injected.output, &["-G", "-F", "ip,sym"]);
        let shown: Vec<_> = text.lines().map(|row| row.trim().split_once(' ').unwrap().1).collect();
        assert_eq!(
            shown,
            ["shop.Cart.total(Cart.java:12)", r"RegExp:L\x3b(BIS)", "shop.Cart.total(int)"]
        );
    }
}
