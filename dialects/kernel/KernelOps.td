// All ops of the kernel dialect.

#ifndef FRIT_DIALECTS_KERNEL_KERNELOPS_TD
#define FRIT_DIALECTS_KERNEL_KERNELOPS_TD

include "dialects/kernel/RangeOps.td"
include "dialects/kernel/DeviceOps.td"
include "dialects/kernel/HopperOps.td"
include "dialects/kernel/HostOps.td"

#endif // FRIT_DIALECTS_KERNEL_KERNELOPS_TD
