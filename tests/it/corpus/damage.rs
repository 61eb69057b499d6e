//! Dumps that their runtimes damaged.

use super::*;

#[test]
fn a_forking_python_yields_each_load_once_and_no_warning_of_damage() {
    let case = Case::unpack("cpython313-fork");
    // A whole load states its size, which its name and code fill exactly.
    let mut loads = std::collections::HashSet::new();
    for file in case.files().iter().filter(|file| file.ends_with(".dump")) {
        let dump = case.read(file);
        for name_start in (56..dump.len()).filter(|start| dump[*start..].starts_with(b"py::")) {
            let record = &dump[name_start - 56..];
            let name_size = record[56..].iter().position(|byte| *byte == 0).unwrap_or(0) as u64 + 1;
            let size = u64::from(Endian::Little.u32(record, 4));
            let code_size = Endian::Little.u64(record, 40);
            let is_whole =
                size <= record.len() as u64 && size.wrapping_sub(code_size) == 56 + name_size;
            if Endian::Little.u32(record, 0) == 0 && is_whole {
                loads.insert(record[..size as usize].to_vec());
            }
        }
    }
    let injected = case.inject(&[]);
    assert_eq!(injected.json["functions"], loads.len());
    assert!(!injected.warnings().contains(&"dump-damaged"), "{:?}", injected.warnings());
}
