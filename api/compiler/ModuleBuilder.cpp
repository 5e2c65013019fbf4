// A .frit file as it grows.
//
// Describes kernels, and lays constants out as kernels read them.

#include "api/compiler/ModuleBuilder.h"

#include "dialects/kernel/Tables.h"
#include "runtime/Device.h"
#include "runtime/ModuleFile.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace frit;

static void describeReport(kernel::ReportAttr report, format::KernelT &kernel) {
  for (StringRef source : report.getSources().getAsValueRange<StringAttr>())
    kernel.ops.push_back(source.str());
  kernel.formula = report.getFormula().str();
  kernel.bytes = report.getBytes().str();
  kernel.boundary = report.getBoundary().str();
  if (StringAttr schedule = report.getSchedule())
    kernel.schedule = schedule.str();
  if (StringAttr missed = report.getMissed())
    kernel.schedule += "\n" + missed.str();
}

static format::Use getUse(kernel::EntryOp entry, unsigned argument) {
  Type type = entry.getArgumentTypes()[argument];
  return isa<kernel::TensorMapType>(type) ? format::Use::Map
         : !isa<kernel::BufferType>(type) ? format::Use::Scalar
         : entry.isWritten(argument)      ? format::Use::Write
                                          : format::Use::Read;
}

ModuleBuilder::ModuleBuilder(ModuleOp lowered) {
  for (kernel::EntryOp entry : lowered.getOps<kernel::EntryOp>()) {
    kernels[entry.getSymNameAttr()] = tables.kernels.size();
    format::KernelT &kernel =
        *tables.kernels.emplace_back(std::make_unique<format::KernelT>());
    kernel.name = entry.getSymName().str();
    kernel.threads = entry.getThreads();
    kernel.early = entry.getEarly();
    kernel.span = entry.getSpan().value_or(1);
    kernel.scratch_bytes = entry.getScratchBytes().value_or(0);
    for (auto [row, argument] : kernel::listLaunchOperands(entry))
      kernel.arguments.push_back(argument ? getUse(entry, *argument)
                                          : format::Use::Scalar);
    if (kernel::ReportAttr report = entry.getReportAttr())
      describeReport(report, kernel);
  }
}

/// Appends the elements in row-major order. An i1 takes a byte.
static LogicalResult appendElements(kernel::ConstantOp constant,
                                    std::string &bytes) {
  ElementsAttr value = constant.getValue();
  Type type = value.getElementType();
  size_t size = value.getNumElements() *
                llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);

  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    ArrayRef<char> data = resource.getData();
    if (data.size() != size)
      return constant.emitError() << "expected a resource of " << size
                                  << " bytes, found " << data.size();
    bytes.append(data.data(), size);
    return success();
  }
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (!dense)
    return constant.emitError("expected a dense or dense_resource constant");
  if (type.isInteger(1)) {
    llvm::append_range(bytes, dense.getValues<bool>());
    return success();
  }
  // A splat holds its element once.
  ArrayRef<char> data = dense.getRawData();
  for (size_t done = 0; done < size; done += data.size())
    bytes.append(data.data(), data.size());
  return success();
}

FailureOr<uint32_t> ModuleBuilder::addConstant(kernel::ConstantOp constant) {
  auto [known, isNew] =
      constants.try_emplace(constant.getValue(), tables.constants.size());
  if (isNew) {
    size_t offset =
        llvm::alignTo(constantSection.size(), runtime::kAllocationAlignment);
    constantSection.resize(offset);
    if (failed(appendElements(constant, constantSection)))
      return failure();
    tables.constants.emplace_back(offset, constantSection.size() - offset);
  }
  return known->second;
}

std::string ModuleBuilder::finish() const {
  return runtime::writeModuleFile(tables, constantSection);
}
