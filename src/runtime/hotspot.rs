//! HotSpot, the JVM of OpenJDK.

mod switches;

use super::{Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime { programs: switches::PROGRAMS, ..UNKNOWN };
