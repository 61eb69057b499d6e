//! One row of a CFI table: how to get the caller's registers at one address.

use gimli::{
    BaseAddresses, CfaRule, Encoding, EndianSlice, Evaluation, EvaluationResult,
    FrameDescriptionEntry, LittleEndian, Location, RegisterRule, UnwindExpression, UnwindSection,
    Value,
};

use super::End;
use super::frame::{Frame, Memory, REGISTERS};
use super::machine::Machine;

pub type Bytes<'data> = EndianSlice<'data, LittleEndian>;
pub type Context = gimli::UnwindContext<usize>;

/// A row is found by running its entry from the start. Real entries have a few kilobytes at most.
pub const LONGEST_ENTRY: usize = 1 << 16;
const LONGEST_EXPRESSION: usize = 128;

pub struct Row {
    cfa: Cfa,
    return_address: Rule,
    return_register: u16,
    /// The registers that the caller has other values in.
    saved: Box<[(u16, Rule)]>,
    pub is_signal_frame: bool,
    /// How many bytes of CFI it was found in.
    pub entry_len: usize,
}

/// The canonical frame address, which is the caller's stack pointer.
enum Cfa {
    Register { register: u16, offset: i64 },
    Expression(Box<[u8]>),
}

enum Rule {
    Undefined,
    InRegister(u16),
    AtOffset(i64),
    IsOffset(i64),
    AtExpression(Box<[u8]>),
    IsExpression(Box<[u8]>),
}

impl Row {
    /// `None` if the entry is damaged, or says something that no compiler does.
    pub fn new<'data>(
        section: &impl UnwindSection<Bytes<'data>>,
        bases: &BaseAddresses,
        fde: &FrameDescriptionEntry<Bytes<'data>>,
        address: u64,
        context: &mut Context,
    ) -> Option<Self> {
        let entry_len = fde.entry_len() + fde.cie().entry_len();
        if entry_len > LONGEST_ENTRY {
            return None;
        }
        let row = fde.unwind_info_for_address(section, bases, context, address).ok()?;
        let cfa = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Cfa::Register { register: register.0, offset }
            }
            CfaRule::Expression(expression) => Cfa::Expression(copy(section, expression)?),
        };
        let return_register = fde.cie().return_address_register().0;
        let mut return_address = Rule::InRegister(return_register);
        let mut saved = Vec::new();
        for (register, rule) in row.registers() {
            if register.0 == return_register {
                return_address = Rule::new(section, register.0, rule)?;
            } else if register.0 < REGISTERS {
                saved.push((register.0, Rule::new(section, register.0, rule)?));
            }
        }
        let is_signal_frame = fde.is_signal_trampoline();
        Some(Self {
            cfa,
            return_address,
            return_register,
            saved: saved.into(),
            is_signal_frame,
            entry_len,
        })
    }

    /// That of x86-64 code which has saved no register, and has `size` bytes on the stack, its
    /// return address included.
    pub fn of_plain_x86_frame(size: i64) -> Self {
        Self {
            cfa: Cfa::Register { register: gimli::X86_64::RSP.0, offset: size },
            return_address: Rule::AtOffset(-8),
            return_register: gimli::X86_64::RA.0,
            saved: Box::default(),
            is_signal_frame: false,
            entry_len: 0,
        }
    }

    /// Makes `frame` its caller's.
    pub fn leave(&self, frame: &mut Frame, memory: &Memory) -> Result<(), End> {
        if matches!(self.return_address, Rule::Undefined) {
            return Err(End::Root);
        }
        let cfa = self.cfa(frame, memory)?;
        let return_address = self.return_address.value(cfa, frame, memory)?;
        let callee = frame.clone();
        let stack_pointer = frame.machine.stack_pointer();
        frame.set(stack_pointer, Some(cfa));
        frame.set(self.return_register, None);
        for (register, rule) in &self.saved {
            // Compilers do not say that an epilogue has popped a register, which it then holds.
            let is_popped =
                matches!(rule, Rule::AtOffset(at) if cfa.wrapping_add_signed(*at) < memory.start);
            if !is_popped {
                frame.set(*register, rule.value(cfa, &callee, memory).ok());
            }
        }
        frame.return_to(return_address, frame.get(stack_pointer).ok_or(End::Lost)?, memory)?;
        frame.is_interrupted = self.is_signal_frame;
        Ok(())
    }

    fn cfa(&self, frame: &Frame, memory: &Memory) -> Result<u64, End> {
        match &self.cfa {
            Cfa::Register { register, offset } => match frame.get(*register) {
                Some(value) => Ok(value.wrapping_add_signed(*offset)),
                None => self.cfa_by_frame_pointer(frame).ok_or(End::Lost),
            },
            Cfa::Expression(expression) => evaluate(expression, None, frame, memory),
        }
    }

    /// On aarch64, a frame pointer does not tell its caller's stack pointer. But a function that
    /// saves the frame pointer beside its return address points its own at that pair.
    fn cfa_by_frame_pointer(&self, frame: &Frame) -> Option<u64> {
        let register = frame.machine.frame_pointer();
        let (_, saved) = self.saved.iter().find(|(saved, _)| *saved == register)?;
        match (frame.machine, saved, &self.return_address) {
            (Machine::Aarch64, Rule::AtOffset(pair), Rule::AtOffset(second))
                if pair.wrapping_add(8) == *second =>
            {
                Some(frame.get(register)?.wrapping_add_signed(pair.wrapping_neg()))
            }
            _ => None,
        }
    }
}

