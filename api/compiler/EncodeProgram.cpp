// From kernel.program to a host program.
//
// Each integer gets a register of its own, and each buffer is just a note of
// where it comes from. What stands before the first launch, branch or loop is
// the setup, which the runtime can run alone.

#include "api/compiler/EncodeProgram.h"

#include "dialects/kernel/Signature.h"
#include "runtime/frit_runtime.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace frit;
using format::Opcode;
using format::Source;

static_assert(ShapedType::kDynamic == FRIT_DYNAMIC);

static format::Type encodeType(Type type, bool isUnsigned) {
  using enum format::Type;
  if (isa<FloatType>(type))
    return type.isF16() ? F16 : type.isBF16() ? BF16 : type.isF32() ? F32 : F64;
  switch (type.isIndex() ? 64 : type.getIntOrFloatBitWidth()) {
  case 1:
    return I1;
  case 8:
    return isUnsigned ? U8 : I8;
  case 16:
    return isUnsigned ? U16 : I16;
  case 32:
    return isUnsigned ? U32 : I32;
  default:
    return isUnsigned ? U64 : I64;
  }
}

static std::unique_ptr<format::ParameterT>
encodeParameter(const Parameter &parameter) {
  auto encoded = std::make_unique<format::ParameterT>();
  encoded->name = parameter.name;
  encoded->type =
      encodeType(getElementTypeOrSelf(parameter.type), parameter.isUnsigned);
  auto tensor = dyn_cast<RankedTensorType>(parameter.type);
  encoded->is_scalar = !tensor;
  if (tensor)
    encoded->shape = tensor.getShape().vec();
  llvm::append_range(encoded->strides, parameter.strides);
  encoded->alignment = std::max<int64_t>(parameter.alignment, 1);
  encoded->donated = parameter.donated;
  return encoded;
}

/// The instruction that is `op`, if one is.
static std::optional<Opcode> getOpcode(Operation *op) {
  auto is = [](Opcode opcode) { return [=](auto) { return opcode; }; };
  std::optional<Opcode> logical =
      TypeSwitch<Operation *, std::optional<Opcode>>(op)
          .Case<arith::AndIOp>(is(Opcode::And))
          .Case<arith::OrIOp>(is(Opcode::Or))
          .Case<arith::XOrIOp>(is(Opcode::Xor))
          .Default(std::nullopt);
  // Arithmetic on narrower integers would have to wrap.
  if (logical || op->getNumResults() != 1 ||
      !op->getResult(0).getType().isIndex())
    return logical;
  return TypeSwitch<Operation *, std::optional<Opcode>>(op)
      .Case<arith::AddIOp>(is(Opcode::Add))
      .Case<arith::SubIOp>(is(Opcode::Sub))
      .Case<arith::MulIOp>(is(Opcode::Mul))
      .Case<arith::DivSIOp>(is(Opcode::Div))
      .Case<arith::FloorDivSIOp>(is(Opcode::FloorDiv))
      .Case<arith::CeilDivSIOp>(is(Opcode::CeilDiv))
      .Case<arith::RemSIOp>(is(Opcode::Rem))
      .Case<arith::MinSIOp>(is(Opcode::Min))
      .Case<arith::MaxSIOp>(is(Opcode::Max))
      .Default(std::nullopt);
}

namespace {

class ProgramEncoder {
public:
  ProgramEncoder(ModuleBuilder &module, format::FunctionT &function)
      : module(module), function(function), code(&function.setup) {}

  LogicalResult encode(kernel::ProgramOp program);

private:
  using Register = uint32_t;

  Register addRegister(int64_t initial = 0) {
    function.registers.push_back(initial);
    return function.registers.size() - 1;
  }
  Register constant(int64_t value);
  /// Adds an instruction that sets a new register.
  Register compute(Opcode opcode, uint32_t a, uint32_t b = 0);
  void assign(Register target, Register value) {
    code->emplace_back(Opcode::CopyIf, target, value, constant(1));
  }
  /// Adds a jump forwards; `land` then makes it arrive at the next instruction.
  size_t jumpUnless(Register condition);
  void land(size_t jump);

