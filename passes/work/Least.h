// The least work that a function's ops need, as `--count-work` leaves it.
//
// Later passes replace the ops but keep their locations. So the counts belong
// to *places*: a place stands for all the ops that were written at one
// location.
//
// An operation is a load, a store, a scalar op other than a cast, or a term of
// a reduction or a contraction.

#ifndef FRIT_PASSES_WORK_LEAST_H
#define FRIT_PASSES_WORK_LEAST_H

#include "dialects/common/IndexExpr.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Location.h"
#include "mlir/IR/OperationSupport.h"

namespace frit::work {

/// How sure a count is, from the surest down.
enum class Basis : uint8_t { Exact, Hinted, Guessed };

/// Gives run-time sizes their likely values, and notes what those rest on.
struct SizeEstimator {
  double operator()(IndexExpr size);

  Basis basis = Basis::Exact;
};

struct Least {
  static constexpr llvm::StringLiteral kName = "kernel.least";
  /// The place of the function's arguments, constants and results.
  static constexpr int64_t kOutside = -1;

  /// A tensor that one place gives to another.
  struct Tensor {
    int64_t producer, elementBytes;
    /// How many of its elements all its readers need from memory, and how many
    /// must be stored if a reader is in another kernel.
    int64_t read, written;
  };
  struct Use {
    int64_t tensor, reader, elements;
  };

  /// Nothing if `attribute` is not what `toAttribute` gives.
  static std::optional<Least> fromAttribute(mlir::Attribute attribute);
  mlir::Attribute toAttribute(mlir::MLIRContext *context) const;

  llvm::SmallVector<mlir::Attribute> places;
  /// Of each place, apart from loads and stores.
  llvm::SmallVector<int64_t> operations;
  llvm::SmallVector<Tensor> tensors;
  llvm::SmallVector<Use> uses;
  Basis basis = Basis::Exact;
};

/// The places for which `loc` stands, without the names that passes add.
llvm::SmallVector<mlir::LocationAttr, 1> getPlaces(mlir::Location loc);

/// Whether a scalar op of this name counts as an operation.
bool isOperation(mlir::OperationName name);

} // namespace frit::work

#endif // FRIT_PASSES_WORK_LEAST_H
