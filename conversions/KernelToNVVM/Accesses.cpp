// Reads, writes, atomics and prefetches on CUDA.
//
// A masked access is a predicated instruction, which the NVVM dialect lacks, so
// it is inline PTX. Behind a branch, each read of an unrolled loop could wait
// for the one before.

#include "conversions/KernelToNVVM/Patterns.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace frit;
using namespace frit::nvvm;

namespace {

/// An access as PTX sees it: one, two or four words of at most 32 bits, or a
/// scalar of 64.
struct Words {
  explicit Words(Type value) {
    auto vector = dyn_cast<VectorType>(value);
    int64_t bytes = kernel::getByteSize(getElementTypeOrSelf(value)) *
                    (vector ? vector.getNumElements() : 1);
    count = vector ? std::max<int64_t>(bytes / 4, 1) : 1;
    bits = 8 * bytes / count;
    word = IntegerType::get(value.getContext(), bits);
    inRegister = IntegerType::get(value.getContext(), std::max(bits, 16U));
    packed = count == 1 ? word : Type(VectorType::get(count, word));
  }

  /// The instruction's suffixes: ".v4.b32".
  std::string getShape() const {
    return (count > 1 ? ".v" + llvm::itostr(count) : "") + ".b" +
           llvm::utostr(bits);
  }

  /// The operands that hold the words, which follow `first` others: "{$2, $3}".
  std::string getOperands(int64_t first) const {
    SmallVector<std::string> names;
    for (int64_t index = 0; index < count; ++index)
      names.push_back("$" + llvm::itostr(first + index));
    return count == 1 ? names[0] : "{" + llvm::join(names, ", ") + "}";
  }

  /// The class of the registers, as a constraint of inline assembly.
  std::string getConstraint() const {
    return bits == 64 ? "l" : bits == 32 ? "r" : "h";
  }

  int64_t count;
  unsigned bits;
  Type word;
  /// No register is narrower than 16 bits.
  Type inRegister;
  /// All the words, as a type that the value can be cast to.
  Type packed;
};

} // namespace

/// Adds the address and the mask.
static void addAccess(InlinePtx &ptx, OpBuilder &builder, Value pointer,
                      Value mask) {
  bool shared =
      cast<LLVM::LLVMPointerType>(pointer.getType()).getAddressSpace() ==
      kSharedSpace;
  ptx.add(LLVM::PtrToIntOp::create(builder, pointer.getLoc(),
                                   builder.getIntegerType(shared ? 32 : 64),
                                   pointer),
          shared ? "r" : "l");
  ptx.add(mask, "b");
}

static StringRef getSpace(kernel::BufferType buffer) {
  return buffer.getShared() ? ".shared" : ".global";
}

static Value readMasked(OpBuilder &builder, kernel::ReadOp op, Value pointer,
                        Value mask) {
  Location loc = op.getLoc();
  Words words(op.getType());
  InlinePtx ptx;
  ptx.constraints.assign(words.count, "=" + words.getConstraint());
  addAccess(ptx, builder, pointer, mask);
  // Each result starts as zero.
  Value zero = LLVM::ZeroOp::create(builder, loc, words.inRegister);
  for (int64_t index = 0; index < words.count; ++index)
    ptx.add(zero, llvm::itostr(index));

  kernel::BufferType buffer = op.getBuffer().getType();
  bool constant = op.getConstant() && !buffer.getShared();
  std::string text =
      llvm::formatv("@${0} ld{1}{2}{3} {4}, [${5}];", words.count + 1,
                    getSpace(buffer), constant ? ".nc" : "", words.getShape(),
                    words.getOperands(0), words.count);
  if (words.count == 1) {
    Value word = ptx.create(builder, loc, words.inRegister, text, !constant);
    if (words.inRegister == words.word)
      return word;
    return LLVM::TruncOp::create(builder, loc, words.word, word);
  }

  Value results = ptx.create(builder, loc, getTuple(words.word, words.count),
                             text, !constant);
  Value packed = LLVM::PoisonOp::create(builder, loc, words.packed);
  for (int index = 0; index < words.count; ++index) {
    Value word = LLVM::ExtractValueOp::create(builder, loc, results, index);
    packed = LLVM::InsertElementOp::create(builder, loc, packed, word,
                                           createI32(builder, loc, index));
  }
  return packed;
}

