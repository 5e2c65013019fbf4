// CPU kernels for testing the runtime without the compiler. A block is one
// element.

#include <stdint.h>

#define POINTER(type, slot) ((type *)(uintptr_t)arguments[slot])

/// (x, stride of x, y): y = x + 1
void increment(const uint64_t *arguments, int64_t block, void *scratch,
               int64_t count) {
  POINTER(float, 2)[block] = POINTER(float, 0)[block * arguments[1]] + 1;
}

/// (scalar, y): y = the scalar's slot
void spill(const uint64_t *arguments, int64_t block, void *scratch,
           int64_t count) {
  POINTER(uint64_t, 1)[block] = arguments[0];
}

/// (x, status): reports fault 2 if an element is negative
void inspect(const uint64_t *arguments, int64_t block, void *scratch,
             int64_t count) {
  if (POINTER(float, 0)[block] < 0)
    *POINTER(uint32_t, 1) = 2;
}
