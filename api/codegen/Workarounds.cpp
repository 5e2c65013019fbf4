// Rewrites that keep known faults of LLVM's code generators and of ptxas from
// being reached. Each names the release that has the fault.

#include "api/codegen/Workarounds.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

/// Gives the users of `value` what `hide` makes of it, so that it cannot be
/// merged into them.
static void hideFromUsers(Instruction &value,
                          Value *(*hide)(IRBuilder<> &, Value *)) {
  SmallVector<Use *> uses(make_pointer_range(value.uses()));
  IRBuilder<> builder(value.getNextNode());
  Value *hidden = hide(builder, &value);
  for (Use *use : uses)
    use->set(hidden);
}

//===----------------------------------------------------------------------===//
// x86-64
//===----------------------------------------------------------------------===//

/// A vector of whole floats' bits, as a value that the code generator cannot
/// see through. That emits nothing.
static Value *fence(IRBuilder<> &builder, Value *vector) {
  unsigned bits = vector->getType()->getPrimitiveSizeInBits();
  Type *floats = FixedVectorType::get(builder.getFloatTy(), bits / 32);
  return builder.CreateBitCast(
      builder.CreateArithmeticFence(builder.CreateBitCast(vector, floats),
                                    floats),
      vector->getType());
}

/// On AVX-512, LLVM 22 merges the bits of two vectors with vpternlog. If it
/// then folds both a select and a load into that instruction, it writes the
/// wrong truth table (llvm/llvm-project#157929). A fence keeps each merge apart
/// from its users.
static void fenceBitMerges(Function &function) {
  using namespace PatternMatch;
  for (Instruction &merge : make_early_inc_range(instructions(function))) {
    auto *type = dyn_cast<FixedVectorType>(merge.getType());
    if (!type || type->getScalarSizeInBits() < 8 ||
        !match(&merge, m_CombineOr(m_Or(m_Value(), m_Value()),
                                   m_CopySign(m_Value(), m_Value()))))
      continue;
    unsigned bits = type->getPrimitiveSizeInBits();
    if (bits % 64 == 0)
      hideFromUsers(merge, fence);
  }
}

/// On AVX2, LLVM 22 can read all lanes of a masked load, or of one half of it,
/// if it finds that mask to be constant. A fence keeps it from finding out.
static void fenceLoadMasks(Function &function) {
  using namespace PatternMatch;
  for (Instruction &load : instructions(function)) {
    Value *mask = nullptr;
    if (!match(&load,
               m_Intrinsic<Intrinsic::masked_load>(m_Value(), m_Value(mask))) ||
        load.getType()->getScalarSizeInBits() < 32)
      continue;
    IRBuilder<> builder(&load);
    Value *wide = builder.CreateSExt(
        mask, VectorType::getInteger(cast<VectorType>(load.getType())));
    load.setOperand(1, builder.CreateIsNeg(fence(builder, wide)));
  }
}

/// LLVM 22 makes a masked store of one lane a scalar store. If it has folded a
/// truncation into it by then, that stores the wide element, and so writes past
/// the narrow one. This gets there first.
static void scalarizeOneLaneStores(Function &function) {
  using namespace PatternMatch;
  for (Instruction &store : make_early_inc_range(instructions(function))) {
    Value *vector = nullptr, *address = nullptr;
    Constant *mask = nullptr;
    if (!match(&store, m_Intrinsic<Intrinsic::masked_store>(m_Value(vector),
                                                            m_Value(address),
                                                            m_Constant(mask))))
      continue;
    auto *type = cast<FixedVectorType>(vector->getType());
    APInt lanes = possiblyDemandedEltsInMask(mask);
    if (!lanes.isPowerOf2())
      continue;
    IRBuilder<> builder(&store);
    unsigned lane = lanes.logBase2();
    builder.CreateAlignedStore(
        builder.CreateExtractElement(vector, lane),
        builder.CreateConstGEP1_32(type->getElementType(), address, lane),
        Align());
    store.eraseFromParent();
  }
}

//===----------------------------------------------------------------------===//
// ptxas
//===----------------------------------------------------------------------===//

/// `value`, after an exclusive or with a zero that ptxas does not know of: the
/// block's number on an unused axis.
static Value *hideFromPtxas(IRBuilder<> &builder, Value *value) {
  Type *type = value->getType();
  Type *word = builder.getIntNTy(type->getScalarSizeInBits());
  Value *zero = builder.CreateZExtOrTrunc(
      builder.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_ctaid_y, {}), word);
  if (auto *vector = dyn_cast<VectorType>(type))
    zero = builder.CreateVectorSplat(vector->getElementCount(), zero);
  return builder.CreateBitCast(
      builder.CreateXor(builder.CreateBitCast(value, zero->getType()), zero),
      type);
}

/// ptxas 13.0 writes a negative 16-bit float as a positive one that its user
/// negates. If it shares a register with a variable, the negation may be lost.
static void fencePackedNegatives(Function &function) {
  auto isNegative = [](const Constant *element) {
    if (const auto *real = dyn_cast_if_present<ConstantFP>(element))
      return real->isNegative();
    const auto *bits = dyn_cast_if_present<ConstantInt>(element);
    return bits && bits->isNegative();
  };
  auto holdsNegative = [&](Value *value) {
    auto *constant = dyn_cast<Constant>(value);
    auto *vector = dyn_cast<FixedVectorType>(value->getType());
    if (!constant || !vector)
      return isNegative(constant);
    return any_of(seq(vector->getNumElements()), [&](unsigned lane) {
      return isNegative(constant->getAggregateElement(lane));
    });
  };
  for (Instruction &pack : instructions(function)) {
    if (!isa<InsertElementInst, ShuffleVectorInst>(pack) ||
        pack.getType()->getScalarSizeInBits() != 16)
      continue;
    IRBuilder<> builder(&pack);
    for (unsigned k : {0, 1})
      if (holdsNegative(pack.getOperand(k)))
        pack.setOperand(k, hideFromPtxas(builder, pack.getOperand(k)));
  }
}

/// A quotient by a constant can be a bare `mul.hi.u32`. If ptxas 13.0 merges
/// that into a 64-bit subtraction, it borrows even to take away zero.
static void fenceWideQuotients(Function &function) {
  using namespace PatternMatch;
  for (Instruction &quotient : instructions(function))
    if (match(&quotient, m_UDiv(m_Value(), m_Constant())) &&
        (quotient.getType()->isIntOrIntVectorTy(64) ||
         any_of(quotient.users(), IsaPred<ZExtInst, SExtInst>)))
      hideFromUsers(quotient, hideFromPtxas);
}

/// From sm_90 on, ptxas 13.0 makes one instruction of min(min(-a, b), c), or of
/// two maxima, and leaves out the negation.
static void fenceNegatedExtremes(Function &function) {
  using namespace PatternMatch;
  for (Instruction &negation : instructions(function))
    if (match(&negation, m_Neg(m_Value())) &&
        negation.getType()->getScalarSizeInBits() <= 32 &&
        any_of(negation.users(), IsaPred<MinMaxIntrinsic>))
      hideFromUsers(negation, hideFromPtxas);
}

void frit::workAroundBackendFaults(Function &function,
                                   const TargetMachine &machine) {
  if (machine.getTargetTriple().isNVPTX()) {
    fenceWideQuotients(function);
    fenceNegatedExtremes(function);
    fencePackedNegatives(function);
  }
  if (machine.getTargetCPU() == "x86-64-v3")
    fenceLoadMasks(function);
  if (machine.getTargetCPU() == "x86-64-v4") {
    fenceBitMerges(function);
    scalarizeOneLaneStores(function);
  }
}
