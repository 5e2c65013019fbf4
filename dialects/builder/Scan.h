// Scans with any number of outputs and states. Tensor.h has the form with one
// of each.

#ifndef FRIT_DIALECTS_BUILDER_SCAN_H
#define FRIT_DIALECTS_BUILDER_SCAN_H

#include "dialects/builder/Tensor.h"

namespace frit::builder {

using Tensors = llvm::SmallVector<Tensor, 4>;
using TensorList = llvm::ArrayRef<Tensor>;

/// Takes the slices and the states. Gives the outputs and the next states.
using StepFunction = llvm::function_ref<Tensors(TensorList, TensorList)>;

/// Runs `step` on the slices of `inputs` along `axis`. The states keep the
/// types of `inits`. Returns the stacked outputs, and then the final states.
Tensors scanAll(TensorList inputs, TensorList inits, int64_t axis, bool reverse,
                StepFunction step);

} // namespace frit::builder

#endif // FRIT_DIALECTS_BUILDER_SCAN_H
