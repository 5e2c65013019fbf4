// The schedule for long sums over windows with few results, on a CPU.

#ifndef FRIT_PASSES_SCHEDULE_STENCIL_CORRELATION_H
#define FRIT_PASSES_SCHEDULE_STENCIL_CORRELATION_H

namespace frit {

class Evaluator;

/// For the gradient of a convolution's weights, if its groups have few channels
/// or few filters. It does nothing, and says so, for any other kernel.
bool scheduleCorrelation(Evaluator &evaluator);

} // namespace frit

#endif // FRIT_PASSES_SCHEDULE_STENCIL_CORRELATION_H
