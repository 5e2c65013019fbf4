// Puts the choices of timed search into a module, and reads what else its
// kernels offer.

#ifndef FRIT_API_COMPILER_PLANS_H
#define FRIT_API_COMPILER_PLANS_H

#include "api/compiler/Compiler.h"

namespace frit {

/// Has --schedule follow `plans`.
void setPlans(mlir::ModuleOp module, const Plans &plans);

/// The values of each tunable parameter of a kernel, the formula's first.
using Tunables = std::map<std::string, std::vector<int64_t>>;
/// Those of a module that was lowered with plans, by its kernels' keys.
std::map<std::string, Tunables> listTunables(mlir::ModuleOp lowered);
bool offers(const Tunables &tunables, const std::string &name, int64_t value);

/// Whether one of `plans` is for an entry of `lowered`. Warns of each value
/// that its entry does not offer.
bool matchPlans(mlir::ModuleOp lowered, const Plans &plans);

} // namespace frit

#endif // FRIT_API_COMPILER_PLANS_H
