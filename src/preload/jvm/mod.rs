//! The JVMTI agent. It writes each compiled method and stub to a jitdump, with its inline tree.
//!
//! It takes no lock, and asks the JVM afresh for each compilation. So it can hold up no thread, and
//! keeps no name or line that the unloading or redefinition of a class would make false.

mod dump;
mod flags;
mod hotspot;
mod jvmti;
mod loaded;
mod method;
mod numbered_classes;
mod siblings;
mod tree;

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64};

use self::dump::{Code, Dump, now};
use self::flags::Positions;
use self::jvmti::{Callbacks, CompileInfo, Event, JavaVm, Jvmti, MethodId};
use self::tree::Tree;

const MILLISECOND: u64 = 1_000_000;
/// The longest that code is taken to have run before the JVM's service thread tells of it.
const LONGEST_DELAY: u64 = 100 * MILLISECOND;
/// How long a compilation that began before the agent came is taken to go on.
const LONGEST_COMPILATION: u64 = 1000 * MILLISECOND;

const JNI_OK: i32 = 0;
const JNI_ERR: i32 = -1;

/// A fork that is given its parent's arguments, as JMH's are, loads the agent twice.
static IS_STARTED: AtomicBool = AtomicBool::new(false);
static DUMP: Dump = Dump::new();
/// When the JVM last told of freed code, or else when the dump was begun.
static LAST_UNLOAD: AtomicU64 = AtomicU64::new(0);
/// From when on compiled methods have true positions between their safepoints.
static POSITIONS_FROM: AtomicU64 = AtomicU64::new(u64::MAX);

/// The entry for `-agentpath`. It never fails, as that would end the JVM.
///
/// # Safety
///
/// Only a JVM may call it, as JVMTI describes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Agent_OnLoad(vm: JavaVm, options: *const c_char, _: *mut c_void) -> i32 {
    if IS_STARTED.swap(true, SeqCst) {
        return JNI_OK;
    }
    // SAFETY: the options are a C string or null.
    let Some(jvmti) = start(vm, unsafe { c_string(options) }) else { return JNI_OK };
    if flags::positions(jvmti) != Positions::Never {
        POSITIONS_FROM.store(0, SeqCst);
    }
    jvmti.enable(Event::VmInit);
    enable_code_events(jvmti);
    JNI_OK
}

/// The entry for `jcmd PID JVMTI.agent_load`, which prints the result.
///
/// # Safety
///
/// Only a JVM may call it, as JVMTI describes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Agent_OnAttach(vm: JavaVm, options: *const c_char, _: *mut c_void) -> i32 {
    if IS_STARTED.swap(true, SeqCst) {
        return JNI_OK;
    }
    // SAFETY: the options are a C string or null.
    let Some(jvmti) = start(vm, unsafe { c_string(options) }) else { return JNI_ERR };
    let positions = flags::positions(jvmti);
    if positions == Positions::Always {
        POSITIONS_FROM.store(0, SeqCst);
    }
    enable_code_events(jvmti);
    jvmti.repeat(Event::DynamicCodeGenerated);
    jvmti.repeat(Event::CompiledMethodLoad);
    if positions == Positions::WithAgent {
        POSITIONS_FROM.store(now().saturating_add(LONGEST_COMPILATION), SeqCst);
    }
    JNI_OK
}

/// Begins the dump in `folder`. After a failure, another load may try again.
fn start(vm: JavaVm, folder: &[u8]) -> Option<Jvmti> {
    let callbacks = Callbacks::new(on_vm_init, on_method, on_unload, on_stub);
    let started = Jvmti::new(vm, &callbacks).and_then(|jvmti| {
        loaded::prepare(vm, jvmti);
        LAST_UNLOAD.store(DUMP.begin(folder)?, SeqCst);
        Some(jvmti)
    });
    IS_STARTED.store(started.is_some(), SeqCst);
    started
}

fn enable_code_events(jvmti: Jvmti) {
    jvmti.enable(Event::CompiledMethodUnload);
    jvmti.enable(Event::CompiledMethodLoad);
    jvmti.enable(Event::DynamicCodeGenerated);
}

/// From JDK 9 on, methods are compiled while the modules are set up, and no agent is told of them.
unsafe extern "C" fn on_vm_init(jvmti: Jvmti, _jni: *mut c_void, _thread: *mut c_void) {
    jvmti.repeat(Event::CompiledMethodLoad);
}

unsafe extern "C" fn on_method(
    jvmti: Jvmti,
    method: MethodId,
    size: i32,
    start: *const c_void,
    _map_length: i32,
    _map: *const c_void,
    info: *const CompileInfo,
) {
    let Some(code) = Code::new(start, size) else { return };
    let told = now();
    // The JVM tells of loads and unloads late but in order, so no other code has lain here since
    // the last unload. Dated later, the method's first samples would get a dead method's name.
    let time = told.saturating_sub(LONGEST_DELAY).max(LAST_UNLOAD.load(SeqCst));
    let tree = if told >= POSITIONS_FROM.load(SeqCst) {
        // SAFETY: the JVM keeps its records until this callback returns.
        Tree::new(jvmti, method, code, unsafe { jvmti::stacks(info) })
    } else {
        Tree::without_positions(jvmti, method)
    };
    DUMP.add(time, tree.line_record(time, code), tree.name(), code);
}

unsafe extern "C" fn on_unload(_: Jvmti, _: MethodId, _start: *const c_void) {
    LAST_UNLOAD.store(now(), SeqCst);
}

unsafe extern "C" fn on_stub(_: Jvmti, name: *const c_char, start: *const c_void, size: i32) {
    if let Some(code) = Code::new(start, size) {
        // SAFETY: the JVM keeps the name until this callback returns.
        DUMP.add(now(), Vec::new(), unsafe { c_string(name) }, code);
    }
}

/// The bytes of a C string, or none for a null pointer.
///
/// # Safety
///
/// `text` must be null, or a C string that outlives the result.
unsafe fn c_string<'a>(text: *const c_char) -> &'a [u8] {
    if text.is_null() {
        return b"";
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(text) }.to_bytes()
}
