//! How the JVM is made to report its code.

use crate::runtime::Program;

pub(super) const PROGRAMS: &[Program] = &[Program {
    binaries: &["java", "libjvm"],
    switch: "run Java with -agentpath:libperf-jvmti.so -XX:+PreserveFramePointer",
}];
