//! Cranelift's function builder, narrowed to what we need: every value is a word.

use std::ptr;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self, AbiParam, Block, BlockArg, InstBuilder, MemFlagsData, Signature};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder, FunctionBuilderContext};

use super::REGISTERS;
use crate::value::{Value, tag};

/// A word that the compiled code will compute.
pub type Word = ir::Value;

fn signature(convention: CallConv, parameters: usize) -> Signature {
    let word = AbiParam::new(I64);
    Signature { params: vec![word; parameters], returns: vec![word], call_conv: convention }
}

/// The signature of every compiled lambda: the closure, the call and the arguments.
pub fn lisp_signature() -> Signature {
    signature(CallConv::Tail, 2 + REGISTERS)
}

pub fn c_signature(target: TargetFrontendConfig, parameters: usize) -> Signature {
    signature(target.default_call_conv, parameters)
}

pub struct Emitter<'a> {
    builder: FunctionBuilder<'a>,
    target: TargetFrontendConfig,
    /// The parameters of the function.
    pub parameters: Vec<Word>,
}

impl<'a> Emitter<'a> {
    pub fn new(
        function: &'a mut ir::Function,
        context: &'a mut FunctionBuilderContext,
        target: TargetFrontendConfig,
    ) -> Emitter<'a> {
        let mut builder = FunctionBuilder::new(function, context);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        Emitter { parameters: builder.block_params(entry).to_vec(), builder, target }
    }

    pub fn finish(mut self) {
        self.builder.seal_all_blocks();
        self.builder.finalize(self.target);
    }

    pub fn ins(&mut self) -> FuncInstBuilder<'_, 'a> {
        self.builder.ins()
    }

    /// A new block that receives `parameters` words.
    pub fn block(&mut self, parameters: usize) -> Block {
        let block = self.builder.create_block();
        for _ in 0..parameters {
            self.builder.append_block_param(block, I64);
        }
        block
    }

    /// A block that is seldom reached, and so is placed out of the way.
    pub fn cold_block(&mut self) -> Block {
        let block = self.block(0);
        self.builder.set_cold_block(block);
        block
    }

    /// Goes on emitting in `block`, and returns its parameters.
    pub fn enter(&mut self, block: Block) -> Vec<Word> {
        self.builder.switch_to_block(block);
        self.builder.block_params(block).to_vec()
    }

    pub fn jump(&mut self, block: Block, arguments: &[Word]) {
        let arguments: Vec<_> = arguments.iter().copied().map(BlockArg::Value).collect();
        self.ins().jump(block, &arguments);
    }

    /// Goes to `yes` unless `condition` is zero.
    pub fn branch(&mut self, condition: Word, yes: Block, no: Block) {
        self.ins().brif(condition, yes, &[], no, &[]);
    }

    /// Leaves for `exit` unless `condition` is zero.
    pub fn leave_if(&mut self, condition: Word, exit: Block) {
        let next = self.block(0);
        self.branch(condition, exit, next);
        self.enter(next);
    }

    /// Leaves for `exit` if `condition` is zero.
    pub fn leave_unless(&mut self, condition: Word, exit: Block) {
        let next = self.block(0);
        self.branch(condition, next, exit);
        self.enter(next);
    }

    /// Leaves for `exit` if `word` is `value`.
    pub fn leave_on(&mut self, word: Word, value: Value, exit: Block) {
        let matches = self.ins().icmp_imm_s(IntCC::Equal, word, value.bits() as i64);
        self.leave_if(matches, exit);
    }

    pub fn integer(&mut self, bits: usize) -> Word {
        self.ins().iconst(I64, bits as i64)
    }

    pub fn constant(&mut self, value: Value) -> Word {
        self.integer(value.bits())
    }

    /// The bits of `word`, if it is a constant.
    pub fn known(&self, word: Word) -> Option<usize> {
        let graph = &self.builder.func.dfg;
        match graph.insts[graph.value_def(word).inst()?] {
            ir::InstructionData::UnaryImm { opcode: ir::Opcode::Iconst, imm } => Some(imm.bits() as usize),
            _ => None,
        }
    }

    pub fn address<T>(&mut self, target: &'static T) -> Word {
        self.integer(ptr::from_ref(target).expose_provenance())
    }

    /// A word that is zero only if `value` has this tag.
    pub fn tag_mismatch(&mut self, value: Word, tag: usize) -> Word {
        let address = self.ins().iadd_imm_s(value, -(tag as i64));
        self.ins().band_imm_s(address, tag::MASK as i64)
    }

    pub fn load(&mut self, base: Word, offset: i32) -> Word {
        self.ins().load(I64, MemFlagsData::trusted(), base, offset)
    }

    pub fn store(&mut self, word: Word, base: Word, offset: i32) {
        self.ins().store(MemFlagsData::trusted(), word, base, offset);
    }

    /// The address of `words` words in the machine frame.
    pub fn scratch(&mut self, words: usize) -> Word {
        let slot = ir::StackSlotData::new(ir::StackSlotKind::ExplicitSlot, field(words, 0) as u32, 3);
        let slot = self.builder.create_sized_stack_slot(slot);
        self.ins().stack_addr(I64, slot, 0)
    }

    fn call_with(&mut self, signature: Signature, code: Word, arguments: &[Word]) -> Word {
        let signature = self.builder.import_signature(signature);
        let call = self.ins().call_indirect(signature, code, arguments);
        self.builder.inst_results(call)[0]
    }

    /// Calls a function in [`super::runtime`].
    pub fn call_rust(&mut self, function: *const (), arguments: &[Word]) -> Word {
        let code = self.integer(function.expose_provenance());
        self.call_with(c_signature(self.target, arguments.len()), code, arguments)
    }

    pub fn call_lisp(&mut self, code: Word, arguments: &[Word]) -> Word {
        self.call_with(lisp_signature(), code, arguments)
    }

    pub fn tail_call_lisp(&mut self, code: Word, arguments: &[Word]) {
        let signature = self.builder.import_signature(lisp_signature());
        self.ins().return_call_indirect(signature, code, arguments);
    }
}

/// The offset of an object's word number `index`, from an address that carries `tag`.
pub fn field(index: usize, tag: usize) -> i32 {
    (index * size_of::<Value>()) as i32 - tag as i32
}