  Register get(Value value) const { return registers.at(value); }
  std::vector<Register> get(ValueRange values) const;
  /// The integer as a signed one: a true i1 is -1.
  Register getSigned(Value value);
  LogicalResult define(Value value, Register holder) {
    registers[value] = holder;
    return success();
  }
  LogicalResult define(Value value, Source source, uint32_t a = 0,
                       uint32_t b = 0) {
    operands[value] = {source, a, b};
    return success();
  }

  LogicalResult encodeBlock(Block &block);
  LogicalResult encodeOp(Operation *op);
  LogicalResult encodeOp(arith::ConstantOp op);
  LogicalResult encodeOp(arith::CmpIOp op);
  LogicalResult encodeOp(arith::SelectOp op);
  LogicalResult encodeOp(arith::IndexCastOp op);
  LogicalResult encodeOp(scf::IfOp op);
  LogicalResult encodeOp(scf::ForOp op);
  LogicalResult encodeOp(kernel::DimOp op);
  LogicalResult encodeOp(kernel::StrideOp op);
  LogicalResult encodeOp(kernel::CheckOp op);
  LogicalResult encodeOp(kernel::ResultOp op);
  LogicalResult encodeOp(kernel::ConstantOp op);
  LogicalResult encodeOp(kernel::StatusOp op);
  LogicalResult encodeOp(kernel::WorkspaceOp op);
  LogicalResult encodeOp(kernel::SliceOp op);
  LogicalResult encodeOp(kernel::MapTensorOp op);
  LogicalResult encodeOp(kernel::LaunchOp op);

  ModuleBuilder &module;
  format::FunctionT &function;
  /// The setup, and later the body.
  std::vector<format::Instruction> *code;
  std::map<int64_t, Register> constants;
  DenseMap<Value, Register> registers;
  /// The buffers, and the scalar arguments.
  DenseMap<Value, format::Operand> operands;
};

} // namespace

static LogicalResult refuse(Operation *op) {
  return op->emitOpError("cannot run in a host program");
}

static uint32_t getPosition(Value argument) {
  return cast<BlockArgument>(argument).getArgNumber();
}

ProgramEncoder::Register ProgramEncoder::constant(int64_t value) {
  auto [known, isNew] = constants.try_emplace(value);
  if (isNew)
    known->second = addRegister(value);
  return known->second;
}

ProgramEncoder::Register ProgramEncoder::compute(Opcode opcode, uint32_t a,
                                                 uint32_t b) {
  return code->emplace_back(opcode, addRegister(), a, b).target();
}

size_t ProgramEncoder::jumpUnless(Register condition) {
  code->emplace_back(Opcode::JumpUnless, 0, condition, 0);
  return code->size() - 1;
}

void ProgramEncoder::land(size_t jump) {
  (*code)[jump] = {Opcode::JumpUnless, uint32_t(code->size()),
                   (*code)[jump].a(), 0};
}

std::vector<uint32_t> ProgramEncoder::get(ValueRange values) const {
  std::vector<Register> holders;
  for (Value value : values)
    holders.push_back(get(value));
  return holders;
}

ProgramEncoder::Register ProgramEncoder::getSigned(Value value) {
  return value.getType().isInteger(1)
             ? compute(Opcode::Sub, constant(0), get(value))
             : get(value);
}

LogicalResult ProgramEncoder::encodeOp(arith::ConstantOp op) {
  auto integer = dyn_cast<IntegerAttr>(op.getValue());
  if (!integer)
    return refuse(op);
  APInt value = integer.getValue();
  return define(op, constant(value.getBitWidth() == 1 ? value.getBoolValue()
                                                      : value.getSExtValue()));
}

