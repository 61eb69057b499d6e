//! Finds a class that is loaded already. JVMTI can only list them all, and JNI would load it.

use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::SeqCst;
use core::{mem, ptr};

use super::hotspot;
use super::jvmti::{Class, GET_ENV, JavaVm, Jvmti, Loader};

const JNI_VERSION_1_2: i32 = 0x1_0002;
const EXCEPTION_CLEAR: usize = 17;
const PUSH_LOCAL_FRAME: usize = 19;
const POP_LOCAL_FRAME: usize = 20;
const NEW_STRING_UTF: usize = 167;

type Jni = *const *const *const c_void;
type Object = *const c_void;

static VM: AtomicPtr<*const *const c_void> = AtomicPtr::new(ptr::null_mut());
/// What `ClassLoader.findLoadedClass` calls. It runs no Java code.
static FIND_LOADED_CLASS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

pub fn prepare(vm: JavaVm, jvmti: Jvmti) {
    VM.store(vm.0.cast_mut(), SeqCst);
    FIND_LOADED_CLASS.store(hotspot::symbol(jvmti, c"JVM_FindLoadedClass"), SeqCst);
}

/// Calls a function of JNI's table.
macro_rules! call {
    ($jni:expr, $number:expr => $result:ty $(, $argument:expr => $type:ty)*) => {{
        type Function = unsafe extern "C" fn(Jni $(, $type)*) -> $result;
        mem::transmute::<*const c_void, Function>(*(*$jni).add($number))($jni $(, $argument)*)
    }};
}

/// Gives `read` the class of that name that `loader` has. Only a callback may call this.
pub fn with_class<T>(loader: Loader, name: &CStr, read: impl FnOnce(Class) -> T) -> Option<T> {
    // SAFETY: it is null, or the function of that name, which has had this type since JDK 1.2.
    let find: Option<unsafe extern "C" fn(Jni, Loader, Object) -> Class> =
        unsafe { mem::transmute(FIND_LOADED_CLASS.load(SeqCst)) };
    let (find, jni) = (find?, jni_of_this_thread()?);
    // SAFETY: these are the functions' types, and the references are used only within their frame.
    // A full heap is the only cause of an exception, which the JVM's thread must not find.
    unsafe {
        if call!(jni, PUSH_LOCAL_FRAME => i32, 2 => i32) != 0 {
            call!(jni, EXCEPTION_CLEAR => ());
            return None;
        }
        let name = call!(jni, NEW_STRING_UTF => Object, name.as_ptr() => *const c_char);
        let class = if name.is_null() { Class(0) } else { find(jni, loader, name) };
        call!(jni, EXCEPTION_CLEAR => ());
        let result = (class.0 != 0).then(|| read(class));
        call!(jni, POP_LOCAL_FRAME => Object, ptr::null() => Object);
        result
    }
}

fn jni_of_this_thread() -> Option<Jni> {
    let vm = VM.load(SeqCst).cast_const();
    let mut jni: Jni = ptr::null();
    // SAFETY: `prepare` has run before any callback, and a `JavaVM` starts with a table as JNI does.
    let status = unsafe { call!(vm, GET_ENV => i32, &mut jni => &mut Jni, JNI_VERSION_1_2 => i32) };
    (status == 0).then_some(jni)
}
