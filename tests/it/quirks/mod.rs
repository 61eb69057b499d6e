//! What runtimes really write, each fault on an input made for it.

mod damage;
mod hotspot;
mod hotspot_trees;
mod judge;
mod limits;
mod lines;
mod maps;
mod oprofile;
mod records;
mod source_maps;
mod unwinding;
mod v8;
mod v8_log;
mod v8_rows;