LogicalResult ProgramEncoder::encodeOp(arith::CmpIOp op) {
  using enum arith::CmpIPredicate;
  auto isOneOf = [&](auto... predicates) {
    return ((op.getPredicate() == predicates) || ...);
  };
  Register a = getSigned(op.getLhs()), b = getSigned(op.getRhs());
  if (isOneOf(sgt, sle, ugt, ule))
    std::swap(a, b);
  Register holds = compute(isOneOf(eq, ne)               ? Opcode::Equal
                           : isOneOf(slt, sle, sgt, sge) ? Opcode::Less
                                                         : Opcode::LessUnsigned,
                           a, b);
  if (isOneOf(ne, sle, sge, ule, uge))
    holds = compute(Opcode::Xor, holds, constant(1));
  return define(op, holds);
}

LogicalResult ProgramEncoder::encodeOp(arith::SelectOp op) {
  if (!op.getType().isIntOrIndex())
    return refuse(op);
  Register chosen = addRegister();
  assign(chosen, get(op.getFalseValue()));
  code->emplace_back(Opcode::CopyIf, chosen, get(op.getTrueValue()),
                     get(op.getCondition()));
  return define(op, chosen);
}

LogicalResult ProgramEncoder::encodeOp(arith::IndexCastOp op) {
  if (!op.getType().isIndex() && !op.getType().isInteger(64))
    return refuse(op);
  return define(op, getSigned(op.getIn()));
}

LogicalResult ProgramEncoder::encodeOp(scf::IfOp op) {
  if (op.getNumResults() > 0)
    return refuse(op);
  size_t skipThen = jumpUnless(get(op.getCondition()));
  if (failed(encodeBlock(*op.thenBlock())))
    return failure();
  if (!op.elseBlock()) {
    land(skipThen);
    return success();
  }
  size_t skipElse = jumpUnless(constant(0));
  land(skipThen);
  if (failed(encodeBlock(*op.elseBlock())))
    return failure();
  land(skipElse);
  return success();
}

LogicalResult ProgramEncoder::encodeOp(scf::ForOp op) {
  if (op.getNumResults() > 0 || !op.getInductionVar().getType().isIndex())
    return refuse(op);
  Register index = registers[op.getInductionVar()] = addRegister();
  assign(index, get(op.getLowerBound()));
  size_t top = code->size();
  size_t exit =
      jumpUnless(compute(Opcode::Less, index, get(op.getUpperBound())));
  if (failed(encodeBlock(*op.getBody())))
    return failure();
  code->emplace_back(Opcode::Add, index, index, get(op.getStep()));
  code->emplace_back(Opcode::JumpUnless, top, constant(0), 0);
  land(exit);
  return success();
}

LogicalResult ProgramEncoder::encodeOp(kernel::DimOp op) {
  return define(
      op, compute(Opcode::Dim, getPosition(op.getArgument()), op.getAxis()));
}

LogicalResult ProgramEncoder::encodeOp(kernel::StrideOp op) {
  return define(
      op, compute(Opcode::Stride, getPosition(op.getArgument()), op.getAxis()));
}

LogicalResult ProgramEncoder::encodeOp(kernel::CheckOp op) {
  code->emplace_back(Opcode::Check, function.checks.size(),
                     get(op.getCondition()), 0);
  format::CheckT &check =
      *function.checks.emplace_back(std::make_unique<format::CheckT>());
  check.message = op.getMessage().str();
  check.values = get(op.getValues());
  return success();
}

LogicalResult ProgramEncoder::encodeOp(kernel::ResultOp op) {
  format::ParameterT &result = *function.results[op.getPosition()];
  result.shape_registers = get(op.getSizes());
  result.stride_registers = get(op.getStrides());
  if (Value donor = op.getDonor())
    result.reuses = getPosition(donor);
  return define(op, Source::Result, op.getPosition());
}

LogicalResult ProgramEncoder::encodeOp(kernel::ConstantOp op) {
  FailureOr<uint32_t> index = module.addConstant(op);
  return failed(index) ? failure() : define(op, Source::Constant, *index);
}

LogicalResult ProgramEncoder::encodeOp(kernel::StatusOp op) {
  for (StringRef message : op.getMessages().getAsValueRange<StringAttr>())
    function.faults.push_back(message.str());
  llvm::append_range(function.checked_faults, op.getChecks());
  return define(op, Source::Status);
}

