//! Recordings going in and coming out.

mod builders;
mod damaged;
mod forms;
mod newest;
