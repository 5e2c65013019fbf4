// The report on a module's kernels, for programs and as a picture.

#ifndef FRIT_TOOLS_FRIT_COMPILE_REPORTS_H
#define FRIT_TOOLS_FRIT_COMPILE_REPORTS_H

#include "runtime/frit_runtime.h"

#include "mlir/IR/BuiltinOps.h"

namespace frit::tools {

void printJsonReport(llvm::raw_ostream &stream, const FritModuleInfo &module);

/// A Graphviz graph of a module after `--fuse-by-class`: each primitive is a
/// node, and each kernel a cluster.
void printGraphvizReport(llvm::raw_ostream &stream, mlir::ModuleOp fused);

} // namespace frit::tools

#endif // FRIT_TOOLS_FRIT_COMPILE_REPORTS_H
