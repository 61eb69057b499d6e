//! What the JVM tells of one method.

use alloc::vec::Vec;

use super::jvmti::{Jvmti, LineEntry, MethodId};
use super::siblings::{self, Siblings};

#[derive(Default)]
pub struct Method {
    /// Such as `Ljava/lang/String;length()I`, which perf demangles.
    pub name: Vec<u8>,
    /// Such as `java/lang/String.java`. Empty if the class names none.
    pub file: Vec<u8>,
    pub siblings: Siblings,
    /// By rising bytecode index.
    lines: Vec<LineEntry>,
}

impl Method {
    pub fn new(jvmti: Jvmti, id: MethodId) -> Self {
        let Some(class) = jvmti.class_of(id) else {
            return Self { name: b"<unloaded method>".to_vec(), ..Self::default() };
        };
        let signature = jvmti.signature(class);
        let (name, descriptor) = jvmti.name_and_descriptor(id);
        let file = path_of(&signature, &jvmti.source_file(class));
        let mut lines = if file.is_empty() { Vec::new() } else { jvmti.line_table(id) };
        lines.sort_by_key(|entry| entry.bytecode_index);
        let siblings = siblings::of(jvmti, class, id);
        Self { name: [signature, name, descriptor].concat(), file, siblings, lines }
    }

    /// 0 if there is none. A negative index stands for the method's entry.
    pub fn line_at(&self, bytecode_index: i32) -> u32 {
        let index = i64::from(bytecode_index.max(0));
        let begun = self.lines.partition_point(|entry| entry.bytecode_index <= index);
        let entry = begun.checked_sub(1).and_then(|last| self.lines.get(last));
        entry.map_or(0, |entry| entry.line.max(0) as u32)
    }
}

/// Puts the folders of a class's package before its source file, unless that is a path already.
fn path_of(signature: &[u8], source_file: &[u8]) -> Vec<u8> {
    if source_file.is_empty() || source_file.contains(&b'/') {
        return source_file.to_vec();
    }
    // Up to JDK 14, an anonymous class has a slash and a number after its name.
    let class = signature.strip_prefix(b"L").unwrap_or(signature);
    let mut parts: Vec<&[u8]> = class.split_inclusive(|&byte| byte == b'/').collect();
    if parts.pop().and_then(<[u8]>::first).is_some_and(u8::is_ascii_digit) {
        parts.pop();
    }
    parts.push(source_file);
    parts.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_the_folders_of_its_package() {
        assert_eq!(path_of(b"La/b/C$D;", b"C.java"), b"a/b/C.java");
        assert_eq!(path_of(b"LC;", b"C.java"), b"C.java");
        assert_eq!(path_of(b"La/C.0x0800;", b"C.java"), b"a/C.java");
        assert_eq!(path_of(b"La/C/1234;", b"C.java"), b"a/C.java");
        assert_eq!(path_of(b"La/C;", b"/src/c.rb"), b"/src/c.rb");
        assert_eq!(path_of(b"La/C;", b""), b"");
    }
}
