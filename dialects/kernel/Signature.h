// What a function's `frit.*` attributes say of its arguments and results.

#ifndef FRIT_DIALECTS_KERNEL_SIGNATURE_H
#define FRIT_DIALECTS_KERNEL_SIGNATURE_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

#include <string>

namespace frit {

/// An argument or a result.
struct Parameter {
  /// A ranked tensor or a scalar.
  mlir::Type type;
  /// `frit.name`, or else `arg0`, `result0` and so on.
  std::string name;
  /// `frit.layout`, in elements, some perhaps `ShapedType::kDynamic`; empty for
  /// row-major.
  llvm::SmallVector<int64_t> strides;
  /// `frit.align`, in bytes, or 0 where the target's default holds.
  int64_t alignment = 0;
  /// `frit.unsigned`
  bool isUnsigned = false;
  /// `frit.donated`: the caller has no further use for the argument's memory.
  bool donated = false;
};

struct Signature {
  static constexpr llvm::StringLiteral kName = "frit.name";
  static constexpr llvm::StringLiteral kLayout = "frit.layout";
  static constexpr llvm::StringLiteral kAlign = "frit.align";
  static constexpr llvm::StringLiteral kUnsigned = "frit.unsigned";
  static constexpr llvm::StringLiteral kDonated = "frit.donated";

  llvm::SmallVector<Parameter, 0> arguments;
  llvm::SmallVector<Parameter, 0> results;

  /// Reads the signature of a `func.func` or a `kernel.program`. Emits an error
  /// if it has a type or an attribute that Frit cannot serve.
  static mlir::FailureOr<Signature> read(mlir::FunctionOpInterface function);
};

} // namespace frit

#endif // FRIT_DIALECTS_KERNEL_SIGNATURE_H
