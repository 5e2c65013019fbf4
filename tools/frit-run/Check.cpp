// Compares what a call on a device has given with the interpreter's results.

#include "tools/frit-run/Check.h"

#include "dialects/axis/AxisOps.h"
#include "dialects/common/Scalars.h"
#include "dialects/kernel/Target.h"
#include "tools/interpreter/Compare.h"
#include "tools/support/Error.h"

using namespace llvm;

namespace frit::tools {
using interpreter::Outcome;

std::vector<interpreter::Tensor> toTensors(ArrayRef<Array> arrays) {
  std::vector<interpreter::Tensor> tensors;
  for (const Array &array : arrays)
    tensors.push_back(array.toTensor());
  return tensors;
}

/// Only the chunked form of gated delta has matrix products.
static bool runsInChunks(const FritFunctionInfo &info) {
  return any_of(ArrayRef(info.kernels, info.numKernels), [](auto &kernel) {
    return StringRef(kernel.schedule).starts_with("contraction") &&
           all_of(ArrayRef(kernel.ops, kernel.numOps), [](StringRef op) {
             return op.starts_with("fused.gated_delta_net");
           });
  });
}

/// Whether tensor cores multiply 8-bit floats as they are.
static bool hasShortSums(const FritModuleInfo &info,
                         mlir::func::FuncOp source) {
  auto findFp8 = [](axis::ContractOp op) {
    return isFp8(op.getLhs().getType().getElementType())
               ? mlir::WalkResult::interrupt()
               : mlir::WalkResult::advance();
  };
  return cantFail(Target::parse(info.target)).fp8 &&
         source->getParentOp()->walk(findFp8).wasInterrupted();
}

/// Whether a call that meets a fault may leave results unwritten.
static bool endsAtFault(FritDevice *device, const FritFunctionInfo &info,
                        mlir::func::FuncOp source) {
  bool branches = source
                      .walk([](mlir::RegionBranchOpInterface) {
                        return mlir::WalkResult::interrupt();
                      })
                      .wasInterrupted();
  return branches ||
         (fritDeviceInfo(device)->backend == FRIT_BACKEND_CPU &&
          any_of(ArrayRef(info.results, info.numResults),
                 [](const FritParameter &each) { return each.reuses >= 0; }));
}

Error checkResults(Program &program, const Function &function,
                   ArrayRef<Array> arguments, ArrayRef<Array> results,
                   StringRef fault) {
  const FritFunctionInfo &info = program.module->getFunctions()[function.index];
  auto verdict = interpreter::compare(
      function.source, toTensors(arguments), toTensors(results),
      {runsInChunks(info),
       hasShortSums(program.module->getInfo(), function.source)});
  Error diagnostics = program.source->takeError();
  if (failed(verdict) || (verdict->outcome == Outcome::Failed && fault.empty()))
    return diagnostics;
  consumeError(std::move(diagnostics));

  if (!verdict->mismatch.empty()) {
    if (!fault.empty() && verdict->outcome != Outcome::Sound &&
        endsAtFault(program.device, info, function.source))
      return makeError("{0} (the interpreter fails too)", fault);
    return make_error<Mismatch>(verdict->mismatch);
  }
  if (!fault.empty() && verdict->outcome == Outcome::Sound)
    return make_error<Mismatch>("the data is sound, but the device reports: " +
                                fault);
  if (!fault.empty())
    return makeError("{0} (the clamped results agree)", fault);
  if (verdict->identical)
    outs() << formatv("@{0}: ok (identical)\n", function.name);
  else
    outs() << formatv("@{0}: ok (error {1:e1}, allowed {2:e1})\n",
                      function.name, verdict->error, verdict->bound);
  return Error::success();
}

} // namespace frit::tools
