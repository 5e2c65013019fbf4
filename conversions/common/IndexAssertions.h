// How the export to linalg checks an index from data, so that the import can
// tell that check from any other:
//
//   %inside = ... %given, clamped ...
//   %same = arith.cmpi eq, %inside, %given : i32
//   cf.assert %same, "..." {frit.index}
//
// Only the op that was given the index uses %inside. Frit's own op checks its
// indices, so the import hands it %given again and drops the rest.

#ifndef FRIT_CONVERSIONS_COMMON_INDEXASSERTIONS_H
#define FRIT_CONVERSIONS_COMMON_INDEXASSERTIONS_H

#include "llvm/ADT/StringRef.h"

namespace frit {
constexpr llvm::StringLiteral kIndexAssertionAttr = "frit.index";
} // namespace frit

#endif // FRIT_CONVERSIONS_COMMON_INDEXASSERTIONS_H
