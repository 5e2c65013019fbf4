// The declarations of frit_runtime.h in this release.

#ifndef FRIT_RUNTIME_FRIT_RUNTIME_H
#define FRIT_RUNTIME_FRIT_RUNTIME_H
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif
#define FRIT_API __attribute__((visibility("default")))
#define FRIT_API_VERSION 1
FRIT_API uint32_t fritApiVersion(void);
typedef enum {
  FRIT_OK = 0,
  FRIT_INVALID_ARGUMENT = 1,
  FRIT_INVALID_MODULE = 2,
  FRIT_UNAVAILABLE = 3,
  FRIT_OUT_OF_MEMORY = 4,
  FRIT_DEVICE_ERROR = 5,
  FRIT_INDEX_OUT_OF_RANGE = 6,
  FRIT_COMPILE_ERROR = 7,
} FritStatus;
FRIT_API const char *fritLastError(void);
typedef enum {
  FRIT_BACKEND_CPU = 0,
  FRIT_BACKEND_CUDA = 1,
  FRIT_BACKEND_VULKAN = 2,
} FritBackend;
#define FRIT_NUM_BACKENDS 3
FRIT_API const char *fritBackendName(FritBackend backend);
typedef struct FritDevice FritDevice;
typedef struct {
  FritBackend backend;
  DLDevice dlDevice;
  const char *name;
  const char *target;
} FritDeviceInfo;
FRIT_API FritStatus fritDeviceCount(FritBackend backend, size_t *count);
FRIT_API FritStatus fritDeviceGet(FritBackend backend, size_t index,
                                  FritDevice **device);
FRIT_API const FritDeviceInfo *fritDeviceInfo(const FritDevice *device);
FRIT_API FritStatus fritMemoryAllocate(FritDevice *device, size_t bytes,
                                       void **memory);
FRIT_API void fritMemoryFree(FritDevice *device, void *memory);
FRIT_API FritStatus fritMemoryWrite(FritDevice *device, void *memory,
                                    size_t offset, const void *source,
                                    size_t bytes, void *stream);
FRIT_API FritStatus fritMemoryRead(FritDevice *device, void *memory,
                                   size_t offset, void *destination,
                                   size_t bytes, void *stream);
typedef struct FritModule FritModule;
#define FRIT_DYNAMIC INT64_MIN
#define FRIT_DL_BOOL 6
typedef struct {
  const char *name;
  DLDataType dtype;
  int32_t rank;
  const int64_t *shape;
  const int64_t *strides;
  uint32_t alignment;
  int32_t donated;
  int32_t reuses;
} FritParameter;
typedef struct {
  const char *name;
  const char *schedule;
  const char *const *ops;
  size_t numOps;
  const char *formula;
  const char *boundary;
  const char *bytes;
  uint32_t threads;
  uint64_t scratchBytes;
} FritKernelInfo;
typedef struct {
  const char *name;
  const FritParameter *arguments;
  size_t numArguments;
  const FritParameter *results;
  size_t numResults;
  const FritKernelInfo *kernels;
  size_t numKernels;
} FritFunctionInfo;
typedef struct {
  FritBackend backend;
  const char *target;
  const FritFunctionInfo *functions;
  size_t numFunctions;
} FritModuleInfo;
FRIT_API FritStatus fritModuleLoad(const void *bytes, size_t size,
                                   FritModule **module);
FRIT_API FritStatus fritModuleLoadFor(const void *bytes, size_t size,
                                      FritDevice *device, FritModule **module);
FRIT_API FritStatus fritModuleLoadFile(const char *path, FritDevice *device,
                                       FritModule **module);
FRIT_API void fritModuleRelease(FritModule *module);
FRIT_API const FritModuleInfo *fritModuleInfo(const FritModule *module);
typedef struct FritInstance FritInstance;
FRIT_API FritStatus fritInstanceCreate(const FritModule *module,
                                       FritDevice *device,
                                       FritInstance **instance);
typedef struct {
  void *context;
  void *(*allocate)(void *context, size_t bytes);
  void (*free)(void *context, void *memory);
} FritAllocator;
typedef struct {
  void *context;
  size_t threads;
  void (*run)(void *context, void (*task)(void *data), void *data,
              size_t count);
} FritThreadPool;
typedef struct {
  FritAllocator allocator;
  FritThreadPool threadPool;
} FritInstanceOptions;
FRIT_API FritStatus fritInstanceCreateWith(const FritModule *module,
                                           FritDevice *device,
                                           const FritInstanceOptions *options,
                                           FritInstance **instance);
FRIT_API void fritInstanceRelease(FritInstance *instance);
typedef enum {
  FRIT_VALUE_TENSOR = 0,
  FRIT_VALUE_INTEGER = 1,
  FRIT_VALUE_REAL = 2,
} FritValueKind;
typedef struct {
  int64_t kind;
  union {
    const DLTensor *tensor;
    int64_t integer;
    double real;
  };
} FritValue;
typedef struct {
  size_t function;
  const FritValue *arguments;
  size_t numArguments;
  const DLTensor *const *results;
  size_t numResults;
  void *stream;
  void *workspace;
  size_t workspaceBytes;
} FritCall;
FRIT_API FritStatus fritQuery(FritInstance *instance, const FritCall *call,
                              int64_t *shapes, int64_t *strides,
                              size_t *workspaceBytes);
FRIT_API FritStatus fritRun(FritInstance *instance, const FritCall *call);
FRIT_API FritStatus fritSynchronize(FritInstance *instance, void *stream);
FRIT_API FritStatus fritTime(FritInstance *instance, const FritCall *call,
                             uint32_t repeats, double *seconds,
                             double *kernelSeconds);
typedef struct FritWeights FritWeights;
FRIT_API FritStatus fritWeightsLoad(const char *path, FritDevice *device,
                                    FritWeights **weights);
FRIT_API void fritWeightsRelease(FritWeights *weights);
FRIT_API FritStatus fritWeightsGet(FritWeights *weights, const char *name,
                                   const DLTensor **tensor);
#ifdef __cplusplus
}
#endif
#endif
