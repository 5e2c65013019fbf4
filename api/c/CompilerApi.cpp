//===- CompilerApi.cpp - The functions of frit.h --------------------------===//
//
// Each compilation has a Compiler of its own, so any number may run at once.
//
//===----------------------------------------------------------------------===//

#include "api/c/frit.h"
#include "api/compiler/Compiler.h"
#include "runtime/Status.h"

using namespace frit;
using runtime::error;
using runtime::Status;

struct FritArtifact {
  std::string data;
  std::string warnings;
};

static Status readOptions(const FritCompileOptions &given,
                          CompileOptions &options) {
  if (given.target)
    options.target = given.target;
  if (given.pipelineOptions)
    options.pipelineOptions = given.pipelineOptions;
  if (!given.emit)
    return {};
  std::optional<Emit> emit = parseEmit(given.emit);
  if (!emit)
    return error(FRIT_INVALID_ARGUMENT,
                 "expected to emit module, mlir, llvm, asm, ptx or spirv, ",
                 "found '", given.emit, "'");
  options.emit = *emit;
  return {};
}

static Status compile(llvm::StringRef source, const FritCompileOptions &given,
                      FritArtifact *&artifact) {
  CompileOptions options;
  FRIT_TRY(readOptions(given, options));

  Compiler compiler;
  mlir::OwningOpRef<mlir::ModuleOp> module =
      compiler.parse(source, given.sourceName ? given.sourceName : "<source>");
  mlir::FailureOr<std::string> product;
  if (module)
    product = compiler.compile(*module, options);
  if (mlir::failed(product))
    return {FRIT_COMPILE_ERROR, compiler.takeDiagnostics()};
  artifact = new FritArtifact{std::move(*product), compiler.takeDiagnostics()};
  return {};
}

FritStatus fritCompile(const void *source, size_t size,
                       const FritCompileOptions *options,
                       FritArtifact **artifact) {
  if (artifact)
    *artifact = nullptr;
  if (!artifact || (!source && size > 0))
    return publish(error(FRIT_INVALID_ARGUMENT, "fritCompile: '",
                         artifact ? "source" : "artifact", "' is NULL"));
  return publish(compile({static_cast<const char *>(source), size},
                         options ? *options : FritCompileOptions{}, *artifact));
}

void fritArtifactRelease(FritArtifact *artifact) { delete artifact; }

const void *fritArtifactData(const FritArtifact *artifact) {
  return artifact ? artifact->data.data() : nullptr;
}

size_t fritArtifactSize(const FritArtifact *artifact) {
  return artifact ? artifact->data.size() : 0;
}

const char *fritArtifactWarnings(const FritArtifact *artifact) {
  return artifact ? artifact->warnings.c_str() : "";
}
