// client MODULE OPS WEIGHTS: calls the frozen module, compiles the frozen IR
// and reads the frozen tensors, through every kind of struct that crosses the
// API.

#include <frit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(FritStatus status) {
  if (status != FRIT_OK) {
    fprintf(stderr, "%s\n", fritLastError());
    exit(1);
  }
}

static void *allocate(void *context, size_t bytes) {
  void *memory;
  check(fritMemoryAllocate(context, bytes, &memory));
  return memory;
}

static void release(void *context, void *memory) {
  fritMemoryFree(context, memory);
}

static void callModule(const char *path, FritDevice *device) {
  FritModule *module;
  check(fritModuleLoadFile(path, device, &module));
  const FritModuleInfo *info = fritModuleInfo(module);
  const FritFunctionInfo *function = info->functions;
  const FritParameter *last = &function->arguments[function->numArguments - 1];
  printf("%s for %s: %s has rank %d, donated %d, reused as %d; %zu kernels, "
         "the last a %s\n",
         function->name, info->target, last->name, last->rank, last->donated,
         function->results[0].reuses, function->numKernels,
         function->kernels[function->numKernels - 1].schedule);

  FritInstance *instance;
  FritInstanceOptions options = {.allocator = {device, allocate, release}};
  check(fritInstanceCreateWith(module, device, &options, &instance));
  fritModuleRelease(module);

  DLDevice host = fritDeviceInfo(device)->dlDevice;
  int32_t positions[] = {2, 0, 2};
  float xs[] = {1, 2}, totals[] = {1000, 2000};
  int64_t three = 3, two = 2, length;
  DLTensor ids = {positions, host, 1, {kDLInt, 32, 1}, &three};
  DLTensor x = {xs, host, 1, {kDLFloat, 32, 1}, &two};
  DLTensor total = {totals, host, 1, {kDLFloat, 32, 1}, &two};
  FritValue arguments[] = {{.kind = FRIT_VALUE_TENSOR, .tensor = &ids},
                           {.kind = FRIT_VALUE_TENSOR, .tensor = &x},
                           {.kind = FRIT_VALUE_REAL, .real = 0.5},
                           {.kind = FRIT_VALUE_TENSOR, .tensor = &total}};
  const DLTensor *result = &total;
  FritCall call = {0, arguments, 4, &result, 1};
  check(fritQuery(instance, &call, &length, NULL, NULL));
  check(fritRun(instance, &call));
  check(fritSynchronize(instance, NULL));
  printf("%d totals: %g %g\n", (int)length, totals[0], totals[1]);

  positions[0] = 3;
  printf("out of range: %d\n", fritRun(instance, &call));
  x.shape = &three;
  printf("unequal sizes: %d\n", fritRun(instance, &call));
  fritInstanceRelease(instance);
}

static void describe(FritArtifact *artifact) {
  FritModule *module;
  check(fritModuleLoad(fritArtifactData(artifact), fritArtifactSize(artifact),
                       &module));
  const FritModuleInfo *info = fritModuleInfo(module);
  const FritFunctionInfo *last = &info->functions[info->numFunctions - 1];
  printf("%zu functions for %s; %s takes %zu and gives %zu\n",
         info->numFunctions, info->target, last->name, last->numArguments,
         last->numResults);
  fritModuleRelease(module);
  fritArtifactRelease(artifact);
}

static FritArtifact *compile(const void *source, size_t size) {
  FritCompileOptions options = {.target = "cuda:sm_80", .emit = "module"};
  FritArtifact *artifact;
  check(fritCompile(source, size, &options, &artifact));
  return artifact;
}

static void compileFile(const char *path) {
  static char source[1 << 16];
  FILE *file = fopen(path, "rb");
  size_t size = fread(source, 1, sizeof(source), file);
  fclose(file);
  describe(compile(source, size));
}

static FritNode add(FritGraph *graph, FritOp op) {
  const FritNode *nodes;
  size_t count;
  check(fritGraphAdd(graph, &op, &nodes, &count));
  return nodes[0];
}

static void buildAndDifferentiate(void) {
  FritGraph *graph;
  check(fritGraphCreate(&graph));
  FritOperand input[] = {{"name", FRIT_OPERAND_STRING, .string = "x"},
                         {"dtype", FRIT_OPERAND_STRING, .string = "f32"},
                         {"shape", FRIT_OPERAND_INTEGER, .integer = 5}};
  FritOperand x = {NULL, FRIT_OPERAND_NODE,
                   .node = add(graph, (FritOp){"input", input, 3})};
  FritNode y = add(graph, (FritOp){"exp", &x, 1});
  FritNodeInfo info;
  check(fritGraphDescribe(graph, y, &info));
  printf("exp gives %d of %s\n", (int)info.shape[0], info.dtype);

  FritArtifact *source, *gradient;
  check(fritGraphPrint(graph, &y, 1, &source));
  const char *wrt = "x";
  FritDerivativeOptions options = {
      .wrt = &wrt, .numWrt = 1, .gradientsOnly = 1};
  check(fritVjp(fritArtifactData(source), fritArtifactSize(source), &options,
                &gradient));
  describe(compile(fritArtifactData(gradient), fritArtifactSize(gradient)));
  fritArtifactRelease(gradient);
  fritArtifactRelease(source);
  fritGraphRelease(graph);
}

static void readWeights(const char *path, FritDevice *device) {
  FritWeights *weights;
  const DLTensor *tensor;
  check(fritWeightsLoad(path, device, &weights));
  check(fritWeightsGet(weights, "pw.result2", &tensor));
  printf("iota ends with %d\n", ((const int32_t *)tensor->data)[3]);
  fritWeightsRelease(weights);
}

int main(int argc, char **argv) {
  if (argc != 4 || fritApiVersion() != FRIT_API_VERSION)
    return 1;
  FritDevice *device;
  check(fritDeviceGet(FRIT_BACKEND_CPU, 0, &device));
  callModule(argv[1], device);
  compileFile(argv[2]);
  buildAndDifferentiate();
  readWeights(argv[3], device);
  return 0;
}
