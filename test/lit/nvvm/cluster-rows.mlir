// RUN: frit-compile %s --target=cuda:sm_90a --emit=ptx | FileCheck %s
// RUN: frit-compile %s --target=cuda:sm_80 --emit=ptx | FileCheck %s --check-prefix=AMPERE

// A row too long for one block is read once, by a cluster.

// CHECK: .reqnctapercluster 8
// CHECK-COUNT-8: ld.global
// CHECK-NOT: ld.global
// CHECK: st.shared::cluster
// CHECK-NOT: ld.global
// AMPERE-NOT: cluster
func.func @softmax(%x: tensor<1024x131072xbf16>) -> tensor<1024x131072xbf16> {
  %y = fused.softmax %x axis 1 : tensor<1024x131072xbf16>
  return %y : tensor<1024x131072xbf16>
}