impl Rule {
    fn new<'data>(
        section: &impl UnwindSection<Bytes<'data>>,
        register: u16,
        rule: &RegisterRule<usize>,
    ) -> Option<Self> {
        Some(match *rule {
            RegisterRule::Undefined => Self::Undefined,
            RegisterRule::SameValue => Self::InRegister(register),
            RegisterRule::Register(other) => Self::InRegister(other.0),
            RegisterRule::Offset(offset) => Self::AtOffset(offset),
            RegisterRule::ValOffset(offset) => Self::IsOffset(offset),
            RegisterRule::Expression(it) => Self::AtExpression(copy(section, it)?),
            RegisterRule::ValExpression(it) => Self::IsExpression(copy(section, it)?),
            RegisterRule::Architectural | RegisterRule::Constant(_) => return None,
        })
    }

    #[inline]
    fn value(&self, cfa: u64, frame: &Frame, memory: &Memory) -> Result<u64, End> {
        match self {
            Self::Undefined => Err(End::Lost),
            Self::InRegister(register) => frame.get(*register).ok_or(End::Lost),
            Self::AtOffset(offset) => memory.read(cfa.wrapping_add_signed(*offset)),
            Self::IsOffset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            Self::AtExpression(it) => memory.read(evaluate(it, Some(cfa), frame, memory)?),
            Self::IsExpression(it) => evaluate(it, Some(cfa), frame, memory),
        }
    }
}

fn copy<'data>(
    section: &impl UnwindSection<Bytes<'data>>,
    expression: UnwindExpression<usize>,
) -> Option<Box<[u8]>> {
    let bytes = expression.get(section).ok()?.0.slice();
    (bytes.len() <= LONGEST_EXPRESSION).then(|| bytes.into())
}

#[cold]
fn evaluate(bytes: &[u8], cfa: Option<u64>, frame: &Frame, memory: &Memory) -> Result<u64, End> {
    const ENCODING: Encoding =
        Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = Evaluation::new(Bytes::new(bytes, LittleEndian), ENCODING);
    evaluation.set_max_iterations(LONGEST_EXPRESSION as u32);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state {
            Ok(EvaluationResult::Complete) => break,
            Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                // The CFI of a PLT goes by where in an entry the instruction pointer is.
                let is_rip = frame.machine == Machine::X86_64 && register == gimli::X86_64::RA;
                let value = if is_rip { Some(frame.address) } else { frame.get(register.0) };
                evaluation.resume_with_register(Value::Generic(value.ok_or(End::Lost)?))
            }
            Ok(EvaluationResult::RequiresMemory { address, size: 8, .. }) => {
                evaluation.resume_with_memory(Value::Generic(memory.read(address)?))
            }
            _ => return Err(End::Lost),
        };
    }
    match evaluation.as_result().last().map(|piece| &piece.location) {
        Some(Location::Address { address }) => Ok(*address),
        _ => Err(End::Lost),
    }
}