LogicalResult ProgramEncoder::encodeOp(kernel::WorkspaceOp op) {
  function.workspace_bytes = get(op.getBytes());
  return define(op, Source::Workspace, constant(0), function.workspace_bytes);
}

LogicalResult ProgramEncoder::encodeOp(kernel::SliceOp op) {
  return define(op, Source::Workspace, get(op.getOffset()), get(op.getBytes()));
}

LogicalResult ProgramEncoder::encodeOp(kernel::MapTensorOp op) {
  format::TensorMapT &map = *function.tensor_maps.emplace_back(
      std::make_unique<format::TensorMapT>());
  map.buffer = std::make_unique<format::Operand>(operands.at(op.getBuffer()));
  map.offset = get(op.getOffset());
  map.sizes = get(op.getSizes());
  map.strides = get(op.getStrides());
  llvm::append_range(map.box, op.getBox());
  return define(op, Source::TensorMap, function.tensor_maps.size() - 1);
}

LogicalResult ProgramEncoder::encodeOp(kernel::LaunchOp op) {
  code->emplace_back(Opcode::Launch, function.launches.size(), 0, 0);
  format::LaunchT &launch =
      *function.launches.emplace_back(std::make_unique<format::LaunchT>());
  launch.kernel = module.getKernel(op.getCalleeAttr().getAttr());
  launch.blocks = get(op.getBlocks());
  for (Value argument : op.getArguments()) {
    auto known = operands.find(argument);
    launch.operands.push_back(
        known != operands.end()
            ? known->second
            : format::Operand(Source::Register, get(argument), 0));
  }
  return success();
}

LogicalResult ProgramEncoder::encodeOp(Operation *op) {
  if (std::optional<Opcode> opcode = getOpcode(op))
    return define(op->getResult(0), compute(*opcode, get(op->getOperand(0)),
                                            get(op->getOperand(1))));
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<arith::ConstantOp, arith::CmpIOp, arith::SelectOp,
            arith::IndexCastOp, scf::IfOp, scf::ForOp, kernel::DimOp,
            kernel::StrideOp, kernel::CheckOp, kernel::ResultOp,
            kernel::ConstantOp, kernel::StatusOp, kernel::WorkspaceOp,
            kernel::SliceOp, kernel::MapTensorOp, kernel::LaunchOp>(
          [&](auto each) { return encodeOp(each); })
      .Case([](scf::YieldOp) { return success(); })
      .Default(refuse);
}

LogicalResult ProgramEncoder::encodeBlock(Block &block) {
  for (Operation &op : block) {
    if (isa<kernel::LaunchOp, scf::IfOp, scf::ForOp>(op))
      code = &function.body;
    if (isa<kernel::ResultOp, kernel::WorkspaceOp>(op) &&
        code == &function.body)
      return op.emitOpError("must precede every launch, branch and loop");
    if (failed(encodeOp(&op)))
      return failure();
  }
  return success();
}

LogicalResult ProgramEncoder::encode(kernel::ProgramOp program) {
  FailureOr<Signature> signature = Signature::read(program);
  if (failed(signature))
    return failure();
  function.name = program.getSymName().str();
  for (const Parameter &argument : signature->arguments)
    function.arguments.push_back(encodeParameter(argument));
  for (const Parameter &result : signature->results)
    function.results.push_back(encodeParameter(result));

  function.workspace_bytes = constant(0);
  Block &body = program.getRegion().front();
  for (BlockArgument argument : body.getArguments()) {
    operands[argument] = {Source::Argument, argument.getArgNumber(), 0};
    if (argument.getType().isIntOrIndex())
      registers[argument] = compute(Opcode::Scalar, argument.getArgNumber());
  }
  return encodeBlock(body);
}

LogicalResult frit::encodeProgram(kernel::ProgramOp program,
                                  ModuleBuilder &module) {
  format::FunctionT &function = *module.tables.functions.emplace_back(
      std::make_unique<format::FunctionT>());
  return ProgramEncoder(module, function).encode(program);
}
