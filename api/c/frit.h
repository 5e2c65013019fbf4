//===- frit.h - Compile programs ----------------------------------*- C -*-===//
//
// Turns MLIR into the bytes of a .frit module, which frit_runtime.h runs. That
// header's rules for errors, ownership and threads hold here too.
//
//===----------------------------------------------------------------------===//

#ifndef FRIT_API_C_FRIT_H
#define FRIT_API_C_FRIT_H

// NOLINTBEGIN(modernize-*,performance-enum-size): this header is C.
#include "frit_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Zero-initialise it, then set what you need.
typedef struct {
  /// A target spec: "cpu", "cpu:x86-64-v3", "cuda:sm_80", "vulkan", ... A bare
  /// back end means its default device where there is one. NULL means "cpu".
  /// A module may have several, separated by ';'.
  const char *target;
  /// What to produce: "module" (the default), "mlir", "llvm", "asm", "ptx" or
  /// "spirv".
  const char *emit;
  /// The file name that diagnostics give; NULL means "<source>".
  const char *sourceName;
  /// Options of the pass pipeline, as frit-opt takes them: "fuse=false".
  const char *pipelineOptions;
} FritCompileOptions;

/// The product of a compilation.
typedef struct FritArtifact FritArtifact;

/// Compiles MLIR text or bytecode. `options` may be NULL. On
/// FRIT_COMPILE_ERROR, fritLastError() gives the diagnostics.
FRIT_API FritStatus fritCompile(const void *source, size_t size,
                                const FritCompileOptions *options,
                                FritArtifact **artifact);

/// What fritVjp and fritJvp differentiate. Zero-initialise it, then set what
/// you need.
typedef struct {
  /// The file name that diagnostics give; NULL means "<source>".
  const char *sourceName;
  /// The functions to replace; none means all public ones.
  const char *const *functions;
  size_t numFunctions;
  /// The arguments to differentiate with respect to, by name or by position in
  /// decimal; none means all float ones.
  const char *const *wrt;
  size_t numWrt;
  /// For fritVjp alone, the options of `--vjp` that have these names.
  int32_t split;
  int32_t gradientsOnly;
  int64_t checkpointSteps;
} FritDerivativeOptions;

/// These replace functions with their reverse-mode and forward-mode
/// derivatives. The artifact is MLIR text. Otherwise they are as fritCompile.
FRIT_API FritStatus fritVjp(const void *source, size_t size,
                            const FritDerivativeOptions *options,
                            FritArtifact **artifact);
FRIT_API FritStatus fritJvp(const void *source, size_t size,
                            const FritDerivativeOptions *options,
                            FritArtifact **artifact);

/// Accepts NULL.
FRIT_API void fritArtifactRelease(FritArtifact *artifact);

FRIT_API const void *fritArtifactData(const FritArtifact *artifact);
FRIT_API size_t fritArtifactSize(const FritArtifact *artifact);

/// The warnings of the compilation; "" if there were none.
FRIT_API const char *fritArtifactWarnings(const FritArtifact *artifact);

#ifdef __cplusplus
} // extern "C"
#endif
// NOLINTEND(modernize-*,performance-enum-size)

#endif // FRIT_API_C_FRIT_H
