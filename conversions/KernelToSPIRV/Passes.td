// The conversion of scheduled kernels to the SPIR-V dialect.

#ifndef FRIT_CONVERSIONS_KERNELTOSPIRV_PASSES_TD
#define FRIT_CONVERSIONS_KERNELTOSPIRV_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertKernelToSPIRV : Pass<"convert-kernel-to-spirv", "::mlir::ModuleOp"> {
  let summary = "Turns each `kernel.entry` into a Vulkan compute shader";
  let description = [{
    Each entry's body becomes a `spirv.module` in the nested module `@device`,
    and the entry a declaration. The module's target must be a Vulkan one; what
    a kernel needs and the target lacks is refused by name. Transcendentals and
    arithmetic on 16-bit floats must have been expanded.

    A vector becomes its lanes, and stays whole only in its access to memory.
    Integers and floats narrower than 32 bits become words that hold their bits.
    A shader takes:

    - buffer `k` as the storage buffer at binding `k` of set 0;
    - the bytes between that binding's start and the buffer's as specialization
      constant `k`;
    - its scalars, in order, as push constants of one or two words, and after
      them the number of the dispatch's first block. If they do not fit, they
      take 8 bytes each of a uniform buffer at the binding after the last.
  }];
}

#endif // FRIT_CONVERSIONS_KERNELTOSPIRV_PASSES_TD
