//! Dumps that are empty, cut short or damaged in the middle.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::judge::{self, function, table};
use crate::support::*;

fn load_record(number: u64, code: &[u8]) -> Vec<u8> {
    let mut dump = Dump { next_index: number, ..Dump::new(PID) };
    dump.load(at(1 + number), CODE + 0x100 * number, format!("f{number}"), code).records.clone()
}

#[test]
fn an_empty_dump_is_a_loss_and_a_bare_header_is_not() {
    let dump = Dump::new(PID);
    judge::file(&dump.file_name(), b"", &[0]).warned("dump-empty", &[&dump.file_name()]);
    assert!(
        !judge::dump(&dump, &[0]).injected.warnings().iter().any(|code| code.starts_with("dump-"))
    );
}

#[test]
fn a_cut_costs_only_the_unfinished_record() {
    for kept in [1, 15, 16, 58, 100] {
        let mut dump = Dump::new(PID);
        let cut = dump.garbage(&load_record(0, &NOPS)).offset();
        let seen = judge::dump(dump.garbage(&load_record(1, &NOPS)[..kept]), &[0, 0x100]);
        assert_eq!(seen.names, ["f0", UNKNOWN]);
        seen.warned("dump-truncated", &[&format!("offset {cut}"), &format!("{kept} byte")]);
    }
}

#[test]
fn records_after_each_kind_of_damage_are_used() {
    let torn = load_record(1, &NOPS);
    let with_size = |size: u32| [&torn[..4], &size.to_le_bytes(), &torn[8..]].concat();
    let swallowing = with_size(2 * torn.len() as u32);
    let damages =
        [&torn[..70], &torn[18..], &[0; 333], &with_size(0), &with_size(u32::MAX), &swallowing];
    for damage in damages {
        let mut dump = Dump::new(PID);
        let offset = dump.garbage(&load_record(0, &NOPS)).offset();
        dump.garbage(damage).garbage(&load_record(2, &NOPS)).garbage(&load_record(3, &NOPS));
        let seen = judge::dump(&dump, &[0, 0x100, 0x200, 0x300]);
        assert_eq!(seen.names, ["f0", UNKNOWN, "f2", "f3"]);
        seen.warned(
            "dump-damaged",
            &[&format!("offset {offset}"), &format!("{} bytes", damage.len())],
        );
    }
}

#[test]
fn a_table_is_not_paired_across_damage() {
    let mut dump = Dump::new(PID);
    function(&mut dump, 0x100, 64, "sound", &[(0, 1, "/a.c")]);
    table(&mut dump, 0, &[(0, 2, "/of-the-lost-load.c")]);
    dump.garbage(&load_record(0, &NOPS)[..60]).load(at(2), CODE, "successor", &NOPS);
    let seen = judge::dump(&dump, &[0x100, 0]);
    assert_eq!(seen.names, ["sound", "successor"]);
    assert_eq!(seen.lines, ["/a.c:1", ""]);
}

#[test]
fn a_table_that_overstates_its_rows_gives_those_it_has() {
    let mut dump = Dump::new(PID);
    let body = dump.body().u64s(&[CODE, 5, CODE]).u32(7).u32(0).text("/a.c").done();
    let seen = judge::dump(dump.raw(2, at(1), &body).load(at(1), CODE, "short", &NOPS), &[0]);
    assert_eq!(seen.lines, ["/a.c:7"]);
    seen.warned("lines-lost", &["offset 40"]);
}

proptest! {
    #![proptest_config(Config { cases: 150, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// A parent writes whole blocks of 4,096 bytes. Each child writes what was in the buffer at
    /// its fork, at once or after further records.
    #[test]
    fn a_buffer_that_forks_write_again_is_read_once(
        records in prop::collection::vec((0..300usize, prop::option::weighted(0.2, 0..3usize)), 2..150),
    ) {
        let mut meant = Dump::new(PID).bytes();
        let (mut file, mut flushed, mut children) = (Vec::new(), 0, Vec::new());
        for (number, (size, fork)) in records.iter().enumerate() {
            meant.extend(load_record(number as u64, &vec![number as u8 | 0x80; size + 1]));
            if meant.len() > flushed + 4096 {
                file.extend_from_slice(&meant[flushed..][..4096]);
                flushed += 4096;
            }
            children.extend(fork.map(|delay| (number + delay * delay * 10, flushed..meant.len())));
            for (_, buffer) in children.iter().filter(|(turn, _)| *turn == number) {
                file.extend_from_slice(&meant[buffer.clone()]);
            }
        }
        file.extend_from_slice(&meant[flushed..]);
        let scratch = Scratch::new();
        scratch.write("forked.dump", &file);
        let json = scratch.run(&["inspect", "forked.dump", "--json"]).success().json();
        let faults = json["faults"].as_array().unwrap();
        prop_assert!(faults.iter().all(|fault| fault["is_loss"] == false), "{json:#}");
        // A buffer that starts with a record damages nothing, and its loads are simply repeated.
        let repeated = faults.iter().find(|fault| fault["code"] == "repeated-index");
        let repeated = repeated.map_or(0, |fault| fault["count"].as_u64().unwrap() as usize);
        prop_assert_eq!(&json["usable"]["with_code"], records.len() + repeated, "{:#}", json);
    }

    /// Each record is whole, or loses its start or its end, as when two writers share a file.
    #[test]
    fn every_whole_load_survives_torn_neighbours(
        records in prop::collection::vec((prop::collection::vec(any::<u8>(), 1..200), 0..6u8, any::<prop::sample::Index>()), 1..20),
    ) {
        let mut dump = Dump::new(PID);
        let mut whole = vec![dump.offset() as u64];
        dump.garbage(&load_record(0, &NOPS));
        let (mut follows_tear, mut ends, mut stated_ends) = (false, Vec::new(), Vec::new());
        for ((code, fate, place), number) in records.iter().zip(1..) {
            let record = load_record(number, code);
            let (head, tail) = record.split_at(1 + place.index(record.len() - 1));
            follows_tear = *fate < 2 && !follows_tear;
            if !follows_tear {
                whole.push(dump.offset() as u64);
            } else if *fate == 0 {
                stated_ends.push((dump.offset() + record.len()) as u64);
            }
            dump.garbage(if !follows_tear { &record } else if *fate == 0 { head } else { tail });
            ends.push(dump.offset() as u64);
        }
        // A torn record that ends by chance where another does is a sound one to any reader.
        prop_assume!(stated_ends.iter().all(|end| !ends.contains(end)));
        let scratch = Scratch::new();
        scratch.write("torn.dump", dump.bytes());
        let json = scratch.run(&["inspect", "torn.dump", "--records", "--json"]).success().json();
        let loads = json["records"].as_array().unwrap().iter().filter(|it| it["kind"] == "load");
        prop_assert_eq!(loads.map(|it| it["offset"].as_u64().unwrap()).collect::<Vec<_>>(), whole);
    }
}
