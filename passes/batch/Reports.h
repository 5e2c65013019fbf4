// The report of a kernel that does the work of several calls.

#ifndef FRIT_PASSES_BATCH_REPORTS_H
#define FRIT_PASSES_BATCH_REPORTS_H

#include "dialects/kernel/KernelOps.h"

namespace frit {

/// `reports` are those of the callee in each call, and one launch makes `rows`
/// of the calls. The result has the formula of the first, the ops and the work
/// of all, and the bytes of such a launch. It is null if one of them is.
kernel::ReportAttr joinReports(llvm::ArrayRef<kernel::ReportAttr> reports,
                               size_t rows);

} // namespace frit

#endif // FRIT_PASSES_BATCH_REPORTS_H
