// A `spirv.module` under construction: its interface, its control flow, and the
// instructions that touch memory or other threads.

#ifndef FRIT_CONVERSIONS_KERNELTOSPIRV_SHADER_H
#define FRIT_CONVERSIONS_KERNELTOSPIRV_SHADER_H

#include "conversions/KernelToSPIRV/Scalar.h"
#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Target.h"

#include "mlir/IR/Builders.h"

namespace frit::shader {

/// A global variable.
struct Global {
  mlir::Operation *op = nullptr;
};

/// Whether the threads of a subgroup work together. The runtime then launches
/// full subgroups of the target's size.
bool usesSubgroups(kernel::EntryOp entry);

class Shader {
public:
  using Body = llvm::function_ref<void()>;

  /// Starts the shader for `entry` at the end of `device`.
  Shader(mlir::ModuleOp device, kernel::EntryOp entry, const Target &target);
  Shader(const Shader &) = delete;
  Shader &operator=(const Shader &) = delete;

  /// Ends the function and declares what it has come to need.
  void finish();

  mlir::Type getWordsType(int64_t count);
  mlir::Type getMatrixType(kernel::FragmentType fragment);
  Scalar constant(mlir::TypedAttr value);
  Scalar word(uint32_t value);

  //===--------------------------------------------------------------------===//
  // Interface
  //===--------------------------------------------------------------------===//

  /// A word that the driver cannot tell is 0.
  Scalar opaqueZero;

  Scalar getThreadId();
  /// The block's number within its dispatch.
  Scalar getGroupId();

  /// Declares one push constant of each of these numbers of words.
  void declarePushConstants(llvm::ArrayRef<unsigned> words);
  Scalars loadPushConstant(unsigned index, unsigned words);
  /// Declares a uniform buffer at `binding`, with two words for each scalar.
  void declareUniforms(unsigned binding, unsigned scalars);
  Scalars loadUniform(unsigned index, unsigned words);
  /// Declares a word that is 0 unless the pipeline says otherwise.
  Scalar declareSpecConstant(unsigned id);

  /// Declares the buffer at `binding` as an array of `unit`s. A binding may be
  /// declared as several types.
  Global declareBuffer(unsigned binding, mlir::Type unit, bool written);
  Global declareShared(mlir::Type unit, int64_t count);

  //===--------------------------------------------------------------------===//
  // Memory
  //===--------------------------------------------------------------------===//

  mlir::Value makeVariable(mlir::Type type);
  /// Points to a unit of a buffer or of shared memory, or to one of its words.
  mlir::Value pointTo(Global array, llvm::ArrayRef<Scalar> indices);
  static mlir::Type getPointee(mlir::Value pointer);

  Scalar load(mlir::Value pointer);
  void store(mlir::Value pointer, Scalar value);
  /// Replaces the bits of a word that are set in `mask`. Other threads may be
  /// writing the rest.
  void storeBits(mlir::Value pointer, Scalar bits, Scalar mask);
  /// Combines `value` with the word at `pointer`, as `kernel.atomic` does.
  void combineAtomically(mlir::Value pointer, Combiner combiner, Scalar value);

  //===--------------------------------------------------------------------===//
  // Control flow. Values leave a body through variables.
  //===--------------------------------------------------------------------===//

  void branch(Scalar condition, Body ifTrue, Body ifFalse = nullptr);
  /// `condition` must not itself branch.
  void loop(llvm::function_ref<Scalar()> condition, Body body);

  //===--------------------------------------------------------------------===//
  // Working together
  //===--------------------------------------------------------------------===//

  void barrier(bool subgroup);
  Scalar shuffleXor(Scalar word, uint32_t bits);

  Scalar zeroMatrix(kernel::FragmentType type);
  /// Strides count the units that `pointer` points to.
  Scalar loadMatrix(kernel::FragmentType type, mlir::Value pointer,
                    uint32_t stride, bool transposed);
  void storeMatrix(mlir::Value pointer, Scalar matrix, uint32_t stride);
  Scalar multiplyMatrices(Scalar lhs, Scalar rhs, Scalar sum);

  const Target &target;
  mlir::ImplicitLocOpBuilder builder;

private:
  Global declare(const llvm::Twine &name, mlir::Type pointer);
  std::string getSymbol(const llvm::Twine &name);
  Scalars loadBuiltin(llvm::StringRef name, int64_t words);
  void declareEntryPoint(llvm::ArrayRef<int32_t> floatWidths);

  kernel::EntryOp entry;
  bool subgroups;
  bool matrices;

  mlir::Operation *module = nullptr;
  mlir::Operation *function = nullptr;
  mlir::Block *body = nullptr;
  Global pushConstants, uniforms;
  llvm::MapVector<llvm::StringRef, Global> builtins;
  llvm::DenseMap<unsigned, llvm::SmallVector<Global>> writtenBindings;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
  unsigned numShared = 0;
};

} // namespace frit::shader

#endif // FRIT_CONVERSIONS_KERNELTOSPIRV_SHADER_H
