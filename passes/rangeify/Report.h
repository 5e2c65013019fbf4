// Describes a kernel for people.

#ifndef FRIT_PASSES_RANGEIFY_REPORT_H
#define FRIT_PASSES_RANGEIFY_REPORT_H

#include "dialects/kernel/KernelOps.h"
#include "passes/analysis/Formula.h"
#include "passes/analysis/SizeAnalysis.h"

namespace frit {

/// The op that the user wrote, and its place: `fused.softmax at a.mlir:3:8`.
std::string describeSource(mlir::Location loc, llvm::StringRef opName);

/// Adds the description of each op in `region`.
void collectSources(kernel::RegionOp region,
                    llvm::SetVector<mlir::Attribute> &sources);

/// The bytes that a kernel reads and writes. Each tensor counts once, or the
/// part of it that the kernel can reach. Where run-time sizes decide which is
/// less, a brief count takes the whole tensor.
IndexExpr countBytes(const Formula &formula, SizeAnalysis &sizes, bool isBrief);

/// A report without sources and work. `getName` names the tensors and scalars
/// that the formula reads and writes.
kernel::ReportAttr
makeReport(kernel::RegionOp region, const Formula &formula, SizeAnalysis &sizes,
           llvm::function_ref<std::string(mlir::Value)> getName);

} // namespace frit

#endif // FRIT_PASSES_RANGEIFY_REPORT_H
