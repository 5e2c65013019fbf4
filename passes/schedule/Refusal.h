// What a schedule's `plan` answers.

#ifndef FRIT_PASSES_SCHEDULE_REFUSAL_H
#define FRIT_PASSES_SCHEDULE_REFUSAL_H

#include <optional>
#include <string>

namespace frit {

/// Why a path cannot serve a kernel, as a clause; or nothing, if it has a plan.
/// Planning emits no IR, so fusion can ask too.
using Refusal = std::optional<std::string>;

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_REFUSAL_H
