//! HotSpot, the JVM of OpenJDK.

use super::{Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        binaries: &["java", "libjvm"],
        switch: "run Java with -agentpath:libperf-jvmti.so -XX:+PreserveFramePointer",
    }],
    ..UNKNOWN
};
