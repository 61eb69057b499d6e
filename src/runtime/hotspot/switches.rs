//! How the JVM is made to report its code.

use crate::runtime::{PROGRAM, Program};

pub(super) const PROGRAMS: &[Program] =
    &[Program { name: "Java", binaries: &["java", "libjvm"], switch: super::ADVICE, ..PROGRAM }];
