// A function on its way to being replaced by its derivative.

#ifndef FRIT_PASSES_AUTODIFF_SUBJECT_H
#define FRIT_PASSES_AUTODIFF_SUBJECT_H

#include "passes/analysis/SizeAnalysis.h"
#include "passes/autodiff/Passes.h"
#include "passes/autodiff/Rules.h"

#include "llvm/ADT/StringSet.h"

namespace frit::autodiff {

/// The arguments or the results of a function in the making.
struct Side {
  /// Adds the name, made unique.
  void add(mlir::Value value, std::string name,
           mlir::DictionaryAttr given = {});
  /// The caller needs the arguments again.
  void forgetDonations();

  Values values;
  llvm::SmallVector<mlir::DictionaryAttr> attributes;
  llvm::StringSet<> taken;
};

/// A function of primitives, and the arguments to differentiate it in.
struct Subject {
  Side getArguments();
  Side getResults();
  const std::string &getName(mlir::Value argument) const;

  mlir::func::FuncOp function;
  Signature signature;
  Values chosen;
};

/// Ends the body of `function`, whose block has the `arguments`.
void finish(mlir::func::FuncOp function, const Side &arguments,
            const Side &results);

/// Appends an argument to the block. Returns it, checked to have the sizes of
/// `like`.
mlir::Value addArgumentLike(Expansion &e, mlir::Value like, Side &arguments,
                            std::string name);

/// These append the derivative to the body, and give it its signature: in
/// forward mode, and in reverse mode.
llvm::LogicalResult pushForward(Subject &subject, SizeAnalysis &sizes);
llvm::LogicalResult pullBack(Subject &subject, SizeAnalysis &sizes,
                             const VjpPassOptions &options);

} // namespace frit::autodiff

#endif // FRIT_PASSES_AUTODIFF_SUBJECT_H
