// What the evaluators of the `fused` ops share.

#ifndef FRIT_TOOLS_INTERPRETER_FUSED_H
#define FRIT_TOOLS_INTERPRETER_FUSED_H

#include "dialects/fused/FusedOps.h"
#include "tools/interpreter/Frame.h"

namespace frit::interpreter {

mlir::LogicalResult evaluate(fused::ConvolutionOp op, Frame &frame);
mlir::LogicalResult evaluate(fused::MaxPoolOp op, Frame &frame);
mlir::LogicalResult evaluate(fused::AveragePoolOp op, Frame &frame);
mlir::LogicalResult evaluate(fused::AdaptiveMaxPoolOp op, Frame &frame);
mlir::LogicalResult evaluate(fused::AdaptiveAveragePoolOp op, Frame &frame);
mlir::LogicalResult evaluate(fused::ResizeOp op, Frame &frame);
mlir::LogicalResult evaluate(fused::RandomBitsOp op, Frame &frame);

/// Whether `op` computes in f64, and not in f32.
bool computesInF64(mlir::Operation *op, const Frame &frame);

/// Reads an op's lists, and reports the first run-time entry that is invalid.
class ListReader {
public:
  ListReader(mlir::Operation *op, const Frame &frame) : op(op), frame(frame) {}

  /// The list's entries, or `count` times `fallback` if it is absent.
  Shape read(llvm::StringRef name, llvm::ArrayRef<int64_t> entries,
             mlir::ValueRange values, size_t count = 0, int64_t least = 1,
             int64_t fallback = 1);
  void require(bool holds, const llvm::Twine &expected, int64_t found);
  bool failed() const { return hasFailed; }

private:
  mlir::Operation *op;
  const Frame &frame;
  bool hasFailed = false;
};

} // namespace frit::interpreter

#endif // FRIT_TOOLS_INTERPRETER_FUSED_H
