//! What runtimes really write, each fault on an input made for it.

mod damage;
mod judge;
mod limits;
mod lines;
mod maps;
mod oprofile;
mod records;
mod unwinding;
mod v8;
