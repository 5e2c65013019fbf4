// The declarations of frit.h in this release.

#ifndef FRIT_API_C_FRIT_H
#define FRIT_API_C_FRIT_H
#include "frit_runtime.h"
#ifdef __cplusplus
extern "C" {
#endif
typedef struct {
  const char *target;
  const char *emit;
  const char *sourceName;
  const char *pipelineOptions;
} FritCompileOptions;
typedef struct FritArtifact FritArtifact;
FRIT_API FritStatus fritCompile(const void *source, size_t size,
                                const FritCompileOptions *options,
                                FritArtifact **artifact);
typedef struct {
  const char *sourceName;
  const char *const *functions;
  size_t numFunctions;
  const char *const *wrt;
  size_t numWrt;
  int32_t split;
  int32_t gradientsOnly;
  int64_t checkpointSteps;
} FritDerivativeOptions;
FRIT_API FritStatus fritVjp(const void *source, size_t size,
                            const FritDerivativeOptions *options,
                            FritArtifact **artifact);
FRIT_API FritStatus fritJvp(const void *source, size_t size,
                            const FritDerivativeOptions *options,
                            FritArtifact **artifact);
FRIT_API void fritArtifactRelease(FritArtifact *artifact);
FRIT_API const void *fritArtifactData(const FritArtifact *artifact);
FRIT_API size_t fritArtifactSize(const FritArtifact *artifact);
FRIT_API const char *fritArtifactWarnings(const FritArtifact *artifact);
typedef struct FritGraph FritGraph;
typedef uint64_t FritNode;
FRIT_API FritStatus fritGraphCreate(FritGraph **graph);
FRIT_API void fritGraphRelease(FritGraph *graph);
typedef enum {
  FRIT_OPERAND_NODE = 0,
  FRIT_OPERAND_INTEGER = 1,
  FRIT_OPERAND_REAL = 2,
  FRIT_OPERAND_STRING = 3,
  FRIT_OPERAND_TENSOR = 4,
} FritOperandKind;
typedef struct {
  const char *key;
  int64_t kind;
  union {
    FritNode node;
    int64_t integer;
    double real;
    const char *string;
    const DLTensor *tensor;
  };
} FritOperand;
typedef struct {
  const char *name;
  const FritOperand *operands;
  size_t numOperands;
  const char *file;
  uint32_t line, column;
} FritOp;
FRIT_API FritStatus fritGraphAdd(FritGraph *graph, const FritOp *op,
                                 const FritNode **results, size_t *numResults);
typedef struct {
  const char *dtype;
  int32_t rank;
  const int64_t *shape;
} FritNodeInfo;
FRIT_API FritStatus fritGraphDescribe(const FritGraph *graph, FritNode node,
                                      FritNodeInfo *info);
FRIT_API FritStatus fritGraphPrint(FritGraph *graph, const FritNode *results,
                                   size_t numResults, FritArtifact **artifact);
#ifdef __cplusplus
}
#endif
#endif
