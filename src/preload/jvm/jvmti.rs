//! The part of JVMTI that the agent uses, so that building it needs no JDK.
//!
//! The numbers of functions, events and capabilities are those of the specification.

use alloc::vec::Vec;
use core::ffi::{c_char, c_void};
use core::{mem, ptr, slice};

use super::c_string;

const VERSION_1_0: i32 = 0x3001_0000;
const ENABLE: i32 = 1;
/// The place of `GetEnv` in the table of a `JavaVM`.
pub const GET_ENV: usize = 6;

const SET_EVENT_NOTIFICATION_MODE: usize = 2;
const DEALLOCATE: usize = 47;
const GET_CLASS_SIGNATURE: usize = 48;
const GET_SOURCE_FILE_NAME: usize = 50;
const GET_CLASS_METHODS: usize = 52;
const GET_CLASS_LOADER: usize = 57;
const GET_METHOD_NAME: usize = 64;
const GET_METHOD_DECLARING_CLASS: usize = 65;
const GET_LINE_NUMBER_TABLE: usize = 70;
const SET_EVENT_CALLBACKS: usize = 122;
const GENERATE_EVENTS: usize = 123;
const ADD_CAPABILITIES: usize = 142;
const GET_CONSTANT_POOL: usize = 146;

/// `can_get_source_file_name`, `can_get_line_numbers` and
/// `can_generate_compiled_method_load_events`.
const CAPABILITIES: u32 = bit_fields(1 << 11 | 1 << 12 | 1 << 27);
/// `can_get_constant_pool`, which lies in their second word.
const CONSTANT_POOLS: u32 = bit_fields(1 << 3);

/// As C lays them out.
const fn bit_fields(bits: u32) -> u32 {
    if cfg!(target_endian = "big") { bits.reverse_bits() } else { bits }
}

/// `JVMTI_CMLR_INLINE_INFO`
const INLINE_INFO: i32 = 2;

/// Each of these is made only by the JVM, and is valid while the call that brought it lasts.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct JavaVm(pub *const *const *const c_void);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Jvmti(*const *const *const c_void);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct MethodId(usize);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Class(pub usize);

/// 0 stands for the JVM's own.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Loader(usize);

#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Event {
    VmInit = 50,
    CompiledMethodLoad = 68,
    CompiledMethodUnload = 69,
    DynamicCodeGenerated = 70,
}

type OnVmInit = unsafe extern "C" fn(Jvmti, *mut c_void, *mut c_void);
type OnMethod = unsafe extern "C" fn(
    Jvmti,
    MethodId,
    i32,
    *const c_void,
    i32,
    *const c_void,
    *const CompileInfo,
);
type OnUnload = unsafe extern "C" fn(Jvmti, MethodId, *const c_void);
type OnStub = unsafe extern "C" fn(Jvmti, *const c_char, *const c_void, i32);

/// The start of `jvmtiEventCallbacks`, which has a slot for each event from the 50th on.
#[repr(C)]
pub struct Callbacks {
    vm_init: OnVmInit,
    unused: [usize; 17],
    method: OnMethod,
    unload: OnUnload,
    stub: OnStub,
}

impl Callbacks {
    pub fn new(vm_init: OnVmInit, method: OnMethod, unload: OnUnload, stub: OnStub) -> Self {
        Self { vm_init, unused: [0; 17], method, unload, stub }
    }
}

/// `jvmtiLineNumberEntry`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LineEntry {
    pub bytecode_index: i64,
    pub line: i32,
}

/// `jvmtiCompiledMethodLoadRecordHeader`
#[repr(C)]
pub struct CompileInfo {
    kind: i32,
    version: [i32; 2],
    next: *const CompileInfo,
}

/// `jvmtiCompiledMethodLoadInlineRecord`
#[repr(C)]
struct InlineRecord {
    header: CompileInfo,
    count: i32,
    stacks: *const Stack,
}

/// `PCStackInfo`: the methods whose code ends at an address.
#[repr(C)]
pub struct Stack {
    pub end: usize,
    depth: i32,
    methods: *const MethodId,
    bytecode_indexes: *const i32,
}

