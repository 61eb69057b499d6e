//! The made-up recordings of the other tests must themselves be what stock perf expects.

use crate::support::*;

const PLACES: [u64; 3] = [CODE, CODE + 0x40, CODE + 0x80];

fn layouts() -> Vec<Layout> {
    use field::*;
    let everything = ((1 << 20) - 1) & !(REGS_USER | STACK_USER) | DATA_PAGE_SIZE | CODE_PAGE_SIZE;
    let events = [
        vec![Event::default()],
        vec![Event::new(IP | TID)],
        vec![Event { read_format: 0b1111, has_branch_index: true, ..Event::new(everything) }],
        vec![Event::new(USUAL | IDENTIFIER), Event::new(IP | TID | TIME | CPU | IDENTIFIER)],
    ];
    let mut layouts = Vec::new();
    for endian in [Endian::Little, Endian::Big] {
        for form in [Form::File, Form::Pipe, Form::Directory] {
            for compression in [None, Some(Compression { chunk: 99, ..Compression::ZSTD })] {
                let layout = Layout { endian, form, compression, ..Layout::default() };
                layouts.extend(events.clone().map(|events| Layout { events, ..layout.clone() }));
            }
        }
    }
    layouts
}

fn recording(layout: &Layout) -> Recording {
    let mut recording = Recording::with(layout.clone());
    recording.jit_process(PID).round().next_part();
    for (index, ip) in PLACES.into_iter().enumerate() {
        let event = index % layout.events.len();
        recording.full_sample(&Sample { event, ..Sample::new(PID, at(2 + index as u64), ip) });
    }
    recording
}

#[test]
fn perf_reads_every_layout() {
    let perfs = perfs();
    for layout in layouts() {
        let scratch = Scratch::with(&recording(&layout), &[]);
        let data = PerfData::read(scratch.path("perf.data"));
        assert_eq!((data.form, data.endian), (layout.form, layout.endian));
        assert_eq!(data.samples().len(), PLACES.len());
        assert_eq!(data.mappings()[1].start, CODE);

        // perf misreads compression and branch stacks in a pipe of the other byte order.
        let has_branches = layout.events[0].sample_type & field::BRANCH_STACK != 0;
        if (layout.endian, layout.form) == (Endian::Big, Form::Pipe)
            && (layout.compression.is_some() || has_branches)
        {
            continue;
        }
        // Nor does it swap a mapping's protection, so it sees no executable memory there.
        let memory = match layout.endian {
            Endian::Little => format!("/tmp/perf-{PID}.map"),
            Endian::Big => "//anon".to_owned(),
        };
        for perf in perfs {
            let text = perf.run("script", &scratch.path("perf.data"), &["-G", "-F", "ip,dso"]);
            let printed: Vec<_> = text.lines().map(str::trim).collect();
            assert_eq!(
                printed,
                PLACES.map(|ip| format!("{ip:x} ({memory})")),
                "{perf:?} {layout:?}"
            );
        }
    }
}

#[test]
fn perf_inject_reads_a_made_up_dump() {
    let perf = perf();
    let scratch = Scratch::new();
    let mut dump = Dump::new(PID);
    dump.lines(at(1), CODE, &[(CODE, 7, "/src/a.c"), (CODE + 64, 8, "/src/a.c")]);
    dump.load(at(1), CODE, "first", &NOPS).load(at(1), CODE + 0x100, "second one", &NOPS);
    let mut recording = Recording::new();
    recording.exec(PID, at(0), "jit").marker(
        PID,
        at(0),
        scratch.write(dump.file_name(), dump.bytes()),
    );
    recording.chain(PID, at(2), &[CODE + 1, CODE + 0x101]).sample(PID, at(3), CODE + 0x200);
    recording.write(scratch.path("perf.data"));

    output_of(perf.command(&scratch).args(["inject", "--jit", "-i", "perf.data", "-o", "out"]));

    let output = scratch.path("out");
    assert_eq!(perf.names(&output), ["first", UNKNOWN]);
    let first =
        Printed { tid: PID, time: at(2), frames: vec!["first".into(), "second one".into()] };
    assert_eq!(perf.stacks(&output)[0], first);
    assert!(perf.annotate(&output, "first").contains("nop"));
}
