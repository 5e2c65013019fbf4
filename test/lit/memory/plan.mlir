// Intermediates share one workspace, by lifetime.
// RUN: frit-opt %s --plan-memory | FileCheck %s --implicit-check-not=kernel.alloc

!b = !kernel.buffer<f32>

kernel.entry private @step(!b, !b {kernel.written}) attributes {threads = 1}

// CHECK-LABEL: @a_chain_takes_turns
// CHECK: %[[ALL:.*]] = kernel.workspace %c1024
// CHECK-NEXT: kernel.slice %[[ALL]] at %c0{{[_0-9]*}} bytes %c512
// CHECK-NEXT: kernel.slice %[[ALL]] at %c512{{[_0-9]*}} bytes %c512
// CHECK-NEXT: kernel.slice %[[ALL]] at %c0{{[_0-9]*}} bytes %c512
kernel.program @a_chain_takes_turns(%x: !b, %blocks: index) attributes {signature = (tensor<100xf32>, index) -> ()} {
  %size = arith.constant 100 : index
  %p = kernel.alloc %size : <f32>
  %q = kernel.alloc %size : <f32>
  %r = kernel.alloc %size : <f32>
  kernel.launch @step blocks %blocks (%x, %p) : !b, !b
  kernel.launch @step blocks %blocks (%p, %q) : !b, !b
  kernel.launch @step blocks %blocks (%q, %r) : !b, !b
}

// CHECK-LABEL: @small_buffers_fill_a_large_one
// CHECK: kernel.workspace %c4096
kernel.program @small_buffers_fill_a_large_one(%x: !b, %blocks: index) attributes {signature = (tensor<100xf32>, index) -> ()} {
  %small = arith.constant 512 : index
  %large = arith.constant 1024 : index
  %p = kernel.alloc %small : <f32>
  %q = kernel.alloc %small : <f32>
  %r = kernel.alloc %large : <f32>
  kernel.launch @step blocks %blocks (%p, %q) : !b, !b
  kernel.launch @step blocks %blocks (%x, %r) : !b, !b
}

// CHECK-LABEL: @all_in_a_loop_are_alive_together
// CHECK: kernel.workspace %c512
kernel.program @all_in_a_loop_are_alive_together(%x: !b, %n: index) attributes {signature = (tensor<64xf32>, index) -> ()} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %p = kernel.alloc %one : <f32>
  %q = kernel.alloc %one : <f32>
  scf.for %i = %zero to %n step %one {
    kernel.launch @step blocks %one (%x, %p) : !b, !b
    kernel.launch @step blocks %one (%x, %q) : !b, !b
  }
}

// CHECK-LABEL: @run_time_sizes_share_a_slot_above_the_others
// CHECK: %[[SLOT:.*]] = arith.maxsi
// CHECK: %[[BYTES:.*]] = arith.addi {{.*}}%[[SLOT]]
// CHECK: %[[ALL:.*]] = kernel.workspace %[[BYTES]]
// CHECK-NEXT: kernel.slice %[[ALL]] at %[[START:c256[_0-9]*]] bytes
// CHECK-NEXT: kernel.slice %[[ALL]] at %c0
// CHECK-NEXT: kernel.slice %[[ALL]] at %[[START]] bytes
kernel.program @run_time_sizes_share_a_slot_above_the_others(%n: index, %m: index) attributes {signature = (index, index) -> ()} {
  %one = arith.constant 1 : index
  %p = kernel.alloc %n : <f32>
  %q = kernel.alloc %one : <f32>
  %r = kernel.alloc %m : <f32>
  kernel.launch @step blocks %one (%p, %q) : !b, !b
  kernel.launch @step blocks %one (%q, %r) : !b, !b
}

// CHECK-LABEL: @no_intermediates
// CHECK-NEXT: kernel.launch
kernel.program @no_intermediates(%x: !b, %n: index) attributes {signature = (tensor<64xf32>, index) -> ()} {
  kernel.launch @step blocks %n (%x, %x) : !b, !b
}
