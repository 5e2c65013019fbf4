// Tables: several calls of one kernel that are made in one launch.
//
// A `kernel.func` with `kernel.table = 3` is called with the arguments of three
// calls, one row after another. No row may touch an element that another
// writes. Its `kernel.entry` has the same attribute if one launch can serve all
// rows. That launch takes the first block of each row, and then the rows:
//
//   kernel.launch @copy blocks %total (%c0, %c4, %c9,  %a, %y,  %b, %y,  %c,
//   %y)
//
// A block finds its row by a binary search. Its `kernel.block_id` counts from
// that row's first block, so the entry's body is that of a single call.

#ifndef FRIT_DIALECTS_KERNEL_TABLES_H
#define FRIT_DIALECTS_KERNEL_TABLES_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace frit::kernel {

constexpr llvm::StringLiteral kTableAttr = "kernel.table";

/// On a `kernel.call`: a number. Calls with the same number write different
/// elements of any buffer that they both write, and do not read it.
constexpr llvm::StringLiteral kWholeAttr = "kernel.whole";

/// The rows in the table of a `kernel.func` or `kernel.entry`; 0 if it has
/// none.
inline int64_t countTableRows(mlir::Operation *kernel) {
  auto rows = kernel->getAttrOfType<mlir::IntegerAttr>(kTableAttr);
  return rows ? int64_t(rows.getValue().getLimitedValue(1 << 20)) : 0;
}

} // namespace frit::kernel

#endif // FRIT_DIALECTS_KERNEL_TABLES_H
