// A frontend's promise that the steps of a scan may be regrouped.

#ifndef FRIT_DIALECTS_AXIS_ASSOCIATIVE_H
#define FRIT_DIALECTS_AXIS_ASSOCIATIVE_H

#include "llvm/ADT/StringRef.h"

namespace frit {

/// Promises of an `axis.scan` that its next states are an associative function
/// of its states and of as many of its first slices.
constexpr llvm::StringLiteral kAssociativeAttr = "axis.associative";

} // namespace frit

#endif // FRIT_DIALECTS_AXIS_ASSOCIATIVE_H