impl Stack {
    /// Each method with its bytecode index, from the compiled method to the innermost.
    pub fn frames(&self) -> impl Iterator<Item = (MethodId, i32)> {
        // SAFETY: both arrays have `depth` items, and live as long as this record.
        let (methods, indexes) =
            unsafe { (array(self.methods, self.depth), array(self.bytecode_indexes, self.depth)) };
        methods.iter().copied().zip(indexes.iter().copied()).rev()
    }
}

/// The stacks of a compiled method, by rising address.
///
/// # Safety
///
/// `info` must come from a `CompiledMethodLoad` event that outlives the result.
pub unsafe fn stacks<'a>(mut info: *const CompileInfo) -> &'a [Stack] {
    // SAFETY: the records make a list that ends in null, and each one's kind tells its type.
    unsafe {
        while let Some(header) = info.as_ref() {
            if header.kind == INLINE_INFO {
                let record = &*info.cast::<InlineRecord>();
                return array(record.stacks, record.count);
            }
            info = header.next;
        }
    }
    &[]
}

/// # Safety
///
/// `first` must be null, or point to `count` items that outlive the result.
unsafe fn array<'a, T>(first: *const T, count: i32) -> &'a [T] {
    if first.is_null() {
        return &[];
    }
    // SAFETY: the caller vouches for it.
    unsafe { slice::from_raw_parts(first, usize::try_from(count).unwrap_or(0)) }
}

/// Calls a function of the table with arguments of the given types, and tells whether it succeeded.
macro_rules! call {
    ($jvmti:expr, $number:expr, $($argument:expr => $type:ty),*) => {{
        type Function = unsafe extern "C" fn(Jvmti, $($type),*) -> i32;
        let function = mem::transmute::<*const c_void, Function>($jvmti.function($number));
        function($jvmti, $($argument),*) == 0
    }};
}

type Text = *mut c_char;

impl Jvmti {
    /// An environment that has the capabilities and `callbacks`, with no event enabled.
    pub fn new(vm: JavaVm, callbacks: &Callbacks) -> Option<Self> {
        type GetEnv = unsafe extern "C" fn(JavaVm, *mut Jvmti, i32) -> i32;
        let mut jvmti = Self(ptr::null());
        let capabilities = [CAPABILITIES, 0, 0, 0];
        let size = size_of::<Callbacks>() as i32;
        // SAFETY: these are the functions' types, and the JVM copies what it is given.
        let is_ready = unsafe {
            let get_env = mem::transmute::<*const c_void, GetEnv>(*(*vm.0).add(GET_ENV));
            get_env(vm, &mut jvmti, VERSION_1_0) == 0
                && call!(jvmti, ADD_CAPABILITIES, &capabilities => &[u32; 4])
                && call!(jvmti, SET_EVENT_CALLBACKS, callbacks => &Callbacks, size => i32)
        };
        if !is_ready {
            return None;
        }
        // SAFETY: that is the function's type. The agent can do without this one.
        let _ = unsafe { call!(jvmti, ADD_CAPABILITIES, &[0, CONSTANT_POOLS, 0, 0] => &[u32; 4]) };
        Some(jvmti)
    }

    fn function(self, number: usize) -> *const c_void {
        // SAFETY: an environment starts with its table, and all of ours are in that of JDK 6.
        unsafe { *(*self.0).add(number - 1) }
    }

    /// An address in the JVM's library.
    pub fn address_in_jvm(self) -> *const c_void {
        self.function(DEALLOCATE)
    }

    pub fn enable(self, event: Event) {
        type SetMode = unsafe extern "C" fn(Jvmti, i32, Event, *const c_void, ...) -> i32;
        let function = self.function(SET_EVENT_NOTIFICATION_MODE);
        // SAFETY: that is the function's type, and no thread means all of them.
        unsafe {
            mem::transmute::<*const c_void, SetMode>(function)(self, ENABLE, event, ptr::null())
        };
    }

    /// Has the event sent for all the code that is there now, before this returns.
    pub fn repeat(self, event: Event) {
        // SAFETY: that is the function's type.
        let _ = unsafe { call!(self, GENERATE_EVENTS, event => Event) };
    }

    pub fn class_of(self, method: MethodId) -> Option<Class> {
        let mut class = Class(0);
        // SAFETY: that is the function's type. The JVM frees the reference after the callback.
        let is_found = unsafe {
            call!(self, GET_METHOD_DECLARING_CLASS, method => MethodId, &mut class => &mut Class)
        };
        is_found.then_some(class)
    }

