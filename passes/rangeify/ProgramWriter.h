// Turns a function of `kernel.region`s into a `kernel.program` and its kernels.

#ifndef FRIT_PASSES_RANGEIFY_PROGRAMWRITER_H
#define FRIT_PASSES_RANGEIFY_PROGRAMWRITER_H

#include "dialects/axis/AxisOps.h"
#include "dialects/kernel/Target.h"
#include "passes/analysis/HostSizes.h"
#include "passes/analysis/SizeAnalysis.h"
#include "passes/rangeify/WriteKernel.h"
#include "passes/work/KernelWork.h"

namespace frit {

/// The faults that kernels may report through one status word.
struct FaultList {
  llvm::SmallVector<mlir::Attribute> messages;
  /// The positions of those that are failed checks.
  llvm::SmallVector<int32_t> checks;
};

class ProgramWriter {
public:
  ProgramWriter(mlir::func::FuncOp function, SizeAnalysis &sizes,
                const Target &target, mlir::SymbolTable &symbols,
                FaultList &faults);

  /// Replaces the function, or emits an error.
  mlir::LogicalResult write();

private:
  mlir::Value writeSymbol(IndexExpr symbol);
  void writeCheck(const SizeAnalysis::Requirement &requirement);
  mlir::LogicalResult checkOp(mlir::Operation *op);
  void shareMemory(kernel::RegionOp region);
  void placeInResult(kernel::RegionOp region);
  void aliasView(kernel::RegionOp region);
  mlir::LogicalResult layOutResults(mlir::Operation *op);
  void layOutPieces(mlir::Operation *whole);
  void layOutLoop(axis::ScanOp scan);
  mlir::LogicalResult writeBlock(mlir::Block &block);
  mlir::LogicalResult writeLoop(axis::ScanOp scan);
  mlir::Value writeSizeOfStep(IndexExpr size);
  mlir::LogicalResult writeRegion(kernel::RegionOp region);
  KernelArguments collectArguments(kernel::RegionOp region,
                                   const Formula &formula);
  mlir::Value findDonor(kernel::RegionOp region, const Formula &formula,
                        const Store &store);
  mlir::Value getBuffer(mlir::Value tensor);
  mlir::Value createResult(mlir::Value tensor, unsigned position,
                           mlir::Value donor);
  int64_t getGpuAlignment(mlir::Value tensor);
  mlir::Value getStatus();
  unsigned addFault(const Node *clamp);
  const Parameter *getParameter(mlir::Value value);
  std::string getName(mlir::Value value);
  kernel::FuncOp addKernel(kernel::FuncOp kernel);
  void countWork(kernel::FuncOp kernel, kernel::RegionOp region,
                 const Formula &formula);
  mlir::LogicalResult completeReports();

  mlir::func::FuncOp function;
  SizeAnalysis &sizes;
  const Target &target;
  mlir::SymbolTable &symbols;
  FaultList &faults;
  mlir::OwningOpRef<kernel::ProgramOp> program;
  /// Sizes, checks and buffers go first, and the calls after all of them.
  mlir::OpBuilder prologue, calls;
  mlir::Block callBlock;
  HostSizes writeSize;
  /// The program's value for each argument and tensor of the function.
  llvm::DenseMap<mlir::Value, mlir::Value> buffers;
  llvm::DenseMap<mlir::Value, unsigned> resultPositions, temporaries;
  /// The donated arguments that no result has taken over yet.
  llvm::SmallVector<mlir::Value> spare;
  /// The regions that need no kernel.
  llvm::DenseSet<mlir::Operation *> aliases;
  /// The tensor whose buffer another one lies in.
  llvm::DenseMap<mlir::Value, mlir::Value> containers;
  /// Tensors with the same number are written to different places of one
  /// buffer.
  llvm::DenseMap<mlir::Value, int64_t> wholes;
  /// The argument in whose memory each tensor was written in place.
  llvm::DenseMap<mlir::Value, mlir::Value> donors;
  /// The elements of each buffer that is larger than its tensor.
  llvm::DenseMap<mlir::Value, IndexExpr> capacities;
  /// The symbol for the step of each loop, and the induction variables.
  llvm::DenseMap<mlir::Operation *, IndexExpr> steps;
  llvm::DenseMap<IndexExpr, mlir::Value> counters;
  kernel::StatusOp status;
  std::unordered_multimap<size_t, kernel::FuncOp> kernels;
  /// The source ops of all the regions that each kernel serves.
  llvm::DenseMap<mlir::Operation *, llvm::SetVector<mlir::Attribute>> sources;
  work::KernelWork work;
};

} // namespace frit

#endif // FRIT_PASSES_RANGEIFY_PROGRAMWRITER_H
