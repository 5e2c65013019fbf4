// Follows what a bad index or a failed check has spoilt.

#include "tools/interpreter/Faults.h"

#include "dialects/pw/PwOps.h"

using namespace mlir;

namespace frit::interpreter {

Fault Faults::addBadIndex(Operation *op, int64_t index, int64_t last) {
  causes.push_back({op, index, last});
  return Fault::integer(std::ssize(causes));
}

Fault Faults::addFailedCheck(Operation *check) {
  causes.push_back({check});
  return Fault::integer(std::ssize(causes));
}

const Tensor *Faults::find(Value value) const {
  auto found = spoilt.find(value);
  return found == spoilt.end() ? nullptr : &found->second;
}

static Fault findFirstIn(const Tensor &faults) {
  Fault first;
  for (Fault fault : faults.elements)
    first = firstOf(first, fault);
  return first;
}

Fault Faults::findFirst(ValueRange values) const {
  for (Value value : values)
    if (const Tensor *faults = find(value))
      return findFirstIn(*faults);
  return {};
}

void Faults::set(Value value, Tensor faults) {
  if (findFirstIn(faults) == Fault())
    clear(value);
  else
    spoilt[value] = std::move(faults);
}

void Faults::spoil(Value value, ArrayRef<int64_t> shape, Fault fault) {
  if (fault == Fault())
    return;
  Tensor faults = find(value) ? *find(value) : Tensor(shape);
  for (Fault &own : faults.elements)
    own = firstOf(own, fault);
  set(value, std::move(faults));
}

Outcome Faults::conclude(ValueRange results) const {
  Fault fault = findFirst(results);
  if (fault == Fault())
    return causes.empty() ? Outcome::Sound : Outcome::Discarded;
  auto [op, index, last] = causes[fault.asInteger() - 1];
  if (auto check = dyn_cast<pw::CheckOp>(op))
    check.emitOpError("failed: ") << check.getMessage();
  else
    op->emitOpError("index out of range: expected one in [0, ")
        << last << "], found " << index;
  return Outcome::Failed;
}

} // namespace frit::interpreter
