// Tables: several calls of one kernel that are made in one launch.
//
// A `kernel.func` with `kernel.table = 3` is called with the arguments of three
// calls, one row after another. No row may touch an element that another
// writes. Its `kernel.entry` has the same attribute if one launch can serve all
// rows. That launch takes the first block of each row, and then the rows:
//
//   kernel.launch @copy blocks %total (%c0, %c4, %c9,  %a, %y,  %b, %y,
//                                      %c, %y)
//
// Tensor maps are no part of the rows, and come before all else.
//
// A block finds its row by a binary search. Its `kernel.block_id` counts from
// that row's first block, so the entry's body is that of a single call.

#ifndef FRIT_DIALECTS_KERNEL_TABLES_H
#define FRIT_DIALECTS_KERNEL_TABLES_H

#include "dialects/kernel/KernelOps.h"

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

/// An operand of a launch.
struct LaunchOperand {
  int64_t row;
  /// The entry's argument; none for the number of the row's first block.
  std::optional<unsigned> argument;
};

/// The operands that a launch of `entry` takes, with a table or without.
inline llvm::SmallVector<LaunchOperand> listLaunchOperands(EntryOp entry) {
  llvm::SmallVector<LaunchOperand> maps, others;
  int64_t rows = countTableRows(entry);
  for (int64_t row : llvm::seq(rows))
    others.push_back({row, std::nullopt});
  for (int64_t row : llvm::seq(std::max<int64_t>(rows, 1)))
    for (auto [argument, type] : llvm::enumerate(entry.getArgumentTypes()))
      (rows > 0 && llvm::isa<TensorMapType>(type) ? maps : others)
          .push_back({row, argument});
  maps.append(others);
  return maps;
}

/// The bytes of parameters that a CUDA kernel may take, and those of a tensor
/// map and of any other operand.
constexpr int64_t kMostParameterBytes = 4096, kMapBytes = 128, kSlotBytes = 8;

} // namespace frit::kernel

#endif // FRIT_DIALECTS_KERNEL_TABLES_H
