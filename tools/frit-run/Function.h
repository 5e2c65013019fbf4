// A function to run, known from its source, from a compiled module, or both.

#ifndef FRIT_TOOLS_RUN_FUNCTION_H
#define FRIT_TOOLS_RUN_FUNCTION_H

#include "runtime/frit_runtime.h"
#include "tools/support/Array.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace frit::tools {

/// An argument or a result.
struct Port {
  std::string name;
  ElementType type;
  bool isScalar = false;
  /// Either may hold `ShapedType::kDynamic`. No strides mean row-major.
  Shape shape, strides;

  std::string getTypeName() const;
  bool accepts(llvm::ArrayRef<int64_t> actual) const;
  /// The strides of a tensor of shape `actual`. One that is left to run time
  /// leaves a gap of one element.
  Shape getStrides(llvm::ArrayRef<int64_t> actual) const;
};

struct Function {
  /// Emits an error if Frit cannot serve the signature.
  static mlir::FailureOr<Function> fromSource(mlir::func::FuncOp source);
  static Function fromModule(const FritModuleInfo &module, size_t index);

  /// Text that is equal for functions that take and give the same tensors.
  std::string getTypeName() const;

  std::string name;
  std::vector<Port> arguments, results;
  /// Null where there is no source.
  mlir::func::FuncOp source;
  /// Its place in the compiled module, if there is one.
  size_t index = 0;
};

/// Text such as "x, w, arg2".
std::string listNames(llvm::ArrayRef<Port> ports);

/// The key of an argument or result in a .safetensors file: its name, or where
/// several functions run "function.name".
std::string getKey(const Function &function, const Port &port, bool several);

/// Splits `NAME=VALUE`, where NAME is one of `ports` of one of `functions`. For
/// other text the name is empty.
std::pair<llvm::StringRef, llvm::StringRef>
splitBinding(llvm::StringRef text, llvm::ArrayRef<Function> functions,
             std::vector<Port> Function::*ports);

} // namespace frit::tools

#endif // FRIT_TOOLS_RUN_FUNCTION_H