    pub fn loader_of(self, class: Class) -> Option<Loader> {
        let mut loader = Loader(0);
        // SAFETY: that is the function's type. The JVM frees the reference after the callback.
        let is_found =
            unsafe { call!(self, GET_CLASS_LOADER, class => Class, &mut loader => &mut Loader) };
        is_found.then_some(loader)
    }

    /// As a class file has it.
    pub fn constant_pool(self, class: Class) -> Vec<u8> {
        let (mut entries, mut len) = (0, 0);
        let mut first = ptr::null_mut();
        // SAFETY: that is the function's type, and it leaves `first` null or allocates the bytes.
        unsafe {
            let _ = call!(self, GET_CONSTANT_POOL, class => Class, &mut entries => &mut i32,
                &mut len => &mut i32, &mut first => &mut *mut u8);
            self.take_array(first, len)
        }
    }

    /// Such as `Ljava/lang/String;`. Like the other texts, it is empty if the JVM has none.
    pub fn signature(self, class: Class) -> Vec<u8> {
        let mut text = ptr::null_mut();
        // SAFETY: that is the function's type, and it leaves `text` null or allocates it.
        unsafe {
            let _ = call!(self, GET_CLASS_SIGNATURE,
                class => Class, &mut text => &mut Text, None => Option<&mut Text>);
            self.take_text(text)
        }
    }

    /// Such as `String.java`.
    pub fn source_file(self, class: Class) -> Vec<u8> {
        let mut text = ptr::null_mut();
        // SAFETY: that is the function's type, and it leaves `text` null or allocates it.
        unsafe {
            let _ = call!(self, GET_SOURCE_FILE_NAME, class => Class, &mut text => &mut Text);
            self.take_text(text)
        }
    }

    /// Such as `length` and `()I`.
    pub fn name_and_descriptor(self, method: MethodId) -> (Vec<u8>, Vec<u8>) {
        let mut name = ptr::null_mut();
        let mut descriptor = ptr::null_mut();
        // SAFETY: that is the function's type, and it leaves each text null or allocates it.
        unsafe {
            let _ = call!(self, GET_METHOD_NAME, method => MethodId, &mut name => &mut Text,
                &mut descriptor => &mut Text, None => Option<&mut Text>);
            (self.take_text(name), self.take_text(descriptor))
        }
    }

    /// In no particular order.
    pub fn line_table(self, method: MethodId) -> Vec<LineEntry> {
        let mut count = 0;
        let mut first = ptr::null_mut();
        // SAFETY: that is the function's type, and it leaves `first` null or allocates the items.
        unsafe {
            let _ = call!(self, GET_LINE_NUMBER_TABLE,
                method => MethodId, &mut count => &mut i32, &mut first => &mut *mut LineEntry);
            self.take_array(first, count)
        }
    }

    pub fn methods(self, class: Class) -> Vec<MethodId> {
        let mut count = 0;
        let mut first = ptr::null_mut();
        // SAFETY: that is the function's type, and it leaves `first` null or allocates the items.
        unsafe {
            let _ = call!(self, GET_CLASS_METHODS,
                class => Class, &mut count => &mut i32, &mut first => &mut *mut MethodId);
            self.take_array(first, count)
        }
    }

    /// # Safety
    ///
    /// `text` must be null or a C string that JVMTI allocated, and is not used again.
    unsafe fn take_text(self, text: Text) -> Vec<u8> {
        // SAFETY: the caller vouches for it, and it is copied before it is freed.
        unsafe {
            let copy = c_string(text).to_vec();
            let _ = call!(self, DEALLOCATE, text => Text);
            copy
        }
    }

    /// # Safety
    ///
    /// `first` must be null or `count` items that JVMTI allocated, and is not used again.
    unsafe fn take_array<T: Copy>(self, first: *mut T, count: i32) -> Vec<T> {
        // SAFETY: the caller vouches for them, and they are copied before they are freed.
        unsafe {
            let copy = array(first, count).to_vec();
            let _ = call!(self, DEALLOCATE, first.cast() => Text);
            copy
        }
    }
}
