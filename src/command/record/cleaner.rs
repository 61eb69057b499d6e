//! A process that ends the command and removes the staging folder if `record` is killed.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// It acts when its input ends before a line has come. Each process is stopped first, so that it
/// starts no other while its children are listed.
const SCRIPT: &str = r#"
end() {
    kill -STOP "$1" || return
    for child in $(command -p cat /proc/"$1"/task/*/children); do end "$child"; done
    kill -KILL "$1"
}
read -r _ || end "$COMMAND"
read -r _ || command -p rm -rf "$FOLDER"
"#;

/// Dropping it lets it go without doing anything.
pub struct Cleaner {
    shell: Child,
    lines_owed: usize,
}

impl Cleaner {
    pub fn start(command: u32, folder: &Path) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        // As variables, they keep our name out of its command line, where `pkill -f` would see it.
        shell.args(["-c", SCRIPT]).env("COMMAND", command.to_string()).env("FOLDER", folder);
        // A group of its own outlives a signal to ours.
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(Self { shell: shell.spawn()?, lines_owed: 2 })
    }

    pub fn pid(&self) -> u32 {
        self.shell.id()
    }

    /// For when the command has been waited for, and its PID can become another's.
    pub fn forget_command(&mut self) {
        self.send_line();
    }

    fn send_line(&mut self) {
        self.lines_owed -= 1;
        if let Some(input) = &mut self.shell.stdin {
            let _ = input.write_all(b"\n");
        }
    }
}

impl Drop for Cleaner {
    fn drop(&mut self) {
        while self.lines_owed > 0 {
            self.send_line();
        }
        let _ = self.shell.wait();
    }
}