static void writeMasked(OpBuilder &builder, kernel::WriteOp op, Value value,
                        Value pointer, Value mask) {
  Location loc = op.getLoc();
  Words words(value.getType());
  InlinePtx ptx;
  addAccess(ptx, builder, pointer, mask);
  Value packed = LLVM::BitcastOp::create(builder, loc, words.packed, value);
  for (int index = 0; index < words.count; ++index) {
    Value word = packed;
    if (words.count > 1)
      word = LLVM::ExtractElementOp::create(builder, loc, packed,
                                            createI32(builder, loc, index));
    if (words.inRegister != words.word)
      word = LLVM::ZExtOp::create(builder, loc, words.inRegister, word);
    ptx.add(word, words.getConstraint());
  }
  std::string text = llvm::formatv("@$1 st{0}{1} [$0], {2};",
                                   getSpace(op.getBuffer().getType()),
                                   words.getShape(), words.getOperands(2));
  ptx.create(builder, loc, Type(), text, /*hasEffects=*/true);
}

/// Whether one instruction can make the access.
template <typename Op>
static bool canPredicate(Op op, Type value) {
  auto vector = dyn_cast<VectorType>(value);
  uint64_t bytes = kernel::getByteSize(getElementTypeOrSelf(value)) *
                   (vector ? vector.getNumElements() : 1);
  return !isa<VectorType>(op.getMask().getType()) &&
         llvm::isPowerOf2_64(bytes) && bytes <= 16 && bytes <= op.getAlign();
}

static LogicalResult lower(kernel::ReadOp op, kernel::ReadOpAdaptor adaptor,
                           Rewriter &rewriter) {
  Value mask = adaptor.getMask();
  if (mask && !canPredicate(op, op.getType()))
    return rewriter.notifyMatchFailure(op, "not one aligned access");
  Value pointer =
      at(rewriter, op.getBuffer(), adaptor.getBuffer(), adaptor.getAddress());
  if (mask)
    rewriter.replaceOpWithNewOp<LLVM::BitcastOp>(
        op, getHeldType(op.getType()), readMasked(rewriter, op, pointer, mask));
  else
    rewriter.replaceOpWithNewOp<LLVM::LoadOp>(
        op, getHeldType(op.getType()), pointer, op.getAlign(),
        /*isVolatile=*/false,
        /*isNonTemporal=*/false,
        /*isInvariant=*/op.getConstant() &&
            !op.getBuffer().getType().getShared());
  return success();
}

static LogicalResult lower(kernel::WriteOp op, kernel::WriteOpAdaptor adaptor,
                           Rewriter &rewriter) {
  Value mask = adaptor.getMask(), value = adaptor.getValue();
  if (mask && !canPredicate(op, value.getType()))
    return rewriter.notifyMatchFailure(op, "not one aligned access");
  Value pointer =
      at(rewriter, op.getBuffer(), adaptor.getBuffer(), adaptor.getAddress());
  if (mask)
    writeMasked(rewriter, op, value, pointer, mask);
  else
    LLVM::StoreOp::create(rewriter, op.getLoc(), value, pointer, op.getAlign());
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult lower(kernel::AtomicOp op, kernel::AtomicOpAdaptor adaptor,
                           Rewriter &rewriter) {
  using enum LLVM::AtomicBinOp;
  Combiner combiner = op.getCombiner();
  LLVM::AtomicBinOp kind = combiner == Combiner::Sum    ? add
                           : combiner == Combiner::Max  ? max
                           : combiner == Combiner::Min  ? min
                           : combiner == Combiner::UMax ? umax
                                                        : umin;
  Value pointer =
      at(rewriter, op.getBuffer(), adaptor.getBuffer(), adaptor.getAddress());
  LLVM::AtomicRMWOp::create(rewriter, op.getLoc(), kind, pointer,
                            adaptor.getValue(), LLVM::AtomicOrdering::monotonic,
                            op.getBuffer().getType().getShared() ? "block"
                                                                 : "device");
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult lower(kernel::PrefetchOp op,
                           kernel::PrefetchOpAdaptor adaptor,
                           Rewriter &rewriter) {
  if (!op.getBuffer().getType().getShared()) {
    InlinePtx ptx;
    ptx.add(
        at(rewriter, op.getBuffer(), adaptor.getBuffer(), adaptor.getAddress()),
        "l");
    ptx.create(rewriter, op.getLoc(), Type(), "prefetch.global.L2 [$0];",
               /*hasEffects=*/true);
  }
  rewriter.eraseOp(op);
  return success();
}

void nvvm::populateAccessPatterns(const LLVMTypeConverter &converter,
                                  RewritePatternSet &patterns) {
  addLowerings<kernel::ReadOp, kernel::WriteOp, kernel::AtomicOp,
               kernel::PrefetchOp>(converter, patterns, [](auto &...arguments) {
    return lower(arguments...);
  });
}
