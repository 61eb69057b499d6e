//! Each runtime's names, and what stays of them.

use super::*;

/// Loads each pair's first name and samples it once. perf must show the second, one row to a name.
#[track_caller]
fn assert_stable(pairs: &[(&str, &str)]) {
    let mut recording = Recording::new();
    let mut dump = Dump::new(PID);
    recording.jit_process(PID);
    for (number, (name, _)) in (0..).zip(pairs) {
        dump.load(at(10), CODE + 64 * number, name, &NOPS);
        recording.sample(PID, at(20 + number), CODE + 64 * number);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    let injected = scratch.inject(&["--by-function", "--strict"]);
    let expected: Vec<String> = pairs.iter().map(|(_, name)| name.to_string()).collect();
    assert_eq!(listed(&injected, "samples"), tally(expected.clone()));
    for perf in perfs() {
        // With the demanglers on, as people run it.
        let text = perf.run("script", &injected.output, &["-G", "-F", "ip,sym"]);
        let shown: Vec<_> = text.lines().map(|row| row.trim().split_once(' ').unwrap().1).collect();
        assert_eq!(shown, expected, "{perf:?}");
        assert_eq!(report_rows(perf, &injected.output), tally(expected.clone()), "{perf:?}");
    }
}

#[test]
fn v8() {
    assert_stable(&[
        ("JS:~parse /ck/src/a.js:30:8", "parse a.js#2"),
        ("JS:^parse /ck/src/a.js:3:8", "parse a.js"),
        ("JS:o*'parse /ck/src/a.js:30:8", "parse a.js#2"),
        ("JS:+ /ck/src/a.js:9:30", "<anonymous> a.js#2"),
        ("JS:* /ck/src/a.js:9:12", "<anonymous> a.js"),
        ("JS:* /ck/src/a.js:1:1", "<module> a.js"),
        ("JS:*run /ck/index.js:2:1", "run index.js"),
        ("JS:*run /ck/packages/a/index.js:2:1", "run a/index.js"),
        ("JS:*run /ck/packages/b/index.js:2:1", "run b/index.js"),
        ("JS:*run /ck/node_modules/@s/p/lib/index.js:2:1", "run @s/p/lib/index.js"),
        ("JS:*dup /ck/node_modules/p/i.js:2:1", "dup p/i.js"),
        ("JS:*dup /ck/node_modules/q/node_modules/p/i.js:2:1", "dup node_modules/p/i.js"),
        ("JS:*get size file:///my%20ck/m.mjs:4:1", "get size m.mjs"),
        ("JS:^open node:internal/fs/utils:4:1", "open node:internal/fs/utils"),
        ("JS:hot-loop-3-liftoff", "hot-loop <wasm>"),
        ("JS:hot-loop-3-turbofan", "hot-loop <wasm>"),
        ("Builtin:ArrayPush", "Builtin:ArrayPush"),
        ("Builtin:ArrayPush", "Builtin:ArrayPush"),
    ]);
}

#[test]
fn hotspot() {
    assert_stable(&[
        ("Lapp/Cart;add(I[[Ljava/lang/String;)V", "Cart.add(int,String[][])"),
        ("void app.Cart.add(int, java.lang.String[][])", "Cart.add(int,String[][])"),
        ("Lapp/Cart;add(J)V", "Cart.add(long)"),
        ("Lapp/List;<init>()V", "List.<init>()"),
        ("La/Node;next()I", "int a.Node.next()"),
        ("Lb/Node;next()I", "int b.Node.next()"),
        ("Lapp/Cart$$Lambda$12.0x0000000800c01000;run()V", "Cart$$Lambda.run()#2"),
        ("Lapp/Cart$$Lambda$9.0x0000000800c02000;run()V", "Cart$$Lambda.run()"),
        ("Lapp/Cart$$Lambda$12.0x0000000800c01000;run()V", "Cart$$Lambda.run()#2"),
        ("int app.Shop$$Lambda/0x00007f0000001a20.get()", "Shop$$Lambda.get()"),
        (
            "Ljava/lang/invoke/LambdaForm$MH.0x0000000800c00400;invoke(I)I",
            "LambdaForm$MH.invoke(int)",
        ),
        ("I2C/C2I adapters(0xbba0)", "I2C/C2I adapters"),
    ]);
}

#[test]
fn dotnet() {
    assert_stable(&[
        ("int32 [App] Shop.Cart::Add(int32)[QuickJitted]", "Cart::Add(int32)"),
        ("int32 [App] Shop.Cart::Add(int32)[OptimizedTier1OSR]", "Cart::Add(int32)"),
        ("instance void [App] Shop.Cart::Add(class Shop.Item[])[PreJIT]", "Cart::Add(Item[])"),
        ("instance void [Lib] A.Set`1[System.__Canon]::.ctor()[PreJIT]", "Set`1[__Canon]::.ctor()"),
        ("void [App] A.Node::Next()[QuickJitted]", "void [App] A.Node::Next()"),
        ("void [App] B.Node::Next()[QuickJitted]", "void [App] B.Node::Next()"),
    ]);
}

#[test]
fn cpython() {
    assert_stable(&[
        ("py::Cart.add:/ck/shop/cart.py", "Cart.add cart.py"),
        ("py::main.<locals>.<lambda>:/ck/app.py", "main.<locals>.<lambda> app.py"),
        ("py::main.<locals>.<lambda>:/ck/app.py", "main.<locals>.<lambda> app.py#2"),
        ("py::get:/ck/.venv/lib/site-packages/http/__init__.py", "get http/__init__.py"),
        ("py::<module>:<frozen site>", "<module> <frozen site>"),
    ]);
}

#[test]
fn javascriptcore_and_spidermonkey() {
    assert_stable(&[
        ("JSC-Baseline: parse#ZZxxnk", "parse"),
        ("JSC-Baseline: parse#AAxxnk", "parse#2"),
        ("JSC-FTL: parse#ZZxxnk", "parse"),
        ("JSC-DFG: #CUsoko", "<anonymous>#CUsoko"),
        ("JSC-Thunk: DefaultCall", "JSC-Thunk: DefaultCall"),
    ]);
    assert_stable(&[
        ("Baseline: hot (/ck/a.js:2:17)", "hot a.js"),
        ("Ion: hot (/ck/a.js:2:17)", "hot a.js"),
        ("Ion: * (/ck/a.js:1:1)", "<module> a.js"),
        ("Ion: * (/ck/a.js:5:9)", "<anonymous> a.js"),
    ]);
}

#[test]
fn erlang_php_ruby_and_luajit() {
    assert_stable(&[
        ("$lists:foldl/3", "lists:foldl/3"),
        ("$lists:foldl/3-CodeInfoPrologue", "lists:foldl/3"),
        ("$app:'-run/1-fun-0-'/1", "app:'-run/1-fun-0-'/1"),
    ]);
    assert_stable(&[
        ("TRACE-1$Cart::add$4", "Cart::add"),
        ("TRACE-7$Cart::add$9", "Cart::add"),
        ("JIT$Cart::add", "Cart::add"),
        ("TRACE-3$/ck/index.php$7", "<module> index.php"),
        ("TRACE-4${closure}$20", "{closure}#2"),
        ("TRACE-5${closure}$12", "{closure}"),
        ("JIT$$exception_handler", "JIT$$exception_handler"),
    ]);
    assert_stable(&[
        ("[JIT] parse@/ck/a.rb:2", "parse a.rb"),
        ("[JIT] parse@/ck/a.rb:2", "parse a.rb"),
        ("[JIT] parse@/ck/a.rb:9", "parse a.rb#2"),
        ("[JIT] -@@/ck/a.rb:14", "-@ a.rb"),
    ]);
    assert_stable(&[
        ("TRACE_9::/ck/hot.lua:7", "TRACE hot.lua#2"),
        ("TRACE_2::/ck/hot.lua:3", "TRACE hot.lua"),
        ("TRACE_5::/ck/hot.lua:3", "TRACE hot.lua"),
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
        assert_eq!(perf.names(&injected.output), ["area geo.jl#2", "area geo.jl", "area geo.jl#2"]);
    }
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
