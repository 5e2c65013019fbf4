// Keep link-time optimisation out of the binary.
//
// lld refers to LLVM's LTO back end, which refers to every pass that LLVM has.
// It is called only for bitcode, and Frit links machine code. With these
// definitions, the static link takes none of it.

#include "llvm/LTO/LTOBackend.h"

using namespace llvm;

/// Stands in for the functions that lld calls and must not, as CMakeLists.txt
/// lists them. Naming it also brings this file into the link.
extern "C" void skipForLld() {}

static Error refuseBitcode() {
  return createStringError("this linker does not take bitcode");
}

Error lto::backend(const Config &, AddStreamFn, unsigned, Module &,
                   ModuleSummaryIndex &) {
  return refuseBitcode();
}

Error lto::thinBackend(const Config &, unsigned, AddStreamFn, Module &,
                       const ModuleSummaryIndex &,
                       const FunctionImporter::ImportMapTy &,
                       const GVSummaryMapTy &,
                       MapVector<StringRef, BitcodeModule> *, bool, AddStreamFn,
                       const std::vector<uint8_t> &) {
  return refuseBitcode();
}

Error lto::Config::addSaveTemps(std::string, bool,
                                const DenseSet<StringRef> &) {
  return refuseBitcode();
}

/// Called on every link, with no file, as no remarks are asked for.
Error lto::finalizeOptimizationRemarks(LLVMRemarkFileHandle) {
  return Error::success();
}
