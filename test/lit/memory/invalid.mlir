// RUN: frit-opt %s --split-input-file --verify-diagnostics --plan-memory

kernel.program @f(%n: index, %on: i1) attributes {signature = (index, i1) -> ()} {
  scf.if %on {
    // expected-error @below {{must stand before the program's first launch}}
    %p = kernel.alloc %n : <f32>
  }
}

// -----

// expected-error @below {{has both a workspace and allocations}}
kernel.program @f(%n: index) attributes {signature = (index) -> ()} {
  %all = kernel.workspace %n : <i8>
  %p = kernel.alloc %n : <f32>
}

// -----

// expected-error @below {{the intermediates take more than 2^62 bytes}}
kernel.program @f() attributes {signature = () -> ()} {
  %n = arith.constant 0x1000000000000000 : index
  %p = kernel.alloc %n : <f64>
}
