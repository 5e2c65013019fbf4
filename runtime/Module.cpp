// A loaded module.
//
// The views point into the tables, which stay where they are.

#include "runtime/Module.h"

#include "runtime/Devices.h"
#include "runtime/ModuleFile.h"
#include "runtime/Types.h"
#include "runtime/Validate.h"

using namespace frit;
using namespace frit::runtime;

Status Module::load(std::span<const uint8_t> file,
                    std::shared_ptr<const Module> &module) {
  auto loaded = std::make_shared<Module>();
  format::ModuleT &tables = loaded->tables;
  std::span<const uint8_t> constants;
  FRIT_TRY(readModuleFile(file, tables, constants));
  FRIT_TRY(validate(tables, constants.size()));

  FritDevice *host;
  FRIT_TRY(findDevice(FRIT_BACKEND_CPU, 0, host));
  FRIT_TRY(loaded->constants.upload(*host->device, constants.data(),
                                    constants.size()));
  loaded->describeCode();
  for (const auto &function : tables.functions)
    loaded->describeFunction(*function);
  loaded->info = {FritBackend(tables.backend), tables.target.c_str(),
                  loaded->functions.data(), loaded->functions.size()};
  module = std::move(loaded);
  return {};
}

void Module::describeCode() {
  code.target = tables.target;
  code.requirements.assign(tables.requirements.begin(),
                           tables.requirements.end());
  code.binary = tables.binary;
  for (const auto &kernel : tables.kernels) {
    std::vector<Access> arguments;
    for (format::Use use : kernel->arguments)
      arguments.push_back(getAccess(use));
    code.kernels.push_back({kernel->name.c_str(), kernel->binary,
                            kernel->threads, kernel->scratch_bytes, arguments,
                            kernel->early, kernel->span});
  }
  for (const auto &function : tables.functions)
    for (const auto &launch : function->launches)
      for (size_t i = 0; i < launch->operands.size(); ++i)
        if (launch->operands[i].source() == format::Source::Status)
          code.kernels[launch->kernel].status = i;
}

static FritParameter describeParameter(const format::ParameterT &parameter) {
  return {parameter.name.c_str(),
          getDLType(parameter.type),
          parameter.is_scalar ? -1 : int32_t(parameter.shape.size()),
          parameter.shape.data(),
          parameter.strides.empty() ? nullptr : parameter.strides.data(),
          parameter.alignment,
          parameter.donated,
          parameter.reuses};
}

FritKernelInfo Module::describeKernel(const format::KernelT &kernel) {
  std::vector<const char *> &ops = opLists.emplace_back();
  for (const std::string &op : kernel.ops)
    ops.push_back(op.c_str());
  return {
      kernel.name.c_str(),  kernel.schedule.c_str(), ops.data(),
      ops.size(),           kernel.formula.c_str(),  kernel.boundary.c_str(),
      kernel.bytes.c_str(), kernel.threads,          kernel.scratch_bytes};
}

void Module::describeFunction(const format::FunctionT &function) {
  FunctionView &view = functionViews.emplace_back();
  for (const auto &argument : function.arguments)
    view.arguments.push_back(describeParameter(*argument));
  for (const auto &result : function.results)
    view.results.push_back(describeParameter(*result));

  std::vector<bool> listed(tables.kernels.size());
  for (const auto &launch : function.launches) {
    if (listed[launch->kernel])
      continue;
    listed[launch->kernel] = true;
    view.kernelIndices.push_back(launch->kernel);
    view.kernels.push_back(describeKernel(*tables.kernels[launch->kernel]));
  }
  functions.push_back({function.name.c_str(), view.arguments.data(),
                       view.arguments.size(), view.results.data(),
                       view.results.size(), view.kernels.data(),
                       view.kernels.size()});
}
