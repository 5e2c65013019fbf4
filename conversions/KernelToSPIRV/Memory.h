// Buffers and shared memory, seen as arrays of words.
//
// A shader cannot cast a pointer, so the size of an access is the size of its
// array's unit. A buffer is declared once for each size of access, all at one
// binding, and a 16-byte read stays one. Shared memory cannot alias: its unit
// is its widest access, and narrower ones pick words from a unit. Where there
// is no unit smaller than a word, bytes are shifted out of one, and written by
// integer atomics.

#ifndef FRIT_CONVERSIONS_KERNELTOSPIRV_MEMORY_H
#define FRIT_CONVERSIONS_KERNELTOSPIRV_MEMORY_H

#include "conversions/KernelToSPIRV/Shader.h"

#include <map>

namespace frit::shader {

/// An element's position. The constant is kept apart so that it can reach the
/// driver as a constant number of units, and so an instruction's immediate.
struct Address {
  Scalar base;
  int32_t offset = 0;
};

/// The bytes of a scalar or vector in memory.
int64_t getAccessBytes(mlir::Type type);

/// The bytes that a shared buffer takes: a whole number of units.
int64_t getSharedBytes(kernel::SharedOp shared);

class Memory {
public:
  static Memory bind(Shader &shader, mlir::Type element, unsigned binding,
                     bool written);
  static Memory allocate(Shader &shader, kernel::SharedOp shared);

  /// Moves `bytes` bytes as words; fewer than four are the low ones of a word.
  /// A read gives zeros where the mask is false.
  Scalars read(Address at, int64_t bytes, std::optional<Scalar> mask);
  void write(Address at, llvm::ArrayRef<Scalar> words, int64_t bytes,
             std::optional<Scalar> mask);
  void combineAtomically(Address at, Combiner combiner, Scalar word);

  /// Between words and the elements in them.
  Scalars unpack(llvm::ArrayRef<Scalar> words, int64_t lanes);
  Scalars pack(llvm::ArrayRef<Scalar> lanes);

  Scalar readFragment(Address at, kernel::FragmentType type, uint32_t stride,
                      bool transposed);
  void writeFragment(Address at, Scalar fragment, uint32_t stride);

private:
  Memory(Shader &shader, mlir::Type element);

  bool hasUnit(int64_t bytes) const;
  Global getArray(int64_t unitBytes);
  Scalar getIndex(Address at, int64_t unitBytes);
  Scalar getByteInUnit(Address at, int64_t unitBytes);
  llvm::SmallVector<mlir::Value, 2> locate(Address at, int64_t bytes);

  Scalars readWords(Address at, int64_t bytes);
  void writeWords(Address at, llvm::ArrayRef<Scalar> words, int64_t bytes);

  Shader *shader;
  mlir::Type element;
  int64_t elementBytes;
  /// By the bytes of their units.
  std::map<int64_t, Global> arrays;

  /// A buffer's binding, and the elements of it that lie before the buffer.
  unsigned binding = 0;
  bool written = false;
  std::optional<Scalar> skip;

  /// Zero for a buffer.
  int64_t sharedUnit = 0;
};

} // namespace frit::shader

#endif // FRIT_CONVERSIONS_KERNELTOSPIRV_MEMORY_H
