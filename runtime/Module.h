// A loaded module.
//
// The validated contents of a .frit file, and the two views of them: the one
// that the C API shows, and the one that a back end loads. It never changes.

#ifndef FRIT_RUNTIME_MODULE_H
#define FRIT_RUNTIME_MODULE_H

#include "runtime/Memory.h"
#include "runtime/Module.fbs.h"

#include <deque>

namespace frit::runtime {

class Module {
public:
  static Status load(std::span<const uint8_t> file,
                     std::shared_ptr<const Module> &module);

  const format::ModuleT &getTables() const { return tables; }
  const FritModuleInfo &getInfo() const { return info; }
  const Code &getCode() const { return code; }
  /// In host memory.
  const Memory &getConstants() const { return constants; }

  /// The indices of the kernels that FritFunctionInfo::kernels describes.
  const std::vector<uint32_t> &getKernelsOf(size_t function) const {
    return functionViews[function].kernelIndices;
  }

private:
  /// What a FritFunctionInfo points to.
  struct FunctionView {
    std::vector<FritParameter> arguments, results;
    std::vector<uint32_t> kernelIndices;
    std::vector<FritKernelInfo> kernels;
  };

  void describeCode();
  void describeFunction(const format::FunctionT &function);
  FritKernelInfo describeKernel(const format::KernelT &kernel);

  format::ModuleT tables;
  Memory constants;
  Code code;
  FritModuleInfo info{};
  std::vector<FritFunctionInfo> functions;
  std::deque<FunctionView> functionViews;
  std::deque<std::vector<const char *>> opLists;
};

} // namespace frit::runtime

#endif // FRIT_RUNTIME_MODULE_H
