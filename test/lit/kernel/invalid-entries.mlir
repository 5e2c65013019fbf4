// One case for each constraint on scheduled kernels.
// RUN: frit-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{needs at least one thread, found 0}}
kernel.entry private @f() attributes {threads = 0}

// -----

// expected-error @below {{needs a span of at least one block, found 0}}
kernel.entry private @f() attributes {threads = 1, span = 0 : i32}

// -----

kernel.entry @f(%on: i1) attributes {threads = 1} {
  scf.if %on {
    // expected-error @below {{must stand directly in a 'kernel.entry'}}
    %0 = kernel.shared 4 : <f32, shared>
  }
}

// -----

kernel.entry @f() attributes {threads = 1} {
  // expected-error @below {{must give a shared buffer that is not empty}}
  %0 = kernel.shared 0 : <f32, shared>
}

// -----

kernel.entry @f() attributes {threads = 1} {
  // expected-error @below {{must give a shared buffer that is not empty}}
  %0 = kernel.shared 4 : <f32>
}

// -----

kernel.entry @f(%x: !kernel.buffer<f32>, %i: i32) attributes {threads = 1} {
  // expected-error @below {{must access elements of 'f32', found 'vector<4xi32>'}}
  %0 = kernel.read %x[%i : i32] align 4 : <f32> -> vector<4xi32>
}

// -----

kernel.entry @f(%x: !kernel.buffer<f32>, %i: i32) attributes {threads = 1} {
  // expected-error @below {{must access elements of 'f32', found 'i32'}}
  kernel.write %i, %x[%i : i32] align 4 : i32 -> <f32>
}

// -----

kernel.entry @f(%x: !kernel.buffer<f32>, %i: i32) attributes {threads = 1} {
  // expected-error @below {{needs a power of two as its alignment, found 12}}
  %0 = kernel.read %x[%i : i32] align 12 : <f32> -> f32
}

// -----

kernel.entry @f(%x: !kernel.buffer<f32>, %i: index) attributes {threads = 1} {
  // expected-error @below {{must be 32- or 64-bit address, but got 'index'}}
  %0 = kernel.read %x[%i : index] align 4 : <f32> -> f32
}

// -----

kernel.entry @f(%x: !kernel.buffer<f32>, %i: i32) attributes {threads = 1} {
  %on = arith.constant dense<true> : vector<2xi1>
  // expected-error @below {{needs one mask lane per element of 'vector<4xf32>', found 'vector<2xi1>'}}
  %0 = kernel.read %x[%i : i32] if %on : vector<2xi1> align 4 : <f32> -> vector<4xf32>
}

// -----

kernel.entry @f(%v: f16) attributes {threads = 1} {
  // expected-error @below {{but got 'f16'}}
  %0 = kernel.shuffle %v xor 1 : f16
}

// -----

kernel.entry @f() attributes {threads = 1} {
  %a = kernel.fragment_zero : <lhs, f16>
  %c = kernel.fragment_zero : <sum, f32>
  // expected-error @below {{needs an lhs and an rhs of one type, and a sum}}
  %0 = kernel.mma %a, %a, %c : <lhs, f16>, <lhs, f16>, <sum, f32>
}

// -----

kernel.entry @f() attributes {threads = 1} {
  %a = kernel.fragment_zero : <lhs, f16>
  %b = kernel.fragment_zero : <rhs, bf16>
  %c = kernel.fragment_zero : <sum, f32>
  // expected-error @below {{needs an lhs and an rhs of one type, and a sum}}
  %0 = kernel.mma %a, %b, %c : <lhs, f16>, <rhs, bf16>, <sum, f32>
}

// -----

kernel.entry @f(%x: !kernel.buffer<i32>, %i: i32) attributes {threads = 1} {
  // expected-error @below {{needs sum, max, min, umax or umin, found product}}
  kernel.atomic product %i, %x[%i : i32] : <i32>
}
