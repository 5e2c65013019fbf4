// Prints MiniLM's embedding of a sentence, given as token ids. It links only
// the runtime. examples/minilm/export.py writes the two files:
//
//   minilm minilm.frit minilm.safetensors 101 7592 2088 102

#include <frit_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(FritStatus status) {
  if (status != FRIT_OK) {
    fprintf(stderr, "minilm: %s\n", fritLastError());
    exit(1);
  }
}

/// A new matrix on `device`, with a copy of `contents` unless that is NULL.
static DLTensor createMatrix(FritDevice *device, DLDataType type,
                             int64_t *shape, const void *contents) {
  DLTensor matrix = {.device = fritDeviceInfo(device)->dlDevice,
                     .ndim = 2,
                     .dtype = type,
                     .shape = shape};
  size_t bytes = shape[0] * shape[1] * type.bits / 8;
  check(fritMemoryAllocate(device, bytes, &matrix.data));
  if (contents)
    check(fritMemoryWrite(device, matrix.data, 0, contents, bytes, NULL));
  return matrix;
}

int main(int argc, char **argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: minilm MODULE WEIGHTS TOKEN...\n");
    return 1;
  }

  // Loading picks the best of the module's targets for this machine.
  FritModule *module;
  FritDevice *device;
  FritInstance *instance;
  FritWeights *weights;
  check(fritModuleLoadFile(argv[1], NULL, &module));
  const FritModuleInfo *info = fritModuleInfo(module);
  fprintf(stderr, "running on %s\n", info->target);
  check(fritDeviceGet(info->backend, 0, &device));
  check(fritInstanceCreate(module, device, &instance));
  check(fritWeightsLoad(argv[2], device, &weights));

  int length = argc - 3;
  int32_t tokens[length];
  uint8_t real[length];
  for (int i = 0; i < length; ++i) {
    tokens[i] = atoi(argv[3 + i]);
    real[i] = 1;
  }
  int64_t shape[] = {1, length};
  DLTensor ids =
      createMatrix(device, (DLDataType){kDLInt, 32, 1}, shape, tokens);
  DLTensor mask =
      createMatrix(device, (DLDataType){FRIT_DL_BOOL, 8, 1}, shape, real);

  // Every other argument is the weight of its name.
  const FritFunctionInfo *function = &info->functions[0];
  FritValue arguments[function->numArguments];
  for (size_t i = 0; i < function->numArguments; ++i) {
    const char *name = function->arguments[i].name;
    arguments[i].kind = FRIT_VALUE_TENSOR;
    if (strcmp(name, "ids") == 0)
      arguments[i].tensor = &ids;
    else if (strcmp(name, "mask") == 0)
      arguments[i].tensor = &mask;
    else
      check(fritWeightsGet(weights, name, &arguments[i].tensor));
  }

  FritCall call = {.arguments = arguments,
                   .numArguments = function->numArguments};
  int64_t resultShape[2];
  check(fritQuery(instance, &call, resultShape, NULL, NULL));
  DLTensor result =
      createMatrix(device, (DLDataType){kDLFloat, 32, 1}, resultShape, NULL);
  call.results = (const DLTensor *[]){&result};
  call.numResults = 1;
  check(fritRun(instance, &call));
  check(fritSynchronize(instance, NULL));

  float embedding[resultShape[1]];
  check(fritMemoryRead(device, result.data, 0, embedding, sizeof(embedding),
                       NULL));
  for (int64_t i = 0; i < resultShape[1]; ++i)
    printf("%.9g\n", embedding[i]);

  fritMemoryFree(device, ids.data);
  fritMemoryFree(device, mask.data);
  fritMemoryFree(device, result.data);
  fritWeightsRelease(weights);
  fritInstanceRelease(instance);
  fritModuleRelease(module);
  return 0;
}
