//! Reads the lines that are added to a file, even if it is emptied and begun again.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use crate::os;
use crate::os::FileId;
use crate::util::limits::NAME_BYTES;

const CHUNK_BYTES: usize = 64 << 10;
const REMEMBERED_BYTES: usize = 256;

/// How far a file has been read, and enough about it to notice if it is no longer that file.
#[derive(Default)]
pub struct Bookmark {
    file: FileId,
    offset: u64,
    last_bytes: Vec<u8>,
    /// When an earlier run last wrote the file. Kept until something is read.
    left_at: Option<SystemTime>,
}

impl Bookmark {
    /// Skips all that `file` holds now.
    pub fn at_end(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let offset = metadata.len();
        let last_bytes = bytes_before(file, offset)?;
        Ok(Self {
            file: os::file_id(&metadata),
            offset,
            last_bytes,
            left_at: metadata.modified().ok(),
        })
    }

    fn holds_in(&self, file: &File) -> io::Result<bool> {
        let metadata = file.metadata()?;
        // Without address randomisation, a second run writes just what the first did.
        let is_rewritten = metadata.len() == self.offset
            && self
                .left_at
                .is_some_and(|left_at| metadata.modified().is_ok_and(|time| time != left_at));
        let is_same = os::file_id(&metadata) == self.file && !is_rewritten;
        Ok(is_same && bytes_before(file, self.offset).is_ok_and(|bytes| bytes == self.last_bytes))
    }
}

fn bytes_before(file: &File, offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; offset.min(REMEMBERED_BYTES as u64) as usize];
    let start = offset - bytes.len() as u64;
    file.read_exact_at(&mut bytes, start).map(|()| bytes)
}

pub struct Tail {
    pub file: File,
    bookmark: Bookmark,
    /// The start of a line whose end is not written yet.
    unfinished: Vec<u8>,
    chunk: Vec<u8>,
}

impl Tail {
    pub fn new(file: File, bookmark: Bookmark) -> Self {
        Self { file, bookmark, unfinished: Vec::new(), chunk: vec![0; CHUNK_BYTES] }
    }

    /// Gives `visit` the whole lines added since the last call, some at a time. Returns a time
    /// before which the last of them was not there, if the file's date tells one.
    pub fn read(&mut self, mut visit: impl FnMut(&[u8])) -> io::Result<Option<SystemTime>> {
        let metadata = self.file.metadata()?;
        if !self.bookmark.holds_in(&self.file)? {
            self.bookmark = Bookmark { file: os::file_id(&metadata), ..Bookmark::default() };
            self.unfinished.clear();
        }
        let bookmark = &mut self.bookmark;
        while bookmark.offset < metadata.len() {
            let len = self.file.read_at(&mut self.chunk, bookmark.offset)?;
            if len == 0 {
                break;
            }
            let added = &self.chunk[..len];
            bookmark.offset += len as u64;
            bookmark.left_at = None;
            bookmark.last_bytes.extend(&added[len.saturating_sub(REMEMBERED_BYTES)..]);
            bookmark.last_bytes.drain(..bookmark.last_bytes.len().saturating_sub(REMEMBERED_BYTES));

            let (whole, rest) =
                added.split_at(memchr::memrchr(b'\n', added).map_or(0, |end| end + 1));
            if !whole.is_empty() {
                self.unfinished.extend(whole);
                visit(&self.unfinished);
                self.unfinished.clear();
            }
            // A line that is longer than this has a name past the limit, and is refused for that.
            if self.unfinished.len() < NAME_BYTES + CHUNK_BYTES {
                self.unfinished.extend(rest);
            }
        }
        let is_at_end = self.unfinished.is_empty() && bookmark.offset >= metadata.len();
        Ok(if is_at_end { metadata.modified().ok() } else { None })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;

    fn added(tail: &mut Tail) -> String {
        let mut text = Vec::new();
        tail.read(|lines| text.extend(lines)).unwrap();
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn only_what_this_run_wrote_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("map");
        for (now, wanted) in
            [("old\nnew\n", "new\n"), ("a\n", "a\n"), ("longer\n", "longer\n"), ("old\n", "old\n")]
        {
            fs::write(&path, "old\n").unwrap();
            let file = File::open(&path).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
            let bookmark = Bookmark::at_end(&file).unwrap();
            let mut tail = Tail::new(file, bookmark);
            assert_eq!(added(&mut tail), "");
            fs::write(&path, now).unwrap();
            assert_eq!(added(&mut tail), wanted);
            assert_eq!(added(&mut tail), "");
        }
    }

    #[test]
    fn a_line_is_held_back_until_it_ends() {
        let file = tempfile::tempfile().unwrap();
        let mut tail = Tail::new(file.try_clone().unwrap(), Bookmark::default());
        let long = "x".repeat(3 * CHUNK_BYTES);
        file.write_all_at(format!("one\n{long}").as_bytes(), 0).unwrap();
        assert_eq!(added(&mut tail), "one\n");
        file.write_all_at(b"\n", 4 + long.len() as u64).unwrap();
        assert_eq!(added(&mut tail), long + "\n");
    }
}
