// Linking leaves nothing behind, and says so if it has nowhere to work.

// RUN: rm -rf %t && mkdir -p %t/temporary
// RUN: env TMPDIR=%t/temporary frit-compile %s --target=cpu -o %t/out.frit
// RUN: rmdir %t/temporary
// RUN: env TMPDIR=%t/temporary not frit-compile %s --target=cpu -o %t/out.frit 2>&1 | FileCheck %s

// CHECK: error: cannot link the kernels: cannot make '{{.*}}temporary{{.*}}': No such file or directory; set TMPDIR to a writable directory
func.func @flip(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = view.flip %x axes [0] : tensor<8xf32>
  return %y : tensor<8xf32>
}
