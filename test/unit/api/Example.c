// Compiles a function and runs it on the CPU, through the C API.

#include <frit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char kSource[] =
    "func.func @sums(%x: tensor<?x?xf32>) -> tensor<?xf32> {\n"
    "  %y = axis.reduce sum %x axes [1] : (tensor<?x?xf32>) -> tensor<?xf32>\n"
    "  return %y : tensor<?xf32>\n"
    "}\n";

static void check(FritStatus status) {
  if (status != FRIT_OK) {
    fprintf(stderr, "%s\n", fritLastError());
    exit(1);
  }
}

int main(void) {
  FritArtifact *artifact;
  FritModule *module;
  FritInstance *instance;
  check(fritCompile(kSource, strlen(kSource), NULL, &artifact));
  check(fritModuleLoad(fritArtifactData(artifact), fritArtifactSize(artifact),
                       &module));
  check(fritInstanceCreate(module, NULL, &instance));
  fritArtifactRelease(artifact);
  fritModuleRelease(module);

  const DLDevice cpu = {kDLCPU, 0};
  const DLDataType f32 = {kDLFloat, 32, 1};
  float rows[2][3] = {{1, 2, 3}, {4, 5, 6}};
  int64_t shape[] = {2, 3};
  DLTensor x = {rows, cpu, 2, f32, shape, NULL, 0};
  FritValue argument = {.kind = FRIT_VALUE_TENSOR, .tensor = &x};
  FritCall call = {.arguments = &argument, .numArguments = 1};

  int64_t length;
  check(fritQuery(instance, &call, &length, NULL, NULL));
  float *sums = malloc(length * sizeof(float));
  DLTensor y = {sums, cpu, 1, f32, &length, NULL, 0};
  const DLTensor *result = &y;
  call.results = &result;
  call.numResults = 1;
  check(fritRun(instance, &call));

  printf("sums: %g %g\n", sums[0], sums[1]);
  free(sums);
  fritInstanceRelease(instance);
  return 0;
}
